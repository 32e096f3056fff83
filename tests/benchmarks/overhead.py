"""Prints the time that Toolkeeper and its peers add to a call: python -m tests.benchmarks.overhead

One host calls one trivial stdio server, a call at a time: directly, and through each contestant. They take short turns
in rotating order, so that a busy machine slows all alike. "Added" is a percentile less the same one of the direct call.

Toolkeeper validates, judges ten rules, keeps its ledger and writes spans to a file. Each write has new arguments, is
allowed by a rule, and is on disk before it is sent. FastMCP's proxy and mcp-compressor only forward.
"""

import argparse
import os
import platform
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from tests.benchmarks import peers
from tests.benchmarks.contestants import BASELINE, CONTESTANTS, YARDSTICK
from tests.benchmarks.timing_host import TimingHost
from tests.support.host import ERAS, HANDSHAKE

TOOLS = ("read", "write")
WARM_UP_CALLS = 50
# Lets work that a contestant put off (spans, the entries of reads) end before the next one's turn.
PAUSE = 0.25


class Runner:
    def __init__(self, name, folder, version):
        folder.mkdir()
        self.name, self.contestant, self.calls = name, CONTESTANTS[name](folder), 0
        self.host = TimingHost(self.contestant.command, self.contestant.environment, folder / "stderr.log", version)
        self.rounds = {tool: [] for tool in TOOLS}

    def call(self, tool):
        """Milliseconds. Only a call that reached the server exactly once counts."""
        self.calls += 1
        params = self.contestant.params(tool, {"n": self.calls, "note": "benchmark"})
        response, seconds = self.host.request("tools/call", params)
        if [block.get("text") for block in response.get("result", {}).get("content", [])] != [
            f"{self.calls} {self.calls}"
        ]:
            sys.exit(f"{self.name} gave a wrong answer to call {self.calls}: {response}")
        return seconds * 1000

    def take_turn(self, calls):
        for tool in TOOLS:
            self.rounds[tool].append([self.call(tool) for _ in range(calls)])
        time.sleep(PAUSE)

    def percentiles(self, tool):
        cuts = quantiles([took for turn in self.rounds[tool] for took in turn], n=100, method="inclusive")
        return cuts[49], cuts[98]


def race(folder, rounds, calls, version):
    runners = []
    with ExitStack() as hosts:
        for name in CONTESTANTS:
            runners.append(runner := Runner(name, folder / name, version))
            hosts.enter_context(closing(runner.host)).introduce()
            for tool in TOOLS * WARM_UP_CALLS:
                runner.call(tool)
        for index in range(rounds):
            first = index % len(runners)
            for runner in runners[first:] + runners[:first]:
                runner.take_turn(calls)
    for runner in runners:
        runner.contestant.audit(runner.calls)
    return {runner.name: runner for runner in runners}


def report(runners, tool):
    baseline, yardstick = runners[BASELINE], runners[YARDSTICK]

    def added(runner):
        return [own - base for own, base in zip(runner.percentiles(tool), baseline.percentiles(tool), strict=True)]

    def added_by_round(runner):
        return [
            median(own) - median(base) for own, base in zip(runner.rounds[tool], baseline.rounds[tool], strict=True)
        ]

    columns = ("p50 ms", "p99 ms", "added p50", "added p99", "ratio p50", "ratio p99")
    print(f"\n{tool:<14}" + "".join(f"{column:>11}" for column in columns) + "   ratio p50 by round")
    for runner in runners.values():
        figures, spread = list(runner.percentiles(tool)), ""
        if runner is not baseline:
            figures += added(runner) + _ratios(added(runner), added(yardstick))
        if runner not in (baseline, yardstick):
            ratios = _ratios(added_by_round(runner), added_by_round(yardstick))
            spread = f"   {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{runner.name:<14}" + "".join(f"{figure:>11.2f}" for figure in figures) + spread)


def _ratios(ours, theirs):
    return [own / other for own, other in zip(ours, theirs, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--calls", type=int, default=100, help="reads, and as many writes, in each turn")
    parser.add_argument("--protocol", choices=ERAS, default=HANDSHAKE, help="the version that the host speaks")
    options = parser.parse_args()
    if options.rounds < 1 or options.calls < 2:
        parser.error("it takes at least one round of two calls")
    # In the checkout: the temporary folder may be in memory, where a durable write costs nothing.
    with TemporaryDirectory(prefix=".bench-", suffix="_cache", dir=peers.ROOT) as folder:
        runners = race(Path(folder), options.rounds, options.calls, options.protocol)
    print(f"{options.rounds} rounds of {options.calls} reads and {options.calls} writes, protocol {options.protocol}")
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    print(f"Ratios are of added time, to that of {YARDSTICK} {peers.VERSIONS['fastmcp']}")
    for tool in TOOLS:
        report(runners, tool)


if __name__ == "__main__":
    main()
