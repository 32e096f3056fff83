"""What the transports have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from mcp.shared.dispatcher import Dispatcher
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from broker.wire import Unreadable


class Unreachable(Exception):
    """A server cannot be started or spoken to. The text says why."""


class Trouble(Enum):
    ANSWERED = auto()
    """The server itself sent this error."""
    UNREADABLE = auto()
    NOT_SENT = auto()
    STALE_SESSION = auto()
    """The server refused the request unread, and needs a new session."""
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
