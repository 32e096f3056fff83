"""A server at a URL, through the SDK's transport."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp_types import PARSE_ERROR

from broker.upstream.channel import Channel, Trouble
from broker.upstream.settings import ServerSettings
from broker.wire import LONGEST_MESSAGE

# No limit on reading: each call has its own time-out, and a write is listened to beyond it.
_TIMEOUTS = httpx2.Timeout(10, read=None, pool=None)
# The SDK words these errors itself, under codes that from a server would mean "not carried out".
_MADE_UP_BY_THE_SDK = ("Unexpected content type", "server answered a request with 202", "Redirect to ")
_STATUS_WITHOUT_A_BODY = "Server returned an error response"


@asynccontextmanager
async def open_http(settings: ServerSettings) -> AsyncIterator[Channel]:
    assert settings.url
    trouble: str | None = None

    async def watch(response: httpx2.Response) -> None:
        nonlocal trouble
        if response.request.method == "POST":
            trouble = f"it answered HTTP {response.status_code}" if response.is_error else None

    async with (
        httpx2.AsyncClient(
            headers=settings.headers,
            timeout=_TIMEOUTS,
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [watch]},
        ) as client,
        streamable_http_client(
            settings.url, http_client=client, max_sse_event_size=LONGEST_MESSAGE, keep_open_on_network_error=True
        ) as (reading, writing),
    ):
        yield Channel(JSONRPCDispatcher(reading, writing), "tcp", _diagnose, lambda: trouble)


def _diagnose(error: MCPError) -> Trouble:
    if isinstance(error, SessionNotFoundError):
        return Trouble.STALE_SESSION
    if isinstance(error, ConnectionClosedError):
        # A failed reconnection to a stream has the same cause as a request that never left, but other words.
        never_left = error.message.startswith("HTTP request failed") and isinstance(
            error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout
        )
        return Trouble.NOT_SENT if never_left else Trouble.CUT_OFF
    if error.code == PARSE_ERROR or error.message.startswith(_MADE_UP_BY_THE_SDK):
        return Trouble.UNREADABLE
    return Trouble.CUT_OFF if error.message == _STATUS_WITHOUT_A_BODY else Trouble.ANSWERED
