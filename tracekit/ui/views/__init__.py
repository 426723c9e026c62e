"""One module for each view. Each lists its `ROUTES`."""
