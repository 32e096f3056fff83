"""Two tenants behind one config and one ledger."""

import json

import pytest

from tests.support.host import RpcError
from tests.support.world import tool

TENANTS = {"acme": {"allow": ["shop__*"], "deny": ["shop__export_*"]}, "globex": {}}


@pytest.fixture(scope="module")
def hosts(shared_world):
    order = tool("get_order", fields={"tenant": "string"}, required=["tenant"])
    shared_world.mock("shop", order, tool("export_customers"), tool("audit"))
    shared_world.mock("payroll", tool("list_salaries"))
    tools = {"shop__*_order": {"inject": {"tenant": "principal.tenant"}}, "shop__audit": {"requires": ["audit"]}}
    shortlist = {"pinned": ["shop__export_customers"]}
    hosts = {}
    for tenant in ("globex", "acme"):
        principal = {"id": "user-1", "tenant": tenant}
        shared_world.config = shared_world.folder / f"{tenant}.yaml"
        shared_world.configure(principal=principal, tenants=TENANTS, tools=tools, shortlist=shortlist)
        hosts[tenant] = shared_world.host()
        hosts[tenant].tools()
    return hosts


def test_lists_and_searches_draw_only_on_what_the_caller_may_see(hosts):
    def everything_shown(host):
        queries = ["shop__export_customers", "salaries", "order", "audit"]
        return json.dumps([host.introduction, host.tools(), host.call("find_tools", {"queries": queries})])

    words = ("export_customers", "payroll", "get_order", "audit")
    seen = {tenant: [word for word in words if word in everything_shown(host)] for tenant, host in hosts.items()}
    assert seen == {"globex": ["export_customers", "payroll", "get_order"], "acme": ["get_order"]}


def test_a_hidden_tool_looks_the_same_as_an_absent_one(hosts, shared_world):
    def answers(name):
        result = hosts["acme"].read(name)
        with pytest.raises(RpcError) as refused:
            hosts["acme"].call(name)
        shown = json.dumps([result, refused.value.code, refused.value.message, refused.value.data])
        return shown.replace(name, "NAME").replace(result.call_id, "").replace(refused.value.data["call_id"], "")

    assert answers("shop__export_customers") == answers("shop__nothing")
    assert answers("payroll__list_salaries") == answers("payroll__nothing") == answers("nowhere__nothing")
    assert hosts["acme"].read("shop__audit").code == "scope_denied"
    assert all(call["name"] == "get_order" for mock in shared_world.mocks.values() for call in mock.received())


def test_identity_comes_from_the_config_alone(hosts):
    claim = {"tenant": "globex"}
    assert hosts["acme"].read("shop__get_order", claim).code == "invalid_arguments"
    assert hosts["acme"].read("shop__get_order", meta=claim | {"toolkeeper/principal": claim}).json == {
        "tenant": "acme"
    }


def test_the_same_id_in_another_tenant_is_another_caller(hosts, shared_world):
    call_id = hosts["globex"].read("shop__get_order").call_id
    assert hosts["globex"].get_call(call_id)["outcome"] == "succeeded"
    assert shared_world.run("log", call_id).returncode == 1
    assert hosts["acme"].get_call(call_id)["error"]["code"] == "unknown_call"


def test_why_gives_a_reason_for_every_tool(hosts, shared_world):
    assert shared_world.lines("tools", "--why") == [
        {"name": "payroll__list_salaries", "visible": False, "reason": "not in the `allow` list of tenant acme"},
        {"name": "shop__audit", "visible": False, "reason": "needs scope audit"},
        {"name": "shop__export_customers", "visible": False, "reason": "tenant acme denies shop__export_*"},
        {"name": "shop__get_order", "visible": True, "reason": "tenant acme allows it"},
    ]
