"""Prints recall@8 of tool search on public data sets: python -m tests.benchmarks.recall

Recall is the share of a query's gold tools among the first 8, averaged over queries. A group of equivalent gold tools
counts once, and any member finds it. "livemcp, steps" sends a task's steps as the queries of one search.
"""

import json
import sys
from pathlib import Path
from statistics import mean

from catalog.search.document import Document, parameter_text
from catalog.search.index import Index

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "retrieval"
NO_DATA = "the retrieval data sets are not in ../shared/data/retrieval"
LIMIT = 8
# Row label: the data set, and whether a task is searched by its steps.
ROWS = {
    "livemcp": ("livemcp", False),
    "livemcp, steps": ("livemcp", True),
    "bfcl-live": ("bfcl-live", False),
    "acebench-zh": ("acebench-zh", False),
}


def read(data_set, file):
    with (DATA / data_set / file).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def documents(data_set):
    return [
        Document(
            name=f"{tool['server']}__{tool['name']}",
            server=tool["server"],
            tool=tool["name"],
            description=tool["description"] or "",
            parameters=parameter_text(tool["inputSchema"]),
        )
        for tool in read(data_set, "tools.jsonl")
    ]


def task_recall(task, found):
    groups = task.get("gold_groups") or [[gold] for gold in task["gold"]]
    return mean(any(f"{server}__{tool}" in found for server, tool in group) for group in groups)


def recall(data_set, by_steps):
    index = Index(documents(data_set))
    return mean(
        task_recall(task, index.search(task["steps"] if by_steps else [task["query"]], LIMIT))
        for task in read(data_set, "queries.jsonl")
    )


def main():
    if not DATA.is_dir():
        sys.exit(f"Cannot measure recall: {NO_DATA}.")
    print(f"| Data set | recall@{LIMIT} |\n|---|---|")
    for label, row in ROWS.items():
        print(f"| {label} | {recall(*row):.3f} |")


if __name__ == "__main__":
    main()
