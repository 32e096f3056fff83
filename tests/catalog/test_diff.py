import copy
import json
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catalog.arguments import ArgumentSchema
from catalog.diff import Change, diff
from catalog.schema import subschemas
from tests.support.world import shared_data

DRAFT_07 = "http://json-schema.org/draft-07/schema#"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
TEXT, WHOLE, NUMBER, NULL = ({"type": name} for name in ("string", "integer", "number", "null"))
CLOSED = {"additionalProperties": False}
READ = {"readOnlyHint": True, "openWorldHint": False}


def record(*required, **fields):
    return {"type": "object", "properties": fields} | ({"required": list(required)} if required else {})


def tool(schema=None, **rest):
    return json.loads(json.dumps({"name": "orders", "inputSchema": schema or record()} | rest))


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def variant(tag, **fields):
    return record("kind", kind={"const": tag, "default": tag}, **fields) | CLOSED


def kinds(old, new):
    return {change.kind for change in diff(old, new)}


def field_kinds(old, new):
    return kinds(tool(record(value=old)), tool(record(value=new)))


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (WHOLE, NUMBER),
        (TEXT, {}),
        (TEXT, {"type": ["string", "null"]}),
        (TEXT, {"anyOf": [TEXT, NULL], "default": None}),
        (record(a=TEXT), {"oneOf": [record(a=TEXT), NULL]}),
        ({"enum": ["a"]}, {"enum": ["b", "a"]}),
        ({"enum": ["ab"]}, TEXT | {"maxLength": 2}),
        ({"enum": [1]}, {"enum": [1, True]}),
        (NUMBER | {"exclusiveMinimum": 0}, NUMBER | {"minimum": 0}),
        (WHOLE | {"maximum": 5}, WHOLE | {"maximum": 6}),
        (WHOLE | {"multipleOf": 4}, WHOLE | {"multipleOf": 2}),
        (TEXT | {"pattern": "^a"}, TEXT),
        (TEXT | {"format": "date"}, TEXT),
        (TEXT | {"not": {"const": "a"}}, TEXT),
        ({"type": "array", "items": record("a", a=TEXT)}, {"type": "array", "items": record(a=TEXT)}),
        (record() | CLOSED, record(a=TEXT | {"default": "x"}) | CLOSED),
        ({"oneOf": [variant("a"), variant("b")]}, {"oneOf": [variant("c", n=WHOLE), variant("b"), variant("a")]}),
    ],
)
def test_widening_is_compatible_and_narrowing_breaks(narrow, wide):
    assert field_kinds(narrow, wide) == {"compatible"}
    assert "breaking" in field_kinds(wide, narrow)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"enum": ["a", "b"]}, {"anyOf": [{"const": "b"}, {"const": "a"}]}),
        ({"type": ["string", "null"]}, {"anyOf": [NULL, TEXT]}),
        (WHOLE | {"exclusiveMinimum": 0}, WHOLE | {"minimum": 1.0}),
        (TEXT | {"minLength": 1}, {"allOf": [TEXT, {"minLength": 1}]}),
    ],
)
def test_another_spelling_is_no_change(first, second):
    assert field_kinds(first, second) == field_kinds(second, first) == set()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (TEXT | {"pattern": "^a"}, TEXT | {"pattern": "^b"}),
        (TEXT, TEXT | {"pattern": "("}),
        (TEXT, TEXT | {"unheardOf": 1}),
        (TEXT, TEXT | {"x-mcp-header": "Region"}),
        ({"not": WHOLE}, {"not": NUMBER}),
        ({"oneOf": [WHOLE, TEXT]}, {"oneOf": [WHOLE, TEXT, NUMBER]}),
        (record(a=TEXT), record()),
        (TEXT, {"$ref": "#/nowhere"}),
        (TEXT, {"type": 7}),
    ],
)
def test_what_is_not_shown_to_be_safe_breaks(old, new):
    assert "breaking" in field_kinds(old, new)


