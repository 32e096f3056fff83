"""Does a server behave as it is declared to?

A check *passes* only if it could have failed. A rejection proves nothing where the valid call is rejected too, nor an
unchanged read-back where a real write leaves it unchanged: such a check is *inconclusive*.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from mcp_types import INVALID_PARAMS, INVALID_REQUEST

from broker.call import new_id
from broker.outcomes import Outcome
from broker.results.content import value_of
from broker.trials.probe_cases import Case, Cases, Expectation
from broker.trials.probe_sandbox import Answer, NotProbeable, Sandbox
from catalog.expressions import EvaluationError, Scope
from catalog.values import Object, canonical, compact, shorten

Place = tuple[str | int, ...]
Verdict = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Result:
    tool: str
    check: str
    place: Place
    """Within the case."""
    verdict: Verdict
    message: str
    call_ids: tuple[str, ...]


class _Failed(Exception):
    pass


class _Inconclusive(Exception):
    pass


def named_tools(cases: Cases) -> Iterator[tuple[Place, str]]:
    for index, case in enumerate(cases.cases):
        yield ("cases", index, "tool"), case.tool
        if case.read_back:
            yield ("cases", index, "read_back", "tool"), case.read_back.tool


def misfits(cases: Cases, sandbox: Sandbox) -> Iterator[tuple[Place, str]]:
    """Where the cases do not fit the tools that their servers list."""
    for place, name in named_tools(cases):
        try:
            contract = sandbox.contract(name)
        except NotProbeable as error:
            yield place, str(error)
            continue
        case = cases.cases[int(place[1])]
        if "read_back" in place:
            if not contract.is_read:
                yield place, f"{name} is not a read, as {contract.risk_reason}"
            continue
        if case.key and not contract.arguments.admits(case.key):
            yield (*place[:2], "key"), f"{case.key} is not an argument of {name}"
        for position, field in enumerate(case.missing):
            if field not in (*case.arguments, *contract.inject, case.key):
                yield (*place[:2], "missing", position), f"{field} is not among the case's arguments"


def _told(answer: Answer) -> str:
    return f"{answer.receipt.outcome}: {shorten(' '.join(answer.said.split()), 200)}"


def _rejected(answer: Answer) -> bool:
    """By the server, on purpose: a crash or an internal error is no rejection."""
    receipt = answer.receipt
    if receipt.failure:
        return (receipt.failure.server_error or {}).get("code") in (INVALID_PARAMS, INVALID_REQUEST)
    return receipt.outcome == Outcome.FAILED


class Probe:
    """The checks of one case."""

    def __init__(self, case: Case, sandbox: Sandbox) -> None:
        self._case = case
        self._sandbox = sandbox
        self._key = new_id("key")
        """Of the valid call."""
        self._call_ids: list[str] = []

    async def run(self) -> list[Result]:
        case = self._case
        # These come before the valid call, which may use up what they would wrongly have changed.
        results = [
            await self._judge(partial(self._malformed, changes), "malformed", index)
            for index, changes in enumerate(case.malformed)
        ]
        for index, field in enumerate(case.missing):
            results.append(await self._judge(partial(self._malformed, {}, [field]), "missing", index))
        if case.dry_run is not None:
            results.append(await self._judge(partial(self._dry_run, case.dry_run), "dry_run"))
        valid = replace(await self._judge(self._valid, "arguments"), check="valid")
        if case.key:
            results.append(await self._judge(self._same_key, "key"))
        for index, expectation in enumerate(case.outcomes):
            results.append(await self._judge(partial(self._outcome, expectation), "outcomes", index))
        if valid.verdict != "passed":
            doubt = "this shows nothing until the valid call passes"
            results = [
                replace(each, verdict="inconclusive", message=doubt) if each.verdict == "passed" else each
                for each in results
            ]
        return [valid, *results]

    async def _judge(self, check: Callable[[], Awaitable[str]], key: str, *index: int) -> Result:
        self._call_ids = []
        verdict: Verdict
        try:
            verdict, message = "passed", await check()
        except _Failed as why:
            verdict, message = "failed", str(why)
        except (_Inconclusive, NotProbeable) as why:
            verdict, message = "inconclusive", str(why)
        except EvaluationError as error:
            verdict, message = "inconclusive", f"an expression has no value: {error}"
        return Result(self._case.tool, key, (key, *index), verdict, message, tuple(self._call_ids))

    async def _malformed(self, changes: Object, without: Collection[str] = ()) -> str:
        answer, wrote = await self._try(changes, without=without)
        what = (
            f"the call without {', '.join(without)}" if without else f"the change to {', '.join(changes) or 'nothing'}"
        )
        if not _rejected(answer):
            raise _Failed(f"{what} was not rejected ({_told(answer)})")
        if wrote:
            raise _Failed(f"{what} was rejected, but wrote: {wrote}")
        return f"{what} was rejected"

    async def _dry_run(self, changes: Object) -> str:
        answer, wrote = await self._try(changes)
        if wrote:
            raise _Failed(f"the dry run wrote: {wrote}")
        if answer.receipt.outcome != Outcome.SUCCEEDED:
            raise _Inconclusive(f"the dry run did not succeed ({_told(answer)})")
        return "the dry run wrote nothing"

    async def _valid(self) -> str:
        answer, wrote = await self._try({}, key=self._key)
        if answer.receipt.outcome != Outcome.SUCCEEDED:
            raise _Failed(f"the valid call did not succeed ({_told(answer)})")
        if answer.receipt.misfit:
            raise _Failed("the valid call's result does not fit the tool's outputSchema")
        if self._case.read_back and not wrote:
            raise _Inconclusive("the valid call succeeded, but the read-back does not show it")
        return "the valid call succeeded" + (", and the read-back shows it" if wrote else "")

    async def _same_key(self) -> str:
        answer, wrote = await self._try({}, key=self._key)
        if wrote:
            raise _Failed(f"the same key wrote again: {wrote}")
        if answer.receipt.outcome != Outcome.SUCCEEDED and not _rejected(answer):
            raise _Inconclusive(f"the second call has no clear outcome ({_told(answer)})")
        if not (await self._try({}))[1]:
            raise _Inconclusive("a new key wrote nothing either, so a second effect could not have been seen")
        return "the same key wrote nothing more, and a new key did"

    async def _outcome(self, expected: Expectation) -> str:
        answer, wrote = await self._try(expected.changes)
        receipt = answer.receipt
        if receipt.outcome != expected.outcome:
            raise _Failed(f"the outcome should be {expected.outcome}, but is {_told(answer)}")
        if expected.says not in answer.said:
            raise _Failed(f"the answer does not say {compact(expected.says)} ({_told(answer)})")
        if receipt.outcome == Outcome.FAILED and receipt.failure and not receipt.failure.server_error:
            raise _Inconclusive(f"the server gave no answer ({_told(answer)})")
        if receipt.outcome == Outcome.FAILED and wrote:
            raise _Failed(f"the call failed, but wrote: {wrote}")
        return f"the outcome is {expected.outcome}"

    async def _try(self, changes: Object, *, key: str = "", without: Collection[str] = ()) -> tuple[Answer, str]:
        """The answer to the case's call with these changes, and what it wrote, if the read-back shows anything."""
        case, key = self._case, key or new_id("key")
        before = await self._read_back()
        if before[0] != (await self._read_back())[0]:
            raise _Inconclusive("the read-back changes by itself; pick a steady part of it with `compare`")
        arguments = case.arguments | ({case.key: key} if case.key else {}) | changes
        answer = await self._call(case.tool, arguments, key, without)
        after = await self._read_back()
        return answer, "" if before[0] == after[0] else f"the read-back was {before[1]}, and is now {after[1]}"

    async def _read_back(self) -> tuple[str, str]:
        """What to compare, and what to show of it."""
        if (how := self._case.read_back) is None:
            return "", ""
        answer = await self._call(how.tool, how.arguments, new_id("key"))
        # "No such file" is a state like any other, so a tool's own error is compared too.
        if answer.receipt.result is None:
            raise _Inconclusive(f"the read-back has no result ({_told(answer)})")
        value, shown = answer.value, value_of(answer.receipt.result)
        if how.compare and answer.receipt.outcome == Outcome.SUCCEEDED:
            masked = shown != value
            value = how.compare.value(Scope({"result": value}))
            shown = shown if masked else value
        return canonical(value), shorten(compact(shown), 200)

    async def _call(self, name: str, arguments: Object, key: str, without: Collection[str] = ()) -> Answer:
        answer = await self._sandbox.call(name, arguments, key, without)
        self._call_ids.append(answer.call_id)
        if not answer.receipt.attempts:
            raise _Inconclusive(f"{name} was not sent: {answer.said}")
        return answer
