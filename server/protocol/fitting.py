"""Fitting a result to the protocol version of the host that gets it."""

from mcp_types.version import is_version_at_least

from broker.results.content import structured_as_text, text_block
from catalog.values import Object


def fit_tool_result(result: Object, version: str) -> Object:
    if "content" not in result:
        return result
    fitted: Object = result | {
        "resultType": "complete",
        "content": [fit_block(block, version) for block in result["content"]],
    }
    if "structuredContent" in result:
        introduced = "2025-06-18" if isinstance(result["structuredContent"], dict) else "2026-07-28"
        if not is_version_at_least(version, introduced):
            if text := structured_as_text(result):
                fitted["content"].append(text_block(text))
            del fitted["structuredContent"]
    return fitted


def fit_block(block: Object, version: str) -> Object:
    if block["type"] == "resource_link" and not is_version_at_least(version, "2025-06-18"):
        return text_block(f"Resource {block['name']}: {block['uri']}")
    if block["type"] == "audio" and not is_version_at_least(version, "2025-03-26"):
        return {"type": "resource", "resource": {"uri": "audio:", "mimeType": block["mimeType"], "blob": block["data"]}}
    return block
