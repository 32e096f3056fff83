"""What happened on the hosts' side, and the person who is asked there."""

import re
import threading
from collections import Counter
from dataclasses import dataclass, field

from tests.support.host import NO


@dataclass
class Diary:
    """An errand's calls carry its number as the argument `n`."""

    intentions: dict = field(default_factory=dict)
    """By `n`: what the person will answer to the first question, and to one about a repeat."""
    consents: list = field(default_factory=list)
    """`n`, and whether the question called it a repeat."""
    keys: dict = field(default_factory=dict)
    """By `n`: its idempotency key."""
    receipts: list = field(default_factory=list)
    """The call's id, its outcome as the host was told it, and the host."""
    complaints: list = field(default_factory=list)
    counts: dict = field(default_factory=lambda: {kind: Counter() for kind in ("errands", "answers", "faults")})
    calls: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def count(self, kind, name):
        with self.lock:
            self.counts[kind][name] += 1
            self.calls += kind == "answers"

    def answer(self, shown):
        """The person's answer to a question, which they judge by its words alone."""
        n, is_repeat = int(re.search(r"\bn: (\d+)", shown)[1]), "This is a repeat" in shown
        answer = self.intentions.get(n, (NO, NO))[is_repeat]
        if answer["action"] == "accept":
            self.consents.append((n, is_repeat))
        return answer
