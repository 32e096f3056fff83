"""Each principal's sign-in to each upstream. A copy of the database gives none away without the ledger's key."""

import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import bindparam, delete, insert, select

from broker.ledger.database import Database
from broker.ledger.tables import logins
from broker.seal import Seal

_NONCE = 12
_SEALED = select(logins.c.sealed).where(logins.c.key == bindparam("key"))


class Logins:
    def __init__(self, database: Database, seal: Seal) -> None:
        self._database = database
        self._cipher = AESGCM(bytes.fromhex(seal.sign("key of logins")))

    def get(self, key: str) -> str | None:
        """A value that was altered, or moved here from under another key, is as good as none."""
        if (row := self._database.row(_SEALED, {"key": key})) is None:
            return None
        try:
            sealed = bytes.fromhex(row["sealed"])
            return self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], key.encode()).decode()
        except (InvalidTag, ValueError):
            return None

    def swap(self, key: str, expected: str | None, value: str | None) -> bool:
        """Stores `value` only if `expected` is there, whatever other processes do. None is no value."""
        with self._database.writing():
            if self.get(key) != expected:
                return False
            self._database.change(delete(logins).where(logins.c.key == key))
            if value is not None:
                nonce = secrets.token_bytes(_NONCE)
                sealed = nonce + self._cipher.encrypt(nonce, value.encode(), key.encode())
                self._database.change(insert(logins), {"key": key, "sealed": sealed.hex()})
            return True