def test_a_new_field_breaks_only_where_its_name_could_already_be_sent():
    assert diff(tool(), tool(record(a=TEXT))) == [Change("compatible", "arguments.a", "new optional field")]
    assert diff(tool(), tool(record(force={"default": True})))[0].message == "new optional field, by default true"
    assert field_kinds(record(), record(a={})) == {"compatible"}
    assert "breaking" in field_kinds(record(), record(a=TEXT))
    assert "breaking" in kinds(tool({"type": "object"}), tool(record(a={})))


def test_messages_give_the_place_and_both_sides():
    old = record(dry_run={"default": True}, gone=TEXT, note=TEXT, lines={"items": record(count={"maximum": 9})})
    new = record("note", dry_run={"default": False}, note=TEXT, lines={"items": record(count={"maximum": 5})})
    assert diff(tool(old), tool(new)) == [
        Change("default", "arguments.dry_run", "default was true, now false"),
        Change("breaking", "arguments.gone", "field removed"),
        Change("breaking", "arguments.lines[].count", "maximum was 9, now 5"),
        Change("breaking", "arguments.note", "presence was optional, now required"),
    ]


def test_defaults_hold_when_an_omitted_field_would_mean_something_else():
    five = WHOLE | {"default": 5}
    assert field_kinds(five, WHOLE) == field_kinds(WHOLE, five) == {"default"}
    assert kinds(tool(record("a", a=WHOLE)), tool(record(a=five))) == {"compatible"}
    before, after = ({"oneOf": [variant("a", n={"default": n}), variant("b", n={"default": -n})]} for n in (1, -1))
    assert field_kinds(before, after) == {"default"}


def test_new_words_are_given_whole_wherever_they_are():
    words = "Lists orders. " * 200 + "Then mail them out."
    said = {"description": words}
    for new in (
        tool(record(a=TEXT), **said),
        tool(record(a=TEXT), annotations={"title": words}),
        tool(record(a=TEXT | said)),
        tool(record(a=TEXT, b={"items": ref("b")}) | {"$defs": {"b": said}}),
        tool(record(a=TEXT) | {"$defs": {"unused": said}}),
    ):
        changes = diff(tool(record(a=TEXT)), new)
        assert [words in change.message for change in changes if change.kind == "words"] == [True]
        assert not any(change.holds for change in changes)


@pytest.mark.parametrize(
    ("old", "new", "rises"),
    [
        (READ, {"destructiveHint": False}, True),
        ({"destructiveHint": False}, None, True),
        ({"idempotentHint": True}, {}, True),
        (READ, {"readOnlyHint": True}, True),
        (READ | {"idempotentHint": True}, READ, False),
        ({"openWorldHint": False}, {}, False),
        (None, READ, False),
    ],
)
def test_risk(old, new, rises):
    assert kinds(tool(annotations=old), tool(annotations=new)) - {"compatible"} == ({"risk"} if rises else set())


def test_output_and_decoration_do_not_hold():
    old = tool(outputSchema=record(total=WHOLE))
    assert kinds(old, tool(outputSchema=record(sum=TEXT))) == kinds(old, tool()) == {"output"}
    assert kinds(old, tool(outputSchema={"type": 7})) == {"output"}
    routine = {"icons": [{"src": "data:,"}], "_meta": {"a": 1}, "execution": {"taskSupport": "forbidden"}}
    assert kinds(old, old | routine) == {"compatible"}
    assert kinds(old, old | {"execution": {"taskSupport": "required"}}) == {"breaking"}


