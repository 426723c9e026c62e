"""Words in seven languages, and what a tool's name says that it does."""
