"""One trace from `telemetry.file`, drawn as a tree."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

Span = dict[str, Any]


def read_trace(file: Path, trace_id: str) -> list[Span]:
    spans = map(json.loads, file.read_text(encoding="utf-8").splitlines())
    mine = (span for span in spans if span["context"]["trace_id"] == f"0x{trace_id}")
    return sorted(mine, key=lambda span: span["start_time"])


def draw(spans: list[Span], parent: str | None = None, indent: str = "") -> Iterator[str]:
    children = [span for span in spans if span["parent_id"] == parent]
    for span in children:
        branch, below = ("└── ", "    ") if span is children[-1] else ("├── ", "│   ")
        yield indent + branch + _label(span)
        yield from draw(spans, span["context"]["span_id"], indent + below)


def _label(span: Span) -> str:
    took = datetime.fromisoformat(span["end_time"]) - datetime.fromisoformat(span["start_time"])
    decided = [
        f"  {name}={span['attributes'][key]}"
        for name in ("decision", "outcome")
        if (key := f"toolkeeper.{name}") in span["attributes"]
    ]
    kind = span["kind"].removeprefix("SpanKind.")
    return f"{kind} {span['name']}  {took.total_seconds() * 1000:.0f} ms{''.join(decided)}"
