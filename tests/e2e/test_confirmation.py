"""A write waits for a person. One approval, one execution."""

import threading
import time

import pytest

from tests.support.host import CANCEL, NO, STATELESS, YES, RpcError
from tests.support.world import eventually, tool

REFUND = {"order": "o1", "amount": 5}
CALL = {"name": "shop__refund", "arguments": REFUND}


@pytest.fixture
def shop(world):
    return world.mock("shop", tool("refund", "write", fields={"order": "string", "amount": "number"}), tool("get"))


def waiting(world):
    return eventually(lambda: world.lines("approvals"))[0]["approval_id"]


def test_only_accept_with_confirm_true_is_consent(world, shop, era):
    host = world.configure().host(version=era, answer=NO)
    answers = [
        (NO, "user_declined"),
        ({"action": "accept", "content": {"confirm": False}}, "user_declined"),
        (CANCEL, "approval_required"),
        ({"action": "accept", "content": {}}, "approval_required"),
        ({"action": "accept", "content": {"confirm": "true"}}, "approval_required"),
        ({"action": "accept", "content": {"confirm": 1}}, "approval_required"),
    ]
    for amount, (host.answer, code) in enumerate(answers):
        assert host.write("shop__refund", {"amount": amount}).code == code
    assert shop.received() == []

    host.answer = YES
    result = host.write("shop__refund", REFUND)
    assert (result.outcome, result.json, shop.effects()) == ("succeeded", REFUND, [REFUND])
    form = host.questions[-1]["params"]
    assert set(form["requestedSchema"]) == {"type", "properties", "required"}
    assert form["requestedSchema"]["properties"]["confirm"]["default"] is False
    assert all(shown in form["message"] for shown in ("shop__refund", "write", "no rule allows", 'order: "o1"'))

    entries = world.lines("log")
    assert [entry["outcome"] for entry in entries] == ["refused"] * 2 + ["awaiting_approval"] * 4 + ["succeeded"]
    assert entries[-1]["checks"]["approval"]["decided_by"] == "user-1"


def test_a_form_that_fails_is_answered_at_once(world, shop):
    host = world.configure(confirm={"wait": 600}).host(answer={"error": {"code": -32601, "message": "no"}})
    assert host.write("shop__refund", REFUND).code == "approval_required"


def test_approve_lets_the_same_call_through_once(world, shop):
    host = world.configure().host()
    first = host.write("shop__refund", REFUND)
    assert (first.outcome, first.error["retryable"]) == ("awaiting_approval", True)
    approval = first.error["approval_id"]
    assert host.write("shop__refund", REFUND).error["approval_id"] == approval

    assert world.run("approve", approval, input="n\n").returncode == 1
    assert world.run("approve", approval, input="y\n").returncode == 0
    assert host.write("shop__refund", REFUND | {"amount": 6}).code == "approval_required"
    assert shop.received() == []

    sent = host.write("shop__refund", REFUND)
    assert (sent.outcome, sent.call_id) == ("succeeded", first.call_id)
    assert host.write("shop__refund", REFUND).code == "approval_required"
    assert "already approved and used" in world.run("approve", approval, "--yes").stderr
    assert shop.effects() == [REFUND]


@pytest.mark.parametrize(("command", "code"), [(["approve", "--yes"], None), (["deny"], "user_declined")])
def test_a_waiting_call_gets_the_answer_and_holds_nobody_up(world, shop, command, code):
    host = world.configure(confirm={"wait": 60}).host()
    call = host.later(host.write, "shop__refund", REFUND)
    approval = waiting(world)
    assert host.read("shop__get").code is None
    assert world.run(*command, approval).returncode == 0
    assert call.result().code == code
    assert len(shop.effects("refund")) == (code is None)


def test_a_denial_is_told_once_and_then_the_person_is_asked_anew(world, shop):
    host = world.configure().host()
    world.run("deny", host.write("shop__refund", REFUND).error["approval_id"])
    assert [host.write("shop__refund", REFUND).code for _ in range(2)] == ["user_declined", "approval_required"]


