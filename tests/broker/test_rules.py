"""The rules, held to a naive model."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.policy import Gate
from tests.support.world import allow, tool

# What each condition is, given the amount. None is an error.
CONDITIONS = {
    "true": lambda amount: True,
    "false": lambda amount: False,
    "args.amount > 5": lambda amount: None if amount is None else amount > 5,
    "!has(args.amount) || args.amount < 5": lambda amount: amount is None or amount < 5,
    "principal.id": lambda amount: None,
}
COVERS = {"shop__act": True, "shop__*": True, "*": True, "shop__ac[t]": True, "shop__ac": False, "other__*": False}
RULES = st.lists(
    st.fixed_dictionaries(
        {"effect": st.sampled_from(["allow", "confirm", "deny"])},
        optional={
            "when": st.sampled_from(list(CONDITIONS)),
            "tools": st.lists(st.sampled_from(list(COVERS)), max_size=2),
        },
    ),
    max_size=5,
)


def model(rules, risk, amount):
    effects = set()
    for rule in rules:
        globs = rule.get("tools", ["*"])
        exact_only = rule["effect"] == "allow" and risk == "destructive"
        if not ("shop__act" in globs if exact_only else any(COVERS[glob] for glob in globs)):
            continue
        held = CONDITIONS[rule.get("when", "true")](amount)
        if held is None:
            return "policy_error"
        if held:
            effects.add(rule["effect"])
    if "deny" in effects:
        return "policy_denied"
    if "confirm" in effects:
        return "confirm"
    return "allow" if effects or risk == "read" else "confirm"


@settings(max_examples=150)
@given(RULES, st.data())
def test_rules_agree_with_the_model_in_any_order_and_either_layer(rules, data):
    rules = [rule | {"id": f"rule-{number}"} for number, rule in enumerate(rules)]
    shuffled, cut = data.draw(st.permutations(rules)), data.draw(st.integers(0, len(rules)))
    tenants = {"acme": {"rules": shuffled[cut:]}, "other": {"rules": [{"id": "theirs", "effect": "deny"}]}}
    for risk in ("read", "write", "destructive"):
        flat = Gate(tool("act", risk), rules=rules)
        layered = Gate(
            tool("act", risk), principal={"id": "a", "tenant": "acme"}, rules=shuffled[:cut], tenants=tenants
        )
        for amount in (None, 1, 9):
            call = ("shop__act", {} if amount is None else {"amount": amount})
            assert flat.answer(*call) == layered.answer(*call) == model(rules, risk, amount)
            assert flat.decide(*call).refusal == layered.decide(*call).refusal


def test_allow_covers_a_destructive_tool_only_by_its_exact_name():
    answers = [
        Gate(tool("wipe", "destructive"), rules=[allow(glob)]).answer("shop__wipe") for glob in ("*", "shop__wipe")
    ]
    assert answers == ["confirm", "allow"]


def test_no_rule_widens_scopes_or_visibility():
    tools = {"shop__a": {"requires": ["admin"]}, "shop__b": {"environments": ["staging"]}}
    gate = Gate(tool("a"), tool("b"), tools=tools, rules=[allow("shop__a", "shop__b")])
    assert (gate.answer("shop__a"), gate.answer("shop__b")) == ("scope_denied", "unknown_tool")


def test_a_denial_speaks_in_the_rules_own_words():
    rule = {"id": "cap", "effect": "deny", "code": "too_much", "action": "ask_user", "message": "That is too much."}
    assert Gate(tool("get"), rules=[rule]).error("shop__get") == {
        "code": "too_much",
        "message": "That is too much.",
        "retryable": False,
        "action": "ask_user",
        "message_for_user": "That is too much.",
        "rule": "cap",
    }


def test_conditions_see_the_whole_call():
    when = (
        "args.force && principal.roles == ['clerk'] && environment == 'prod' && call.id == 'call_1' && call.key != ''"
        " && [tool.name, tool.server, tool.risk, tool.tags[0]] == ['shop__get', 'shop', 'read', 'orders']"
    )
    gate = Gate(
        tool("get", fields={"force": {"type": "boolean", "default": True}}),
        principal={"id": "user-1", "roles": ["clerk"]},
        environment="prod",
        tools={"*": {"tags": ["orders"]}},
        rules=[{"id": "all", "when": when, "effect": "deny"}],
    )
    assert (gate.answer("shop__get"), gate.answer("shop__get", {"force": False})) == ("policy_denied", "allow")
