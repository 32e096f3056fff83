"""Does `replay` stream? python -m tests.benchmarks.replay [CALLS]

One real call is recorded, and copied with other arguments into a history of CALLS and one of a tenth as many. Under the
candidate every call differs. Each run is the whole command, timed in CPU seconds.
Exits 1 if the long one takes more than 12 times the time, or 1.2 times the memory.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from broker.ledger.store import Ledger
from server.config import load_config
from tests.support.world import TOOLKEEPER, World, allow, tool

BATCH, MOST_TIME, MOST_MEMORY = 1000, 12, 1.2
# A child's peak memory starts at its parent's, so the command is started by a process that holds next to none.
_MEASURE = """
import os, subprocess, sys
usage = os.wait4(subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], "w")).pid, 0)[2]
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def copy_of(entry, number):
    arguments = {"amount": number}
    proposal, command = entry.proposal | {"arguments": arguments}, entry.command | {"arguments": arguments}
    return replace(entry, call_id=f"call_{number:016x}", proposal=proposal, command=command)


def record(world, size):
    world.mock("shop", tool("pay", "write", fields={"amount": "number", "currency": "string"}))
    rules = [allow("shop__pay", when="args.amount >= 0")]
    assert world.configure(rules=rules).run("call", "shop__pay", '{"amount": 0}').returncode == 0
    with closing(Ledger(load_config(world.config))) as ledger:
        [entry] = ledger.entries.search()
        for start in range(1, size, BATCH):
            ledger.entries.append(*(copy_of(entry, number) for number in range(start, min(size, start + BATCH))))
    world.configure(rules=rules, tools={"shop__pay": {"defaults": {"currency": "EUR"}}})


def measure(size):
    """Seconds, and MiB at the peak."""
    with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder))) as world:
        record(world, size)
        output = world.folder / "report.json"
        command = [sys.executable, "-c", _MEASURE, output, *TOOLKEEPER, "replay", "--json", "--config", world.config]
        said = subprocess.run(command, env=world.environment, stdout=subprocess.PIPE, check=True).stdout.split()
        assert len(json.loads(output.read_text())["changed"]) == size
    seconds, memory = float(said[0]), int(said[1]) / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(f"{size:,} calls: {seconds:.1f} s, {memory:.0f} MiB")
    return seconds, memory


def run(long):
    (few_seconds, few_memory), (seconds, memory) = measure(long // 10), measure(long)
    print(f"{seconds / few_seconds:.1f}x the time and {memory / few_memory:.2f}x the memory, on {os.cpu_count()} cores")
    return seconds <= MOST_TIME * few_seconds and memory <= MOST_MEMORY * few_memory


if __name__ == "__main__":
    sys.exit(0 if run(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000) else 1)
