"""Prints what a 20 MB result costs beside a 2 MB one: python -m tests.benchmarks.large_results

A result is one line of JSON that holds the text of a log file. Each size has a broker of its own, and they take turns.
Time is the median from the host's request to its answer, the mock server's share included. Memory is the rise of the
broker's peak resident size over its first large call, as Linux reports it. Exits 1 if a target is missed.
"""

import argparse
import os
import platform
import re
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.faults.launching import TRANSPORTS, on
from tests.support.world import World, tool

MB = 1_000_000
SMALL, LARGE = 2, 20
MOST_TIME_RATIO, MOST_ADDED_MB = 12, 200
LINE = '2026-01-01T00:00:00Z INFO order "A-1042" left the warehouse in 3 parcels'.ljust(99, ".") + "\n"


class Runner:
    def __init__(self, world, transport, megabytes):
        self.server, self.characters, self.seconds = f"logs-{transport}", megabytes * MB, []
        large = tool("large", "read", {"text": LINE, "times": self.characters // len(LINE)})
        on(transport, world, "logs", tool("small"), large)
        self.host = world.configure().host()
        self.host.read(f"{self.server}__small")
        before = self.peak()
        self.call()
        self.added_mb = (self.peak() - before) / MB

    def peak(self):
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.host.process.pid}/status").read_text())[1])

    def call(self):
        started = time.perf_counter()
        result = self.host.read(f"{self.server}__large")
        took = time.perf_counter() - started
        if result.code or self.host.get_call(result.call_id, self.characters - len(LINE))["text"] != LINE:
            sys.exit(f"The result did not arrive whole: {result.text[:300]}")
        return took


def compare(transport, rounds):
    with ExitStack() as stack:
        runners = []
        for megabytes in (SMALL, LARGE):
            world = stack.enter_context(closing(World(Path(stack.enter_context(TemporaryDirectory())))))
            runners.append(Runner(world, transport, megabytes))
        for runner in runners * rounds:
            runner.seconds.append(runner.call())
    small, large = runners
    ratio = median(large.seconds) / median(small.seconds)
    figures = (1000 * median(small.seconds), 1000 * median(large.seconds), ratio, small.added_mb, large.added_mb)
    print(f"{transport:<8}" + "".join(f"{figure:>16.1f}" for figure in figures))
    return ratio <= MOST_TIME_RATIO and large.added_mb < MOST_ADDED_MB


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    if rounds < 1 or sys.platform != "linux":
        parser.error("it takes Linux, and at least one round")
    print(f"{rounds} rounds; Python {platform.python_version()}, Linux {platform.machine()}, {os.cpu_count()} cores")
    columns = ("2 MB: ms", "20 MB: ms", "ratio", "2 MB: added MB", "20 MB: added MB")
    print(" " * 8 + "".join(f"{column:>16}" for column in columns))
    met = [compare(transport, rounds) for transport in TRANSPORTS]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
