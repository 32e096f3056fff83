"""A tool's definition is left out with a reason, or else everything that reads it can."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.inert import is_unseen
from catalog.arguments import ArgumentSchema
from catalog.diff import diff
from catalog.lint import lint_tools
from catalog.repair import repaired
from catalog.schema import compile_schema
from catalog.shortlist import ShortlistSettings
from catalog.values import digest
from server.protocol.listing import list_tools
from tests.faults.fuzzing import ODD_TEXT, examples, mistaken, scalars, values
from tests.support.policy import Gate
from tests.support.world import tool

FIELDS = ("a", "b", "user_id", "amount")
DIALECTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)]
DIALECTS += [f"https://json-schema.org/draft/{date}/schema" for date in ("2019-09", "2020-12")]
REFERENCES = ("#", "#/$defs/a", "#/definitions/a", "#/properties/a", "#/properties", "#/allOf/0", "#/default", "#/x-a")
REFERENCES += ("#a", "urn:a", "#/allOf/²", "#/enum/0", "#/required", "#/%")
names, counts = st.sampled_from(FIELDS), st.sampled_from([0, 1, 3, 2.0, 2**64])
data = values(FIELDS, scalars | st.sampled_from(["5", "[1]", '{"a": null}', '{"a": "1"}']))
arguments = st.dictionaries(names, data, max_size=3)
types = st.sampled_from(["object", "array", "string", "integer", "number", "boolean", "null"])
patterns = st.sampled_from(["^a", "(", r"^[\w-.]+$", r"\p{L}", "^(a+)+$", "(?=a)", r"(a)\1", ""])


def schemas_around(inner):
    keywords = {
        ("type",): types | st.lists(types, max_size=2),
        ("properties", "properties", "properties", "$defs", "definitions", "dependentSchemas", "dependencies"): (
            st.dictionaries(names, inner, max_size=3)
        ),
        ("patternProperties",): st.dictionaries(patterns, inner, max_size=2),
        ("allOf", "anyOf", "oneOf", "prefixItems", "items"): st.lists(inner, min_size=1, max_size=3),
        ("items", "additionalProperties", "unevaluatedProperties", "not", "if", "then", "else", "contains"): inner,
        ("propertyNames", "unevaluatedItems", "additionalItems", "x-a", "default"): inner,
        ("$ref", "$ref", "$dynamicRef", "$recursiveRef"): st.sampled_from(REFERENCES),
        ("$schema",): st.sampled_from(DIALECTS),
        ("$anchor", "$dynamicAnchor", "$id", "id"): st.sampled_from(["a", "#a", "urn:a"]),
        ("required", "enum"): st.lists(names, max_size=2, unique=True),
        ("pattern",): patterns,
        ("minimum", "exclusiveMinimum", "multipleOf", "maxLength", "minItems", "minContains"): counts,
        ("const", "default", "examples", "description", "title", "format", "deprecated", "exclusiveMaximum"): data,
        ("properties", "required", "allOf", "anyOf", "type", "pattern", "dependentSchemas", "enum", "$ref"): data,
    }
    members = st.one_of([st.tuples(st.sampled_from(keys), value) for keys, value in keywords.items()])
    return st.lists(members, min_size=1, max_size=4).map(dict)


schemas = st.recursive(st.sampled_from([True, False, {}, {"type": "integer"}]), schemas_around, max_leaves=8)
roots = st.builds(
    lambda fields, more: {"properties": fields} | more,
    st.dictionaries(names, schemas, max_size=2),
    schemas_around(schemas),
)
SOUND = tool("odd", fields={"a": "string"}, title="Odd", outputSchema={"type": "object"}, _meta={}, execution={})
OVERLAID = {
    "inject": {"user_id": "principal.id"},
    "defaults": {"b": 1},
    "schema": {"properties": {"a": {"minimum": 0}}},
}


def use(definition, sent, settings=None):
    """Takes a definition everywhere that one goes. Returns whether it was kept."""
    gate = Gate(tool("good"), definition, tools={"*": settings or {}})
    listing = gate.view.catalog.sources["shop"].listing
    assert len(listing.tools) + len(listing.rejected) == 2 and "good" in gate.visible
    listed = list_tools(gate.view, ShortlistSettings(mode="direct"), [])
    assert len(listed) == len(listing.tools) + 1
    for each in listed:
        compile_schema(each["inputSchema"])
    list(lint_tools(gate.view, is_unseen))
    for contract in gate.view.visible:
        assert contract.document and digest(contract.definition)
        assert contract.output is None or contract.output.is_valid(sent) in (True, False)
        contract.arguments.faults(contract.arguments.with_defaults(repaired(contract.arguments, sent)[0]))
    return not listing.rejected


@examples(100)
@given(roots, arguments, st.sampled_from([None, OVERLAID]))
def test_any_schema(schema, sent, settings):
    use(SOUND | {"inputSchema": schema, "outputSchema": schema}, sent, settings)


@examples(60)
@given(mistaken(SOUND, values((*SOUND, "readOnlyHint", "title", *ODD_TEXT)), (*SOUND, "icons", "idempotentHint")))
def test_any_definition(definition):
    if use(definition, {}):
        diff(SOUND, definition)


@examples(40)
@given(roots, roots, st.lists(arguments, max_size=4))
def test_a_change_that_does_not_hold_refuses_no_arguments(old, new, calls):
    before, after = (SOUND | {"inputSchema": each} for each in (old, old | new))
    if use(before, {}) and use(after, {}) and not any(change.holds for change in diff(before, after)):
        for sent in calls:
            assert ArgumentSchema(old).faults(sent) or not ArgumentSchema(old | new).faults(sent)


FIELD = {"properties": {"a": {"type": "string"}}}


@pytest.mark.parametrize(
    "schema",
    [
        {"$schema": DIALECTS[2], "dependentSchemas": {"a": {"properties": 5}}},
        {"$schema": DIALECTS[0], "else": {"required": 5}},
        {"anyOf": [{"properties": {f"p{number}": {}}} for number in range(1500)]},
        {
            "properties": {f"p{number}": {"$ref": "#a"} for number in range(500)},
            "$defs": {"a": {"$anchor": "a"}},
        },
    ],
)
def test_a_schema_that_compiles_but_cannot_be_read_is_left_out(schema):
    assert not use(SOUND | {"inputSchema": schema}, {})


def test_a_bad_pattern_that_compiling_skips_is_dropped():
    assert use(SOUND | {"inputSchema": {"then": {"patternProperties": {"(": {}}}}}, {})


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#it", "$defs": {"x": FIELD | {"$anchor": "it"}}},
        {"$dynamicRef": "#it", "$defs": {"x": FIELD | {"$dynamicAnchor": "it"}}},
        {"$ref": "urn:it", "$defs": {"x": FIELD | {"$id": "urn:it"}}},
        {"$id": "https://a.example/b", "$ref": "https://a.example/b#/$defs/x", "$defs": {"x": FIELD}},
        {"$id": "https://a.example/b", "$ref": "c", "$defs": {"x": FIELD | {"$id": "https://a.example/c"}}},
        {"$schema": DIALECTS[2], "allOf": [{"$ref": "#it"}], "definitions": {"x": FIELD | {"$id": "#it"}}},
    ],
)
def test_a_root_behind_any_reference_is_closed(schema):
    assert list(ArgumentSchema(schema).faults({"a": "1", "b": 2})) == ["b"]


def listed_fields(schema, settings):
    gate = Gate(SOUND | {"inputSchema": schema}, tools={"*": settings})
    return list_tools(gate.view, ShortlistSettings(mode="direct"), [])[0]["inputSchema"]["properties"]


def test_a_field_may_refer_to_an_injected_one():
    schema = {"properties": {"user_id": {"type": "string"}, "assignee": {"$ref": "#/properties/user_id"}}}
    assert listed_fields(schema, {"inject": OVERLAID["inject"]}) == {"assignee": {"type": "string"}}


def test_an_overlay_of_another_dialect_does_not_cost_the_list():
    overlay = {"properties": {"a": {"exclusiveMinimum": 0}}}
    assert listed_fields(FIELD | {"$schema": DIALECTS[0]}, {"schema": overlay}) == FIELD["properties"]
