"""The MCP tools. Thin: each one calls the services and serialises the answer."""
