"""Rules that depend on the world's state, which Toolkeeper looks up and the model never sees."""

import json

import pytest

from tests.faults.inspection import entries, recorded
from tests.support.host import YES
from tests.support.world import allow, eventually, tool

PRIVATE = "private-remark"
ORDER = {"tool": "orders__get", "args": {"id": "args.order"}}
FACTS = {
    "refund": {"order": ORDER},
    "lenient": {"order": ORDER | {"optional": True}},
    "chained": {"order": ORDER, "owner": {"tool": "orders__user", "args": {"id": "facts.order.owner"}}},
    "by_write": {"order": {"tool": "orders__wipe", "args": {}}},
    "by_nothing": {"order": {"tool": "orders__missing", "args": {}}},
}


def deny(code, when):
    return {"id": code, "tools": ["shop__refund"], "when": when, "effect": "deny", "code": code}


def order_is(world, step=None, **fields):
    step = step or {"json": {"owner": "user-1", "left": 1000, "remark": PRIVATE} | fields}
    world.mocks["orders"].change(tools=[tool("get", "read", step), tool("user"), tool("wipe", "write")])


@pytest.fixture(scope="module")
def world(shared_world):
    shared_world.mock("shop", *(tool(name, "write") for name in FACTS))
    shared_world.mock("orders")
    order_is(shared_world)
    return shared_world.configure(
        tools={f"shop__{name}": {"facts": facts} for name, facts in FACTS.items()}
        | {"orders__user": {"inject": {"asked_by": "principal.id"}}},
        rules=[
            allow("shop__*", "orders__wipe"),
            deny("not_yours", "facts.order.owner != principal.id"),
            deny("too_much", "args.amount > facts.order.left"),
            {"id": "big", "tools": ["shop__refund"], "when": "args.amount > 500", "effect": "confirm"},
        ],
    )


@pytest.fixture
def host(world):
    order_is(world)
    return world.hosts[0] if world.hosts else world.host(answer=YES)


@pytest.fixture
def call(request):
    return {"order": request.node.name, "amount": 5}


def effects(world, call):
    return world.mocks["shop"].effects().count(call)


def test_facts_are_recorded_with_the_decision_and_hidden_from_the_model(world, host, call):
    result = host.write("shop__refund", call)
    assert (result.outcome, effects(world, call)) == ("succeeded", 1)
    fact = recorded(world, result.call_id).checks["facts"]["order"]
    assert fact["value"]["remark"] == PRIVATE
    assert recorded(world, fact["call_id"]).proposal["parent"] == result.call_id
    assert host.get_call(fact["call_id"])["error"]["code"] == "unknown_call"
    assert PRIVATE not in json.dumps([result, host.get_call(result.call_id)])


@pytest.mark.parametrize(
    ("order", "code"),
    [
        ({"owner": PRIVATE}, "not_yours"),
        ({"left": 4}, "too_much"),
        ({"left": PRIVATE}, "policy_error"),
        ({"step": {"text": PRIVATE}}, "policy_error"),
        ({"step": {"isError": True, "text": PRIVATE}}, "fact_unavailable"),
        ({"step": {"error": {"code": -32603, "message": PRIVATE}}}, "fact_unavailable"),
        ({"left": float("nan")}, "policy_error"),
    ],
    ids=range(7),
)
def test_a_fact_that_forbids_or_cannot_be_judged_refuses(world, host, call, order, code):
    order_is(world, **order)
    result = host.write("shop__refund", call)
    assert (result.code, effects(world, call)) == (code, 0)
    assert PRIVATE not in json.dumps([result, host.get_call(result.call_id)])
    assert recorded(world, result.call_id).code == code


def test_an_optional_fact_may_be_missing(world, host, call):
    order_is(world, {"isError": True})
    assert host.write("shop__lenient", call).outcome == "succeeded"


def test_a_fact_builds_on_another_and_gets_its_injections(world, host, call):
    order_is(world, owner="user-2")
    assert host.write("shop__chained", call).outcome == "succeeded"
    assert world.mocks["orders"].effects("user") == [{"id": "user-2", "asked_by": "user-1"}]


@pytest.mark.parametrize("name", ["by_write", "by_nothing"])
def test_a_look_up_can_only_be_a_read(world, host, call, name):
    assert host.write(f"shop__{name}", call).code == "fact_unavailable"
    assert (effects(world, call), world.mocks["orders"].effects("wipe")) == (0, [])


def test_facts_are_fetched_again_after_a_confirmation(world, call, era):
    def refund_elsewhere_and_agree(request):
        order_is(world, left=1)
        return YES

    order_is(world)
    call |= {"amount": 600}
    host = world.host(version=era, answer=refund_elsewhere_and_agree)
    assert (host.write("shop__refund", call).code, effects(world, call)) == ("too_much", 0)
    (entry,) = eventually(lambda: entries(world, **call))
    assert (entry.outcome, entry.checks["facts"]["order"]["value"]["left"]) == ("refused", 1)
    assert PRIVATE not in json.dumps(host.questions)

    # The consent went with the refusal.
    order_is(world)
    host.answer = YES
    assert (host.write("shop__refund", call).outcome, len(host.questions)) == ("succeeded", 2)


def test_a_request_id_gets_its_result_though_the_facts_have_changed(world, host, call):
    meta = {"toolkeeper/idempotency-key": "r1"}
    first = host.write("shop__refund", call, meta)
    order_is(world, left=0)
    again = host.write("shop__refund", call, meta)
    assert (again.call_id, again.outcome, effects(world, call)) == (first.call_id, "succeeded", 1)
