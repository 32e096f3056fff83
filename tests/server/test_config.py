"""Reading the config file: what it means, and where it is wrong."""

import json

import pytest

from server.config import ConfigError, config_path, load_config

NO_SERVERS = "servers: {}\n"
RULE = NO_SERVERS + "rules:\n  - id: one\n    effect: deny\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    def load(content, name="toolkeeper.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path / name)

    return load


@pytest.fixture
def fault(load):
    def fault(*file):
        with pytest.raises(ConfigError) as refused:
            load(*file)
        return str(refused.value)

    return fault


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("servers:\n  shop:\n    comand: x\n", 3, "servers.shop.comand: unknown key; did you mean `command`?"),
        ("servers:\n  shop:\n    command: x\n  shop:\n    command: y\n", 4, 'duplicate key "shop"'),
        ("servers:\n  shop:\n    command: x\n    rules: []\n", 4, "does not belong here"),
        ("servers:\n  shop:\n    command: x\n    args: -y\n", 4, "must be a list"),
        ("servers:\n  shop:\n    command: x\n   args: []\n", 4, "not indented like the others"),
        ("servers:\n\tshop: {command: x}\n", 2, "tabs"),
        ("servers:\n\u00a0\u00a0shop: {command: x}\n", 2, "only looks like a space"),
        ("environment:\u00a0prod\nservers: {}\n", 2, "only looks like a space"),
        ("```yaml\nservers: {}\n```\n", 1, "remove the ``` lines"),
        ("servers:\n  shop: {command: x, args: [${HOME}]}\n", 2, "needs quotes"),
        ('servers:\n  shop: {command: "C:\\Users"}\n', 2, "backslash"),
        ("servers:\n  a__b: {command: x}\n", 2, "hold `__`"),
        ("servers:\n  shop: {args: []}\n", 2, "either `command` or `url`"),
        (RULE + "    when: args.amount >\n", 5, "rules[0].when: `args.amount >` does not compile"),
        (RULE + "    when: arg.amount > 5\n", 5, "undeclared reference to 'arg.amount'"),
        (RULE + "    when: result.found\n", 5, "undeclared reference"),
        (RULE + "    when: 1 + 1\n", 5, "never true or false"),
        (RULE + "    when: ! args.safe\n", 5, "starts with ! needs quotes"),
        (RULE + "    when: !has(args.a) || args.a > 5\n", 5, "starts with ! needs quotes"),
        (RULE + "    when: 'admin' in principal.roles\n", 5, "quotes must enclose the whole value"),
        (RULE + "    when: args.a ? true : false\n", 5, "quotes around a value"),
        (RULE + "    tools: [*]\n", 5, "starts with * needs quotes"),
        (RULE + "  - {id: one, effect: allow}\n", 2, "two rules have the id one"),
        (RULE + "  - {id: two}\n", 5, "rules[1].effect: is required"),
        (NO_SERVERS + "confirm:\n  wait: 5s\n", 3, "must be a number"),
        (NO_SERVERS + "confirm:\n  wait: true\n", 3, "must be a number"),
        (NO_SERVERS + "confirm:\n  wait: -1\n", 3, "greater than or equal to 0"),
        (NO_SERVERS + "tools:\n  a:\n    risk: safe\n", 4, "'read', 'write' or 'destructive'"),
        (NO_SERVERS + "tools:\n  a:\n    schema: {type: strng}\n", 4, "not a valid JSON Schema"),
        (NO_SERVERS + "tools:\n  a:\n    schema: {pattern: '('}\n", 4, "does not compile"),
        (NO_SERVERS + "confirm:\n  expire: 5\n", 3, "unknown key; did you mean `expires`?"),
        (NO_SERVERS + "rules: [{id: a, effect: deny, message: No, never}]\n", 2, "holds a comma needs quotes"),
        ("servers:\n  shop: {command: x, roots: all}\n", 2, "roots: must be 'none' or 'host', or must be a list"),
        (RULE + "    tool: shop__pay\n", 5, "did you mean `tools`?"),
        (RULE + "    code: Too Much\n", 5, "code: must match"),
        (NO_SERVERS + "state_dir: ${HOME}/state\n", 2, "not expanded here"),
        (NO_SERVERS + "environment: ${STAGE}\n", 2, "not expanded here"),
        (NO_SERVERS + "---\nrules: []\n", 2, "second document"),
        ("environment: prod\n", 1, "servers: is required"),
        ("", 1, "must be a mapping"),
        ("# café\n".encode("cp1252"), 1, "save it as UTF-8"),
    ],
)
def test_an_error_names_its_line_and_cause(fault, text, line, words):
    said = fault(text)
    assert f"toolkeeper.yaml:{line}: " in said
    assert words in said


def test_all_faults_are_told_at_once_and_no_secret(fault):
    assert len(fault("servers: {a: {comand: x}}\nenvironmen: prod\nconfirm: {wait: x}\n").splitlines()) == 3
    assert "hunter" not in fault("servers:\n  a:\n    env: {TOKEN: hunter1, TOKEN: hunter2}\n")


@pytest.mark.parametrize(
    "text",
    [
        "tenants:",
        "tenants: {acme: {allow: }}",
        "tenants: {acme: {max_data_class: }}",
        "tools: {a: {requires: }}",
        "rules: [{id: a, effect: allow, tools: }]",
        ("rules: [{id: a, effect: allow, when: }]"),
        ("tools: {a: {environments: }}"),
    ],
)
def test_a_blank_never_permits_everything(fault, text):
    assert "has no value" in fault(NO_SERVERS + text)


