"""The least that an MCP server of both eras can do, so that what is measured is the program in front of it.

`read` and `write` answer with their argument `n` and the number of calls so far, which shows a lost or doubled one.
"""

import json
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
CACHING = {"ttlMs": 3_600_000, "cacheScope": "private"}
CAPABILITIES = {"capabilities": {"tools": {}}}
FIXED = {
    "server/discover": {"supportedVersions": ["2026-07-28"], **CAPABILITIES, **CACHING},
    "initialize": {"protocolVersion": "2025-11-25", "serverInfo": {"name": "echo", "version": "1"}, **CAPABILITIES},
    "tools/list": {"tools": TOOLS, **CACHING},
    "ping": {},
}


def main():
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
