"""What can become of a call, and in which order."""

from enum import StrEnum


class Outcome(StrEnum):
    REFUSED = "refused"
    AWAITING_APPROVAL = "awaiting_approval"
    DISPATCHED = "dispatched"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ACCEPTED = "accepted"
    PARTIAL = "partial"
    UNKNOWN = "unknown"


SETTLED = frozenset({Outcome.SUCCEEDED, Outcome.FAILED})
UNSETTLED = frozenset({Outcome.ACCEPTED, Outcome.PARTIAL, Outcome.UNKNOWN})

MOVES: dict[Outcome, frozenset[Outcome]] = {
    # To itself when the question has to be asked anew.
    Outcome.AWAITING_APPROVAL: frozenset({Outcome.AWAITING_APPROVAL, Outcome.DISPATCHED, Outcome.REFUSED}),
    Outcome.DISPATCHED: SETTLED | UNSETTLED,
    # A late answer can say anything that a timely one could, or be unreadable.
    Outcome.UNKNOWN: SETTLED | UNSETTLED,
    Outcome.ACCEPTED: SETTLED,
    Outcome.PARTIAL: SETTLED,
    Outcome.REFUSED: frozenset(),
    Outcome.SUCCEEDED: frozenset(),
    Outcome.FAILED: frozenset(),
}
FINAL = frozenset(outcome for outcome, moves in MOVES.items() if not moves)
