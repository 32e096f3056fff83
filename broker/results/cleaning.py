"""Making a receipt fit to be shown and kept."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mcp_types import SERVER_INFO_META_KEY

from broker.call import Receipt
from broker.outcomes import Outcome
from broker.results.content import texts
from broker.results.masking import Masker
from broker.results.stacks import without_stacks
from catalog.values import Object, map_strings

_KEPT = ("content", "structuredContent", "isError", "_meta")


def clean(receipt: Receipt, masker: Masker, log: Callable[[str], None]) -> Receipt:
    """`log` is given whatever is an operator's business and not the model's."""
    result, failure = receipt.result, receipt.failure
    if result is not None:
        result = _masked(result, masker)
        # A successful read may well be of a log file, whose stack traces are the point.
        if receipt.outcome != Outcome.SUCCEEDED and (bare := map_strings(result, _without_stacks)) != result:
            log("\n".join(texts(result)) or json.dumps(result))
            result = bare
    if failure is not None:
        message = masker.text(failure.message)
        if (bare_message := _without_stacks(message)) != message:
            log(message)
        failure = replace(failure, message=bare_message)
    return replace(receipt, result=result, failure=failure, warnings=tuple(map(masker.text, receipt.warnings)))


def _masked(result: Object, masker: Masker) -> Object:
    cleaned = {key: result[key] for key in _KEPT if result.get(key) is not None}
    cleaned["content"] = [_block(block, masker) for block in cleaned.get("content", ())]
    if "structuredContent" in cleaned:
        cleaned["structuredContent"] = masker.value(cleaned["structuredContent"])
    if isinstance(meta := cleaned.pop("_meta", None), dict):
        # A server must not be able to write Toolkeeper's receipt, or sign for Toolkeeper.
        own = {
            key: item for key, item in meta.items() if not key.startswith("toolkeeper/") and key != SERVER_INFO_META_KEY
        }
        cleaned["_meta"] = masker.value(own)
    return cleaned


def _block(block: Any, masker: Masker) -> Any:
    """A block's own member names are MCP's, not `sensitive` fields; its base64 passes whole."""
    return {
        key: item
        if key in ("type", "data", "blob")
        else _block(item, masker)
        if key == "resource" and isinstance(item, dict)
        else masker.value(item)
        for key, item in block.items()
    }


def _without_stacks(text: str) -> str:
    if "\\n" in text and text.lstrip().startswith(("{", "[")):
        try:
            parsed = json.loads(text)
        except (ValueError, RecursionError):
            return without_stacks(text)
        bare = map_strings(parsed, without_stacks)
        return text if bare == parsed else json.dumps(bare, ensure_ascii=False)
    return without_stacks(text)
