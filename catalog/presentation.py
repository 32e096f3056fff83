"""A contract's schema as the model is shown it. Validation never uses these forms."""

import copy
from typing import Any

from catalog.contract import Contract
from catalog.schema import facets
from catalog.values import Object


def model_schema(contract: Contract) -> Object:
    """The server's schema with the overlays and defaults laid in, and the injected fields taken out."""
    schema: Object = contract.definition["inputSchema"]
    if not (contract.overlays or contract.inject or contract.defaults):
        return schema
    schema = copy.deepcopy(schema)
    for overlay in contract.overlays:
        _lay_over(schema, overlay)
    for facet in facets(schema, schema):
        fields = facet.get("properties", {})
        for name in contract.inject:
            fields.pop(name, None)
        for name, default in contract.defaults.items():
            if isinstance(fields.get(name), dict):
                fields[name]["default"] = default
        if "required" in facet:
            facet["required"] = [name for name in facet["required"] if name not in contract.inject | contract.defaults]
    return schema


def _lay_over(schema: Object, overlay: Object) -> None:
    for key, value in overlay.items():
        present: Any = schema.get(key)
        if isinstance(present, dict) and isinstance(value, dict):
            _lay_over(present, value)
        elif key in ("required", "allOf") and isinstance(present, list):
            present += [item for item in copy.deepcopy(value) if item not in present]
        elif key != "$schema":
            schema[key] = copy.deepcopy(value)
