"""Toolkeeper as an MCP server, for hosts of both eras."""
