"""Tell people of each new problem once, and again when it has cleared."""
