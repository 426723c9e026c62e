"""The span, and how to read what it holds: messages, usage, exit reasons and whether a tool call failed."""
