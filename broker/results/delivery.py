"""The last step before the model reads a server's words."""

from dataclasses import replace

from broker.results.reply import Reply
from broker.session import Session
from catalog.contract import Contract


def delivered(reply: Reply, contract: Contract | None, session: Session) -> Reply:
    """`contract` is None for a recorded result of a tool that has gone since."""
    server_spoke = reply.result is not None or reply.code == "upstream_error"
    if not server_spoke or (contract and contract.trusted):
        return reply
    session.was_given_untrusted(reply.tool)
    return replace(reply, trusted=False, warn_untrusted=contract is not None and contract.settings.trust == "untrusted")
