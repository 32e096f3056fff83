"""`repair` fixes a slip only where nothing is lost or guessed."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from catalog.arguments import ArgumentSchema
from catalog.repair import repaired

INTEGER, NUMBER, TEXT, LIST = ({"type": name} for name in ("integer", "number", "string", "array"))
POINT = {"type": "object", "properties": {"x": INTEGER, "label": TEXT}}


def repair(field, value):
    schema, arguments = ArgumentSchema({"type": "object", "properties": {"a": field}}), {"a": copy.deepcopy(value)}
    fixed, notes = repaired(schema, arguments)
    assert arguments == {"a": value}
    return json.dumps(fixed), notes


@pytest.mark.parametrize(
    ("field", "sent", "meant"),
    [
        (INTEGER, "5", 5),
        (INTEGER, "9007199254740993", 2**53 + 1),
        (NUMBER, "19.99", 19.99),
        ({"type": "boolean"}, "false", False),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "5", 5),
        ({"type": "array", "items": INTEGER}, ["1", 2], [1, 2]),
        (POINT, '{"x": "1", "label": "2"}', {"x": 1, "label": "2"}),
        (POINT, {"x": 1, "label": None}, {"x": 1}),
        ({"anyOf": [POINT, {"type": "null"}]}, {"x": "1"}, {"x": 1}),
    ],
)
def test_a_slip_is_fixed_and_noted(field, sent, meant):
    fixed, notes = repair(field, sent)
    assert fixed == json.dumps({"a": meant})
    assert notes[0].startswith("a")


def test_null_for_an_optional_field_is_dropped():
    assert repair(TEXT, None) == repair({"enum": ["x"]}, None) == ("{}", ["a: dropped null"])


@pytest.mark.parametrize(
    ("field", "sent"),
    [
        *((NUMBER, text) for text in ("007", "1,000", "1_000", "５", "", "NaN", "Infinity", '"5"')),
        *((NUMBER, text) for text in ("1e400", "1e-400", "1e99999999999999999999", "0.12345678901234567890")),
        ({"type": "boolean"}, "yes"),
        (TEXT, 5),
        ({"type": ["string", "integer"]}, "5"),
        ({"type": ["string", "null"]}, None),
        ({"enum": ["one", 2]}, "2"),
        ({"type": "array", "items": INTEGER}, [None]),
        (POINT, '{"x": 1, "x": 2}'),
        (LIST, '["\\ud83d"]'),
        pytest.param(LIST, "[" * 300 + "]" * 300, id="deeper than a message may be"),
        pytest.param(INTEGER, "9" * 5000, id="too many digits"),
    ],
)
def test_what_would_be_lost_or_guessed_is_left_alone(field, sent):
    assert repair(field, sent) == (json.dumps({"a": sent}), [])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=3))
def test_json_in_a_string_comes_back_exactly(value):
    assert repair(LIST, json.dumps(value))[0] == repair(LIST, value)[0] == json.dumps({"a": value})
