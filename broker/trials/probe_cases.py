"""The file that `probe` reads."""

from typing import Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from catalog.expressions import Expression
from catalog.section import Section

Arguments = dict[str, JsonValue]


class ResultPart(Expression):
    variables = ("result",)


class ReadBack(Section):
    tool: str
    """A read tool whose result shows the write."""
    arguments: Arguments = {}
    compare: ResultPart | None = None
    """The part of `result` to compare, where the rest changes by itself."""


class Expectation(Section):
    changes: Arguments = Field(default={}, alias="with")
    outcome: Literal["succeeded", "failed", "accepted", "partial", "unknown"]
    says: str = ""
    """Words that the answer must hold."""


class Case(Section):
    tool: str
    arguments: Arguments = {}
    """A valid call, which is really made. Every check starts from these."""
    read_back: ReadBack | None = None
    malformed: tuple[Arguments, ...] = ()
    """Changes that the server must reject, each tried alone."""
    missing: tuple[str, ...] = ()
    """Fields without which the server must reject the call."""
    dry_run: Arguments | None = None
    """The change that makes the call a dry run."""
    key: str | None = None
    """The field that carries an idempotency key."""
    outcomes: tuple[Expectation, ...] = ()

    @classmethod
    def _never_blank(cls) -> tuple[str, ...]:
        return ("dry_run", "key")  # A blank would drop the check without a word.

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if self.read_back is None and (self.dry_run is not None or self.key):
            raise ValueError("`dry_run` and `key` need a `read_back`, to see what was written")
        if self.key in self.arguments:
            raise ValueError(f"leave {self.key} out of `arguments`: each call is given a key of its own")
        return self


class Cases(Section):
    cases: tuple[Case, ...]

    @field_validator("cases")
    @classmethod
    def _some(cls, cases: tuple[Case, ...]) -> tuple[Case, ...]:
        if not cases:
            raise ValueError("must hold at least one case")
        return cases
