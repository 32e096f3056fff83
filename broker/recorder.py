"""The broker's way to the ledger: one thread, so that a slow disk holds up only the calls that need it."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, TypeVar

from broker.call import new_id
from broker.errors import LedgerUnavailable
from broker.record import Entry, ShortlistRecord
from broker.seal import Seal
from broker.settings import Settings
from catalog.settings import ToolSettings

if TYPE_CHECKING:
    from broker.ledger.store import Ledger

T = TypeVar("T")
log = logging.getLogger(__name__)

# Entries that need not be durable before the answer are written together, well within the promised 100 ms.
BATCH_DELAY = 0.05
# With this many entries unwritten, reads are refused too rather than go unrecorded.
MOST_UNWRITTEN = 10_000
TIDY_EVERY = 2.0
PRUNE_EVERY = 3600.0


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._ledger: Ledger | None = None
        self._notes: deque[Entry | ShortlistRecord] = deque()
        self._uncomposed: deque[Callable[[], Entry]] = deque()
        self._owed: deque[Callable[[Ledger], object]] = deque()
        self._batch: asyncio.TimerHandle | None = None
        self._latest_batch: Future[None]
        self._process = new_id("proc")
        self._tries = count()
        self._complaint = ""

    @property
    def backed_up(self) -> bool:
        return len(self._notes) >= MOST_UNWRITTEN

    async def seal(self) -> Seal:
        return self._ledger.seal if self._ledger else await self.run(lambda ledger: ledger.seal)

    async def run(self, work: Callable[["Ledger"], T]) -> T:
        """Runs after everything that was noted or owed before."""
        self._compose()
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._in_order, work)

    def note(self, record: Entry | ShortlistRecord) -> None:
        """Writes it soon."""
        if len(self._notes) < 2 * MOST_UNWRITTEN:
            self._notes.append(record)
        self._write_soon()

    def note_later(self, compose: Callable[[], Entry]) -> None:
        """As `note`, but the entry is put together after the caller has had its answer."""
        self._uncomposed.append(compose)
        self._write_soon()

    def _compose(self) -> None:
        while self._uncomposed:
            self._notes.append(self._uncomposed.popleft()())

    def _write_soon(self) -> None:
        if self._batch is None:
            self._batch = asyncio.get_running_loop().call_later(BATCH_DELAY, self._write_batch)

    def owe(self, work: Callable[["Ledger"], object]) -> None:
        """Does it as soon as the ledger can take it, whatever becomes of the caller."""
        self._owed.append(work)
        self._write_batch()

    async def caught_up(self) -> None:
        """Returns when what is owed has been written, or has been tried and stays owed."""
        with suppress(LedgerUnavailable):
            await asyncio.shield(asyncio.wrap_future(self._latest_batch))

    def new_holder(self) -> str:
        """Names this process, and one try of it to record a command."""
        return f"{self._process}/{next(self._tries)}"

    async def keep_tidy(self) -> None:
        pruned = -PRUNE_EVERY
        while True:
            with suppress(LedgerUnavailable):
                await self.run(lambda ledger: ledger.tidy())
                if time.monotonic() - pruned > PRUNE_EVERY:
                    await self._prune()
                    pruned = time.monotonic()
            await asyncio.sleep(TIDY_EVERY)

    async def _prune(self) -> None:
        days = self.settings.ledger.retention_days
        # The repeat check can only find what is still there.
        windows = [each.repeat_window for each in (*self.settings.every_tool(), ToolSettings())]
        before = time.time() - max(days * 86400, *windows)
        place = 0 if days else None
        while place is not None:
            place = await self.run(lambda ledger, after=place: ledger.retention.prune(before, after))  # type: ignore[misc]

    async def close(self) -> None:
        if self._batch:
            self._batch.cancel()
        if self._notes or self._owed or self._uncomposed:
            with suppress(LedgerUnavailable):
                await self.run(lambda ledger: None)
        self._thread.submit(lambda: self._ledger.close() if self._ledger else None)
        await asyncio.to_thread(self._thread.shutdown)

    def _write_batch(self) -> None:
        if self._batch:
            self._batch.cancel()
        self._batch = None
        self._compose()
        self._latest_batch = self._thread.submit(self._in_order, lambda ledger: None)

    def _in_order(self, work: Callable[["Ledger"], T]) -> T:
        try:
            if self._ledger is None:
                from broker.ledger.store import Ledger  # SQLAlchemy is too slow to import before the first answer.

                self._ledger = Ledger(self.settings)
            self._write_backlog(self._ledger)
            return work(self._ledger)
        except LedgerUnavailable as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                log.error("%s", error)
            raise

    def _write_backlog(self, ledger: "Ledger") -> None:
        while self._owed:
            self._owed[0](ledger)
            self._owed.popleft()
        notes = [self._notes[index] for index in range(len(self._notes))]
        if not notes:
            return
        # A call can be noted again when the ledger fails under it. Both at once could never be written.
        first: dict[str, Entry] = {}
        for note in notes:
            if isinstance(note, Entry):
                first.setdefault(note.call_id, note)
        entries = [each for each in first.values() if not (self._in_doubt(each) and ledger.entries.get(each.call_id))]
        searches = [
            each
            for each in notes
            if isinstance(each, ShortlistRecord) and not (self._complaint and ledger.shortlists.get(each.shortlist_id))
        ]
        with ledger.database.writing():
            if entries:
                ledger.entries.append(*entries)
            if searches:
                ledger.shortlists.append(*searches)
        self._complaint = ""
        for _ in notes:
            self._notes.popleft()

    def _in_doubt(self, entry: Entry) -> bool:
        """A commit that was reported as failed, or was not waited for, may have gone through."""
        return bool(self._complaint) or entry.code in ("cancelled", "ledger_unavailable")