def test_approve_answers_a_form_that_hangs(world, shop):
    host = world.configure().host(answer=lambda form: None)
    call = host.later(host.write, "shop__refund", REFUND)
    world.run("approve", waiting(world), "--yes")
    assert call.result().outcome == "succeeded"
    assert eventually(lambda: host.notified("notifications/cancelled"))[0]["requestId"] == host.questions[0]["id"]


def test_identical_calls_that_wait_together_share_one_execution(world, shop):
    both_asked = threading.Barrier(2)
    host = world.configure().host(answer=lambda form: both_asked.wait(30) is not None and YES)
    results = [call.result() for call in [host.later(host.write, "shop__refund", REFUND) for _ in range(2)]]
    assert shop.effects() == [REFUND]
    assert sorted("recorded result" in result.text for result in results) == [False, True]


def test_an_approval_is_bound_to_its_principal_and_final_arguments(world, shop):
    host = world.configure(tools={"shop__refund": {"inject": {"order": "'mine'"}}}).host()
    approval = host.write("shop__refund", {"amount": 5}).error["approval_id"]
    host.close()

    world.configure(principal={"id": "user-2"})
    assert (world.lines("approvals"), world.run("approve", approval, "--yes").returncode) == ([], 1)

    world.configure(tools={"shop__refund": {"inject": {"order": "'theirs'"}}})
    assert world.run("approve", approval, "--yes").returncode == 0
    assert world.host().write("shop__refund", {"amount": 5}).error["approval_id"] != approval
    assert shop.received() == []


def test_input_responses_count_only_with_the_state_of_that_very_call(world, shop):
    host = world.configure().host(version=STATELESS, answer=YES)
    state = host.once("tools/call", CALL)["requestState"]
    yes = {"inputResponses": {"confirm": YES}}
    assert host.once("tools/call", CALL | yes)["resultType"] == "input_required"
    assert host.once("tools/call", CALL | {"requestState": state})["resultType"] == "input_required"
    for forged in (
        CALL | {"requestState": state.partition(".")[0]},
        CALL | {"requestState": state[:-1] + "é"},
        CALL | {"requestState": ""},
        CALL | {"requestState": state, "arguments": REFUND | {"amount": 500}},
    ):
        with pytest.raises(RpcError) as refused:
            host.once("tools/call", forged | yes)
        assert (refused.value.code, refused.value.data["error"]["code"]) == (-32602, "invalid_request_state")
    assert shop.received() == []

    other_process = world.host(version=STATELESS, answer=YES)
    first = other_process.once("tools/call", CALL | yes | {"requestState": state})
    again = host.once("tools/call", CALL | yes | {"requestState": state})
    assert (again.call_id, again.json, shop.effects()) == (first.call_id, REFUND, [REFUND])


def test_an_expired_approval_sends_nothing(world, shop):
    host = world.configure(confirm={"expires": 0.3}).host(version=STATELESS, answer=YES)
    state = host.once("tools/call", CALL)["requestState"]
    time.sleep(0.4)
    with pytest.raises(RpcError, match="expired"):
        host.once("tools/call", CALL | {"inputResponses": {"confirm": YES}, "requestState": state})
    assert "has expired" in world.run("approve", state.partition(".")[0], "--yes").stderr
    assert world.lines("log")[0]["outcome"] == "refused"
    assert shop.received() == []


def test_a_confirm_rule_asks_about_a_read_every_time(world, shop, era):
    rule = {"id": "look", "tools": ["shop__get"], "effect": "confirm", "message": "It is private."}
    host = world.configure(rules=[rule]).host(version=era, answer=YES)
    assert [host.read("shop__get").code for _ in range(2)] == [None, None]
    assert ["It is private." in each["params"]["message"] for each in host.questions] == [True, True]
