"""A contract's schema as the model is shown it. Validation never uses these forms."""

import copy
from typing import Any

from catalog.contract import Contract
from catalog.schema import facets, resolve, subschemas, usable_schema
from catalog.values import Object


def model_schema(contract: Contract) -> Object:
    """The server's schema with the overlays and defaults laid in, and the injected fields taken out."""
    schema: Object = contract.definition["inputSchema"]
    if not (contract.overlays or contract.inject or contract.defaults):
        return schema
    for overlay in contract.overlays:
        _lay_over(laid := copy.deepcopy(schema), overlay)
        # Each is sound alone, but they may be of different dialects. An overlay that is not shown still holds.
        schema = laid if _is_usable(laid) else schema
    schema = copy.deepcopy(schema)
    references = [(node, resolve(schema, node["$ref"])) for node in subschemas(schema) if "$ref" in node]
    for facet in facets(schema, schema):
        fields = facet.get("properties", {})
        for name in contract.inject:
            fields.pop(name, None)
        for name, default in contract.defaults.items():
            if isinstance(fields.get(name), dict):
                fields[name]["default"] = default
        if "required" in facet:
            facet["required"] = [name for name in facet["required"] if name not in contract.inject | contract.defaults]
    for number, (node, target) in enumerate(references):
        # Generators write a second field of the same type as a reference to the first, which may be gone now.
        if target is not None and resolve(schema, node["$ref"]) is None:
            kept = schema.get("$defs")
            schema["$defs"] = (kept if isinstance(kept, dict) else {}) | {f"shared-{number}": target}
            node["$ref"] = f"#/$defs/shared-{number}"
    if _is_usable(schema):
        return schema
    return {
        "type": "object",
        "properties": {name: {} for name in contract.arguments.fields if name not in contract.inject},
    }


def _is_usable(schema: Object) -> bool:
    try:
        usable_schema(schema)
    except ValueError:
        return False
    return True


def _lay_over(schema: Object, overlay: Object) -> None:
    for key, value in overlay.items():
        present: Any = schema.get(key)
        if isinstance(present, dict) and isinstance(value, dict):
            _lay_over(present, value)
        elif key in ("required", "allOf") and isinstance(present, list):
            present += [item for item in copy.deepcopy(value) if item not in present]
        elif key != "$schema":
            schema[key] = copy.deepcopy(value)
