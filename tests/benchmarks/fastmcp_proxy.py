"""FastMCP's proxy, mounted in front of the stdio server whose command follows. Runs in the peers' environment."""

import sys

from fastmcp import FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

if __name__ == "__main__":
    gateway = FastMCP("gateway")
    gateway.mount(create_proxy(StdioTransport(sys.argv[1], sys.argv[2:]), mode="auto"), namespace="echo")
    gateway.run(show_banner=False, log_level="WARNING")
