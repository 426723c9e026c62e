"""What the author of a check uses: the registry, the inputs and the results."""
