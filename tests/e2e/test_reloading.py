"""An edited config takes effect in a running broker."""

import json

import jsonschema
from ruamel.yaml import YAML

from tests.support.world import ROOT, allow, eventually, tool


def test_edits_take_effect_and_a_broken_one_keeps_the_last_good_config(world):
    first = world.mock("first", tool("get"), tool("slow", "write", {"gate": "go"}))
    host = world.configure(rules=[allow("first__slow")]).host()
    assert "Servers: first." in host.tools()["find_tools"]["description"]

    world.mock("second", tool("get"))
    world.configure(rules=[allow("first__slow"), {"id": "no", "tools": ["first__get"], "effect": "deny"}])
    eventually(lambda: host.notified("notifications/tools/list_changed"))
    assert [host.read(name).code for name in ("first__get", "second__get")] == ["policy_denied", None]
    assert len(first.journal("start")) == 1

    assert [host.read("first__get", {"n": 1}).code for _ in range(6)][-1] == "loop_detected"
    world.configure(
        rules=[allow("first__slow"), {"id": "no", "when": "args == {}", "tools": ["first__get"], "effect": "deny"}]
    )
    eventually(lambda: host.read("first__get", {"n": 1}).code is None)

    world.config.write_text("servers: {}\nrulez: []\n")
    eventually(lambda: "toolkeeper.yaml:2" in host.errors.read_text())
    assert host.read("first__get").code == "policy_denied"
    assert "last good one" in host.call("find_tools", {"queries": ["get"]}).json["warning"]

    under_way = host.later(host.write, "first__slow")
    eventually(lambda: first.effects("slow"))
    world.configure(servers={"first": {"disabled": True}})
    eventually(lambda: host.find("get") == ["second__get"])
    first.open_gate("go")
    assert under_way.result().outcome == "succeeded"


def test_the_schema_accepts_the_example_and_catches_a_misspelt_key(world):
    validator = jsonschema.Draft202012Validator(json.loads(world.run("schema").stdout))
    validator.validate(YAML(typ="safe").load(ROOT / "examples" / "toolkeeper.yaml"))
    assert not validator.is_valid({"servers": {"a": {"comand": "x"}}})
