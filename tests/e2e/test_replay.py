"""A history, decided again under another config or other contracts."""

import json
import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from server.cli import main
from tests.support.host import CANCEL, NO, STATELESS, YES, RpcError
from tests.support.world import allow, tool

CARD = "4111111111111111"
NUMBER = {"type": "string", "pattern": "^[0-9]{16}$"}
SHOP = [
    tool("get", "read", {"json": {"left": 100, "pin": "secret-pin"}}, fields={"id": "string"}),
    tool("refund", "write", fields={"id": "string", "amount": "number", "request": "string", "currency": "string"}),
    tool("charge", "write", fields={"card": NUMBER, "amount": "number"}),
    tool("note", "write", fields={"text": "string", "by": "string"}),
    tool("wipe", "write", fields={"dry_run": {"type": "boolean", "default": True}}),
    *(tool(name) for name in ("ping", "export", "audit", "late", "slow", "browse", "stock")),
]
ORDER = {"order": {"tool": "shop__get", "args": {"id": "args.id"}}}
TOO_MUCH = {"id": "too-much", "tools": ["shop__refund"], "when": "args.amount > facts.order.left", "effect": "deny"}
ALLOWED = allow("shop__refund", "shop__charge", "shop__wipe")
BY_MANAGER = {"id": "second", "tools": ["shop__note"], "effect": "confirm", "approver_role": "manager"}
POLICY = {
    "principal": {"id": "user-1", "tenant": "acme"},
    "tenants": {"acme": {"allow": ["shop__*", "gone__*"], "deny": ["shop__export"]}},
    "limits": {"max_argument_bytes": 1000},
    "tools": {
        "shop__get": {"sensitive": ["pin"]},
        "shop__refund": {"facts": ORDER, "inject": {"request": "call.key"}, "defaults": {"currency": "EUR"}},
        "shop__charge": {"sensitive": ["card"]},
        "shop__note": {"inject": {"by": "principal.id + call.key"}},
        "shop__audit": {"requires": ["audit"]},
        "shop__stock": {"facts": {"level": {"tool": "gone__get", "args": {}}}},
        "shop__late": {"after": ["shop__ping"]},
        "shop__slow": {"rate_per_minute": 1},
        "shop__browse": {"trust": "untrusted"},
    },
    "rules": [ALLOWED, TOO_MUCH],
}


def deny(name, when):
    return {"id": "new", "tools": [f"shop__{name}"], "when": when, "effect": "deny"}


def run(world, *words, tools=None, **sections):
    """Replays under the world's config with these changes. In this process, since it starts nothing."""
    config = json.loads(world.config.read_text()) | sections
    config["tools"] = config.get("tools", {}) | (tools or {})
    candidate = world.folder / "candidate.yaml"
    candidate.write_text(json.dumps(config))
    return CliRunner().invoke(main, ["replay", *map(str, words), "--config", str(candidate)], catch_exceptions=False)


def report(world, *words, **changes):
    ran = run(world, "--json", *words, **changes)
    found = json.loads(ran.stdout)
    assert found["total"] == found["same"] + len(found["changed"]) + found["unverified"]
    assert ran.exit_code == any(not change["acknowledged"] for change in found["changed"])
    return found


def dump(world):
    with closing(sqlite3.connect(world.state / "ledger.db")) as ledger:
        return list(ledger.iterdump())


