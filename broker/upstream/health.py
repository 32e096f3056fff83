"""Resting a server that keeps failing, so that its callers are answered at once."""

import time

FAILURES_BEFORE_REST = 5
FIRST_REST = 5.0
LONGEST_REST = 60.0


class Health:
    def __init__(self) -> None:
        self._failures = 0
        self._rest = 0.0
        self._rests_until = 0.0

    @property
    def resting_for(self) -> float:
        return max(0.0, self._rests_until - time.monotonic())

    def answered(self) -> None:
        self._failures, self._rest, self._rests_until = 0, 0.0, 0.0

    def failed(self) -> None:
        """After a rest, one more failure is enough for a longer one."""
        self._failures += 1
        if self._failures >= FAILURES_BEFORE_REST and not self.resting_for:
            self._rest = min(LONGEST_REST, 2 * self._rest or FIRST_REST)
            self._rests_until = time.monotonic() + self._rest
