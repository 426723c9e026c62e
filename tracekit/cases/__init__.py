"""Turn a run into a regression test. `tracekit.testing` runs it."""
