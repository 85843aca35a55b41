"""An MCP server on standard input and output."""

import os

from mcp.server.mcpserver import MCPServer

server = MCPServer("test")


@server.tool()
def pid() -> str:
    return str(os.getpid())


if __name__ == "__main__":
    server.run()
