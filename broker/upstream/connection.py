"""MCP with one server, in whichever era it speaks. Results pass through as plain JSON, so that nothing is lost."""

import asyncio
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any, Literal, Protocol

from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import (
    MCP_METHOD_HEADER,
    MCP_NAME_HEADER,
    MCP_PROTOCOL_VERSION_HEADER,
    NAME_BEARING_METHODS,
    encode_header_value,
    mcp_param_headers,
    x_mcp_header_map,
)
from mcp_types import CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY, METHOD_NOT_FOUND, PROTOCOL_VERSION_META_KEY
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION

from broker.background import Background
from broker.upstream.channel import Channel, Trouble, Unreachable
from broker.version import NAME, VERSION
from catalog.values import Object

Era = Literal["handshake", "stateless"]

# A silent server is either slow to start or ignores `server/discover`. After this long it is sent `initialize` as
# well, and whichever it answers decides, so neither kind is waited for or killed.
PROBE_PATIENCE = 2.0
MOST_PAGES = 1000
_CLIENT = {"name": NAME, "version": VERSION}


class Caller(Protocol):
    """Whoever waits for a request."""

    def sent(self, request_id: int) -> None: ...

    def progressed(self, params: Object) -> None: ...


class Connection:
    def __init__(self, channel: Channel, on_notification: Callable[[str, Object], None]) -> None:
        self.channel = channel
        self.era: Era = "handshake"
        self.version: str | None = None
        self.capabilities: Object = {}
        self.instructions = ""
        self.tasks = Background()
        self._on_notification = on_notification
        self._ids = count(1)
        self._callers: dict[int, Caller] = {}

    @property
    def busy(self) -> bool:
        return bool(self._callers)

    async def negotiate(self, remembered: Era | None) -> None:
        if remembered == "handshake":
            return await self._shake_hands(await self._initialize())
        probe = asyncio.ensure_future(self._discover())
        greeting: asyncio.Future[Object] | None = None
        try:
            await asyncio.wait([probe], timeout=PROBE_PATIENCE if self.channel.transport == "pipe" else None)
            if not probe.done():
                greeting = asyncio.ensure_future(self._initialize())
                await asyncio.wait([probe, greeting], return_when=asyncio.FIRST_COMPLETED)
            greeted = greeting is not None and greeting.done() and not greeting.exception()
            if not greeted and (discovered := await probe):
                return self._adopt("stateless", LATEST_MODERN_VERSION, discovered)
            return await self._shake_hands(await (greeting or self._initialize()))
        finally:
            attempts: list[asyncio.Future[Any]] = [probe, greeting] if greeting else [probe]
            for attempt in attempts:
                attempt.cancel()
            await asyncio.gather(*attempts, return_exceptions=True)

    async def _discover(self) -> Object | None:
        try:
            found = await self._send(
                "server/discover", {}, "stateless", LATEST_MODERN_VERSION, {"cancel_on_abandon": False}
            )
        except MCPError as error:
            if self.channel.diagnose(error) in (Trouble.EXITED, Trouble.NOT_SENT):
                raise
            return None
        versions = found.get("supportedVersions")
        return found if isinstance(versions, list) and LATEST_MODERN_VERSION in versions else None

    async def _initialize(self) -> Object:
        params = {"protocolVersion": LATEST_HANDSHAKE_VERSION, "capabilities": {}, "clientInfo": _CLIENT}
        return await self._send("initialize", params, "handshake", None, {"cancel_on_abandon": False})

    async def _shake_hands(self, greeting: Object) -> None:
        version = greeting.get("protocolVersion")
        if version not in HANDSHAKE_PROTOCOL_VERSIONS:
            raise Unreachable(f"it speaks protocol version {version}, which Toolkeeper does not")
        self._adopt("handshake", version, greeting)
        await self.notify("notifications/initialized", {})

    def _adopt(self, era: Era, version: str, introduction: Object) -> None:
        self.era, self.version = era, version
        capabilities, instructions = introduction.get("capabilities"), introduction.get("instructions")
        self.capabilities = capabilities if isinstance(capabilities, dict) else {}
        self.instructions = instructions if isinstance(instructions, str) else ""

    async def request(
        self, method: str, params: Object, caller: Caller | None = None, input_schema: Object | None = None
    ) -> Object:
        options: CallOptions = {"request_id": (request_id := next(self._ids))}
        if input_schema and self.era == "stateless" and self.channel.transport == "tcp":
            options["headers"] = mcp_param_headers(x_mcp_header_map(input_schema), params["arguments"])
        if caller:
            self._callers[request_id] = caller
            caller.sent(request_id)
            # Always asked for, since progress keeps a long call from timing out.
            params = params | {"_meta": params.get("_meta", {}) | {"progressToken": request_id}}
        try:
            return await self._send(method, params, self.era, self.version, options)
        finally:
            self._callers.pop(request_id, None)

    async def notify(self, method: str, params: Object) -> None:
        headers = {MCP_PROTOCOL_VERSION_HEADER: self.version} if self.version else {}
        await self.channel.dispatcher.notify(method, params or None, {"headers": headers})

    async def every_page(self, method: str, key: str) -> list[Any]:
        pages: list[list[Any]] = []
        cursors: list[str] = []
        while len(cursors) < MOST_PAGES:
            try:
                page = await self.request(method, {"cursor": cursors[-1]} if cursors else {})
            except MCPError as error:
                # The spec makes "" a cursor like any other, but some servers mean "no more" by it.
                if cursors[-1:] != [""] or self.channel.diagnose(error) != Trouble.ANSWERED:
                    raise
                page = {key: []}
            if not isinstance(items := page.get(key), list):
                raise Unreachable(f"its answer to {method} holds no list")
            if items not in pages:
                pages.append(items)
            cursor = page.get("nextCursor")
            if not isinstance(cursor, str) or cursor in cursors:
                return [item for items in pages for item in items]
            cursors.append(cursor)
        raise Unreachable(f"its answer to {method} has more than {MOST_PAGES:,} pages")

    async def _send(self, method: str, params: Object, era: Era, version: str | None, options: CallOptions) -> Object:
        if "request_id" not in options:
            options["request_id"] = next(self._ids)
        if era == "stateless":
            envelope = {PROTOCOL_VERSION_META_KEY: version, CLIENT_INFO_META_KEY: _CLIENT}
            params = params | {"_meta": {CLIENT_CAPABILITIES_META_KEY: {}} | params.get("_meta", {}) | envelope}
        if version and self.channel.transport == "tcp":
            headers = options.setdefault("headers", {})
            headers[MCP_PROTOCOL_VERSION_HEADER] = version
            if era == "stateless":
                headers[MCP_METHOD_HEADER] = method
                if method in NAME_BEARING_METHODS:
                    headers[MCP_NAME_HEADER] = encode_header_value(params[NAME_BEARING_METHODS[method]])
        return await self.channel.dispatcher.send_raw_request(method, params, options)

    async def on_request(self, context: object, method: str, params: Mapping[str, Any] | None) -> Object:
        if method == "ping":
            return {}
        raise MCPError(METHOD_NOT_FOUND, "Method not found")

    async def on_notify(self, context: object, method: str, params: Mapping[str, Any] | None) -> None:
        """Never reached: `intercept` takes every notification, in the order of arrival."""

    def intercept(self, method: str, params: Mapping[str, Any] | None) -> bool:
        given = dict(params or {})
        if method != "notifications/progress":
            self._on_notification(method, given)
        elif isinstance(token := given.get("progressToken"), int) and token in self._callers:
            self._callers[token].progressed(given)
        return True
