"""Which outcome an answer, or the lack of one, amounts to."""

from dataclasses import replace
from http import HTTPStatus

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, REQUEST_TIMEOUT

from broker.call import Command, Receipt
from broker.errors import Refusal
from broker.outcomes import Outcome
from broker.results.content import is_readable, value_of
from broker.upstream.channel import Trouble
from catalog.expressions import Condition, EvaluationError, Scope
from catalog.values import Object, shorten

# The only errors that say that a request was turned away before anything was done.
_NOT_CARRIED_OUT = (INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS)
# After a time-out, a write's answer is waited for this long.
LISTEN_FOR = 600.0


def with_result(scope: Scope, result: Object) -> Scope:
    return Scope({**scope.variables, "result": value_of(result)})


def of_result(command: Command, result: Object) -> Receipt:
    if not is_readable(result, command.method):
        return unanswered(command, "upstream_error", "sent a result that is not valid MCP")
    warnings = []
    conditions = command.contract.settings.outcomes
    if not command.contract.is_read and (conditions.partial or conditions.accepted):
        scope = with_result(command.scope, result)
        for outcome, condition in ((Outcome.PARTIAL, conditions.partial), (Outcome.ACCEPTED, conditions.accepted)):
            try:
                if condition and condition.holds(scope):
                    return Receipt(outcome, result)
            except EvaluationError as error:
                # Usually the answer just lacks the field that marks this outcome.
                warnings.append(f"outcomes.{outcome} was taken as false: {error}")
    if result.get("isError"):
        return Receipt(Outcome.FAILED, result)
    output = command.contract.output
    if misfit := output is not None and not output.is_valid(result.get("structuredContent")):
        warnings.append("The result does not fit the tool's outputSchema.")
    return Receipt(Outcome.SUCCEEDED, result, warnings=tuple(warnings), misfit=misfit)


def of_error(command: Command, error: MCPError, trouble: Trouble) -> Receipt:
    said = f"answered with error {error.code}: {shorten(error.message, 4000)}"
    match trouble:
        case Trouble.NOT_SENT | Trouble.STALE_SESSION | Trouble.TURNED_AWAY:
            return not_sent(Refusal("upstream_unavailable", f"Server {command.contract.server} cannot be reached."))
        case Trouble.EXITED:
            return unanswered(command, "upstream_unavailable", "stopped during the call")
        case Trouble.CUT_OFF:
            timeout = command.contract.settings.timeout
            return unanswered(command, "upstream_unavailable", "broke off the call", in_doubt_for=timeout)
        case Trouble.UNREADABLE:
            return unanswered(command, "upstream_error", f"sent an unreadable answer ({shorten(error.message, 100)})")
    if error.code in _NOT_CARRIED_OUT:
        receipt = Receipt(Outcome.FAILED, failure=Refusal("upstream_error", f"Server {command.contract.server} {said}"))
    else:
        # A gateway that gave up on its own upstream says so with one of these.
        doubt = LISTEN_FOR if error.code in (REQUEST_TIMEOUT, HTTPStatus.REQUEST_TIMEOUT) else 0
        receipt = unanswered(command, "upstream_error", said, doubt)
    assert receipt.failure
    return replace(receipt, failure=replace(receipt.failure, server_error=error.error.model_dump(exclude_none=True)))


def not_sent(why: Refusal) -> Receipt:
    return Receipt(Outcome.FAILED, failure=why, attempts=0)


def unanswered(command: Command, code: str, what: str, in_doubt_for: float = 0) -> Receipt:
    """A read without an answer has failed. A write may have happened."""
    message = f"Server {command.contract.server} {what.rstrip('.')}."
    if command.contract.is_read:
        return Receipt(Outcome.FAILED, failure=Refusal(code, message))
    return Receipt(Outcome.UNKNOWN, failure=outcome_unknown(command.call_id, message), in_doubt_for=in_doubt_for)


def outcome_unknown(call_id: str, cause: str) -> Refusal:
    advice = f"The write may have happened. Do not send it again; ask get_call about {call_id}."
    return Refusal("outcome_unknown", f"{cause} {advice}")


def is_transient(command: Command, receipt: Receipt, trouble: Trouble | None) -> bool:
    if trouble not in (None, Trouble.ANSWERED):
        return trouble != Trouble.UNREADABLE
    condition = command.contract.settings.retry_when
    if condition is None or receipt.outcome not in (Outcome.FAILED, Outcome.UNKNOWN):
        return False
    message = receipt.failure.message if receipt.failure else ""
    said = value_of(receipt.result) if receipt.result else message
    return holds(condition, Scope({**command.scope.variables, "result": said}))


def holds(condition: Condition | None, scope: Scope) -> bool:
    """For conditions whose truth would lead to an action: one that cannot be evaluated leads to none."""
    try:
        return condition is not None and condition.holds(scope)
    except EvaluationError:
        return False
