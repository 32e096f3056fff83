"""The ways to reach the echo server. To add one, write a function like these and list it in CONTESTANTS."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tests.benchmarks import peers

HERE = Path(__file__).parent
ECHO = [sys.executable, "-S", str(HERE / "echo_server.py")]


@dataclass(frozen=True)
class Contestant:
    command: list[str]
    params: Callable[[str, dict], dict]
    """The params of a `tools/call`, from the echo server's tool and its arguments."""
    environment: dict[str, str] = field(default_factory=dict)
    audit: Callable[[int], None] = lambda calls: None
    """Run once it has ended: did it do all the work that it was timed for?"""


def named(prefix):
    return lambda tool, arguments: {"name": prefix + tool, "arguments": arguments}


def direct(folder):
    return Contestant(ECHO, named(""))


def fastmcp(folder):
    command = [peers.program("python"), str(HERE / "fastmcp_proxy.py"), *ECHO]
    return Contestant(command, named("echo_"), {"FASTMCP_CHECK_FOR_UPDATES": "off"})


def compressor(folder):
    def params(tool, arguments):
        return {"name": "echo_invoke_tool", "arguments": {"tool_name": tool, "tool_input": arguments}}

    return Contestant([peers.program("mcp-compressor"), "--server-name", "echo", "--", *ECHO], params)


def toolkeeper(folder, **sections):
    # All ten rules cover both tools and have a condition, so every call evaluates every one.
    rules = [
        {"id": f"deny-{index}", "when": f"args.n < -{index} || args.note.contains('word-{index}')", "effect": "deny"}
        for index in range(9)
    ]
    rules.append({"id": "allow", "when": "principal.id == 'user-1'", "effect": "allow"})
    config, spans = folder / "toolkeeper.yaml", folder / "spans.jsonl"
    settings = {
        "state_dir": "state",
        "principal": {"id": "user-1"},
        "servers": {"echo": {"command": ECHO[0], "args": ECHO[1:]}},
        "rules": rules,
        "limits": {"calls_per_minute": 0},
        "telemetry": {"file": spans.name},
        "shortlist": {"semantic": False},
    } | sections
    config.write_text(json.dumps(settings))

    def command(*words):
        return [sys.executable, "-m", "server", *words, "--config", str(config)]

    def audit(calls):
        log = subprocess.run(command("log", "--json"), cwd=peers.ROOT, stdout=subprocess.PIPE, check=True).stdout
        recorded = sum(json.loads(line)["outcome"] == "succeeded" for line in log.splitlines())
        traced = sum(json.loads(line)["name"].startswith("tools/call") for line in spans.read_bytes().splitlines())
        if (recorded, traced) != (calls, 2 * calls):
            sys.exit(f"Toolkeeper kept {recorded} ledger entries and {traced} spans of {calls} calls.")

    def params(tool, arguments):
        return {"name": f"call_{tool}_tool", "arguments": {"name": f"echo__{tool}", "arguments": arguments}}

    return Contestant(command("serve"), params, audit=audit)


BASELINE, YARDSTICK = "direct", "FastMCP"
CONTESTANTS = {BASELINE: direct, YARDSTICK: fastmcp, "mcp-compressor": compressor, "Toolkeeper": toolkeeper}
