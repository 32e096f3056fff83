"""The ledger as a whole."""

import secrets
from pathlib import Path

from broker.errors import LedgerUnavailable
from broker.files import write_atomically
from broker.ledger.approvals import Approvals
from broker.ledger.chain import Chain
from broker.ledger.database import Database
from broker.ledger.entries import Entries
from broker.ledger.grants import Grants
from broker.ledger.holders import Holders
from broker.ledger.notes import Notes
from broker.ledger.pins import Pins
from broker.ledger.retention import Retention
from broker.ledger.shortlists import Shortlists
from broker.ledger.sqlite import Sqlite
from broker.ledger.writes import Writes
from broker.seal import Seal
from broker.settings import Settings


class Ledger:
    """Opens, and if need be creates or migrates, the ledger. Every method may raise `LedgerUnavailable`."""

    def __init__(self, settings: Settings) -> None:
        self.database = Database(Sqlite(settings.state_dir))
        try:
            self.seal = Seal(self._key(settings.state_dir / "ledger.key"))
        except LedgerUnavailable:
            self.database.close()
            raise
        self.holders = Holders(settings.state_dir)
        self.chain = Chain(self.database, self.seal)
        self.entries = Entries(self.database, self.chain)
        self.grants = Grants(self.database)
        self.approvals = Approvals(self.database, self.entries, self.grants)
        self.writes = Writes(self.database, self.entries, self.approvals, self.grants, self.holders)
        self.shortlists = Shortlists(self.database)
        self.pins = Pins(self.database)
        self.notes = Notes(self.database)
        self.retention = Retention(self.database, self.chain, self.entries)

    def _key(self, path: Path) -> bytes:
        if not path.exists():
            with self.database.writing():
                if self.database.head["seq"] and not path.exists():
                    # With a new key no repeat would be recognised, and no entry could be verified.
                    raise self.database.damaged(f"its key {path} is missing. Restore it, or move the ledger aside")
                if not path.exists():
                    write_atomically(path, secrets.token_hex(32).encode())
        try:
            key = path.read_bytes().strip()
        except OSError as error:
            raise LedgerUnavailable(f"The ledger's key cannot be read: {error}") from error
        if len(key) != 64:
            raise self.database.damaged(f"its key {path} is not whole. Restore it")
        return key

    def tidy(self) -> None:
        """Brings the record up to date with time, and with processes that died."""
        self.approvals.expire()
        self.notes.expire()
        self.writes.release_orphans()

    def close(self) -> None:
        self.holders.leave()
        self.database.close()
