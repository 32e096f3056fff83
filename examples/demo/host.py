"""The SDK's client as a host that says aloud what it sends and gets."""

import json
from dataclasses import dataclass
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import CallToolResult, ElicitRequestParams, ElicitResult, TextContent

from examples.demo.narration import Surprise, expect, say


@dataclass(frozen=True)
class Answer:
    call_id: str
    code: str | None
    """Toolkeeper's error code; None for a success."""


def _body(result: CallToolResult) -> Any:
    text = "".join(block.text for block in result.content[-1:] if isinstance(block, TextContent))
    try:
        return json.loads(text)
    except ValueError:
        raise Surprise(f"expected JSON, but got {text!r}") from None


class Host:
    def __init__(self, toolkeeper: StdioServerParameters) -> None:
        # The handshake era, as most hosts speak it. There a confirmed call is one request, and so one trace.
        self.client = Client(
            toolkeeper, mode="legacy", elicitation_callback=self._fill_in_form, read_timeout_seconds=60
        )
        self._consent: bool | None = None
        self._forms: list[str] = []

    async def find(self, *queries: str, limit: int = 3) -> list[str]:
        say("model", f"find_tools {json.dumps(queries)}")
        tools = await self._own_tool("find_tools", {"queries": queries, "limit": limit}, "tools")
        lines = [f"{tool['name']:<24}{tool['risk']:<7}{tool['description']}" for tool in tools]
        say("toolkeeper", "\n".join(lines) or "no tools")
        return [tool["name"] for tool in tools]

    async def outcome_of(self, call_id: str) -> str:
        say("model", f"get_call {call_id}")
        outcome: str = await self._own_tool("get_call", {"call_id": call_id}, "outcome")
        say("toolkeeper", outcome)
        return outcome

    async def read(self, name: str, **arguments: Any) -> Answer:
        return await self._call("call_read_tool", name, arguments, None)

    async def write(self, name: str, arguments: dict[str, Any], consent: bool | None = None) -> Answer:
        """`consent` is what the person will say. None: they must not be asked."""
        return await self._call("call_write_tool", name, arguments, consent)

    async def _own_tool(self, name: str, arguments: dict[str, Any], member: str) -> Any:
        body = _body(await self.client.call_tool(name, arguments))
        expect(body.get("error"), None)
        return body[member]

    async def _call(self, route: str, name: str, arguments: dict[str, Any], consent: bool | None) -> Answer:
        say("model", f"{name} {json.dumps(arguments)}")
        self._consent, forms_before = consent, len(self._forms)
        result = await self.client.call_tool(route, {"name": name, "arguments": arguments})
        body = _body(result)
        code = body["error"]["code"] if result.is_error else None
        said = f"{code}: {body['error']['message']}" if code else json.dumps(body)
        say("toolkeeper", said)
        if len(self._forms) - forms_before != (consent is not None):
            raise Surprise(f"the person was asked {len(self._forms) - forms_before} times")
        return Answer((result.meta or {})["toolkeeper/receipt"]["call_id"], code)

    async def _fill_in_form(self, context: object, params: ElicitRequestParams) -> ElicitResult:
        lines = [line for line in params.message.splitlines() if line and not line.startswith("```")]
        say("toolkeeper", f"{lines[0]} [...]" if self._forms else "\n".join(lines))
        self._forms.append(params.message)
        say("person", "confirms" if self._consent else "declines")
        if self._consent:
            return ElicitResult(action="accept", content={"confirm": True})
        return ElicitResult(action="decline")
