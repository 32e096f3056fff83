"""The least that an MCP server of both eras can do, so that what is measured is the program in front of it.

`read` and `write` answer with their argument `n` and the number of calls so far, which shows a lost or doubled one.
Given a number, it lists that many tools in all, the others made up from a fixed vocabulary.
"""

import json
import random
import sys

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer", "minimum": 0}, "note": {"type": "string", "maxLength": 100}},
    "required": ["n", "note"],
}
TOOLS = [
    {"name": name, "description": f"A trivial {name}.", "inputSchema": SCHEMA, "annotations": annotations}
    for name, annotations in {
        "read": {"readOnlyHint": True, "openWorldHint": False},
        "write": {"destructiveHint": False},
    }.items()
]
VERBS = ("get", "list", "find", "count", "check", "export", "compare", "describe")
NOUNS = [
    f"{a}{b}{c}"
    for a in ("in", "re", "con", "pro", "de", "ex")
    for b in ("vo", "gis", "tra", "du", "po", "ser", "mi", "ca")
    for c in ("ice", "ter", "ct", "rt", "ve", "sion", "nt", "ble")
]


def made_up(number):
    pick = random.Random(number)
    verb, (noun, *others) = pick.choice(VERBS), pick.sample(NOUNS, 16)
    fields = {
        name: {"type": "string", "description": f"The {name} of the {noun}, or its {other}."}
        for name, other in zip(others[:4], others[4:8], strict=True)
    }
    return {
        "name": f"{verb}_{noun}_{number}",
        "description": f"{verb.title()} the {noun} by its {' and '.join(others[8:])}.",
        "inputSchema": {"type": "object", "properties": fields},
        "annotations": {"readOnlyHint": True},
    }


CACHING = {"ttlMs": 3_600_000, "cacheScope": "private"}
CAPABILITIES = {"capabilities": {"tools": {}}}
FIXED = {
    "server/discover": {"supportedVersions": ["2026-07-28"], **CAPABILITIES, **CACHING},
    "initialize": {"protocolVersion": "2025-11-25", "serverInfo": {"name": "echo", "version": "1"}, **CAPABILITIES},
    "tools/list": {"tools": TOOLS, **CACHING},
    "ping": {},
}


def main():
    TOOLS.extend(map(made_up, range(len(TOOLS), int(sys.argv[1]) if sys.argv[1:] else 0)))
    calls = 0
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" not in request:
            continue
        result = FIXED.get(request["method"])
        if request["method"] == "tools/call":
            calls += 1
            result = {"content": [{"type": "text", "text": f"{request['params']['arguments']['n']} {calls}"}]}
        answer = (
            {"error": {"code": -32601, "message": "Method not found"}}
            if result is None
            else {"result": result | {"resultType": "complete"}}
        )
        sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode() + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
