"""What the transports have in common."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import httpx2
from mcp.shared._per_request_error import PerRequestError
from mcp.shared.dispatcher import Dispatcher
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import INTERNAL_ERROR

from broker.wire import Unreadable


class Unreachable(Exception):
    """A server cannot be started or spoken to. The text says why."""


class TurnedAway(MCPError, PerRequestError):
    """For want of credentials, a request was not sent, or was refused unread. The SDK's transports stay open."""

    def __init__(self, why: str, request: httpx2.Request, *, login_helps: bool, anonymous: bool = False) -> None:
        super().__init__(INTERNAL_ERROR, why)
        self.login_helps = login_helps
        self.anonymous = anonymous
        """It went by a connection that has nobody's login."""
        params = json.loads(request.read()).get("params") or {} if request.method == "POST" else {}
        self.mid_call = "requestState" in params or "inputResponses" in params
        """The server has accepted an earlier round of the same call."""


class Trouble(Enum):
    ANSWERED = auto()
    """The server itself sent this error."""
    UNREADABLE = auto()
    NOT_SENT = auto()
    STALE_SESSION = auto()
    """The server refused the request unread, and needs a new session."""
    TURNED_AWAY = auto()
    """The server refused the request unread, and needs other credentials."""
    EXITED = auto()
    CUT_OFF = auto()
    """No answer will come, and the server may still be at work."""


def diagnose_pipe(error: MCPError) -> Trouble:
    if isinstance(error, Unreadable):
        return Trouble.UNREADABLE
    return Trouble.EXITED if isinstance(error, ConnectionClosedError) else Trouble.ANSWERED


@dataclass
class Channel:
    dispatcher: Dispatcher[Any]
    transport: str
    """As OpenTelemetry names it."""
    diagnose: Callable[[MCPError], Trouble]
    last_words: Callable[[], str | None] = field(default=lambda: None)
    """Why the channel ended, if it knows."""
    http_error: int | None = None
    """The status of the latest POST, if that was an error."""
    turned_away: TurnedAway | None = None
    """The latest error to be diagnosed, if it was of this kind."""
