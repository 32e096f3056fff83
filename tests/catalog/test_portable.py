"""Listed schemas hold nothing that a host is known to choke on."""

import json

import jsonschema
import pytest

from catalog.portable import portable_schema
from catalog.schema import subschemas
from tests.support.world import shared_data

TREE = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "kids": {"type": "array", "items": {"$ref": "#/$defs/t"}}},
}
FAN_OUT = {f"d{n}": {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "abcdef"}} for n in range(30)}
AWKWARD = [
    ({}, {"any": 1}),
    ({"$ref": "#/$defs/t", "$defs": {"t": TREE}}, {"kids": [{"kids": [{"name": "x"}]}]}),
    ({"oneOf": [{"properties": {"k": {"const": n}}, "required": ["k"]} for n in (1, 2)]}, {"k": 2}),
    ({"allOf": [{"properties": {"a": {"type": "array"}}}, {"properties": {"b": {"type": "object"}}}]}, {"b": {"c": 1}}),
    ({"properties": {"w": {"pattern": r"^\p{L}+$"}, "v": {"pattern": r"^[\w-.]+$"}, "t": True}}, {"w": "é"}),
    ({"properties": {"n": {"minimum": 0, "exclusiveMinimum": True}}}, {"n": 1}),
    (
        {"properties": {"pair": {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}}},
        {"pair": ["a", 1]},
    ),
    ({"$ref": "#/$defs/d0", "$defs": FAN_OUT | {"d30": {}}}, {"a": {"b": {}}}),
]


def assert_plain(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object" and "properties" in schema
    assert not schema.keys() & {"anyOf", "oneOf", "allOf"}
    for node in subschemas(schema):
        assert not node.keys() & {"$ref", "$defs", "$schema"} and "\\p" not in node.get("pattern", "")
        assert node.get("type") != "array" or isinstance(node["items"], dict)
        assert node.get("type") != "object" or "properties" in node


@pytest.mark.parametrize(("schema", "valid"), AWKWARD)
def test_an_awkward_schema_becomes_plain_and_still_admits_its_arguments(schema, valid):
    plain = portable_schema(schema)
    assert_plain(plain)
    jsonschema.validate(valid, plain)
    assert not schema or valid.keys() <= plain["properties"].keys()


def test_real_schemas_keep_their_fields():
    for path in shared_data("catalogs").glob("*.json"):
        for tool in json.loads(path.read_text())["tools"]:
            plain, original = portable_schema(tool["inputSchema"]), tool["inputSchema"]
            assert_plain(plain)
            assert plain["properties"].keys() == original.get("properties", {}).keys()
            assert plain.get("required", []) == original.get("required", [])
