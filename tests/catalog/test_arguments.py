"""Validating arguments against schemas as servers really write them."""

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catalog.arguments import MOST_FAULTS, ArgumentSchema
from catalog.listing import sift

DRAFT_04, DRAFT_07 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"


def of(dialect=None, **fields):
    return {"type": "object", "properties": fields} | ({"$schema": dialect} if dialect else {})


def test_all_faults_are_reported_at_once():
    items = {"type": "array", "items": of(sku={"type": "string"}) | {"required": ["sku"]}}
    schema = of(order={}, amount={"type": "number"}, reason={"enum": ["late"]}, items=items, note={"minLength": 1})
    arguments = {"amount": "12", "reason": "x", "items": [{"sku": 1}, {}], "note": "", "ordr": 1, "approved": True}
    assert ArgumentSchema(schema | {"required": ["order"]}).faults(arguments) == {
        "order": "is required",
        "amount": 'must be a number, got "12"',
        "reason": 'must be one of ["late"], got "x"',
        "items[0].sku": "must be a string, got 1",
        "items[1].sku": "is required",
        "note": 'must have at least 1 character, got ""',
        "ordr": "is not an argument of this tool; did you mean order?",
        "approved": "is not an argument of this tool",
    }


@pytest.mark.parametrize(
    ("schema", "admitted"),
    [
        (of(a={}), False),
        (of(), False),
        ({"type": "object"}, True),
        ({"type": "object", "additionalProperties": False}, False),
        (of(a={}) | {"additionalProperties": True}, True),
        (of(a={}) | {"additionalProperties": {"type": "integer"}}, True),
        (of(a={}) | {"additionalProperties": {"type": "string"}}, False),
        (of(a={}) | {"patternProperties": {"^ex": {}}}, True),
        (of(a={}) | {"patternProperties": {"^in": {}}}, False),
        (of(a={}) | {"required": ["extra"]}, True),
        ({"anyOf": [of(a={}), of(extra={})]}, True),
        ({"allOf": [of(a={})]}, False),
        ({"$ref": "#/$defs/all", "$defs": {"all": of(a={})}}, False),
    ],
)
def test_a_field_is_refused_unless_the_schema_admits_it(schema, admitted):
    assert list(ArgumentSchema(schema).faults({"extra": 1})) == ([] if admitted else ["extra"])


@pytest.mark.parametrize(
    ("dialect", "field", "good", "bad"),
    [
        (None, {"pattern": "^ord_[a-z0-9]+$"}, "ord_1", "ord_1\n"),
        (None, {"pattern": r"^\p{L}+$"}, "José订单", "a1"),
        (None, {"pattern": r"^a\:b$"}, "a:b", "ab"),
        (None, {"pattern": r"^\d$"}, "3", "٣"),
        (None, {"pattern": "^(a+)+$"}, "aa", "a" * 60 + "b"),
        (None, {"multipleOf": 0.01}, 19.99, 19.999),
        (None, {"maximum": 2**53}, 2**53, 2**53 + 1),
        (None, {"type": "integer"}, 5.0, True),
        (None, {"const": None}, None, 0),
        (None, {"prefixItems": [{"type": "string"}]}, ["a", 1], [1]),
        (None, {"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", 1]),
        (None, {"minimum": 0, "exclusiveMinimum": True}, 1, 0),
        (None, {"maximum": 1, "exclusiveMaximum": False}, 1, 2),
        (None, {"minimum": 0, "exclusiveMinimum": True, "const": 2}, 2, 1),
        (DRAFT_07, {"items": [{"type": "string"}]}, ["a", 1], [1]),
        (DRAFT_07, {"type": "string", "format": "email"}, "a format is only a hint", 1),
        (DRAFT_04, {"minimum": 0, "exclusiveMinimum": True, "required": []}, 1, 0),
    ],
)
def test_a_value_is_judged_in_the_schemas_own_dialect(dialect, field, good, bad):
    schema = ArgumentSchema(of(dialect, value=field))
    assert (schema.faults({"value": good}), schema.unenforced) == ({}, [])
    assert schema.faults({"value": bad})


def test_a_choice_of_plain_kinds_is_said_in_one_breath():
    schema = ArgumentSchema(of(since={"anyOf": [{"type": "string"}, {"type": "null"}]}))
    assert schema.faults({"since": 5}) == {"since": "must be a string or null, got 5"}


