"""Prints calls a second over HTTP, for 200 callers in 100 tenants: python -m tests.benchmarks.team

Toolkeeper is set up as in `overhead`, verifies each caller's own token, and keeps budgets and its ledger.
FastMCP's proxy checks nothing. Both stand before the same trivial stdio server, and take turns.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

from tests.benchmarks import peers
from tests.benchmarks.contestants import ECHO, HERE, fastmcp, toolkeeper
from tests.support.host import STATELESS
from tests.support.issuer import Issuer

CALLERS, TENANTS = 200, 100
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {}}


@contextmanager
def listening(command_for, environment, log):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with log.open("wb") as errors:
        process = subprocess.Popen(command_for(port), cwd=peers.ROOT, env=os.environ | environment, stderr=errors)
    try:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        else:
            sys.exit(log.read_text())
        yield port
    finally:
        process.terminate()
        process.wait(40)


async def caller(port, token, params_for, until, took):
    """Speaks HTTP by hand: a client library would take more of the machine than the servers do."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    errors = 0
    while (began := time.perf_counter()) < until:
        params = params_for("read", {"n": (number := len(took)), "note": "benchmark"}) | {"_meta": ENVELOPE}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
        head = (
            f"POST /mcp HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nauthorization: Bearer {token}\r\n"
            "content-type: application/json\r\naccept: application/json, text/event-stream\r\n"
            f"mcp-protocol-version: {STATELESS}\r\nmcp-method: tools/call\r\nmcp-name: {params['name']}\r\n"
            f"content-length: {len(body)}\r\n\r\n"
        )
        writer.write(head.encode() + body)
        length = (await reader.readuntil(b"\r\n\r\n")).lower().partition(b"content-length: ")[2].partition(b"\r")[0]
        answer = await (reader.readexactly(int(length)) if length else reader.readuntil(b"\r\n0\r\n\r\n"))
        errors += f'"text":"{number} '.encode() not in answer
        took.append(time.perf_counter() - began)
    writer.close()
    return errors


async def turn(port, tokens, params_for, seconds):
    took, began = [], time.perf_counter()
    errors = await asyncio.gather(*(caller(port, token, params_for, began + seconds, took) for token in tokens))
    return took, time.perf_counter() - began, sum(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=5, help="the length of each of three turns")
    parser.add_argument("--ledger-url", help="an empty PostgreSQL database to use in place of SQLite")
    options = parser.parse_args()
    seconds, ledger = options.seconds, {"url": options.ledger_url} if options.ledger_url else {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix=".bench-", suffix="_cache", dir=peers.ROOT)))
        issuer = stack.enter_context(closing(Issuer()))
        tokens = [issuer.token(f"user-{number}", f"tenant-{number % TENANTS}") for number in range(CALLERS)]
        tenants = {f"tenant-{number}": {"allow": ["echo__*"]} for number in range(TENANTS)}
        ours, theirs = (
            toolkeeper(folder, auth=issuer.config, tenants=tenants, limits={}, ledger=ledger),
            fastmcp(folder),
        )
        proxy = [peers.program("python"), str(HERE / "fastmcp_proxy.py")]
        commands = {
            "Toolkeeper": (ours, lambda port: [*ours.command, "--http", f"127.0.0.1:{port}"]),
            "FastMCP": (theirs, lambda port: [*proxy, "--port", str(port), *ECHO]),
        }
        ports = {
            name: stack.enter_context(listening(command, contestant.environment, folder / f"{name}.log"))
            for name, (contestant, command) in commands.items()
        }
        turns = {name: [] for name in commands}
        for length in (1, seconds, seconds, seconds):
            for name, (contestant, _) in commands.items():
                turns[name].append(asyncio.run(turn(ports[name], tokens, contestant.params, length)))
    print(f"{CALLERS} callers in {TENANTS} tenants, {os.cpu_count()} cores, {'PostgreSQL' if ledger else 'SQLite'}")
    for name, (warm_up, *measured) in turns.items():
        took = [each for times, _, _ in measured for each in times]
        cuts, errors = quantiles(took, n=100), sum(errors for _, _, errors in (warm_up, *measured))
        rate = len(took) / sum(elapsed for _, elapsed, _ in measured)
        print(
            f"{name:<11}{rate:6.0f} calls/s, p50 {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms; {errors} bad"
        )


if __name__ == "__main__":
    main()