def test_dialects_differ_only_where_a_keyword_does():
    def of(dialect, value):
        return tool(record(value=value) | {"$schema": dialect, "$defs": {"text": TEXT}})

    pair = {"items": [TEXT, WHOLE], "additionalItems": False}
    assert diff(of(DRAFT_07, pair), of(DRAFT_2020, {"prefixItems": [TEXT, WHOLE], "items": False})) == []
    assert diff(of(DRAFT_07, TEXT), of(DRAFT_2020, ref("text"))) == []
    for once_ignored in (ref("text") | {"maxLength": 1}, {"dependentRequired": {"a": ["b"]}}):
        assert kinds(of(DRAFT_07, once_ignored), of(DRAFT_2020, once_ignored)) == {"breaking"}


def test_references_that_multiply_or_recur_are_followed():
    def web(leaf):
        nodes = {f"n{n}": record(leaf=leaf, left=ref(f"n{(n + 1) % 30}"), right=ref(f"n{n // 2}")) for n in range(30)}
        return tool(record(tree=ref("n0")) | {"$defs": nodes})

    assert kinds(web(WHOLE), web(NUMBER)) == {"compatible"}
    assert Change("breaking", "arguments.tree.leaf", "type was number, now integer") in diff(web(NUMBER), web(WHOLE))


def test_a_change_behind_an_anchor_breaks():
    old, new = (record(a={"$ref": "#it"}) | {"$defs": {"x": each | {"$anchor": "it"}}} for each in (TEXT, WHOLE))
    assert kinds(tool(old), tool(new)) == {"breaking"}
    assert kinds(tool(old), tool(old | {"title": "Orders"})) == {"words"}


def test_what_cannot_be_read_or_finished_breaks_without_raising():
    deep = TEXT
    for _ in range(3000):
        deep = {"items": deep}
    endless = {"allOf": [{"anyOf": [{"minimum": n}, {"maximum": n}]} for n in range(40)]}
    for schema in (None, [], {"properties": 3}, deep, record(a=endless)):
        assert "breaking" in kinds(tool(record(a=TEXT)), tool() | {"inputSchema": schema})
    assert kinds(tool(), tool(annotations="none")) == {"breaking"}


def shuffled(value, rng, key=None):
    if isinstance(value, dict):
        return {name: shuffled(value[name], rng, name) for name in rng.sample(list(value), len(value))}
    if isinstance(value, list):
        items = [shuffled(item, rng) for item in value]
        return rng.sample(items, len(items)) if key in ("required", "enum", "type") else items
    return value


def test_real_tools_survive_shuffling_and_a_routine_release():
    rng = random.Random(7)
    tools = [each for path in shared_data("catalogs").glob("*.json") for each in json.loads(path.read_text())["tools"]]
    assert tools
    for old in tools:
        new = shuffled(old, rng)
        assert diff(old, new) == [], old["name"]
        schema = new["inputSchema"]
        schema["$defs"] = schema.get("$defs", {}) | schema["properties"]
        for name in schema["properties"]:
            schema["properties"][name] = ref(name)
        schema["$schema"] = DRAFT_2020
        assert diff(old, new) == [], old["name"]
        for name in schema["properties"].keys() - set(schema.get("required", ())):
            schema["properties"][name] = {"anyOf": [ref(name), NULL], "title": name}
        schema["properties"]["brand_new"] = WHOLE | {"default": 1}
        assert kinds(old, new) <= {"compatible", "words"}, old["name"]


