"""Bad input gets a clear error, sends nothing upstream, and never ends a running broker."""

import json

import pytest

from tests.support.host import ERAS, PATIENCE, RpcError
from tests.support.world import allow, tool


@pytest.fixture(scope="module")
def shop(shared_world):
    shop = shared_world.mock("shop", tool("refund", "write", fields={"amount": "number"}), tool("get"))
    shared_world.configure(rules=[allow("shop__refund")], limits={"max_argument_bytes": 1000, "same_failures": 0})
    return shop


@pytest.fixture(scope="module", params=ERAS)
def running(request, shared_world, shop):
    return shared_world.host(version=request.param)


@pytest.fixture
def host(running, shop):
    """After each test, a good call still works, and is the only one that reached the server."""
    before = len(shop.received())
    yield running
    assert running.read("shop__get").code is None
    assert [call["name"] for call in shop.received()[before:]] == ["get"]


def test_an_unknown_tool(host):
    for name in ("shop__nothing", "other__get", "", "__", "shop__get\0", "x" * 100_000):
        result = host.read(name)
        assert (result.code, len(result.text) < 1000) == ("unknown_tool", True)
    for name in ("get", "shop.get", "mcp__toolkeeper__shop__get"):
        assert "Did you mean shop__get?" in host.read(name).error["message"]
    assert "Call it directly" in host.read("find_tools").error["message"]
    with pytest.raises(RpcError) as refused:
        host.call("shop__nothing")
    assert (refused.value.code, refused.value.data["error"]["code"]) == (-32602, "unknown_tool")


def test_wrong_arguments(host):
    assert set(host.write("shop__refund", {"amount": "12", "approved": True}).error["fields"]) == {"amount", "approved"}
    assert host.read("shop__refund", {"amount": 1}).code == "wrong_call_tool"
    assert host.read("shop__get", {"text": "x" * 1000}).code == "input_too_large"
    assert list(host.call("call_write_tool", {"name": "shop__refund", "amount": 1}).error["fields"]) == ["amount"]
    assert host.write("shop__refund", meta={"toolkeeper/idempotency-key": [1]}).code == "invalid_arguments"


def test_arguments_that_are_not_an_object(host):
    for arguments in ([1], 5, True, "text", "[1]", '{"amount": NaN}', json.dumps('{"amount": 1}')):
        assert host.write("shop__refund", arguments).error["fields"] == {"(arguments)": "must be an object"}
        for name in ("shop__refund", "call_write_tool", "find_tools", "get_call"):
            assert host.call(name, arguments).code == "invalid_arguments"


def test_wrong_arguments_to_toolkeepers_own_tools(host):
    for name, arguments, field in [
        ("call_read_tool", {"name": 5}, "name"),
        ("find_tools", {}, "queries"),
        ("find_tools", {"queries": [5]}, "queries[0]"),
        ("find_tools", {"queries": ["a"], "limit": -1}, "limit"),
        ("get_call", {"call_id": "a", "offset": -1}, "offset"),
    ]:
        assert list(host.call(name, arguments).error["fields"]) == [field]
    assert host.find("refund", limit=1000) == ["shop__refund"]
    assert host.call("get_call", {"call_id": "none\0"}).code == "unknown_call"


def test_a_request_that_the_protocol_does_not_know(host):
    for method, params, code, said in [
        ("no/such", {}, -32601, "not found"),
        ("tools/call", {}, -32602, "needs `name`"),
        ("tools/call", {"name": 5}, -32602, "needs `name`"),
    ]:
        with pytest.raises(RpcError, match=said) as refused:
            host.request(method, params)
        assert refused.value.code == code


CALL = b'{"jsonrpc":"2.0","id":"bad","method":"tools/call","params":{"name":"shop__get","arguments":{"a":%s}}}'


def test_a_line_that_is_not_json(host):
    for line in (b"hello", b"\xff\xfe", b'{"jsonrpc":', b"[" * 100_000):
        host.send(line)
        assert host.unmatched.get(timeout=PATIENCE)["error"]["code"] == -32700
    for value in (b"NaN", b'"\xff"', b'"\\ud800"', b"[" * 500 + b"]" * 500):
        host.send(CALL % value)
        answer = host.unmatched.get(timeout=PATIENCE)
        assert (answer["id"], answer["error"]["code"]) == ("bad", -32700)


def test_a_line_that_is_not_json_rpc(host):
    for line in (
        *(b"5", b"null", b"[]", b"{}", b"[%s]" % (CALL % b"1")),
        b'{"jsonrpc":"2.0","id":"bad","method":5}',
        b'{"jsonrpc":"2.0","id":"bad","method":"tools/call","params":[1]}',
        (CALL % b"1").replace(b'"2.0"', b'"1.0"'),
        (CALL % b"1").replace(b'"bad"', b"{}"),
    ):
        host.send(line)
        assert host.unmatched.get(timeout=PATIENCE)["error"]["code"] == -32600, line


def test_what_needs_no_answer_gets_none(host):
    host.send(b"")
    host.send({"id": "never asked", "result": {}})
    host.send({"method": "notifications/cancelled", "params": {"requestId": [1]}})
    host.send({"method": "tools/call", "params": {"name": "shop__refund"}})
    assert host.tools()
    assert host.unmatched.empty()


def test_a_broken_config_stops_a_start_but_not_a_running_broker(world):
    shop = world.mock("shop", tool("get"))
    host = world.configure().host()
    world.config.write_text("servers: {}\nrules:\n  - {id: a, effect: dney}\n")
    ran = world.run("serve")
    assert (ran.returncode, ran.stdout, "toolkeeper.yaml:3: rules[0].effect" in ran.stderr) == (2, "", True)
    assert (host.read("shop__get").code, len(shop.effects())) == (None, 1)
