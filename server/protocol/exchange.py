"""One call's line to its host.

The call runs in a task of its own and the request's handler only waits on it, so that neither a cancelled request
nor one that a question has ended can stop the call halfway through its record.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.shared.dispatcher import Outbound
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from broker.confirmation import FORM_KEY
from broker.question import Question
from catalog.values import Object

Context = ServerRequestContext[Any, Any]


def request_meta(context: Context) -> Object:
    meta = (context.params or {}).get("_meta")
    return meta if isinstance(meta, dict) else {}


def host_capabilities(context: Context) -> Object:
    declared = context.session.client_capabilities
    return declared.model_dump(by_alias=True, exclude_none=True) if declared else {}


def _channel(context: Context) -> Outbound:
    # The session's public methods rebuild each message from typed models, and lose what those do not know.
    return context.session._request_outbound


@dataclass(frozen=True)
class _Notice:
    method: str
    params: Object


class Exchange:
    place = "form"

    def __init__(self, context: Context) -> None:
        self._context = context
        self.stateless = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._events: asyncio.Queue[_Notice | None] = asyncio.Queue()

    @property
    def capabilities(self) -> Object:
        return host_capabilities(self._context)

    def tell(self, method: str, params: Object) -> None:
        self._events.put_nowait(_Notice(method, params))

    async def confirm(self, question: Question) -> Object | None:
        return (await self.ask({FORM_KEY: question.form()})).get(FORM_KEY)

    async def ask(self, requests: dict[str, Object]) -> dict[str, Object]:
        answers = {}
        for key, request in requests.items():
            with suppress(MCPError):
                answers[key] = await _channel(self._context).send_raw_request(request["method"], request.get("params"))
        return answers

    async def follow(self, call: asyncio.Task[Object]) -> Object:
        """Passes the call's notifications on, in order, and then its result."""
        call.add_done_callback(lambda _: self._events.put_nowait(None))
        try:
            while notice := await self._events.get():
                await self._pass_on(notice)
        except asyncio.CancelledError:
            call.cancel()
            raise
        return call.result()

    async def _pass_on(self, notice: _Notice) -> None:
        if (token := request_meta(self._context).get("progressToken")) is not None:
            await _channel(self._context).notify(notice.method, notice.params | {"progressToken": token})
