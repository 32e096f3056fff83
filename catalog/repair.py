"""Lossless fixes for the slips that models make: a value wrapped in a string, or null for "not given"."""

import copy
import json
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

import jsonschema_rs
from pydantic_core import from_json

from catalog.arguments import ArgumentSchema, dotted
from catalog.values import Object

# Each round can uncover one more level of JSON in a string.
_ROUNDS = 4
_MOST_FIXES = 1000
Path = tuple[str | int, ...]


def repaired(schema: ArgumentSchema, arguments: Object) -> tuple[Object, list[str]]:
    """The arguments with the slips fixed, and a note of each fix."""
    fixed, notes = copy.deepcopy(arguments), list[str]()
    for _ in range(_ROUNDS):
        before = len(notes)
        for path in dict.fromkeys(islice(_misfits(schema.errors(fixed)), _MOST_FIXES)):
            if note := _fix(fixed, path):
                notes.append(f"{dotted(list(path))}: {note}")
        if len(notes) == before:
            break
    return fixed, notes


def _misfits(errors: Iterator[jsonschema_rs.ValidationError]) -> Iterator[Path]:
    """Where a value is of the wrong type altogether, as opposed to a bad value of the right one."""
    for error in errors:
        kind, path = error.kind.name, tuple(error.instance_path)
        if kind == "type" or (kind in ("enum", "const") and not _has_text_options(error)):
            yield path
        elif kind in ("anyOf", "oneOf"):
            branches = [set(_misfits(iter(branch))) for branch in error.kind.as_dict()["context"]]
            fitting = [branch for branch in branches if path not in branch]
            if not fitting:
                yield path
            elif len(fitting) == 1:
                yield from sorted(fitting[0], key=str)


def _has_text_options(error: jsonschema_rs.ValidationError) -> bool:
    detail = error.kind.as_dict()
    options = detail.get("options", [detail.get("expected_value")])
    return error.instance is not None and any(isinstance(option, str) for option in options)


def _fix(arguments: Object, path: Path) -> str | None:
    if not path:
        return None
    holder: Any = arguments
    for step in path[:-1]:
        holder = holder[step]
    value = holder[path[-1]]
    if value is None and isinstance(holder, dict):
        del holder[path[-1]]
        return "dropped null"
    if not isinstance(value, str):
        return None
    try:
        from_json(value, allow_inf_nan=False)  # What a message may not hold, a string may not smuggle in.
        parsed = json.loads(value, parse_float=_exact_float, object_pairs_hook=_distinct)
    except (ValueError, ArithmeticError):
        return None
    if isinstance(parsed, str):
        return None
    holder[path[-1]] = parsed
    return "read as JSON"


def _exact_float(text: str) -> float:
    if Decimal(repr(float(text))) != Decimal(text):
        raise ValueError("digits would be lost")
    return float(text)


def _distinct(members: list[tuple[str, Any]]) -> Object:
    if len(dict(members)) != len(members):
        raise ValueError("a member would be lost")
    return dict(members)
