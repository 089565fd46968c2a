"""MCP sessions that outlive a restart on either side."""