@pytest.fixture(scope="module")
def history(shared_world):
    world, calls = shared_world, {}
    resources = {"resources/list": {"result": {"resources": [{"uri": "doc://a", "name": "a"}]}}}
    resources["resources/read"] = {"result": {"contents": [{"uri": "doc://a", "text": "a"}]}}
    world.mock("shop", *SHOP, capabilities={"tools": {}, "resources": {}}, methods=resources)
    world.mock("gone", start={"exit": 1})
    host = world.configure(**POLICY).host(version=STATELESS, answer=YES)

    def note(label, result, code=None):
        assert result.code == code, label
        calls[label] = result.call_id

    keyed = {"toolkeeper/idempotency-key": "k"}
    note("early", host.read("shop__late"), "precondition_failed")
    note("ping", host.read("shop__ping"))
    note("late", host.read("shop__late"))
    note("refund", host.write("shop__refund", {"id": "o1", "amount": 10}, keyed))
    host.write("shop__refund", {"id": "o1", "amount": 10}, keyed)
    note("conflict", host.write("shop__refund", {"id": "o1", "amount": 11}, keyed), "idempotency_conflict")
    note("too much", host.write("shop__refund", {"id": "o1", "amount": 500}), "policy_denied")
    note("invalid", host.write("shop__refund", {"amount": "many"}), "invalid_arguments")
    note("charge", host.write("shop__charge", {"card": CARD, "amount": 5}))
    note("mask", host.write("shop__note", {"text": "[masked by Toolkeeper]"}), "invalid_arguments")
    note("wipe", host.write("shop__wipe"))
    note("wrong route", host.read("shop__wipe"), "wrong_call_tool")
    note("hidden", host.read("shop__export"), "unknown_tool")
    note("unknown", host.read("shop__nothing"), "unknown_tool")
    note("no scope", host.read("shop__audit"), "scope_denied")
    note("envelope", host.call("call_read_tool", {"arguments": {}}), "invalid_arguments")
    note("large", host.write("shop__note", {"text": "x" * 2000}), "input_too_large")
    note("slow", host.read("shop__slow"))
    note("limited", host.read("shop__slow"), "rate_limited")
    note("down", host.read("gone__get"), "upstream_unavailable")
    note("no fact", host.read("shop__stock"), "fact_unavailable")
    note("guarded", host.write("shop__note", {"text": str(world.config)}), "policy_denied")
    with suppress(RpcError):
        host.once("tools/call", {"name": "shop__note", "arguments": {}, "requestState": "a.b.c", "inputResponses": {}})
    host.answer = NO
    note("declined", host.write("shop__note", {"text": "no"}), "user_declined")
    host.answer = CANCEL
    note("waiting", host.write("shop__note", {"text": "later"}), "approval_required")
    host.answer = YES
    note("browse", host.read("shop__browse"))
    note("tainted", host.write("shop__wipe", {"dry_run": False}))
    host.request("resources/read", {"uri": "doc://a"})
    host.close()
    # A server that was down comes back, and only now are its tools known.
    world.mocks["gone"].change(start={}, tools=[tool("get")])
    assert world.run("call", "gone__get").returncode == 0
    labels = {call_id: label for label, call_id in calls.items()}

    def differences(*words, **changes):
        """The kinds of difference of each call, in the report's order, and the number unverified."""
        found = report(world, *words, **changes)
        kinds = {
            labels.get(change["call_id"], change["tool"]): " ".join(each["kind"] for each in change["differences"])
            for change in found["changed"]
        }
        return kinds, found["unverified"]

    return SimpleNamespace(world=world, calls=calls, differences=differences)


def test_its_own_config_finds_no_difference_and_touches_nothing(history):
    world = history.world
    before, starts = dump(world), world.mocks["shop"].journal("start")
    [found] = world.lines("replay")
    assert dump(world) == before
    assert world.mocks["shop"].journal("start") == starts
    total = len(world.lines("log"))
    assert total > len(history.calls)
    assert found == {"total": total, "same": total, "changed": [], "unverified": 0}


def refund(**changes):
    return {"shop__refund": POLICY["tools"]["shop__refund"] | changes}


def tenant(*denied):
    return {"acme": {"allow": ["shop__*", "gone__*"], "deny": list(denied)}}


