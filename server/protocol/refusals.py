"""Refusals that the spec wants as JSON-RPC errors, or as questions."""

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, URL_ELICITATION_REQUIRED

from broker.confirmation import FormReturn
from broker.errors import Refusal
from broker.host import Host, elicitation_modes
from broker.results.reply import Form, Reply
from broker.upstream.questions import ELICIT, labelled
from catalog.names import server_of
from catalog.values import Object


class ProtocolRefusal(MCPError):
    def __init__(self, refusal: Refusal, call_id: str | None, code: int = INVALID_PARAMS) -> None:
        super().__init__(code, refusal.message, refusal.envelope(call_id))


def form_return(params: Object, host: Host) -> FormReturn | None:
    state = params.get("requestState") if host.stateless else None
    return None if state is None else FormReturn(state, params.get("inputResponses") or {})


def as_question(answer: Reply | Form, host: Host) -> Object | None:
    """The `input_required` result, if the answer is Toolkeeper's form or a server's demand that a URL be visited."""
    if isinstance(answer, Form):
        return {"resultType": "input_required", "inputRequests": answer.requests, "requestState": answer.state}
    error = answer.refusal.server_error if answer.refusal else None
    if not error or error["code"] != URL_ELICITATION_REQUIRED or "url" not in elicitation_modes(host.capabilities):
        return None
    match error.get("data"):
        case {"elicitations": [dict(), *_] as demanded}:
            urls = [labelled(server_of(answer.tool), each) for each in demanded if isinstance(each, dict)]
        case _:
            return None
    if not host.stateless:
        raise MCPError(URL_ELICITATION_REQUIRED, error["message"], {"elicitations": urls})
    requests = {f"url{number}": {"method": ELICIT, "params": params} for number, params in enumerate(urls, 1)}
    return {"resultType": "input_required", "inputRequests": requests}
