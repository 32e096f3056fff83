"""What Toolkeeper remembers between the calls of one host. The model can neither name nor reset it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from broker.budget import Budget
from broker.call import new_id
from broker.decision import Taint
from catalog.principal import Principal

TAINT_LASTS = 1800.0
MOST_LINKS = 1000
SHORTLIST_LASTS = 1800.0
# Several searches' worth, and under the number of tools that hosts accept.
MOST_SHORTLISTED = 64


@dataclass(frozen=True)
class Offer:
    shortlist_id: str
    query: str
    time: float


@dataclass(eq=False)
class Session:
    principal: Principal
    id: str = field(default_factory=lambda: new_id("ses"))
    budget: Budget = field(default_factory=Budget)
    write_queues: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    links: dict[str, str] = field(default_factory=dict)
    """Which server's result held each recent resource link."""
    succeeded: frozenset[str] = frozenset()
    on_new_shortlist: Callable[[], None] = lambda: None
    _offers: dict[str, Offer] = field(default_factory=dict)
    _taint: Taint | None = None

    @property
    def taint(self) -> Taint | None:
        return self._taint if self._taint and time.time() - self._taint.time < TAINT_LASTS else None

    @property
    def shortlist(self) -> dict[str, Offer]:
        """The tools most lately offered or used, oldest first."""
        while self._offers:
            oldest = next(iter(self._offers))
            if len(self._offers) <= MOST_SHORTLISTED and time.time() - self._offers[oldest].time < SHORTLIST_LASTS:
                break
            del self._offers[oldest]
        return self._offers

    def offer(self, queries: Mapping[str, str], shortlist_id: str) -> None:
        """`queries` holds, for each tool, the query that found it."""
        grows = not queries.keys() <= self.shortlist.keys()
        for name, query in queries.items():
            self._offers.pop(name, None)
            self._offers[name] = Offer(shortlist_id, query, time.time())
        if grows:
            self.on_new_shortlist()

    def has_succeeded(self, tool: str) -> None:
        if tool not in self.succeeded:
            self.succeeded |= {tool}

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
