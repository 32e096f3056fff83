"""Reading a tool result."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from catalog.values import Object, compact

# The members that each kind of block must have, as text.
_BLOCKS = {
    "text": ("text",),
    "image": ("data", "mimeType"),
    "audio": ("data", "mimeType"),
    "resource_link": ("uri", "name"),
    "resource": (),
}


def text_block(text: str) -> Object:
    return {"type": "text", "text": text}


def is_readable(result: Object, method: str) -> bool:
    match method, result:
        case "tools/call", _:
            return _is_tool_result(result)
        case "resources/read", {"contents": list(contents)}:
            return all(_is_block({"type": "resource", "resource": each}) for each in contents)
        case "prompts/get", {"messages": list(messages)}:
            return all(isinstance(each, dict) and _is_block(each.get("content")) for each in messages)
        case ("completion/complete", {"completion": {"values": list()}}) | ("resources/subscribe", _):
            return True
        case _:
            return False


def _is_tool_result(result: Object) -> bool:
    blocks = result.get("content")
    if blocks is None and result.get("structuredContent") is not None:
        blocks = []
    return isinstance(blocks, list) and all(map(_is_block, blocks)) and isinstance(result.get("isError"), bool | None)


def _is_block(block: Any) -> bool:
    if not isinstance(block, dict) or not isinstance(kind := block.get("type"), str) or kind not in _BLOCKS:
        return False
    if kind == "resource":
        match block.get("resource"):
            case {"uri": str(), "text": str()} | {"uri": str(), "blob": str()}:
                return True
        return False
    return all(isinstance(block.get(member), str) for member in _BLOCKS[kind])


def _holder(block: Object) -> Object:
    holder: Object = block["resource"] if block["type"] == "resource" else block
    return holder


def has_text(block: Object) -> bool:
    return isinstance(_holder(block).get("text"), str)


def texts(result: Object) -> list[str]:
    return [_holder(block)["text"] for block in result.get("content") or () if has_text(block)]


def value_of(result: Object) -> Any:
    """What conditions see: the structured content, else the text parsed as JSON, else the text."""
    if result.get("structuredContent") is not None:
        return result["structuredContent"]
    text = "\n".join(texts(result))
    with suppress(ValueError):
        return from_json(text, allow_inf_nan=False)
    return text


def structured_as_text(result: Object) -> str | None:
    """The structured content as JSON, unless the text already says the same."""
    structured = result.get("structuredContent")
    if structured is None:
        return None
    said = texts(result)
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    if wrapped and wrapped[0] in said:
        return None
    for text in said:
        with suppress(ValueError):
            if from_json(text) in (structured, *wrapped):
                return None
    return compact(structured)


def text_of(result: Object) -> str:
    """All that a result says in words."""
    return "\n".join([*texts(result), *filter(None, [structured_as_text(result)])])
