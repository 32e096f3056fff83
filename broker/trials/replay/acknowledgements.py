"""Differences that somebody has looked at, and answers for."""

from typing import Self

from pydantic import RootModel, model_validator

from broker.trials.replay.differences import Change, Difference, Kind
from catalog.names import matches
from catalog.section import Section, Words


class Acknowledgement(Section):
    owner: Words
    reason: Words
    call_id: Words | None = None
    tool: Words | None = None
    """A name or glob."""
    kind: Kind | None = None
    cause: Words | None = None
    """As the report words it, however it was spaced or folded when copied."""

    @classmethod
    def _never_blank(cls) -> tuple[str, ...]:
        return ("call_id", "tool", "kind", "cause")

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.call_id or self.tool or self.cause):
            raise ValueError("needs a `call_id`, `tool` or `cause`, to say what is acknowledged")
        return self

    def covers(self, change: Change, difference: Difference) -> bool:
        if change.now_runs and not (self.call_id or self.cause):
            return False  # A line about a whole tool was not written with this in mind.
        return (
            self.call_id in (None, change.entry.call_id)
            and self.kind in (None, difference.kind)
            and (self.cause is None or self.cause.split() == difference.cause.split())
            and (self.tool is None or matches(change.entry.tool, [self.tool]))
        )


class Acknowledgements(RootModel[list[Acknowledgement]]):
    """The whole file."""
