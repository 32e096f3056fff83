"""How much one session may call, over sliding windows."""

import time
from collections import deque
from collections.abc import Hashable

from broker.call import Proposal
from broker.errors import Refusal
from broker.settings import Limits
from catalog.contract import Contract
from catalog.values import digest

WINDOW = 60.0
# These say "not yet" rather than "wrong", so sending the call again is what the model should do.
_NOT_FAILURES = frozenset({"approval_required", "rate_limited", "loop_detected", "cancelled"})


class Windows:
    """The times of recent events, by key."""

    def __init__(self) -> None:
        self._events: dict[Hashable, deque[float]] = {}
        self._tidied = time.monotonic()

    def __bool__(self) -> bool:
        return bool(self._events)

    def wait(self, key: Hashable, limit: int) -> float:
        """How long until one more event fits under `limit`; 0 if it fits now."""
        events = self._events.get(key)
        if not limit or not events or len(events) < limit:
            return 0
        return max(0, events[-limit] + WINDOW - time.monotonic())

    def add(self, key: Hashable, limit: int) -> None:
        if not limit:
            return
        now = time.monotonic()
        if now - self._tidied > WINDOW:
            self._events = {each: times for each, times in self._events.items() if times and now - times[-1] < WINDOW}
            self._tidied = now
        events = self._events.setdefault(key, deque())
        events.append(now)
        while now - events[0] > WINDOW:
            events.popleft()

    def take_back(self, key: Hashable) -> None:
        if events := self._events.get(key):
            events.pop()

    def clear(self, key: Hashable) -> None:
        self._events.pop(key, None)


class Budget:
    def __init__(self) -> None:
        self.in_flight = 0
        self._calls = Windows()
        self._own = Windows()
        self._failures = Windows()

    def spend(self, proposal: Proposal, contract: Contract | None, limits: Limits) -> Refusal | None:
        """Counts a call, or says why it does not fit."""
        if 0 < limits.calls_in_flight <= self.in_flight:
            return Refusal.until("rate_limited", f"The limit is {limits.calls_in_flight} calls at once.", 1)
        if wait := self._calls.wait(None, limits.calls_per_minute):
            return Refusal.until("rate_limited", f"The limit is {limits.calls_per_minute} calls a minute.", wait)
        if self._failures and (wait := self._failures.wait(_sameness(proposal), limits.same_failures)):
            message = f"This very call has failed {limits.same_failures} times. Change it, or ask the user."
            return Refusal.until("loop_detected", message, wait)
        if contract:
            rate = contract.settings.rate_per_minute
            if wait := self._calls.wait(contract.name, rate):
                return Refusal.until("rate_limited", f"The limit for {contract.name} is {rate} calls a minute.", wait)
            self._calls.add(contract.name, rate)
        self._calls.add(None, limits.calls_per_minute)
        self.in_flight += 1
        return None

    def spend_one(self, limits: Limits) -> Refusal | None:
        """For Toolkeeper's own tools, which search an index or make look-ups. They are counted apart."""
        if wait := self._own.wait(None, limits.calls_per_minute):
            return Refusal.until("rate_limited", f"The limit is {limits.calls_per_minute} calls a minute.", wait)
        self._own.add(None, limits.calls_per_minute)
        return None

    def not_sent(self, contract: Contract) -> None:
        """A tool's own rate protects its server, so only what reaches the server counts."""
        self._calls.take_back(contract.name)

    def ended(self, proposal: Proposal, code: str | None, limits: Limits) -> None:
        if code is None:
            if self._failures:
                self._failures.clear(_sameness(proposal))
        elif code not in _NOT_FAILURES:
            self._failures.add(_sameness(proposal), limits.same_failures)


def _sameness(proposal: Proposal) -> str:
    return digest([proposal.name, proposal.route, proposal.arguments])
