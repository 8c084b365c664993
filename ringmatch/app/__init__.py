"""The command line, web page and MCP server: thin layers over the agent."""
