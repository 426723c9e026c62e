"""An MCP server, through which a coding assistant reads a store."""
