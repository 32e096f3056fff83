"""One span for each request that Toolkeeper serves, and one for each that it sends."""

import asyncio
import time
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode

from broker.settings import TelemetrySettings
from catalog.values import compact, shorten

if TYPE_CHECKING:
    from broker.telemetry.export import Providers

# A collector that is down must not keep Toolkeeper from ending.
FLUSH_LIMIT = 1.0
_CONTEXT_KEYS = ("traceparent", "tracestate", "baggage")
# Metrics carry only attributes with few values.
_DIMENSIONS = ("mcp.method.name", "mcp.protocol.version", "network.transport", "error.type", "toolkeeper.tool")
_DECISION = ("toolkeeper.decision", "toolkeeper.outcome", "toolkeeper.code", "toolkeeper.tool")
_LONGEST_CONTENT = 8000


class Operation:
    def __init__(
        self, telemetry: "Telemetry", kind: SpanKind, method: str, parent: Context, attributes: dict[str, Any]
    ) -> None:
        self._telemetry = telemetry
        self._kind = kind
        self._method = method
        self._started = time.perf_counter()
        self.attributes = {"mcp.method.name": method} | attributes
        """Set on the span when it ends. None leaves one out."""
        self.decides = False
        """Whether a call's decision is counted here. One that takes two requests counts once."""
        self._span = telemetry.providers.tracer.start_span(method, parent, kind)
        self._context = trace.set_span_in_context(self._span, parent)

    @property
    def trace_id(self) -> str | None:
        context = self._span.get_span_context()
        return trace.format_trace_id(context.trace_id) if context.is_valid else None

    def name_tool(self, name: str) -> None:
        self.attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": shorten(name, 200)}

    def add_content(self, attribute: str, masked: Any) -> None:
        if masked is not None:
            self.attributes[attribute] = shorten(compact(masked), _LONGEST_CONTENT)

    def child(self, method: str, attributes: dict[str, Any]) -> "Operation":
        return Operation(self._telemetry, SpanKind.CLIENT, method, self._context, attributes)

    def carrier(self) -> dict[str, str]:
        """For the `_meta` of the request that this span stands for."""
        entries: dict[str, str] = {}
        propagate.inject(entries, self._context)
        return entries

    def end(self) -> None:
        attributes = {name: value for name, value in self.attributes.items() if value is not None}
        if target := attributes.get("gen_ai.tool.name") or attributes.get("gen_ai.prompt.name"):
            self._span.update_name(f"{self._method} {target}")
        self._span.set_attributes(attributes)
        if "error.type" in attributes:
            self._span.set_status(StatusCode.ERROR)
        self._span.end()
        providers = self._telemetry.providers
        if providers.measuring:
            histogram = providers.served if self._kind == SpanKind.SERVER else providers.sent
            histogram.record(time.perf_counter() - self._started, _picked(attributes, _DIMENSIONS))
            if self.decides:
                providers.decisions.add(1, _picked(attributes, _DECISION))


def _picked(attributes: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    picked = {name: attributes[name] for name in names if name in attributes}
    # Only a tool that exists: a model can make up any number of names.
    if picked.pop("toolkeeper.tool", None) and "gen_ai.tool.name" in attributes:
        picked["gen_ai.tool.name"] = attributes["gen_ai.tool.name"]
    return picked


class Telemetry:
    def __init__(self, settings: TelemetrySettings) -> None:
        self.settings = settings

    @cached_property
    def providers(self) -> "Providers":
        from broker.telemetry.export import Providers  # The SDK is too slow to import before the first answer.

        return Providers(self.settings.file)

    def serving(self, method: str, meta: Mapping[str, Any], attributes: dict[str, Any]) -> Operation:
        carrier = {key: meta[key] for key in _CONTEXT_KEYS if isinstance(meta.get(key), str)}
        parent = propagate.extract(carrier, Context()) if carrier else Context()
        return Operation(self, SpanKind.SERVER, method, parent, attributes)

    async def close(self) -> None:
        if "providers" not in vars(self):
            return
        threads, deadline = self.providers.flushing(), time.monotonic() + FLUSH_LIMIT
        while any(thread.is_alive() for thread in threads) and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