# Under another config file, the call that named the first one as a path is unverified: it is not counted here.
@pytest.mark.parametrize(
    ("changes", "expected", "unverified"),
    [
        ({}, {}, 0),
        ({"rules": [ALLOWED]}, {"too much": "decision"}, 0),
        ({"rules": [ALLOWED, TOO_MUCH, deny("refund", "facts.order.left < 200")]}, {"refund": "decision"}, 0),
        ({"rules": [ALLOWED, TOO_MUCH, deny("wipe", "session.tainted")]}, {"tainted": "decision"}, 0),
        ({"rules": [ALLOWED, TOO_MUCH, allow("shop__note")]}, {"declined": "decision", "waiting": "decision"}, 0),
        ({"rules": [ALLOWED, TOO_MUCH, deny(":resources", "true")]}, {"shop__:resources": "decision"}, 0),
        ({"tenants": tenant("shop__ping")}, {"hidden": "visibility", "ping": "visibility"}, 0),
        ({"principal": POLICY["principal"] | {"scopes": ["audit"]}}, {"no scope": "visibility"}, 0),
        ({"tools": {"shop__ping": {"risk": "write"}}}, {"ping": "route"}, 0),
        ({"tools": {"shop__browse": {}}}, {"browse": "trust"}, 0),
        ({"tools": {"shop__late": {}}}, {"early": "decision"}, 0),
        ({"tools": refund(defaults={"currency": "USD"})}, {"refund": "defaults"}, 0),
        ({"tools": refund(inject={"request": "call.id"})}, {"refund": "arguments"}, 0),
        ({"tools": {"shop__note": {}}}, {"declined": "arguments", "waiting": "arguments"}, 0),
        ({"rules": [ALLOWED, TOO_MUCH, BY_MANAGER]}, {"declined": "decision", "waiting": "decision"}, 0),
        # What the record cannot tell.
        ({"tools": {"shop__slow": {"rate_per_minute": 5}}}, {}, 1),
        ({"tools": {"shop__ping": {"after": ["shop__get"]}}}, {}, 1),
        ({"limits": {"max_argument_bytes": 1500}}, {}, 0),
        ({"limits": {"max_argument_bytes": 5000}}, {}, 1),
        ({"tools": {"shop__charge": {"facts": {"order": {"tool": "shop__get", "args": {}}}}}}, {}, 1),
        ({"tools": refund(facts={"order": {"tool": "shop__get", "args": {"id": "'o2'"}}})}, {}, 2),
        ({"rules": [ALLOWED, TOO_MUCH, deny("refund", "facts.order.pin == '1'")]}, {}, 2),
        ({"rules": [ALLOWED, TOO_MUCH, deny("charge", "args.card.startsWith('4')")]}, {}, 1),
        ({"rules": [ALLOWED, TOO_MUCH, deny("charge", "args['ca' + 'rd'] == '4'")]}, {}, 1),
        ({"tools": {"shop__charge": {"schema": {"properties": {"card": {"maxLength": 30}}}}}}, {}, 1),
        # A mask elsewhere in the call stands in nobody's way.
        ({"rules": [ALLOWED, TOO_MUCH, deny("charge", "args.amount > 1")]}, {"charge": "decision"}, 0),
        (
            {"tools": {"shop__charge": {"schema": {"properties": {"amount": {"maximum": 1}}}}}},
            {"charge": "decision"},
            0,
        ),
    ],
)
def test_a_candidate_changes_just_these_calls(history, changes, expected, unverified):
    assert history.differences(**changes) == (expected, unverified + 1)


def test_refusals_that_would_now_run_come_first(history):
    changes = {"rules": [ALLOWED, deny("ping", "true")]}
    found = report(history.world, **changes)["changed"]
    calls = history.calls
    assert [(each["call_id"], each["now_runs"]) for each in found] == [
        (calls["too much"], True),
        (calls["ping"], False),
    ]
    text = run(history.world, **changes).stdout
    places = [text.index(words) for words in ("would now run", "by rule too-much", "Changed", "rule new", "Unverified")]
    assert places == sorted(places)
    assert "2 changed, 1 unverified" in text


def test_since_leaves_out_earlier_calls(history):
    assert report(history.world, "--since", "2999-01-01")["total"] == 0


def test_only_acknowledged_differences_pass(history, tmp_path):
    changes, file = {"rules": [ALLOWED, deny("ping", "true")]}, tmp_path / "acknowledged.yaml"
    file.write_text("- {tool: 'shop__*', owner: support, reason: planned}\n")
    found = report(history.world, "--acknowledged", file, **changes)["changed"]
    assert [(each["now_runs"], each["acknowledged"]) for each in found] == [(True, False), (False, True)]

    cause = found[0]["differences"][0]["cause"].replace(" ", "\N{NO-BREAK SPACE}", 1)
    more = [
        {"cause": cause, "owner": "finance", "reason": "checked later"},
        {"call_id": "x", "owner": "a", "reason": "b"},
    ]
    file.write_text(file.read_text() + "".join(f"- {json.dumps(each)}\n" for each in more))
    ran = run(history.world, "--acknowledged", file, **changes)
    assert ran.exit_code == 0
    assert "finance: checked later" in ran.stdout
    assert f"{file}:3: [2]: it covers no difference" in ran.stderr


@pytest.mark.parametrize(
    ("option", "text", "said"),
    [
        ("--acknowledged", "- tool: a\n  owner: b\n", ":1: [0].reason: is required"),
        ("--acknowledged", "- tool: a\n  owner: ' '\n  reason: c\n", ":2: [0].owner"),
        ("--acknowledged", "- owner: b\n  reason: c\n", ":1: [0]: needs a `call_id`"),
        ("--acknowledged", "- tool: a\n  cause:\n  owner: b\n  reason: c\n", ":2: [0].cause: has no value"),
        ("--acknowledged", "tool: a\n", "must be a list"),
        ("--contracts", '{"format": 1,\n"servers": []}', ":2: servers"),
        ("--contracts", '{"format": 1, "servers": {"other": {}}}', "none of the config's servers"),
    ],
)
def test_a_broken_file_is_named_with_its_place(history, tmp_path, option, text, said):
    (tmp_path / "broken.yaml").write_text(text)
    ran = run(history.world, option, tmp_path / "broken.yaml")
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert said in ran.stderr