def test_defaults_are_filled_in_inside_arrays_and_optional_objects():
    line = {"$ref": "#/$defs/line"}
    written = of(lines={"items": line}, extra={"anyOf": [line, {"type": "null"}]}, either={"anyOf": [line, of()]})
    schema = ArgumentSchema(written | {"$defs": {"line": of(count={"default": 1})}})
    filled = schema.with_defaults({"lines": [{}, {"count": 2}], "extra": {}, "either": {}})
    assert filled == {"lines": [{"count": 1}, {"count": 2}], "extra": {"count": 1}, "either": {}}


def test_a_pattern_that_does_not_compile_costs_only_itself():
    written = of(name={"pattern": r"^[\w-.]+$", "maxLength": 3}, id={"pattern": "^o"})
    schema = ArgumentSchema(written)
    assert schema.faults({"name": "a b"}) == {}
    assert set(schema.faults({"name": "long", "id": "x", "extra": 1})) == {"name", "id", "extra"}
    assert ["is not enforced" in each for each in schema.unenforced] == [True]
    assert "pattern" in written["properties"]["name"]


def test_a_broken_schema_costs_only_its_tool(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    schemas = {
        "good": of(),
        "misspelt": of(a={"type": "strng"}),
        "dangling": of(a={"$ref": "#/$defs/none"}),
        "outside": of(a={"$ref": (tmp_path / "other.json").as_uri()}),
        "array": {"type": "array"},
    }
    tools, rejected = sift([{"name": name, "inputSchema": schema} for name, schema in schemas.items()], {})
    assert (list(tools), list(rejected)) == (["good"], list(schemas)[1:])
    assert "$.properties.a.type" in rejected["misspelt"]


def test_faults_are_bounded_and_quote_no_secret():
    schema = ArgumentSchema(of(card={"anyOf": [{"type": "integer"}, {"maxLength": 2}]}, all={"items": {"const": 0}}))
    faults = schema.faults({"card": "4111", "all": ["x" * 1000] * 1000}, secret=["card"])
    assert "4111" not in str(faults)
    assert len(faults) == MOST_FAULTS
    assert max(map(len, faults.values())) < 200


NAMES, SMALL = st.sampled_from("abc"), st.integers(0, 2)
SCALARS = st.none() | st.booleans() | st.integers(-1, 3) | st.text("a😀", max_size=3)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=4)
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems")
KEYWORDS = st.one_of(
    st.tuples(st.just("type"), st.sampled_from(["null", "boolean", "integer", "string", "array", "object"])),
    st.tuples(st.sampled_from([*BOUNDS, "maxItems", "minProperties", "maxProperties"]), SMALL),
    st.tuples(st.just("const"), VALUES),
    st.tuples(st.just("enum"), st.lists(SCALARS, min_size=1, max_size=3, unique=True)),
    st.tuples(st.just("required"), st.lists(NAMES, unique=True)),
    st.just(("uniqueItems", True)),
)


def nested(inner):
    holding_one = ["items", "contains", "not", "additionalProperties", "propertyNames", "if", "then", "else"]
    keywords = st.one_of(
        KEYWORDS,
        st.tuples(st.sampled_from(holding_one), inner),
        st.tuples(st.sampled_from(["allOf", "anyOf", "oneOf"]), st.lists(inner, min_size=1, max_size=3)),
        st.tuples(st.just("properties"), st.dictionaries(NAMES, inner)),
    )
    return st.lists(keywords, min_size=1, max_size=3).map(dict)


SCHEMAS = st.recursive(st.booleans() | st.lists(KEYWORDS, max_size=2).map(dict), nested, max_leaves=6)


@settings(max_examples=150)
@given(st.sampled_from([DRAFT_07, DRAFT_2020]), SCHEMAS, st.lists(VALUES, min_size=3, max_size=6))
def test_validation_agrees_with_the_jsonschema_library(dialect, field, values):
    written = of(dialect, value=field)
    ours, oracle = ArgumentSchema(written), jsonschema.validators.validator_for(written)(written)
    for value in values:
        assert (not ours.faults({"value": value})) == oracle.is_valid({"value": value})
