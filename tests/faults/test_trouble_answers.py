"""Servers that are up, and say odd things."""

import json

import pytest

from tests.faults.launching import TRANSPORTS, answer, on
from tests.support.host import STATELESS
from tests.support.world import allow, eventually, tool

BROKEN_TEXT = {
    "high_half": ("a\\ud83db", "a\ufffdb"),
    "low_half": ("a\\uDE00", "a\ufffd"),
    "half_then_pair": ("\\ud83d\\ud83d\\ude00", "\ufffd😀"),
    "backslash_then_half": ("\\\\ud83d \\\\\\ud83d", "\\ud83d \\\ufffd"),
    "latin_1": ("caf\udce9 退款", "caf\ufffd 退款"),
    "cut_character": ("\udce9\udc80", "\ufffd"),
    "line_separators": ("a\u2028b\x85c", "a\u2028b\x85c"),
}
INTEGERS = {"just_above": 2**53 + 1, "negative": -(2**63) - 1, "huge": 10**40 + 1}
DONE = {"content": [{"type": "text", "text": "done"}]}
COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
ODD_RESULTS = {
    "extra_member": DONE | {"messages": ["sent"]},
    "null_members": DONE | {"isError": None, "structuredContent": None, "_meta": None},
    "bad_annotation": {"content": [{"type": "text", "text": "done", "annotations": {"priority": "high"}}]},
    "structured_list": DONE | {"structuredContent": [1]},
}
NOISE = [
    "Listening on stdio",
    "42",
    '{"level":"info","id":ID,"error":"cache miss"}',
    '{"id":ID,"result":{"rows":3}}',
    'sent to the backend: {"jsonrpc":"2.0","id":ID,"result":{}}',
    '{"jsonrpc":"2.0","id":ID,"method":"ping","params":{oops}}',
]
TOOLS = [
    tool("get"),
    tool("put", "write", fields={"count": "integer"}),
    tool("count", fields={"count": "integer"}),
    tool("large", "read", {"text": "0123456789", "times": 2_000_000}),
    tool("integers", "read", {"result": {"content": [], "structuredContent": INTEGERS}}),
    tool("misfit", "write", {"result": DONE | {"structuredContent": {"count": "3"}}}, outputSchema=COUNT),
    tool("unstructured", "write", {"result": DONE}, outputSchema=COUNT),
    tool("noisy", "read", {"raw": "\n".join([*NOISE, answer(json.dumps(DONE))["raw"] + "\r"])}),
    *(tool(name, "read", {"result": result}) for name, result in ODD_RESULTS.items()),
    *(
        tool(name, "read", answer('{"content":[{"type":"text","text":"' + sent + '"}]}'))
        for name, (sent, _) in BROKEN_TEXT.items()
    ),
]


@pytest.fixture(scope="module")
def host(shared_world):
    for transport in TRANSPORTS:
        on(transport, shared_world, "odd", *TOOLS)
    message = {"role": "user", "content": ODD_RESULTS["bad_annotation"]["content"][0]}
    methods = {"prompts/list": {"prompts": [{"name": "odd"}]}, "prompts/get": {"messages": [message]}}
    steps = {method: {"result": result} for method, result in methods.items()}
    shared_world.mock("prompts", capabilities={"prompts": {}}, methods=steps)
    return shared_world.configure(rules=[allow("*")], tools={"*": {"timeout": 20}}).host()


@pytest.fixture(params=TRANSPORTS)
def server(request):
    return f"odd-{request.param}"


def test_broken_text_is_answered_with_replacement_characters(host, server):
    assert {name: host.read(f"{server}__{name}").text for name in BROKEN_TEXT} == {
        name: shown for name, (_, shown) in BROKEN_TEXT.items()
    }


def test_large_integers_stay_exact_in_both_directions(shared_world, host, server):
    assert host.read(f"{server}__integers")["structuredContent"] == INTEGERS
    for number in INTEGERS.values():
        assert host.write(f"{server}__put", {"count": number}).outcome == "succeeded"
    assert shared_world.mocks[server].effects("put") == [{"count": number} for number in INTEGERS.values()]


def test_a_20_mb_line_is_paged_without_a_second_call(shared_world, host, server):
    result = host.read(f"{server}__large")
    assert (result.outcome, "20000000 characters" in result.text, len(result.text) < 50_000) == (
        "succeeded",
        True,
        True,
    )
    last = host.get_call(result.call_id, 19_999_995)
    assert (last["text"], last["next_offset"]) == ("56789", None)
    assert len(shared_world.mocks[server].effects("large")) == 1


def test_a_result_that_does_not_fit_its_schema_comes_with_a_warning(host, server):
    for name in ("misfit", "unstructured"):
        result = host.write(f"{server}__{name}")
        assert (result.outcome, result.code) == ("succeeded", None)
        assert "outputSchema" in result["content"][0]["text"]
        assert "done" in result.text


def test_odd_members_do_not_cost_the_result(shared_world, host):
    for each in (host, shared_world.host(version=STATELESS)):
        for name in ODD_RESULTS:
            result = each.read(f"odd-stdio__{name}")
            assert result.get("content", [])[:1] == DONE["content"], (each.version, name, result)
        assert each.request("prompts/get", {"name": "prompts__odd"})["messages"][0]["content"]["text"] == "done"


def test_debug_output_is_logged_and_never_taken_for_the_answer(shared_world, host):
    assert host.read("odd-stdio__noisy").text == "done"
    log = shared_world.state / "logs" / "odd-stdio.log"
    eventually(lambda: log.exists() and log.read_text().count("stdout: ") == len(NOISE), within=5)


def test_arguments_may_be_absent_or_in_a_string(host):
    name, given = "odd-stdio__get", {"text": '{"stays": "text"}', "n": 2**53 + 1}
    for more, sent in [({}, {}), ({"arguments": None}, {}), ({"arguments": json.dumps(given)}, given)]:
        assert host.request("tools/call", {"name": name} | more).json == sent
        assert host.call("call_read_tool", {"name": name} | more).json == sent
        assert host.call("call_read_tool", json.dumps({"name": name} | more)).json == sent


def test_reads_are_repaired_and_writes_are_not(shared_world, host):
    assert host.write("odd-stdio__put", {"count": "5"}).code == "invalid_arguments"
    result = host.read("odd-stdio__count", {"count": "5"})
    assert result.json == {"count": 5}
    (entry,) = eventually(lambda: shared_world.lines("log", result.call_id))
    assert "count: read as JSON" in json.dumps(entry)
    assert (entry["proposal"]["arguments"], entry["command"]["arguments"]) == ({"count": "5"}, {"count": 5})
