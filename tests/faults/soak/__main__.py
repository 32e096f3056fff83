"""Prints what a soak did, and exits 1 on a violation."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults.soak.run import soak


def report(done):
    """Returns the exit status."""
    counts = done.diary.counts | {"ledger": Counter(entry["outcome"] for entry in done.entries)}
    for kind, counted in counts.items():
        print(f"{kind} ({counted.total():,}):", ", ".join(f"{name} {n:,}" for name, n in counted.most_common()))
    violations = done.violations()
    print(f"{done.diary.calls:,} calls, {len(done.effects):,} effects, {len(violations):,} violations")
    print(*violations[:50], sep="\n", end="\n" if violations else "")
    return 1 if violations else 0


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=900, help="give up after so long")
    options = parser.parse_args()
    folder, started = Path(tempfile.mkdtemp(prefix="toolkeeper-soak-")), time.monotonic()
    if status := report(soak(folder, options.calls, options.seed, options.seconds)):
        print(f"The ledger, journals and logs are kept in {folder}")
    else:
        shutil.rmtree(folder)
    print(f"Seed {options.seed}, {time.monotonic() - started:.0f} s")
    return status


if __name__ == "__main__":
    sys.exit(main())
