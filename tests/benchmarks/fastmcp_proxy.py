"""FastMCP's proxy, mounted in front of the stdio server whose command follows. Runs in the peers' environment."""

import argparse

from fastmcp import FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, help="serve HTTP on loopback instead of stdio")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    gateway = FastMCP("gateway")
    gateway.mount(create_proxy(StdioTransport(options.command[0], options.command[1:]), mode="auto"), namespace="echo")
    over_http = {"transport": "http", "host": "127.0.0.1", "port": options.port} if options.port else {}
    gateway.run(show_banner=False, log_level="WARNING", **over_http)
