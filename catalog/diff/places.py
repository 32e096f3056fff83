"""Walking two schemas side by side for what validation does not see: fields, defaults and words."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from catalog.diff.change import Change, reworded, was_now
from catalog.diff.reading import Form, Reading, is_words
from catalog.schema import subschemas
from catalog.values import Object, canonical, shorten

_STEPS = {"items": "[]", "unevaluatedItems": "[]", "additionalProperties": ".*", "unevaluatedProperties": ".*"}
_CONDITIONAL = ("then", "else")


@dataclass
class Placed:
    changes: list[Change] = field(default_factory=list)
    added: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)


class _Place(NamedTuple):
    path: str
    before: list[Any]
    """Empty where the place is new."""
    after: list[Any]
    was_required: bool = False


def compare_places(old: Reading, new: Reading, root: str) -> Placed:
    placed = Placed()
    pending = deque([_Place(root, [old.schema], [new.schema])])
    seen: set[object] = set()
    read: set[int] = set()
    while pending:
        place = pending.popleft()
        if (key := (tuple(map(id, place.before)), tuple(map(id, place.after)), place.was_required)) in seen:
            continue
        seen.add(key)
        before, after = old.forms(place.before) if place.before else [], new.forms(place.after)
        nodes = [node for form in after for node in form]
        read.update(map(id, nodes))
        placed.changes += _words(place.path, (node for form in before for node in form), nodes)
        for was, now in _paired(old, before, new, after):
            if was is not None:
                placed.changes += _default(place, was, now)
                _fields(placed, place.path, old.names(was), new, now)
            inner, required = _inner(old, was or ()), old.required(was or ())
            for (step, name), schemas in _inner(new, now).items():
                new.spend()
                pending.append(_Place(place.path + step, inner.get((step, name), []), schemas, name in required))
    # A model also reads words that describe no place, such as those in an unused definition.
    known = _gathered(subschemas(old.schema))
    for keyword, texts in _gathered(node for node in subschemas(new.schema) if id(node) not in read).items():
        fresh = texts.keys() - known.get(keyword, {}).keys()
        placed.changes += [reworded(root, keyword, None, texts[text]) for text in fresh]
    return placed


def _inner(reading: Reading, form: Form) -> dict[tuple[str, object], list[Any]]:
    """The schemas inside a form, by their step in a path and a field's name or another mark."""
    found: dict[tuple[str, object], list[Any]] = {}
    for node in form:
        # A field beside a draft-07 `$ref` is not enforced, but its default is still applied.
        rules = {"properties": node.get("properties", {})} | reading.rules(node)
        inner: list[tuple[str, object, Any]] = [
            *((f".{name}", name, each) for name, each in sorted(rules["properties"].items())),
            *((f"./{key}/", None, each) for key, each in sorted(rules.get("patternProperties", {}).items())),
            *((f"[{index}]", None, each) for index, each in enumerate(rules.get("prefixItems", ()))),
            *((step, None, rules.get(key)) for key, step in _STEPS.items()),
            *(("", (key,), rules.get(key)) for key in _CONDITIONAL),
            *(
                ("", ("with", name), each)
                for key in ("dependentSchemas", "dependencies")
                for name, each in sorted(rules.get(key, {}).items())
            ),
        ]
        for step, mark, schema in inner:
            if isinstance(schema, dict) or schema is True:
                found.setdefault((step, mark), []).append(schema)
    return found


def _paired(old: Reading, before: list[Form], new: Reading, after: list[Form]) -> Iterator[tuple[Form | None, Form]]:
    """Each old form with the new one most like it, then the new forms that are left."""
    if not after:
        return
    new.spend(len(before) * len(after) // 4)
    traits = [_traits(new, form) for form in after]
    left = dict(enumerate(after))
    for position, form in enumerate(before):
        mine = _traits(old, form)
        *_, index = max(
            (
                [(len(ours & theirs), -len(theirs - ours)) for ours, theirs in zip(mine, other, strict=True)],
                -abs(index - position),
                index,
            )
            for index, other in enumerate(traits)
        )
        left.pop(index, None)
        yield form, after[index]
    yield from ((None, form) for form in left.values())


def _traits(reading: Reading, form: Form) -> list[set[Any]]:
    """What tells one branch of a union from another, the most telling first."""
    tags = {
        (name, *values)
        for name in reading.names(form)
        for each in reading.forms(reading.field(form, name))
        if len(values := reading.values(each) or {}) == 1
    }
    names, types = reading.names(form), set(reading.types(form))
    return [tags, names, types, set(reading.values(form) or ()), {_declared_default(form)}]


def _fields(placed: Placed, path: str, before: set[str], new: Reading, now: Form) -> None:
    after, required = new.names(now), new.required(now)
    for name in before - after:
        placed.removed.add(f"{path}.{name}")
        placed.changes.append(Change("breaking", f"{path}.{name}", "field removed"))
    for name in after - before:
        placed.added.add(f"{path}.{name}")
        if name not in required:
            # It applies to every call that is made as before.
            defaults = {_declared_default(form) for form in new.forms(new.field(now, name))} - {"none", "null"}
            said = f", by default {shorten(' or '.join(sorted(defaults)), 160)}" if defaults else ""
            placed.changes.append(Change("compatible", f"{path}.{name}", f"new optional field{said}"))


def _declared_default(form: Form) -> str:
    return next((canonical(node["default"]) for node in form if "default" in node), "none")


def _default(place: _Place, was: Form, now: Form) -> Iterator[Change]:
    before, after = _declared_default(was), _declared_default(now)
    if before != after:
        # No call left out a required field, and generators write `default: null` for "no default".
        harmless = place.was_required or {before, after} == {"none", "null"}
        message = was_now("default", shorten(before, 160), shorten(after, 160))
        yield Change("compatible" if harmless else "default", place.path, message)


def _gathered(nodes: Iterable[Object]) -> dict[str, Object]:
    words: dict[str, Object] = {}
    for node in nodes:
        for keyword in filter(is_words, node):
            words.setdefault(keyword, {})[canonical(node[keyword])] = node[keyword]
    return words


def _words(path: str, before: Iterable[Object], after: Iterable[Object]) -> Iterator[Change]:
    old, new = _gathered(before), _gathered(after)
    for keyword in old | new:
        was, now = old.get(keyword, {}), new.get(keyword, {})
        lost = [value for text, value in was.items() if text not in now]
        fresh = [value for text, value in now.items() if text not in was]
        for index in range(max(len(lost), len(fresh))):
            yield reworded(path, keyword, *(side[index] if index < len(side) else None for side in (lost, fresh)))
