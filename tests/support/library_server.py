"""A server on the Python SDK, over stdio, with more than tools. With --handshake it refuses the stateless era."""

import json
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve, Sample
from mcp_types import Completion, CreateMessageResult, SamplingMessage, TextContent, ToolAnnotations
from pydantic import BaseModel

READ = ToolAnnotations(read_only_hint=True, open_world_hint=False)
server, loans = MCPServer("library", log_level="WARNING"), []


class Card(BaseModel):
    holder: str


def ask_for_card() -> Elicit[Card]:
    return Elicit("Whose card?", Card)


def ask_for_blurb() -> Sample:
    return Sample([SamplingMessage(role="user", content=TextContent(type="text", text="A blurb"))], max_tokens=9)


@server.tool()
def borrow(title: str, card: Annotated[Card, Resolve(ask_for_card)]) -> str:
    loans.append([title, card.holder])
    return json.dumps(loans)


@server.tool(annotations=READ)
def blurb(said: Annotated[CreateMessageResult, Resolve(ask_for_blurb)]) -> str:
    return said.content.text


@server.tool(annotations=READ)
async def count(context: Context) -> str:
    await context.report_progress(1, 2, "half")
    return context.protocol_version


@server.resource("book://{title}")
def book(title: str) -> str:
    return f"The text of {title}"


@server.prompt()
def review(title: str) -> str:
    return f"Review {title}"


@server.completion()
async def complete(ref, argument, context):
    return Completion(values=[argument.value + "ma"])


if "--handshake" in sys.argv:
    # Unbuffered, so that the SDK gets all that follows the probe.
    with open(0, "rb", buffering=0, closefd=False) as probe:
        refusal = {"id": json.loads(probe.readline())["id"], "error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", **refusal}), flush=True)
server.run()
