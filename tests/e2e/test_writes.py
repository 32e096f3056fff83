"""A write happens at most once. Effects are counted at the server."""

import json
import re
import time
from contextlib import closing

import pytest

from broker.outcomes import MOVES
from broker.upstream.health import FAILURES_BEFORE_REST
from tests.faults.inspection import entries, recorded
from tests.support.host import CANCEL, NO, YES
from tests.support.world import ROOT, World, allow, eventually, tool

TRACE = 'Traceback (most recent call last):\n  File "/srv/shop.py", line 7, in pay\n    charge()\nValueError: no funds'
BROKE = {"error": {"code": -32603, "message": TRACE}}
BUSY = {"isError": True, "text": "rate limit", "effect": False}
KEY = "toolkeeper/idempotency-key"
KEYED = {"inject": {"request_id": "call.key"}}
RECONCILED = KEYED | {
    "reconcile": {
        "tool": "books__find",
        "args": {"request_id": "call.key"},
        "succeeded": "result.found",
        "failed": "!result.found",
    }
}
MARKED = {"outcomes": {"partial": "result.status == 207", "accepted": "result.status == 202"}}
RETRIED = {"retries": 2, "retry_when": "result.contains('rate limit')"}
CARD = {"card": {"type": "string", "default": "on file"}, "pin": "string", "note": "string"}


def raw(structured):
    return {"raw": '{"jsonrpc":"2.0","id":ID,"result":{"content":[],"structuredContent":{"a":' + structured + "}}}"}


ODD_ANSWERS = {
    "internal_error": (BROKE, {"unknown"}),
    "invalid_params": ({"error": {"code": -32602, "message": TRACE}}, {"failed"}),
    "is_error": ({"isError": True, "text": TRACE}, {"failed"}),
    "unreadable": ({"result": {"content": 5}}, {"unknown"}),
    "exit": ({"exit": 1}, {"unknown"}),
    "huge_number": (raw("1e999"), {"succeeded", "unknown"}),
    "half_a_pair": (raw('"\\ud83d"'), {"succeeded"}),
    "deep": (raw("[" * 600 + "]" * 600), {"succeeded", "unknown"}),
}
# name: the server's script, and the contract
WRITES = {
    "pay": ([], KEYED),
    "forbidden": ([], {"requires": ["admin"]}),
    "brief": ([], {"repeat_window": 0}),
    "put": ([], {"idempotent": True}),
    "late": ([{"gate": "late", "text": "done at last"}], RECONCILED | {"timeout": 0.2}),
    "cancelled": ([{"gate": "cancelled"}], {}),
    "lost": ([BROKE], KEYED),
    "unknown": ([BROKE], RECONCILED),
    "partial": ([{"json": {"status": 207, "why": TRACE}}], RECONCILED | MARKED),
    "accepted": ([{"json": {"status": 202}}], RECONCILED | MARKED),
    "dropped": ([BROKE | {"effect": False}, {}], RECONCILED),
    "busy": ([BUSY, {}], RETRIED),
    "busy_put": ([BUSY, BUSY, {}], RETRIED | KEYED | {"idempotent": True}),
    "doubtful_put": ([{"exit": 1}, {"isError": True}], {"retries": 1, "idempotent": True}),
    "queued": ([{"gate": "queued"}, {}], {}),
    **{name: ([step], {"timeout": 2}) for name, (step, _) in ODD_ANSWERS.items()},
}


@pytest.fixture(scope="module")
def world(shared_world):
    shared_world.mock(
        "shop",
        *(tool(name, "write", *script) for name, (script, _) in WRITES.items()),
        tool("charge", "write", fields=CARD),
        tool("pay_by", "write"),
        tool("lost_charge", "write", BROKE, fields=CARD),
        tool("gated_read", "read", {"gate": "reads"}),
        tool("busy_read", "read", BUSY, {"isError": True, "text": "no such order"}, {}),
        tool("fragile_read", "read", {"exit": 1}, {}),
    )
    shared_world.mock("books", tool("find", "read", {"json": {}}))
    shared_world.mock("sick", tool("get", "read", {"hang": True}))
    by_card = RECONCILED["reconcile"] | {"args": {"card": "args.card"}}
    contracts = {f"shop__{name}": contract for name, (_, contract) in WRITES.items()} | {
        "shop__charge": {"sensitive": ["card", "pin"]},
        "shop__pay_by": {"sensitive": ["cards[].number"]},
        "shop__lost_charge": {"sensitive": ["card"], "reconcile": by_card},
        "shop__busy_read": RETRIED,
        "sick__get": {"timeout": 0.1},
    }
    return shared_world.configure(tools=contracts, rules=[allow("shop__*")], limits={"same_failures": 0})


