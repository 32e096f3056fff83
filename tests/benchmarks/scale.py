"""Prints how Toolkeeper starts, grows with its catalog, and holds its memory: python -m tests.benchmarks.scale

The broker is set up as in `overhead`, and what is compared is measured in turns.
"""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from tests.benchmarks import peers
from tests.benchmarks.contestants import ECHO, toolkeeper
from tests.benchmarks.echo_server import NOUNS, VERBS
from tests.benchmarks.timing_host import TimingHost
from tests.support.host import HANDSHAKE

ROUNDS = 9


class Broker:
    def __init__(self, folder, tools, servers=("echo",)):
        folder.mkdir(exist_ok=True)
        server = {"command": ECHO[0], "args": [*ECHO[1:], str(tools)]}
        self.contestant = toolkeeper(folder, servers=dict.fromkeys(servers, server))
        self.started = time.perf_counter()
        self.host = TimingHost(self.contestant.command, {}, folder / "stderr.log", HANDSHAKE)
        self.close = self.host.close

    def _timed(self, params):
        response, seconds = self.host.request("tools/call", params)
        if response.get("result", {"isError": True}).get("isError"):
            sys.exit(f"A call failed: {response}")
        return seconds * 1000

    def call(self, number, tool="read"):
        return self._timed(self.contestant.params(tool, {"n": number, "note": "benchmark"}))

    def search(self, number):
        query = f"{VERBS[number % len(VERBS)]} the {NOUNS[number * 7 % len(NOUNS)]} of a {NOUNS[number % len(NOUNS)]}"
        return self._timed({"name": "find_tools", "arguments": {"queries": [query]}})

    def ready(self):
        deadline = time.monotonic() + 120
        while '"tools":[]' in str(
            self.host.request("tools/call", {"name": "find_tools", "arguments": {"queries": ["read"]}})
        ):
            if time.monotonic() > deadline:
                sys.exit("The server's tools never came.")
        self.call(0)
        return self

    @property
    def megabytes(self):
        return psutil.Process(self.host.pid).memory_info().rss / 1e6


def start(folder):
    servers = [f"echo{number or ''}" for number in range(10)]
    with closing(Broker(folder, 20, servers)) as first:
        first.host.introduce()
        first.ready()
    ours, theirs = [], []
    for _ in range(ROUNDS):
        with closing(Broker(folder, 20, servers)) as broker:
            broker.host.introduce()
            ours.append(time.perf_counter() - broker.started)
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import mcp"], check=True)
        theirs.append(time.perf_counter() - began)
    ours, theirs = median(ours), median(theirs)
    print(f"To first tools/list, ten servers: {ours:.2f} s; `import mcp` {theirs:.2f} s; ratio {ours / theirs:.2f}")


def growth(folder):
    folder.mkdir()
    with ExitStack() as stack:
        brokers = [stack.enter_context(closing(Broker(folder / str(size), size))) for size in (1000, 10_000)]
        for broker in brokers:
            broker.host.introduce()
            broker.ready()
        for what, action in (("call", Broker.call), ("search", Broker.search)):
            times = [[], []]
            for turn in range(ROUNDS):
                for broker, its in zip(brokers, times, strict=True):
                    its += [action(broker, turn * 100 + number) for number in range(100)]
                    time.sleep(0.25)
            few, many = map(median, times)
            print(f"A {what}: {few:.2f} ms among 1,000 tools, {many:.2f} ms among 10,000; ratio {many / few:.2f}")


def memory(folder, calls=100_000):
    with closing(Broker(folder, 500)) as broker:
        broker.host.introduce()
        broker.ready()
        readings = []
        for number in range(1, calls + 1):
            broker.search(number) if number % 100 == 0 else broker.call(number, "read" if number % 10 else "write")
            if number % (calls // 10) == 0:
                readings.append(broker.megabytes)
    print(f"Resident MB with 500 tools, after each {calls // 10:,} calls:", *(f"{each:.0f}" for each in readings))


def main():
    parts = {"start": start, "growth": growth, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with TemporaryDirectory(prefix=".bench-", suffix="_cache", dir=peers.ROOT) as folder:
        for name in [only] if only else parts:
            parts[name](Path(folder) / name)


if __name__ == "__main__":
    main()
