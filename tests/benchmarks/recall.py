"""Prints recall@8 of `find_tools` on public data sets: python -m tests.benchmarks.recall [MODEL]

Recall is the share of a query's gold tools among the first 8, averaged over queries. A group of equivalent gold tools
counts once, and any member finds it. "livemcp, steps" sends a task's steps as the queries of one search.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from catalog.search.meaning import installed
from catalog.search.model_files import locate, name_or_folder
from catalog.shortlist import ShortlistSettings
from tests.support.world import SHARED_DATA, TOOLKEEPER, World, eventually

DATA = SHARED_DATA / "retrieval"
NO_DATA = "the retrieval data sets are not in ../shared/data/retrieval"
DATA_SETS = ("livemcp", "bfcl-live", "acebench-zh")
LIMIT = 8


def read(data_set, file):
    with (DATA / data_set / file).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def model_folder(model=None):
    """Downloads it if need be. A broker in a scratch home is then given the folder."""
    return str(locate(name_or_folder(model or ShortlistSettings().model, Path.cwd())).tokenizer.parent)


def server_name(name):
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-") or name.encode().hex()


def serve(world, tools, shortlist):
    """A host of a broker whose servers list these tools."""
    by_server = defaultdict(list)
    for tool in tools:
        definition = {
            "name": tool["name"],
            "description": tool["description"] or "",
            "inputSchema": tool["inputSchema"],
        }
        by_server[server_name(tool["server"])].append(definition)
    for server, definitions in by_server.items():
        if server not in world.mocks:
            world.mock(server, *definitions)
    world.configure(shortlist=shortlist, limits={"calls_per_minute": 0})
    if shortlist["semantic"]:  # A host would not wait for the vectors of so many tools.
        command = [*TOOLKEEPER, "tools", "anything", "--config", world.config]
        subprocess.run(command, env=world.environment, stdout=subprocess.DEVNULL, check=True)
    host = world.host()
    eventually(lambda: "unavailable" not in host.call("find_tools", {"queries": []}).json, within=120)
    return host


def task_recall(task, found):
    groups = task.get("gold_groups") or [[gold] for gold in task["gold"]]
    return mean(any(f"{server_name(server)}__{tool}" in found for server, tool in group) for group in groups)


def recalls(world, data_set, shortlist):
    host, tasks = serve(world, read(data_set, "tools.jsonl"), shortlist), read(data_set, "queries.jsonl")
    rows = {data_set: [[task["query"]] for task in tasks]}
    if "steps" in tasks[0]:
        rows[f"{data_set}, steps"] = [task["steps"] for task in tasks]
    return {
        row: mean(task_recall(task, host.find(*each, limit=LIMIT)) for task, each in zip(tasks, queries, strict=True))
        for row, queries in rows.items()
    }


def main():
    if not DATA.is_dir():
        sys.exit(f"Cannot measure recall: {NO_DATA}.")
    ways = {"words alone": {"semantic": False}}
    if installed():
        ways["with meaning"] = {"semantic": True, "model": model_folder(*sys.argv[1:2])}
    print(f"| Data set, recall@{LIMIT} | {' | '.join(ways)} |\n|---|{'---|' * len(ways)}")
    for data_set in DATA_SETS:
        with TemporaryDirectory() as folder, closing(World(Path(folder))) as world:
            columns = [recalls(world, data_set, shortlist) for shortlist in ways.values()]
        for row in columns[0]:
            print(f"| {row} | {' | '.join(f'{column[row]:.3f}' for column in columns)} |", flush=True)


if __name__ == "__main__":
    main()
