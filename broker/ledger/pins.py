"""The pins of each server, and every definition that a call may have been decided under."""

import json
from collections.abc import Collection, Iterable
from itertools import islice

from sqlalchemy import bindparam, insert, select, update

from broker.ledger.database import Database
from broker.ledger.pin_history import PinHistory
from broker.ledger.tables import definitions, pins
from catalog.pins import Pinned, accepting
from catalog.values import Object, compact, digest

_PINNED = select(pins.c.pinned).where(pins.c.server == bindparam("server"))
_DEFINITION = select(definitions.c.definition).where(definitions.c.digest == bindparam("digest"))


class Pins:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.history = PinHistory(database)
        self._parsed: dict[str, tuple[str, Pinned]] = {}

    def get(self, server: str, live: Pinned | None = None) -> Pinned | None:
        """The very same object for as long as nothing has changed. Pins that read as `live` does share its memory."""
        row = self._database.row(_PINNED, {"server": server})
        if row is None:
            return None
        if server not in self._parsed or self._parsed[server][0] != row["pinned"]:
            try:
                twin = live if live and live.model_dump_json() == row["pinned"] else None
                self._parsed[server] = (row["pinned"], twin or Pinned.model_validate_json(row["pinned"]))
            except ValueError:
                raise self._database.damaged(f"the pins of {server} cannot be read") from None
        return self._parsed[server][1]

    def add(self, server: str, live: Pinned) -> None:
        self._database.change(insert(pins), {"server": server, "pinned": live.model_dump_json()})

    def accept(self, server: str, live: Pinned, tools: Collection[str]) -> None:
        with self._database.writing():
            accepted = accepting(self.get(server) or live, live, tools)
            self._database.change(update(pins).where(pins.c.server == server).values(pinned=accepted.model_dump_json()))

    def keep_definitions(self, kept: Iterable[Object]) -> None:
        remaining = iter(kept)
        while batch := {digest(definition): definition for definition in islice(remaining, 500)}:
            stored = select(definitions.c.digest).where(definitions.c.digest.in_(batch))
            if len(self._database.rows(stored)) == len(batch):
                continue
            with self._database.writing():
                for row in self._database.rows(stored):
                    del batch[row["digest"]]
                if rows := [{"digest": key, "definition": compact(each)} for key, each in batch.items()]:
                    self._database.change(insert(definitions), rows)

    def definition(self, wanted: str) -> Object | None:
        row = self._database.row(_DEFINITION, {"digest": wanted})
        return json.loads(row["definition"]) if row else None
