"""What each search offered."""

import json

from sqlalchemy import bindparam, insert, select

from broker.ledger.database import Database
from broker.ledger.tables import shortlists
from broker.record import ShortlistRecord
from catalog.values import compact

_BY_ID = select(shortlists).where(shortlists.c.shortlist_id == bindparam("shortlist_id"))


class Shortlists:
    def __init__(self, database: Database) -> None:
        self._database = database

    def append(self, *records: ShortlistRecord) -> None:
        self._database.change(insert(shortlists), [vars(each) | {"record": compact(each.record)} for each in records])

    def get(self, shortlist_id: str) -> ShortlistRecord | None:
        row = self._database.row(_BY_ID, {"shortlist_id": shortlist_id})
        return ShortlistRecord(**row | {"record": json.loads(row["record"])}) if row else None
