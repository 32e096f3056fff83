"""One server, kept running: started in the background, listed, and started again when it stops."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

import anyio
from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND

from broker.errors import Refusal
from broker.upstream.cache import Remembered, recall, remember
from broker.upstream.channel import Channel, Trouble, Unreachable
from broker.upstream.connection import Connection
from broker.upstream.health import Health
from broker.upstream.http import open_http
from broker.upstream.logfile import ServerLog
from broker.upstream.process import open_process
from broker.upstream.settings import ServerSettings
from catalog.listing import Listing, sift
from catalog.names import alias
from catalog.values import Object, shorten

log = logging.getLogger(__name__)

# How long anybody waits for a server that is starting.
START_WAIT = 10.0
# A first `npx -y` can take a minute. A start that is given up on gets twice as long the next time.
FIRST_START_LIMIT = 120.0
LIST_LIMIT = 60.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0


class Upstream:
    def __init__(
        self,
        name: str,
        settings: ServerSettings,
        state_dir: Path,
        mask: Callable[[str], str],
        on_change: Callable[[], None],
    ) -> None:
        self.name = name
        self.settings = settings
        self.health = Health()
        self.problem: str | None = None
        self.log = ServerLog(state_dir / "logs" / f"{alias(name)}.log", mask)
        self._mask = mask
        self._on_change = on_change
        self._cache = state_dir / "catalog" / f"{alias(name)}-{settings.fingerprint}.json"
        self._remembered = recall(self._cache)
        self._era = self._remembered.era
        self.listing = self._remembered.listing
        self.connection: Connection | None = None
        """Set only while it is up and `listing` is its live list."""
        self._attempt_ended = asyncio.Event()
        self._wanted = asyncio.Event()
        self._list_changed = asyncio.Event()
        self._hang_up = anyio.CancelScope()
        self._began = time.monotonic()
        self._start_limit = FIRST_START_LIMIT

    @property
    def state(self) -> str:
        if self.health.resting_for:
            return "resting"
        return "up" if self.connection else "down" if self.problem else "starting"

    async def first_attempt(self, patience: float = START_WAIT) -> None:
        """Returns once it has come up or failed, or has had `patience` since its start."""
        if self.connection is None and self.problem is None:
            await self._wait_for_attempt(self._began + patience - time.monotonic())

    async def connected(self) -> Connection:
        if rest := self.health.resting_for:
            raise Refusal.until("upstream_unavailable", f"Server {self.name} keeps failing, and is resting.", rest)
        deadline = time.monotonic() + START_WAIT
        while self.connection is None:
            self._wanted.set()
            # A start that hangs has been waited for already; later callers are not made to wait as long.
            overdue = not self._attempt_ended.is_set() and self._hanging()
            ended = await self._wait_for_attempt(1 if overdue else deadline - time.monotonic())
            if self.connection is None and (self.problem or not ended):
                if ended:
                    self.health.failed()
                why = self.problem if ended else "it is still starting"
                raise Refusal("upstream_unavailable", f"Server {self.name} is not available: {why}.")
        return self.connection

    def _hanging(self) -> bool:
        return self._began + START_WAIT < time.monotonic()

    def drop(self, connection: Connection) -> None:
        """A caller found this connection to be of no more use."""
        if self.connection is connection:
            self.connection, self._began = None, time.monotonic()
            self._hang_up.cancel()

    async def _wait_for_attempt(self, seconds: float) -> bool:
        ended = self._attempt_ended
        with suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), max(0, seconds))
        return ended.is_set()

    def _announce(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("Server %s is not available: %s. Its log: %s", self.name, problem, self.log.path)
        self.problem = problem
        self._wanted.clear()
        self._attempt_ended.set()
        self._attempt_ended = asyncio.Event()

    async def supervise(self) -> None:
        pause = FIRST_PAUSE
        while True:
            started, remembered = time.monotonic(), self._era
            self._began = started
            if problem := await self._run_once():
                # An older server may exit on `server/discover`, and a newer one refuse `initialize`.
                self._era = None if remembered == "handshake" else "handshake"
                problem = await self._run_once() if self._worth_other_era else problem
            if problem:
                self._era = remembered
                self._announce(shorten(self._mask(problem), 300))
            pause = FIRST_PAUSE if time.monotonic() - started > LONGEST_PAUSE else min(LONGEST_PAUSE, 2 * pause)
            self._began = time.monotonic() + pause
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), pause)

    async def _run_once(self) -> str | None:
        """Serves until the connection ends. Returns what went wrong if it never came up."""
        self._worth_other_era, came_up, channel = False, False, None
        self._hang_up = anyio.CancelScope()
        try:
            async with self._open() as channel, anyio.create_task_group() as group:
                connection = Connection(channel, self._notified)
                await group.start(self._listen, connection)
                try:
                    await self._introduce(connection)
                    came_up = True
                    with self._hang_up:
                        await self._follow(connection)
                finally:
                    self.connection = None
                    group.cancel_scope.cancel()
        except Exception as error:
            if not came_up:
                return _explain(error, channel)
        return None

    def _open(self) -> AbstractAsyncContextManager[Channel]:
        if unset := self.settings.unset_variables:
            raise Unreachable(f"the variable {', '.join(unset)} is not set")
        return open_process(self.settings, self.log) if self.settings.command else open_http(self.settings)

    async def _listen(self, connection: Connection, *, task_status: anyio.abc.TaskStatus[None]) -> None:
        try:
            await connection.channel.dispatcher.run(
                connection.on_request, connection.on_notify, connection.intercept, task_status=task_status
            )
        finally:
            self.connection, self._began = None, time.monotonic()
            self._hang_up.cancel()
            with anyio.CancelScope(shield=True):
                await connection.tasks.stop()

    async def _introduce(self, connection: Connection) -> None:
        try:
            with anyio.fail_after(self._start_limit):
                await connection.negotiate(self._era)
        except TimeoutError:
            self._start_limit *= 2
            self._worth_other_era = True
            raise
        except MCPError as error:
            exited = connection.channel.diagnose(error) == Trouble.EXITED
            self._worth_other_era = exited or self._era == "handshake"
            raise
        self._era = connection.era
        await self._read_listing(connection)

    async def _follow(self, connection: Connection) -> None:
        while True:
            await self._list_changed.wait()
            await self._read_listing(connection)

    async def _read_listing(self, connection: Connection) -> None:
        self._list_changed.clear()
        with anyio.fail_after(LIST_LIMIT):
            try:
                definitions = await connection.every_page("tools/list", "tools")
            except MCPError as error:
                if "tools" in connection.capabilities or error.code != METHOD_NOT_FOUND:
                    raise
                definitions = []
        known = self.listing.tools if self.listing else {}
        tools, rejected = await asyncio.to_thread(sift, definitions, known)
        listing = Listing(tools, rejected, connection.instructions)
        if (now_known := Remembered(connection.era, listing)) != self._remembered:
            self._remembered = now_known
            await asyncio.to_thread(remember, self._cache, connection.era, listing)
        if listing != self.listing:
            self.listing = listing
            self._on_change()
        if not self._list_changed.is_set():
            self.connection = connection
            self._announce(None)

    def _notified(self, method: str, params: Object) -> None:
        if method == "notifications/tools/list_changed":
            # Nothing more is sent until the new list has been read.
            self.connection, self._began = None, time.monotonic()
            self._list_changed.set()


def _explain(error: BaseException, channel: Channel | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Unreachable):
        return str(error)
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, MCPError) and channel:
        trouble = channel.diagnose(error)
        if trouble == Trouble.NOT_SENT:
            return f"it cannot be reached ({error.__cause__})"
        if trouble == Trouble.EXITED:
            return channel.last_words() or "it closed its output"
        return (channel.transport == "tcp" and channel.last_words()) or f"it answered: {error.message}"
    return f"{type(error).__name__}: {error}"
