"""The built-in checks, and nothing else."""
