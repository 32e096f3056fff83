"""What Toolkeeper remembers between the calls of one host. The model can neither name nor reset it."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field

from broker.budget import Budget
from broker.call import new_id
from broker.decision import Taint
from catalog.principal import Principal

TAINT_LASTS = 1800.0
MOST_LINKS = 1000


@dataclass(eq=False)
class Session:
    principal: Principal
    id: str = field(default_factory=lambda: new_id("ses"))
    budget: Budget = field(default_factory=Budget)
    write_queues: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    links: dict[str, str] = field(default_factory=dict)
    """Which server's result held each recent resource link."""
    _taint: Taint | None = None

    @property
    def taint(self) -> Taint | None:
        return self._taint if self._taint and time.time() - self._taint.time < TAINT_LASTS else None

    def saw_link(self, uri: str, server: str) -> None:
        self.links[uri] = server
        if len(self.links) > MOST_LINKS:
            del self.links[next(iter(self.links))]

    def was_given_untrusted(self, source: str) -> None:
        self._taint = Taint(source, time.time())


class Turn:
    """A write's place in its session's queue for one server. It can be given up early, and only once."""

    def __init__(self, queue: asyncio.Lock | None = None) -> None:
        self._queue = queue
        self._held = False

    async def __aenter__(self) -> "Turn":
        if self._queue is not None:
            self._held = await self._queue.acquire()
        return self

    async def __aexit__(self, *error: object) -> None:
        self.give_up()

    def give_up(self) -> None:
        if self._queue is not None and self._held:
            self._held = False
            self._queue.release()
