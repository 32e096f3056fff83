"""Who waits on a connection, and whose business it is when the server speaks first."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Protocol

from broker.host import Host
from catalog.values import Object


class Caller(Protocol):
    @property
    def session(self) -> object: ...

    @property
    def host(self) -> Host: ...

    def sent(self, request_id: int) -> None: ...

    def progressed(self, params: Object) -> None: ...

    def paused(self) -> AbstractContextManager[None]:
        """While a person is being asked, the server is not the one who is slow."""


# Over HTTP, the SDK handles what arrives on a request's stream in the context that sent the request.
_sender: ContextVar[int | None] = ContextVar("sender", default=None)


class Callers:
    def __init__(self) -> None:
        self._by_request: dict[int, Caller] = {}

    def __bool__(self) -> bool:
        return bool(self._by_request)

    @contextmanager
    def waiting(self, request_id: int, caller: Caller) -> Iterator[None]:
        self._by_request[request_id] = caller
        caller.sent(request_id)
        token = _sender.set(request_id)
        try:
            yield
        finally:
            _sender.reset(token)
            del self._by_request[request_id]

    def of_request(self, request_id: object) -> Caller | None:
        return self._by_request.get(request_id) if isinstance(request_id, int) else None

    def addressed(self) -> list[Caller]:
        """The calls that may have caused the message in hand, oldest first. Empty unless they are one session's."""
        if (request_id := _sender.get()) is not None:
            return [self._by_request[request_id]] if request_id in self._by_request else []
        callers = list(self._by_request.values())
        return callers if len({caller.session for caller in callers}) == 1 else []
