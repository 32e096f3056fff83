"""Whether two schemas state the same rules, for keywords where "wider" cannot be worked out."""

from typing import Any

from catalog.diff.reading import Reading
from catalog.values import Object, canonical

_ONE = {
    *("items", "unevaluatedItems", "contains", "not", "if", "then", "else"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
_MAP = {"properties", "patternProperties", "dependentSchemas", "dependencies", "dependentRequired"}
_CONTENT = {"contentEncoding", "contentMediaType"}


def same_rules(old: Reading, before: Object, new: Reading, after: Object) -> bool:
    """Words, defaults and the place where a subschema is kept play no part."""
    pending = [(before, after)]
    seen: set[tuple[int, int]] = set()
    while pending:
        before, after = pending.pop()
        old.spend()
        if before.keys() != after.keys():
            return False
        if after.keys() & _CONTENT and new.draft in (6, 7) and old.draft != new.draft:
            return False  # Only these drafts enforce them.
        if old.draft == 4 != new.draft and {"integer", "fraction"} & set(after.get("type", ())) == {"integer"}:
            return False  # In draft-04, 1.0 is no integer.
        for keyword in before:
            if (pairs := _subschema_pairs(keyword, before[keyword], after[keyword])) is None:
                return False
            for first, second in pairs:
                if (id(first), id(second)) not in seen:
                    seen.add((id(first), id(second)))
                    pending.append((_followed(old, first), _followed(new, second)))
    return True


def _subschema_pairs(keyword: str, before: Any, after: Any) -> list[tuple[Any, Any]] | None:
    """What is left to compare, or None if the two differ already."""
    if keyword in _ONE:
        return [(before, after)]
    if keyword in _LIST:
        return list(zip(before, after, strict=True)) if len(before) == len(after) else None
    if keyword in _MAP:
        return [(before[name], after[name]) for name in before] if before.keys() == after.keys() else None
    return [] if canonical(before) == canonical(after) else None


def _followed(reading: Reading, node: Any) -> Object:
    passed: set[int] = set()
    while isinstance(node, dict):
        rules = reading.rules(node)
        if rules.keys() != {"allOf"} or len(rules["allOf"]) != 1 or id(node) in passed:
            return rules
        passed.add(id(node))
        node = rules["allOf"][0]
    if isinstance(node, list):  # The names that a dependency requires.
        return {"required": sorted(node)}
    return {} if node else {"type": []}
