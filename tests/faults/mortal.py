"""Toolkeeper, made to kill itself at a chosen step: python mortal.py PLAN serve ...

The file PLAN, while it exists, holds [step, "before" or "after", which call of it].
"""

import json
import os
import signal
import sys
from pathlib import Path

from broker.ledger.approvals import Approvals
from broker.ledger.entries import Entries
from broker.ledger.writes import Writes
from server.cli import main

PLAN = Path(sys.argv.pop(1))
STEPS = {Writes: ("admit", "record_answer"), Approvals: ("add", "decide", "set_state"), Entries: ("append", "move")}


def reach(step, side):
    if not PLAN.exists():
        return
    *point, which = json.loads(PLAN.read_text())
    if point == [step, side] and which > 1:
        PLAN.write_text(json.dumps([*point, which - 1]))
    elif point == [step, side]:
        PLAN.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def watched(step):
    def wrapper(*arguments, **options):
        reach(step.__name__, "before")
        result = step(*arguments, **options)
        reach(step.__name__, "after")
        return result

    return wrapper


for owner, names in STEPS.items():
    for name in names:
        setattr(owner, name, watched(getattr(owner, name)))
main(prog_name="toolkeeper")
