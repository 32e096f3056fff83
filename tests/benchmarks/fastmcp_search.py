"""Run in the peers' environment. Reads tools, then one query a line; prints how long each FastMCP search took."""

import asyncio
import json
import sys
import time

from fastmcp.server.transforms.search.bm25 import BM25SearchTransform
from fastmcp.tools import Tool


async def main():
    tools = [
        Tool(name=f"{each['server']}_{each['name']}", description=each["description"], parameters=each["inputSchema"])
        for each in json.loads(input())
    ]
    transform = BM25SearchTransform(max_results=8)
    for line in sys.stdin:
        began = time.perf_counter()
        await transform._search(tools, json.loads(line))
        print(time.perf_counter() - began, flush=True)


asyncio.run(main())