@pytest.fixture
def host(world):
    host = world.hosts[0] if world.hosts else world.host(answer=CANCEL)
    host.answer = CANCEL
    host.questions.clear()
    return host


@pytest.fixture
def shop(world):
    return world.mocks["shop"]


@pytest.fixture
def call(request):
    """Arguments that no other test sends."""
    return {"case": request.node.name}


def sent(shop, call):
    return [each["arguments"] for each in shop.received() if call.items() <= each["arguments"].items()]


def books_say(world, answer):
    world.mocks["books"].change(tools=[tool("find", "read", {"json": answer})])


def assert_no_trace(*results):
    assert not re.search(r"Traceback|shop\.py", json.dumps(results))


def test_permission_denied(host, shop, call):
    result = host.write("shop__forbidden", call)
    assert (result.code, result.outcome, sent(shop, call)) == ("scope_denied", "refused", [])
    assert_no_trace(result)


def test_a_repeat_needs_a_person_whatever_the_rules_allow(host, shop, call):
    first = host.write("shop__pay", call | {"amount": 5})
    same = {"amount": 5.0} | call
    waiting = host.write("shop__pay", same).error
    assert (waiting["code"], waiting["repeat_of"]) == ("approval_required", first.call_id)
    assert f"repeat: the identical call {first.call_id}" in host.questions[-1]["params"]["message"]
    host.answer = NO
    declined = host.call("shop__pay", same)
    assert (declined.code, len(sent(shop, call))) == ("user_declined", 1)
    assert all("already succeeded" in error["message_for_user"] for error in (waiting, declined.error))
    host.answer = YES
    assert host.write("shop__pay", same).outcome == "succeeded"
    assert len({each["request_id"] for each in sent(shop, call)}) == len(sent(shop, call)) == 2
    host.answer = CANCEL
    assert host.write("shop__pay", same).code == "approval_required"


@pytest.mark.parametrize("name", ["brief", "put", "is_error"])
def test_no_repeat_past_the_window_when_idempotent_or_after_a_failure(host, shop, call, name):
    host.write(f"shop__{name}", call)
    host.write(f"shop__{name}", call)
    assert (len(sent(shop, call)), host.questions) == (2, [])


def test_the_same_request_id_again(host, shop, call):
    together = [host.later(host.write, "shop__pay", call, {KEY: "r1"}) for _ in range(3)]
    results = [each.result() for each in together]
    assert {(each.call_id, each.outcome) for each in results} == {(results[0].call_id, "succeeded")}
    assert [each.json for each in results] == sent(shop, call) * 3
    assert sum("It was not sent again" in each.text for each in results) == 2
    other = host.write("shop__pay", call | {"more": 1}, {KEY: "r1"})
    assert (other.code, len(sent(shop, call)), host.questions) == ("idempotency_conflict", 1, [])
    assert_no_trace(other, *results)


def test_a_refused_call_does_not_use_its_request_id_up(host, call):
    assert host.write("shop__forbidden", call, {KEY: "r2"}).code == "scope_denied"
    assert host.write("shop__pay", call, {KEY: "r2"}).outcome == "succeeded"


def test_a_time_out_after_the_server_accepted(world, host, shop, call):
    first = host.write("shop__late", call, {KEY: "r3"})
    assert (first.code, first.outcome, first.error["retryable"]) == ("outcome_unknown", "unknown", False)
    books_say(world, {"found": False})  # The server is still at work, so this proves nothing.
    assert host.get_call(first.call_id)["outcome"] == "unknown"
    again = host.write("shop__late", call, {KEY: "r3"})
    assert (again.call_id, again.code) == (first.call_id, "outcome_unknown")
    assert host.write("shop__late", call).code == "approval_required"

    shop.open_gate("late")
    eventually(lambda: host.get_call(first.call_id)["outcome"] == "succeeded")
    assert (host.get_call(first.call_id)["text"], len(sent(shop, call))) == ("done at last", 1)
    assert_no_trace(first, again)


def test_a_cancelled_write_is_unknown_until_its_answer_comes(world, host, shop, call):
    request = host.begin("tools/call", {"name": "shop__cancelled", "arguments": call})
    eventually(lambda: sent(shop, call))
    host.send({"method": "notifications/cancelled", "params": {"requestId": request.id}})
    eventually(lambda: entries(world, **call)[0].outcome == "unknown")
    assert host.write("shop__cancelled", call).code == "approval_required"
    shop.open_gate("cancelled")
    eventually(lambda: entries(world, **call)[0].outcome == "succeeded")
    assert len(sent(shop, call)) == 1


