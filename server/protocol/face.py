"""The SDK's low-level server, answering for a broker. Transports bring the requests and say whose they are."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.shared.exceptions import MCPError
from mcp_types import RequestParams
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from broker.core import Broker
from broker.session import Session
from broker.telemetry.spans import Operation
from broker.version import NAME, VERSION
from catalog.values import Object
from server.protocol.exchange import Context, Exchange, request_meta
from server.protocol.fitting import fit_tool_result
from server.protocol.listing import list_tools
from server.protocol.tools import call_tool

INSTRUCTIONS = (
    "Toolkeeper stands in front of the user's tool servers. It checks every call, and asks a person before a write. "
    "When a call is refused, `error.action` says what to do. Never work around a refusal with another tool."
)
# Lists depend on who asks, and on which servers are up.
UNCACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


class Face(Server[Any]):
    def __init__(self, broker: Broker, session_of: Callable[[Context], Session], transport: str) -> None:
        super().__init__(NAME, version=VERSION, instructions=INSTRUCTIONS)
        self._broker = broker
        self._session_of = session_of
        self._transport = transport
        self.middleware = [_set_odd_arguments_aside]
        self.add_request_handler("tools/list", RequestParams, self._list_tools)
        self.add_request_handler("tools/call", RequestParams, self._call_tool)

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    def tools_for(self, session: Session, starting: list[str]) -> list[Object]:
        return list_tools(self._broker.fleet.policy(session.principal).view, self._broker.settings.shortlist, starting)

    async def _list_tools(self, context: Context, _: RequestParams) -> Object:
        session = self._session_of(context)
        missing = await self._broker.fleet.listed(session.principal)
        return {"tools": self.tools_for(session, [upstream.name for upstream in missing]), **UNCACHED}

    async def _call_tool(self, context: Context, _: RequestParams) -> Object:
        session, exchange = self._session_of(context), Exchange(context)
        params = dict(context.params or {})
        params["arguments"] = params.pop(_SET_ASIDE, params.get("arguments"))
        operation = self._operation(context, session)

        async def call() -> Object:
            try:
                return await call_tool(self._broker, session, exchange, operation, params)
            except MCPError as error:
                operation.attributes |= {"error.type": str(error.code), "rpc.response.status_code": str(error.code)}
                raise
            except asyncio.CancelledError:
                operation.attributes["error.type"] = "cancelled"
                raise
            finally:
                operation.end()

        return fit_tool_result(
            await exchange.follow(self._broker.calls.start(call(), awaited=True)), context.protocol_version
        )

    def _operation(self, context: Context, session: Session) -> Operation:
        return self._broker.telemetry.serving(
            context.method,
            request_meta(context),
            {
                "jsonrpc.request.id": str(context.request_id),
                "mcp.protocol.version": context.protocol_version,
                "mcp.session.id": None if context.protocol_version in MODERN_PROTOCOL_VERSIONS else session.id,
                "network.transport": self._transport,
                "toolkeeper.tenant": session.principal.tenant,
                "toolkeeper.principal": session.principal.id,
            },
        )


_SET_ASIDE = "toolkeeper/arguments"


async def _set_odd_arguments_aside(ctx: Context, call_next: CallNext) -> HandlerResult:
    """The SDK would refuse arguments that are not an object, without a record or a word that the model can use."""
    if ctx.method == "tools/call" and ctx.params and not isinstance(ctx.params.get("arguments"), dict | None):
        ctx = replace(ctx, params={**ctx.params, "arguments": {}, _SET_ASIDE: ctx.params["arguments"]})
    return await call_next(ctx)
