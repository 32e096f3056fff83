"""Whatever a config or an export holds, it loads or gives a ConfigError that names the file."""

import json

import pytest
from hypothesis import given

from server.config import Config, load_config
from server.documents import ConfigError
from server.exports import read_export
from tests.faults.fuzzing import ODD_TEXT, examples, mistaken, mistyped, values
from tests.support.world import ROOT, tool

SCHEMA = Config.model_json_schema()
KEYS = (*sorted({key for each in (SCHEMA, *SCHEMA["$defs"].values()) for key in each.get("properties", ())}), *ODD_TEXT)
LOOKUP = {"tool": "shop__get", "args": {"id": "args.id"}}
SOUND = {
    "state_dir": "state",
    "ledger": {"url": "postgresql://localhost/ledger", "retention_days": 9},
    "principal": {"id": "user-1", "tenant": "acme", "scopes": ["read"]},
    "servers": {
        "shop": {"command": "./shop", "args": ["a"], "env": {"A": "${A:-b}"}, "cwd": ".", "roots": ["docs"]},
        "web": {"url": "http://localhost/mcp", "headers": {"A": "b"}, "type": "http"},
    },
    "tools": {
        "shop__put": {
            "schema": {"properties": {"amount": {"minimum": 0}}},
            "inject": {"user": "principal.id"},
            "defaults": {"unit": "kg"},
            "facts": {"order": LOOKUP},
            "reconcile": LOOKUP | {"succeeded": "result.found"},
            "timeout": 5,
            "version": "2.0",
            "migrations": [{"from": "1.0", "rename": {"a": "b"}, "set": {"c": 1}}],
        }
    },
    "rules": [{"id": "big", "tools": ["shop__put"], "when": "args.amount > 5", "effect": "deny", "code": "too_big"}],
    "tenants": {"acme": {"allow": ["*"], "servers": {"web": {"headers": {"a": "c"}}, "shop": {"env": {"A": "c"}}}}},
    "confirm": {"wait": 1, "webhook": "http://localhost/hook"},
    "contracts": {"new_tools": "hold"},
    "telemetry": {"file": "spans.jsonl"},
    "auth": {"issuer": "https://id.example", "audience": "tools"},
}
EXPORT = {
    "format": 1,
    "servers": {"shop": {"tools": {"get": tool("get", fields={"id": "string"})}, "instructions": "Be brief."}},
}
YAML_PIECES = (
    *(
        "",
        "\n",
        "\t",
        " ",
        ": ",
        "- ",
        "? ",
        "[",
        "]",
        "{",
        "}",
        ",",
        "'",
        '"',
        "\\",
        "#",
        "|",
        ">9",
        "&a ",
        "*a ",
        "!",
        "\r",
    ),
    *(
        "<<: ",
        "\n<<: [a]\n",
        "\n? [a]\n: b\n",
        "\n? {a: [b]}\n: c\n",
        "\n---\n",
        "%YAML 1.1\n---\n",
        "%YAML 9.9\n---\n",
    ),
    *("\0", "\x85", "\ufeff", "\xa0", '"\\U99999999"', '"\\ud800"', ".inf", "._", "0o_", "9" * 5000, "/*", "//"),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("configs")


def loaded(path, text, read=load_config):
    path.write_text(text, "utf-8")
    try:
        return read(path)
    except ConfigError as error:
        assert all(line.startswith(str(path.parent)) and line.isprintable() for line in str(error).split("\n"))
        return None


def test_the_starting_points_are_sound(folder):
    assert loaded(folder / "c.json", json.dumps(SOUND))
    assert loaded(folder / "export.json", json.dumps(EXPORT), read_export)


@examples(15)
@given(mistaken(SOUND, values(KEYS), KEYS))
def test_a_config_with_wrong_values(folder, data):
    if config := loaded(folder / "c.yaml", json.dumps(data)):
        assert all(server.fingerprint for server in config.servers.values())
        assert "\0" not in f"{config.state_dir}{config.telemetry.file}"


@examples(40)
@given(mistaken({"mcpServers": SOUND["servers"]}, values(KEYS), KEYS))
def test_a_hosts_file_with_wrong_values(folder, data):
    loaded(folder / "c.json", json.dumps(data))


@examples(30)
@given(mistyped((ROOT / "examples/toolkeeper.yaml").read_text("utf-8").partition("\ntools:")[0][600:], YAML_PIECES))
def test_mistyped_yaml(folder, text):
    loaded(folder / "c.yaml", text)


@examples(40)
@given(mistyped(json.dumps({"servers": SOUND["servers"]}, indent=1), YAML_PIECES))
def test_mistyped_json(folder, text):
    loaded(folder / "c.json", text)


@examples(40)
@given(mistaken(EXPORT, values(("name", "tools", "inputSchema", "annotations", *ODD_TEXT))))
def test_an_export_with_wrong_values(folder, data):
    for pinned in (loaded(folder / "export.json", json.dumps(data), read_export) or {}).values():
        assert all(name == definition["name"] for name, definition in pinned.tools.items())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.yaml", 'servers: "\\U99999999"'),
        ("c.yaml", 'servers: {a: {command: "~\\0/x"}}'),
        ("c.yaml", 'servers: {}\nstate_dir: "a\\0"'),
        ("c.json", "/* " * 100_000),
        ("c.json", '"' + '\\"' * 100_000),
    ],
    ids=["no such character", "NUL in a user's name", "NUL in a path", "open comments", "open strings"],
)
def test_what_fuzzing_found(folder, name, text):
    assert loaded(folder / name, text) is None