@pytest.mark.parametrize("name", ODD_ANSWERS)
def test_every_answer_ends_in_a_recorded_outcome(world, host, shop, call, name):
    result = host.write(f"shop__{name}", call)
    assert result.outcome in ODD_ANSWERS[name][1]
    assert (recorded(world, result.call_id).outcome, len(sent(shop, call))) == (result.outcome, 1)
    assert_no_trace(result, host.get_call(result.call_id))


def test_an_answer_that_cannot_be_cleaned_is_recorded_all_the_same(tmp_path):
    with closing(World(tmp_path)) as world:
        world.mock("shop", tool("pay", "write", {"isError": True, "text": "[" * 600 + '"\\n"' + "]" * 600}))
        result = world.configure(rules=[allow("shop__pay")]).host().write("shop__pay")
        assert recorded(world, result.call_id).outcome in ("failed", "unknown")


@pytest.mark.parametrize("value", ["1e999", '"\\ud83d"', '"\\u0000"', "[" * 150 + "]" * 150], ids=range(4))
def test_odd_arguments_do_not_stop_the_record(world, host, call, value):
    odd = '{"jsonrpc":"2.0","id":"odd","method":"tools/call","params":{"name":"shop__pay","arguments":{"a":%s}}}'
    host.send((odd % value).encode())
    assert host.unmatched.get(timeout=30).get("error", {}).get("code") != -32603
    assert recorded(world, host.write("shop__pay", call).call_id).outcome == "succeeded"


@pytest.mark.parametrize("outcome", ["partial", "accepted", "unknown"])
@pytest.mark.parametrize("found", [True, False])
def test_an_unsettled_write_is_no_success_and_is_reconciled(world, host, shop, call, outcome, found):
    books_say(world, {"cannot": "tell"})
    first = host.write(f"shop__{outcome}", call)
    assert first.outcome == outcome
    assert "Do not send it again" in first["content"][0]["text"] and first.call_id in first["content"][0]["text"]
    assert host.write(f"shop__{outcome}", call).code == "approval_required"
    assert_no_trace(first, host.get_call(first.call_id))

    books_say(world, {"found": found})
    assert host.get_call(first.call_id)["outcome"] == ("succeeded" if found else "failed")
    (only,) = sent(shop, call)
    assert world.mocks["books"].effects()[-1] == {"request_id": only["request_id"]}
    assert recorded(world, first.call_id).receipt["settled"]["was"] == outcome


def test_a_write_found_to_have_failed_is_sent_again_under_its_key(world, host, shop, call):
    books_say(world, {"found": False})
    assert [host.write("shop__dropped", call).outcome for _ in range(2)] == ["unknown", "succeeded"]
    first, second = sent(shop, call)
    assert (first, len(shop.effects("dropped")), host.questions) == (second, 1, [])


def test_a_write_found_to_have_succeeded_is_not_sent_again(world, host, shop, call):
    books_say(world, {"found": True})
    host.write("shop__unknown", call)
    assert (host.write("shop__unknown", call).code, len(sent(shop, call))) == ("approval_required", 1)
    assert "already succeeded" in host.questions[-1]["params"]["message"]


def test_reconciling_does_not_take_a_default_for_a_masked_value(world, host, shop):
    books_say(world, {"found": False})
    assert host.write("shop__lost_charge", {"card": "5500000000000004"}).outcome == "unknown"
    assert host.write("shop__lost_charge", {"card": "5500000000000004"}).code == "approval_required"
    assert len(shop.effects("lost_charge")) == 1


def test_a_person_settles_what_nothing_else_can(world, host, shop, call):
    first = host.write("shop__lost", call)
    host.answer = YES
    second = host.write("shop__lost", call)
    assert len({each["request_id"] for each in sent(shop, call)}) == 1
    assert {first.call_id, second.call_id} <= {each["call_id"] for each in world.lines("approvals")}

    assert world.run("resolve", second.call_id, "failed").returncode == 0
    assert world.run("resolve", second.call_id, "succeeded").returncode == 1
    assert host.get_call(second.call_id)["outcome"] == "failed"
    host.answer = CANCEL
    assert (host.write("shop__lost", call).code, len(sent(shop, call))) == ("approval_required", 2)
    story = " ".join(world.run("log", second.call_id).stdout.split())
    assert re.search(
        "Proposal.*Checks.*This is a repeat.*Command.*Receipt outcome unknown.*as failed.*by user-1; it was unknown",
        story,
    )


def test_get_call_knows_no_other_calls(host):
    assert host.get_call("call_0000")["error"]["code"] == "unknown_call"


