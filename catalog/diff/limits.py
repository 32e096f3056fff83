"""Whether the limits on one value (its bounds, length and pattern) follow from those that it had."""

import math
from collections.abc import Iterator
from typing import Any

from catalog.diff.change import shown
from catalog.schema import compile_schema
from catalog.values import Object

_NUMERIC = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
_BY_TYPE = {
    "integer": _NUMERIC,
    "fraction": _NUMERIC,
    "string": ("minLength", "maxLength", "pattern"),
    "array": ("minItems", "maxItems", "uniqueItems"),
    "object": ("minProperties", "maxProperties"),
}
LIMITS = frozenset(keyword for keywords in _BY_TYPE.values() for keyword in keywords)


def tightened(had: list[Object], rules: Object, type_: str, values: Object | None) -> Iterator[tuple[str, str, str]]:
    """Keyword, old and new, for each limit in `rules` that a value of this type could now break."""
    for keyword in _BY_TYPE.get(type_, ()):
        if keyword not in rules:
            continue
        limit, before = rules[keyword], [each[keyword] for each in had if keyword in each]
        if _follows(had, before, keyword, limit, type_):
            continue
        if values is None or not all(map(compile_schema({keyword: limit}).is_valid, values.values())):
            yield keyword, shown(before[0] if before else None), shown(limit)


def _follows(had: list[Object], before: list[Any], keyword: str, limit: Any, type_: str) -> bool:
    if limit in before:
        return True
    if keyword == "pattern":
        return False
    if keyword == "uniqueItems":
        return not limit
    if keyword == "multipleOf":
        steps = [*before, 1] if type_ == "integer" else before
        return isinstance(limit, int) and any(isinstance(step, int) and step % limit == 0 for step in steps)
    if keyword in _NUMERIC:
        side = ("minimum", "exclusiveMinimum") if keyword.endswith("inimum") else ("maximum", "exclusiveMaximum")
        needed = _tightness(keyword, limit, type_)
        return any(_tightness(key, each[key], type_) >= needed for each in had for key in side if key in each)
    if keyword.startswith("min"):
        return bool(max([0, *before]) >= limit)
    return any(each <= limit for each in before)


def _tightness(keyword: str, limit: float, type_: str) -> tuple[float, bool]:
    """Ordered so that the tighter of two bounds on the same side is the greater."""
    edge = limit if keyword.endswith("inimum") else -limit
    exclusive = keyword.startswith("exclusive")
    if type_ == "integer":
        return math.floor(edge) + 1 if exclusive else math.ceil(edge), False
    return edge, exclusive
