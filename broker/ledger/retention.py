"""Dropping old entries without breaking the chain, or mending one that somebody broke."""

from sqlalchemy import delete

from broker.ledger.chain import Chain
from broker.ledger.database import Database, Row
from broker.ledger.entries import Entries
from broker.ledger.tables import approvals, calls, grants, shortlists, uses
from broker.outcomes import FINAL
from broker.record import OPEN_STATES


class Retention:
    def __init__(self, database: Database, chain: Chain, entries: Entries) -> None:
        self._database = database
        self._chain = chain
        self._entries = entries

    def prune(self, before: float, after_seq: int = 0) -> int | None:
        """Drops one page of the finished calls made before a time. Returns where to go on, or None at the end."""
        with self._database.writing():
            rows = self._chain.page(after_seq)
            going_on = self._prune_page(rows, before)
            if going_on is None:
                self._database.change(delete(shortlists).where(shortlists.c.time < before))
                self._database.change(delete(uses).where(uses.c.time < before))
                self._database.change(delete(grants).where(grants.c.expires < before))
                closed = approvals.c.state.not_in(OPEN_STATES)
                self._database.change(delete(approvals).where(approvals.c.expires < before, closed))
            return going_on

    def _prune_page(self, rows: list[Row], before: float) -> int | None:
        if not rows:
            return None
        end = self._database.head
        # The page's last row is only relinked here; it is the first of the next page.
        last_of_all = rows[-1]["call_id"] == end["call_id"] and self._chain.head_intact(end)
        survivor = expected = rows[0]["previous"]
        dropped: list[int] = []
        for row in rows:
            # A row stays if dropping it would take the evidence of tampering along.
            sound = self._chain.intact(row) and row["previous"] == expected
            droppable = row is not rows[-1] or last_of_all
            if sound and droppable and _finished_before(row, before):
                dropped.append(row["seq"])
            else:
                if sound:
                    self._entries.rewrite(row, self._chain.resigned(row, {"previous": survivor}))
                survivor = row["call_id"]
            expected = row["call_id"]
        self._database.change(delete(calls).where(calls.c.seq.in_(dropped)))
        if rows[-1]["seq"] in dropped:
            self._chain.move_head(end["seq"], survivor)
        more = len(rows) > 1 and not last_of_all and rows[-1]["time"] < before
        return rows[-1]["seq"] - 1 if more else None


def _finished_before(row: Row, before: float) -> bool:
    return row["outcome"] in FINAL and max(row["time"], row["effect_time"] or 0) < before
