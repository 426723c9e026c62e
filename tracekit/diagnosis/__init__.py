"""Run the checks on a store, cache and rank their findings, and sum them up."""
