"""Fitting a result to the protocol version of the host that gets it."""

from typing import Any

from mcp_types.methods import serialize_server_result
from mcp_types.version import is_version_at_least
from pydantic import ValidationError

from broker.results.content import structured_as_text, text_block
from catalog.values import Object

# Lists depend on who asks, and on which servers are up.
UNCACHED: Object = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_ESSENTIAL = frozenset({"type", "text", "data", "blob", "mimeType", "uri", "name", "resource"})


def fit(method: str, result: Object, version: str) -> Object:
    if method == "prompts/get" and "messages" in result:
        messages = [message | {"content": _fit_block(message["content"], version)} for message in result["messages"]]
        if not _survives("messages", method, version, {"resultType": "complete"} | result | {"messages": messages}):
            messages = [message | {"content": _bare(message["content"])} for message in messages]
        return result | {"messages": messages}
    if method != "tools/call" or "content" not in result:
        return result
    fitted: Object = result | {"resultType": "complete"}
    fitted["content"] = [_fit_block(block, version) for block in result["content"]]
    if "structuredContent" in result:
        introduced = "2025-06-18" if isinstance(result["structuredContent"], dict) else "2026-07-28"
        if not is_version_at_least(version, introduced):
            if text := structured_as_text(result):
                fitted["content"].append(text_block(text))
            del fitted["structuredContent"]
    plain = all(block.keys() == {"type", "text"} for block in fitted["content"])
    if not plain and not _survives("content", method, version, fitted):
        # A malformed annotation must not cost the model the result of something that has happened.
        fitted["content"] = [_bare(block) for block in fitted["content"]]
    return fitted


def _survives(member: str, method: str, version: str, result: Object) -> bool:
    """In the stateless era the SDK takes a malformed result for an `input_required` one, and empties it."""
    try:
        return member in serialize_server_result(method, version, result)
    except ValidationError:
        return False


def _fit_block(block: Object, version: str) -> Object:
    if block["type"] == "resource_link" and not is_version_at_least(version, "2025-06-18"):
        return text_block(f"Resource {block['name']}: {block['uri']}")
    if block["type"] == "audio" and not is_version_at_least(version, "2025-03-26"):
        return {"type": "resource", "resource": {"uri": "audio:", "mimeType": block["mimeType"], "blob": block["data"]}}
    return block


def _bare(block: Any) -> Any:
    kept = {key: value for key, value in block.items() if key in _ESSENTIAL and isinstance(value, str)}
    return kept | {"resource": _bare(block["resource"])} if block.get("type") == "resource" else kept
