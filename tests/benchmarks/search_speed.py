"""Search among 10,000 tools, beside FastMCP's BM25 search: python -m tests.benchmarks.search_speed

Toolkeeper is timed from a host, over stdio; FastMCP inside its own process, with no transport. They take turns on the
same queries. Before that, one read is called over and over while the first search builds the index and the vectors.
"""

import json
import subprocess
import sys
import time
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import psutil

from catalog.search.meaning import installed
from tests.benchmarks import peers, recall
from tests.support.world import World, eventually, tool

TOOLS, SERVERS, QUERIES = 10_000, 20, 40
MOST_MEGABYTES = 400


def catalog():
    """Public tools, repeated under numbered names."""
    pool = recall.read("livemcp", "tools.jsonl") + recall.read("bfcl-live", "tools.jsonl")
    copies = (each | {"name": f"{each['name']}_{copy}"} for copy in count() for each in pool)
    return [each | {"server": f"s{number % SERVERS}"} for number, each in enumerate(islice(copies, TOOLS))]


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - began) * 1000


def measure(world, shortlist, peer_search):
    host = world.configure(shortlist=shortlist, limits={"calls_per_minute": 0}).host()
    process, memory = psutil.Process(host.process.pid), []
    eventually(lambda: all(mock.received("tools/list") for mock in world.mocks.values()))
    time.sleep(3)  # Listings are checked as they arrive, which is no part of this.

    def call():
        time.sleep(0.02)
        memory.append(process.memory_info().rss / 1e6)
        return timed(host.read, "probe__ping")

    idle, building = [call() for _ in range(50)], []
    began, first = time.monotonic(), host.begin("tools/call", {"name": "find_tools", "arguments": {"queries": ["x"]}})
    while not first.done():
        building.append(call())
    ready = time.monotonic() - began

    steps = [step for task in recall.read("livemcp", "queries.jsonl") for step in task["steps"]][:QUERIES]
    own, peer = map(median, zip(*((timed(host.find, step), peer_search(step)) for step in steps), strict=True))
    call()
    host.close()
    return (
        own / peer,
        max(memory),
        [
            f"{own:.1f} ms",
            f"{peer:.0f} ms",
            f"{own / peer:.3f}",
            f"{ready:.0f} s",
            *(f"{median(each):.1f}, {quantiles(each, n=20)[-1]:.0f}, {max(each):.0f} ms" for each in (idle, building)),
            f"{max(memory):.0f} MB",
        ],
    )


def main():
    if not recall.DATA.is_dir():
        sys.exit(f"Cannot measure search: {recall.NO_DATA}.")
    ways = {"words alone": (0.1, {"semantic": False})}
    if installed():
        ways["with meaning"] = (0.25, {"semantic": True, "model": recall.model_folder()})
    tools, met = catalog(), True
    command = [peers.program("python"), str(Path(__file__).with_name("fastmcp_search.py"))]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
        TemporaryDirectory() as folder,
        closing(World(Path(folder))) as world,
    ):

        def peer_search(query):
            print(json.dumps(query), file=peer.stdin, flush=True)
            return float(peer.stdout.readline()) * 1000

        print(json.dumps(tools), file=peer.stdin)
        peer_search("builds its index")
        world.mock("probe", tool("ping"))
        recall.serve(world, tools, {"semantic": False}).close()  # The listings are cached from here on.
        print("| | Search | FastMCP | Ratio | Build | A call when idle: median, 95%, worst | While building | Memory |")
        print("|---" * 8 + "|")
        for way, (most, shortlist) in ways.items():
            ratio, megabytes, cells = measure(world, shortlist, peer_search)
            print(f"| {way} | {' | '.join(cells)} |", flush=True)
            met &= ratio <= most and megabytes < MOST_MEGABYTES
    sys.exit(None if met else "A target is missed.")


if __name__ == "__main__":
    main()
