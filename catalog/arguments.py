"""Judging a call's arguments by a schema, in words that a model can act on."""

from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import Any

import jsonschema_rs

from catalog.schema import Defaults, compile_schema, facets, properties, usable_schema
from catalog.values import Object, compact, shorten

# More than a model can mend in one turn; past this, a huge wrong array would only cost time.
MOST_FAULTS = 50
WHOLE = "(arguments)"
_TYPES = {"array": "an array", "integer": "an integer", "object": "an object", "null": "null"}
_BOUNDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "minLength": "must have at least {} character{s}",
    "maxLength": "must have at most {} character{s}",
    "minItems": "must have at least {} item{s}",
    "maxItems": "must have at most {} item{s}",
    "additionalItems": "must have at most {} item{s}",
    "minProperties": "must have at least {} field{s}",
    "maxProperties": "must have at most {} field{s}",
}
_PLAIN = {"falseSchema": "is not allowed", "uniqueItems": "must not hold the same item twice"}


class ArgumentSchema:
    """A server's schema, closed to fields that it does not name, with the operator's overlays."""

    def __init__(self, schema: Object, overlays: Sequence[Object] = ()) -> None:
        self.schema, self.unenforced = usable_schema(schema)
        self.fields = properties(self.schema, self.schema)
        self._validators = [compile_schema(self.schema), *(compile_schema(each, formats=True) for each in overlays)]
        self._defaults = Defaults(self.schema) if '"default"' in compact(self.schema) else None
        parts = facets(self.schema, self.schema)
        self.is_open = not any("properties" in part for part in parts) or any(
            part.get(key, False) is not False
            for part in parts
            for key in ("additionalProperties", "unevaluatedProperties")
        )
        self.named = {*self.fields, *(name for part in parts for name in part.get("required", ()))}
        self._name_patterns = [
            compile_schema({"pattern": pattern}) for part in parts for pattern in part.get("patternProperties", ())
        ]

    def admits(self, field: str) -> bool:
        return field in self.named or self.is_open or any(pattern.is_valid(field) for pattern in self._name_patterns)

    def with_defaults(self, arguments: Object) -> Object:
        return self._defaults.filled(self.schema, arguments) if self._defaults else arguments

    def errors(self, arguments: Object) -> Iterator[jsonschema_rs.ValidationError]:
        for validator in self._validators:
            yield from validator.iter_errors(arguments)

    def faults(
        self, arguments: Object, *, injected: Collection[str] = (), secret: Collection[str] = ()
    ) -> dict[str, str]:
        """What is wrong, by field. `injected` fields need not be present or named; `secret` ones are never quoted."""
        unknown = (field for field in arguments if not self.admits(field) and field not in injected)
        found = {shorten(field, 80): self._unknown(field, injected) for field in islice(unknown, MOST_FAULTS)}
        for validator in self._validators:
            if validator.is_valid(arguments):
                continue
            for error in islice(validator.iter_errors(arguments), MOST_FAULTS):
                for field, fault in _describe(error, secret):
                    if not (field in injected and field not in arguments):
                        found.setdefault(field, fault)
        return found

    def _unknown(self, field: str, injected: Collection[str]) -> str:
        close = get_close_matches(field[:80], [name for name in self.fields if name not in injected], n=1)
        return "is not an argument of this tool" + (f"; did you mean {close[0]}?" if close else "")


def _describe(error: jsonschema_rs.ValidationError, secret: Collection[str]) -> Iterator[tuple[str, str]]:
    path = list(error.instance_path)
    kind, detail = error.kind.name, error.kind.as_dict()
    if kind == "required":
        yield dotted([*path, detail["property"]]), "is required"
    elif kind in ("additionalProperties", "unevaluatedProperties"):
        for name in detail["unexpected"][:MOST_FAULTS]:
            yield dotted([*path, name]), "is not a field here"
    else:
        quoted = not any(step in secret for step in path) and not isinstance(error.instance, dict | list)
        got = f", got {shorten(compact(error.instance), 80)}" if quoted else ""
        yield dotted(path), _expectation(kind, detail, dotted(path)) + got


def _expectation(kind: str, detail: Object, field: str) -> str:
    match kind:
        case "type":
            return "must be " + " or ".join(_TYPES.get(name, f"a {name}") for name in detail["types"])
        case "enum":
            return f"must be one of {shorten(compact(detail['options']), 400)}"
        case "const":
            return f"must be {shorten(compact(detail['expected_value']), 400)}"
        case "pattern":
            return f"must match {shorten(detail['pattern'], 200)}"
        case "anyOf" | "oneOf" if branches := [branch for branch in detail.get("context", ()) if branch]:
            faults = [next(_describe_branch(branch[0])) for branch in branches[:6]]
            if all(place == field and fault.startswith("must ") for place, fault in faults):
                verb = "must be " if all(fault.startswith("must be ") for _, fault in faults) else "must "
                return verb + " or ".join(fault.removeprefix(verb) for _, fault in faults)
            options = (": ".join(fault) for fault in faults)
            return "must fit one of its forms (" + "; or ".join(options) + ")"
        case _ if kind in _BOUNDS:
            return _BOUNDS[kind].format(detail["limit"], s="" if detail["limit"] == 1 else "s")
        case _ if kind in _PLAIN:
            return _PLAIN[kind]
        case _:
            value = next(iter(detail.values()), None)
            shown = isinstance(value, str | int | float)
            return f"must satisfy `{kind}`" + (f" {shorten(str(value), 200)}" if shown else "")


def _describe_branch(error: jsonschema_rs.ValidationError) -> Iterator[tuple[str, str]]:
    return _describe(error, secret=[str(step) for step in error.instance_path])


def dotted(path: list[Any]) -> str:
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return shorten(text.removeprefix("."), 120) or WHOLE
