"""The explorer: a store in the browser."""
