"""A server on the Python SDK that speaks only the old SSE transport, on loopback. It prints its port."""

import socket

listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)


def main():
    import uvicorn
    from mcp.server.mcpserver import MCPServer

    server, numbers = MCPServer("numbers", log_level="CRITICAL"), []

    @server.tool()
    def add(number: int) -> dict[str, list[int]]:
        numbers.append(number)
        return {"numbers": numbers}

    uvicorn.Server(uvicorn.Config(server.sse_app(), log_level="critical")).run([listener])


main()
