"""MCP servers: connections, their tools, and signing in."""
