"""Who sees a tool, how risky it is, and what a tenant's layer may change."""

import pytest

from tests.support.policy import Gate
from tests.support.world import tool

TOOLS = (tool("get"), tool("export"), tool("refund", "write"))
ACME = {"id": "user-1", "tenant": "acme", "scopes": ["read"]}


def contract(definition, everyone=None, tenant=None, **options):
    gate = Gate(definition, principal=ACME, tools=everyone, tenants={"acme": {"tools": tenant}}, **options)
    return next(iter(gate.view.catalog))


@pytest.mark.parametrize(
    ("tenant", "export", "reason"),
    [
        ({"allow": ["shop__get", "shop__ref*"]}, {}, "not in the `allow` list of tenant acme"),
        ({"allow": ["shop__*", "shop__export"], "deny": ["*__exp*"]}, {}, "tenant acme denies *__exp*"),
        ({}, {"environments": ["staging"]}, "not offered in environment prod"),
        ({}, {"environments": []}, "not offered in environment prod"),
        (
            {"max_data_class": "internal"},
            {"data_class": "restricted"},
            "its data is restricted, above the tenant's internal",
        ),
        ({}, {"requires": ["read", "export"]}, "needs scope export"),
        ({"tools": {"shop__export": {"requires": ["read"]}}}, {"requires": ["export"]}, "needs scope export"),
    ],
)
def test_a_hidden_tool_has_its_reason(tenant, export, reason):
    gate = Gate(*TOOLS, principal=ACME, environment="prod", tenants={"acme": tenant}, tools={"shop__export": export})
    assert gate.visible == ["get", "refund"]
    assert dict(gate.view.reasons())["shop__export"].reason == reason


@pytest.mark.parametrize(
    ("tenant", "tenants", "count"),
    [
        (None, {"acme": {}}, 0),
        ("other", {"acme": {}}, 0),
        ("acme", {}, 0),
        ("acme", {"acme": {"allow": []}}, 0),
        ("acme", {"acme": {"max_data_class": "public"}}, 0),
        ("acme", {"acme": {}}, 3),
    ],
)
def test_a_missing_or_unlisted_tenant_sees_nothing(tenant, tenants, count):
    assert len(Gate(*TOOLS, principal={"id": "user-1", "tenant": tenant}, tenants=tenants).visible) == count


@pytest.mark.parametrize(
    ("name", "annotations", "trusted", "risk"),
    [
        ("get", {"readOnlyHint": True}, True, "read"),
        ("settings", {"readOnlyHint": True}, True, "read"),
        ("get", {"readOnlyHint": True}, False, "destructive"),
        ("delete_all", {"readOnlyHint": True}, True, "destructive"),
        ("DeleteAll", {"readOnlyHint": True}, True, "destructive"),
        ("SET-KEY", {"readOnlyHint": True, "destructiveHint": False}, True, "write"),
        ("get", {"destructiveHint": False}, True, "write"),
        ("get", {"readOnlyHint": False}, True, "destructive"),
        ("get", None, True, "destructive"),
    ],
)
def test_risk_comes_from_the_config_else_from_the_definition(name, annotations, trusted, risk):
    definition = tool(name, annotations=annotations)
    assert contract(definition, trust_annotations=trusted).risk == risk
    assert contract(definition, {"*": {"risk": "read"}}, trust_annotations=trusted).risk == "read"


def test_later_matches_win_key_by_key_and_scopes_and_overlays_add_up():
    layered = contract(
        tool("get"),
        {
            "shop__get": {"timeout": 1, "owner": "sales", "requires": ["a"], "schema": {"required": ["x"]}},
            "shop__*": {"timeout": 2, "requires": ["b"], "schema": {"required": ["y"]}},
            "other__*": {"timeout": 3},
        },
        {"*": {"description": "Ours.", "requires": [], "schema": {"required": ["z"]}}},
    )
    settings = layered.settings
    assert (settings.timeout, settings.owner, settings.requires) == (2, "sales", ("a", "b"))
    assert (layered.description, set(layered.arguments.faults({}))) == ("Ours.", {"x", "y", "z"})


def test_a_tenants_layer_tightens_but_never_loosens():
    everyone = {"*": {"data_class": "confidential", "inject": {"user": "principal.id"}}}
    looser = {"*": {"risk": "read", "data_class": "public", "inject": {"user": "args.who"}}}
    kept = contract(tool("refund", "write"), everyone, looser)
    assert (kept.risk, kept.settings.data_class, kept.inject["user"].source) == (
        "write",
        "confidential",
        "principal.id",
    )
    tighter = contract(tool("refund", "write"), everyone, {"*": {"risk": "destructive", "data_class": "restricted"}})
    assert (tighter.risk, tighter.settings.data_class) == ("destructive", "restricted")
