"""A server may compress its answers although it was asked not to."""

import asyncio
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest
from mcp.shared.exceptions import MCPError

from broker.upstream.http import open_http
from broker.upstream.settings import ServerSettings


class Compressing(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": {"text": "x" * request["params"]["length"]}}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-encoding", "gzip")
        self.end_headers()
        self.wfile.write(gzip.compress(json.dumps(answer).encode()))


@pytest.fixture
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Compressing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


@pytest.mark.anyio
async def test_a_compressed_body_is_held_to_the_size_limit(url, monkeypatch):
    monkeypatch.setattr("broker.upstream.http.LONGEST_MESSAGE", 10_000)
    async with open_http(ServerSettings(url=url), None, sse=False) as channel, anyio.create_task_group() as group:
        await group.start(channel.dispatcher.run, None, None)
        requests = (channel.dispatcher.send_raw_request("ping", {"length": length}) for length in (3, 100_000))
        short, long = await asyncio.gather(*requests, return_exceptions=True)
        group.cancel_scope.cancel()
    assert short == {"text": "xxx"}
    assert isinstance(long, MCPError) and "longer than" in long.message