# Few names and values, so that random arguments often fit and often meet a changed rule.
NAMES = ["a", "b", "c"]
SCALARS = [None, True, False, 0, 1, 1.0, 2, 3, 1.5, -1, "", "a", "ab", "bcd"]
TYPE_NAMES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def some_keyword(rng, depth):
    def inner():
        return some_schema(rng, depth - 1)

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems"]
    makers = [
        lambda: {"type": rng.sample(TYPE_NAMES, rng.randint(1, 4))},
        lambda: {"enum": rng.sample(SCALARS, rng.randint(1, 5))},
        lambda: {rng.choice([*bounds, "maxItems", "minProperties", "maxProperties"]): rng.randint(0, 2)},
        lambda: rng.choice([{"pattern": "^a"}, {"multipleOf": 2}, {"uniqueItems": True}, {"const": "a"}]),
        lambda: {"required": rng.sample(NAMES, 1)},
        lambda: rng.choice([{"description": "words"}, {"dependentRequired": {"a": ["b"]}}]),
        lambda: {rng.choice(["additionalProperties", "unevaluatedProperties"]): rng.choice([True, False, inner()])},
        lambda: {"properties": {name: inner() for name in rng.sample(NAMES, 2)}},
        lambda: {rng.choice(["anyOf", "oneOf", "oneOf", "allOf", "prefixItems"]): several()},
        lambda: {rng.choice(["items", "items", "not", "contains", "unevaluatedItems"]): inner()},
        lambda: rng.choice([{"if": inner(), "then": inner()}, {"patternProperties": {"^[ad]": inner()}}]),
        lambda: {"properties": {rng.choice(NAMES): rng.choice([ref("shared"), {"$ref": "#"}]) | inner()}},
    ]
    return rng.choice(makers if depth > 0 else makers[:6])()


def some_schema(rng, depth):
    schema = {"type": rng.choice(TYPE_NAMES)} if rng.random() < 0.4 else {}
    for _ in range(rng.randint(0, 2)):
        schema |= some_keyword(rng, depth)
    return schema


def some_value(rng, depth):
    shape = rng.random()
    if depth == 0 or shape < 0.55:
        return rng.choice(SCALARS)
    return [some_value(rng, depth - 1) for _ in range(rng.randint(0, 3))] if shape < 0.7 else some_object(rng, depth)


def some_object(rng, depth):
    return {name: some_value(rng, depth - 1) for name in rng.sample([*NAMES, "d"], rng.randint(0, 2))}


def mutate(rng, schema):
    node = rng.choice([each for each in subschemas(schema) if each])
    keywords = [key for key in node if key != "$defs"]
    match rng.randrange(9):
        case 0 | 1 | 5 | 6 if keywords:
            del node[rng.choice(keywords)]
        case 2:
            node.setdefault("properties", {})[rng.choice([*NAMES, "d"])] = some_schema(rng, 1)
        case 3 if node is not schema:
            moved = {key: node.pop(key) for key in keywords}
            node[rng.choice(["anyOf", "oneOf"])] = [moved, rng.choice([dict(NULL), some_schema(rng, 1)])]
        case 4:
            schema["$schema"] = rng.choice([DRAFT_07, DRAFT_2020])
        case _:
            node |= some_keyword(rng, 1)


def try_a_release(rng):
    """The outcome of one random change, having checked the promise if it holds nothing."""
    old = record(**{name: some_schema(rng, 2) for name in rng.sample(NAMES, 2)})
    old |= {"$defs": {"shared": some_schema(rng, 1)}, "$schema": rng.choice([DRAFT_07, DRAFT_2020])}
    old |= some_keyword(rng, 2) if rng.random() < 0.4 else {}
    new = copy.deepcopy(old)
    for _ in range(rng.randint(1, 2)):
        mutate(rng, new)
    changes = diff(tool(old), tool(new))
    assert not any("cannot be compared" in change.message for change in changes), (old, new)
    if any(change.holds for change in changes):
        return "held"
    before, after = ArgumentSchema(old), ArgumentSchema(new)
    accepted = [each for each in (some_object(rng, 3) for _ in range(80)) if not before.faults(each)]
    for arguments in accepted:
        assert after.faults(arguments) == {}, (old, new, arguments)
    return "compatible" if accepted and any(change.kind == "compatible" for change in changes) else "other"


def test_arguments_accepted_before_pass_when_nothing_holds():
    outcomes = Counter()

    @settings(max_examples=500)
    @given(st.integers(0, 2**32))
    def check(seed):
        outcomes[try_a_release(random.Random(seed))] += 1

    check()
    assert min(outcomes["compatible"], outcomes["held"]) > outcomes.total() / 6, outcomes