def test_no_ledger_is_created(world):
    ran = run(world.configure())
    assert (ran.exit_code, ran.stdout) == (0, "No calls.\n")
    assert "no ledger" in ran.stderr
    assert not world.state.exists()


def test_a_call_is_read_by_the_contract_that_it_was_made_under(world):
    def wipe(default):
        return tool("wipe", "write", fields={"dry_run": {"type": "boolean", "default": default}})

    db = world.mock("db", tool("pay", "write", fields={"euros": "number"}), wipe(True), tool("old"))
    host = world.configure(rules=[allow("db__*")], tools={"db__pay": {"version": "2.9"}}).host()
    codes = [host.write("db__pay", {"euros": 2}).code, *(host.write(f"db__{n}").code for n in ("wipe", "old", "fresh"))]
    assert codes == [None, None, None, "unknown_tool"]
    host.close()
    db.change(tools=[tool("pay", "write", fields={"cents": "number"}), wipe(False), tool("fresh")])
    host = world.host(answer=NO)
    assert [host.write(f"db__{name}").code for name in ("wipe", "fresh")] == ["contract_changed", "user_declined"]
    host.close()
    assert world.run("contracts", "accept", "--yes").returncode == 0
    export = world.folder / "export.json"
    export.write_text(world.run("contracts", "export").stdout)
    assert report(world) == {"total": 6, "same": 6, "changed": [], "unverified": 0}

    def seen(*words, **changes):
        changed = report(world, *words, **changes)["changed"]
        return [
            (each["tool"], *(each["differences"][0][key] for key in ("kind", "before", "after"))) for each in changed
        ]

    broken = ("db__pay", "decision", "allow", "refuse (invalid_arguments)")
    assert seen("--contracts", export) == [
        ("db__fresh", "visibility", "refuse (unknown_tool)", "allow"),
        ("db__wipe", "decision", "refuse (contract_changed)", "allow"),
        ("db__fresh", "decision", "confirm", "allow"),
        broken,
        ("db__wipe", "defaults", {"dry_run": True}, {"dry_run": False}),
        ("db__old", "visibility", "allow", "refuse (unknown_tool)"),
    ]
    assert seen(tools={"db__pay": {"version": "2.10"}}) == [broken]
    migration = {"from": "2.9", "rename": {"euros": "cents"}, "set": {"cents": "args.euros * 100"}}
    later = {"db__pay": {"version": "2.10", "migrations": [migration]}}
    assert seen(tools=later) == [("db__pay", "arguments", {"euros": 2}, {"cents": 200})]

    host = world.configure(rules=[allow("db__*")], tools=later).host()
    assert host.write("db__pay", {"euros": 3}, {"toolkeeper/contracts": ["2.9"]}).code is None
    host.close()
    assert report(world)["same"] == 6


def test_a_rule_that_asks_ends_what_a_grant_let_through(world):
    world.mock("db", tool("put", "write"))
    host = world.configure().host()
    waiting = host.write("db__put", {"n": 1})
    assert world.run("approve", waiting.error["approval_id"], "--yes", "--hour").returncode == 0
    granted = host.write("db__put", {"n": 2})
    assert granted.code is None
    host.close()
    assert report(world)["same"] == 2
    changed = report(world, rules=[{"id": "ask", "effect": "confirm"}])["changed"]
    assert [each["call_id"] for each in changed] == [granted.call_id]


def test_a_tenant_is_replayed_with_its_own_servers(world):
    own = world.mock("own", tool("get")).config
    del world.mocks["own"]
    tenants = {"acme": {"allow": ["*"], "servers": {"db": own}}, "other": {"allow": ["*"]}}
    world.configure(tenants=tenants, principal={"id": "user-1", "tenant": "acme"})
    assert world.run("call", "db__get").returncode == 0
    assert report(world, principal={"id": "operator"})["same"] == 1
    assert len(report(world, tenants=tenants | {"acme": {"allow": ["*"]}})["changed"]) == 1
