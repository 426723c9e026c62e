"""Break real tracekit processes in the middle of their work, and check what is left. See docs/faults.md."""