def test_only_transient_faults_of_reads_and_idempotent_writes_are_retried(world, host, shop):
    assert (host.write("shop__busy", {"t": 1}).outcome, len(sent(shop, {"t": 1}))) == ("failed", 1)
    assert (host.read("shop__busy_read", {"t": 2}).text, len(sent(shop, {"t": 2}))) == ("no such order", 2)
    assert (host.read("shop__fragile_read", {"t": 3}).outcome, len(sent(shop, {"t": 3}))) == ("succeeded", 2)

    put = host.write("shop__busy_put", {"t": 4})
    assert (put.outcome, recorded(world, put.call_id).receipt["attempts"]) == ("succeeded", 3)
    assert sent(shop, {"t": 4}) == shop.effects("busy_put") * 3
    times = [each["time"] for each in shop.journal("message") if "busy_put" in json.dumps(each)]
    assert times[1] - times[0] >= 0.1 and times[2] - times[1] >= 0.2


def test_a_failed_retry_does_not_undo_the_doubt_about_the_first_try(host, shop, call):
    assert (host.write("shop__doubtful_put", call).outcome, len(sent(shop, call))) == ("unknown", 2)


def test_a_server_that_keeps_failing_is_rested_and_tried_again(world, host):
    sick = world.mocks["sick"]
    assert {host.read("sick__get").code for _ in range(FAILURES_BEFORE_REST)} == {"timeout"}
    sick.change(tools=[tool("get")])
    rested = host.read("sick__get")
    assert (rested.code, len(sick.received())) == ("upstream_unavailable", FAILURES_BEFORE_REST)
    time.sleep(rested.error["retry_after"])
    assert host.read("sick__get").outcome == "succeeded"


def test_reads_run_side_by_side_and_writes_in_order(host, shop):
    writes = [host.begin("tools/call", {"name": "shop__queued", "arguments": {"n": n}}) for n in range(6)]
    reads = [host.later(host.read, "shop__gated_read", {"n": n}) for n in range(4)]
    eventually(lambda: len(shop.effects("gated_read")) == 4 and shop.effects("queued"))
    shop.open_gate("reads")
    assert {each.result().outcome for each in reads} == {"succeeded"}
    assert shop.effects("queued") == [{"n": 0}]
    shop.open_gate("queued")
    writes[-1].result(30)
    assert shop.effects("queued") == [{"n": n} for n in range(6)]


def stored(world):
    return b"".join(path.read_bytes() for path in world.state.rglob("*") if path.is_file()).decode("latin-1")


def test_sensitive_values_reach_the_server_and_nothing_else(world, host, shop):
    card, other = "4111111111111111", "4012888888881881"
    charge = {"card": card, "note": f"for {card}"}
    results = [host.write("shop__charge", charge) for _ in range(2)]
    results += [host.read("shop__charge", charge), host.write("shop__charge", {"card": int(card)})]
    # Calls that differ only under the mask are not identical.
    results.append(host.write("shop__charge", {"card": other, "note": f"for {other}"}))
    codes = [None, "approval_required", "wrong_call_tool", "invalid_arguments", None]
    assert [each.code for each in results] == codes
    assert [each["card"] for each in shop.effects("charge")] == [card, other]
    assert card not in stored(world) + json.dumps([results[:3], host.questions, host.get_call(results[0].call_id)])


def test_a_sensitive_field_can_be_named_by_its_path(world, host):
    result = host.write("shop__pay_by", {"cards": [{"number": "378282246310005"}]})
    assert (result.outcome, "378282246310005" in stored(world) + result.text) == ("succeeded", False)


def test_a_short_sensitive_value_is_not_quoted_in_a_recorded_refusal(world, host):
    refused = host.write("shop__charge", {"pin": 7391})
    entry = eventually(lambda: recorded(world, refused.call_id))
    assert not re.search(r"\b7391\b", json.dumps(entry.plain()))


def test_log_filters(world, host, call):
    host.write("shop__pay", call)
    wanted = host.write("shop__forbidden", call)
    since = eventually(lambda: recorded(world, wanted.call_id)).plain()["time"]
    found = world.lines("log", "--tool", "shop__f*", "--outcome", "refused", "--principal", "user-1", "--since", since)
    assert [each["call_id"] for each in found] == [wanted.call_id]
    assert world.run("log", "--until", "yesterday").returncode == 2


def test_the_docs_give_the_legal_moves():
    rows = re.findall(r"^\| `(\w+)` \|[^|]+\|([^|]+)\|$", (ROOT / "docs" / "writes.md").read_text(), re.MULTILINE)
    assert {outcome: set(re.findall(r"`(\w+)`", moves)) for outcome, moves in rows} == MOVES