def test_other_blanks_mean_the_default(load):
    config = load("servers:\nrules:\n  # - id: none\ntools:\nconfirm:\nprincipal:\n")
    assert (config.servers, config.rules, config.tools, config.confirm.wait) == ({}, (), {}, 45)


def test_a_misspelt_keyword_in_an_overlay_is_refused(fault):
    assert "maximun" in fault(NO_SERVERS + "tools: {a: {schema: {properties: {amount: {maximun: 5}}}}}")


def test_words_stay_as_they_were_typed(load):
    words = ["3.10", "007", "+4930123", "0xAB", "1_000", "1e3", "80", "true", "no", "2026-01-01", "12:30"]
    config = load(f"servers: {{a: {{command: x, args: [{', '.join(words)}]}}}}\ntenants: {{1001: {{}}}}")
    assert (list(config.servers["a"].args), list(config.tenants)) == (words, ["1001"])
    assert load(NO_SERVERS + "limits: {max_argument_bytes: 1_000}").limits.max_argument_bytes == 1000


def test_decimals_work_in_an_overlay_and_in_defaults(load):
    tool = load(NO_SERVERS + "tools: {a: {schema: {multipleOf: 0.01}, defaults: {rate: 1.50}}}").tools["a"]
    assert json.dumps([tool.overlay, tool.defaults]) == '[{"multipleOf": 0.01}, {"rate": 1.5}]'


def test_variables_expand_once_and_only_in_servers(load, monkeypatch):
    for name, value in {"SET": "${EMPTY} \\1", "EMPTY": ""}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("UNSET", raising=False)
    servers = {
        "good": {"command": "x", "args": ["${SET}", "${UNSET:-a}", "${EMPTY:-b}", "${EMPTY}", "$SET"]},
        "lacking": {"url": "${UNSET}"},
    }
    config = load(json.dumps({"servers": servers, "tools": {"a": {"description": "${SET}"}}}))
    assert config.servers["good"].args == ("${EMPTY} \\1", "a", "b", "", "$SET")
    assert [server.unset_variables for server in config.servers.values()] == [(), ("UNSET",)]
    assert config.tools["a"].description == "${SET}"


def test_relative_paths_start_at_the_files_folder(load, tmp_path):
    config = load(
        "state_dir: ./state\ntelemetry: {file: ~/spans.jsonl}\n"
        "servers: {near: {command: bin/shop, cwd: data}, far: {command: npx}}"
    )
    near, far = config.servers.values()
    assert (config.state_dir, config.telemetry.file) == (tmp_path / "state", tmp_path / "home/spans.jsonl")
    assert (near.command, near.cwd) == (str(tmp_path / "bin/shop"), tmp_path / "data")
    assert (far.command, far.cwd) == ("npx", tmp_path)


def test_the_flag_beats_the_variable_which_beats_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKEEPER_CONFIG", str(tmp_path / "variable"))
    assert (config_path(tmp_path / "flag").name, config_path().name) == ("flag", "variable")
    monkeypatch.delenv("TOOLKEEPER_CONFIG")
    assert config_path().name == "toolkeeper.yaml"


HOST_FILE = """{
\t// A host's own settings are its own.
\t"theme": "dark",
\t"mcpServers": {
\t\t"files": {"command": "npx", "args": ["C:\\\\José", "a,] //b", "\\ud83d\\ude00\u2028\x85",], "autoApprove": []},
\t\t/* remote */ "web": {"type": "streamable-http", "url": "http:\\/\\/127.0.0.1/mcp"},
\t}
}"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_hosts_own_file_works_as_it_is(load, encoding, newline):
    files, web = load(HOST_FILE.replace("\n", newline).encode(encoding), "host.json").servers.values()
    assert files.args == ("C:\\José", "a,] //b", "😀\u2028\x85")
    assert (web.type, web.url) == ("http", "http://127.0.0.1/mcp")


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ('"command": "C:\\apps\\extra"', "write a backslash as"),
        ('"command": “npx”', "not valid JSON at column 12"),
        ('"command": "a" "args": []', "Expecting ','"),
        ('"command": "a", "command": "b"', "duplicate key"),
        ('"command": ["a"]', "mcpServers.shop.command: must be text"),
    ],
)
def test_an_error_in_a_json_file_names_its_line(fault, server, words):
    said = fault(f'{{"mcpServers": {{\n"shop": {{\n{server}\n}}}}}}', "host.json")
    assert "host.json:3: " in said
    assert words in said


def test_rules_beside_a_hosts_servers_are_not_dropped_in_silence(load, fault):
    assert "rules" in fault("mcpServers: {shop: {command: x}}\nrules: [{id: a, effect: deny}]")
    assert "limits: would be ignored" in fault("mcpServers: {}\nlimits: {calls_per_minute: 1}")
    assert "tools: would be ignored" in fault('{"mcpServers": {}, "tools": {"shop__pay": {}}}', "host.json")
    assert (
        load('{"mcpServers": {}, "tools": {"sandbox": true}, "telemetry": {"enabled": true}}', "host.json").tools == {}
    )


def test_a_file_past_a_limit_is_refused(fault):
    assert "nested more than" in fault("servers: " + "[" * 200 + "]" * 200)
    assert "nested more than" in fault("[" * 100_000, "host.json")
    assert "nested more than" in fault("servers: &self [*self]")
    assert "larger than 16 MiB" in fault(" " * (17 << 20))


def test_a_hosts_own_entry_for_toolkeeper_is_not_one_of_its_servers(tmp_path):
    path = tmp_path / "host.json"
    own = {"command": "toolkeeper", "args": ["serve", "--config", str(path)]}
    path.write_text(json.dumps({"mcpServers": {"toolkeeper": own, "other": {"command": "x", "args": ["serve"]}}}))
    assert list(load_config(path).servers) == ["other"]
