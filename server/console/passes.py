"""Sign-in codes and sessions, which every broker of one `state_dir` honours. Only their digests are stored."""

import hashlib
import secrets
import time
from contextlib import suppress
from pathlib import Path

from broker.files import write_atomically
from catalog.principal import Principal

CODE_LASTS = 300
SESSION_LASTS = 86400


class Passes:
    """Secrets that each stand for a principal, for a while."""

    def __init__(self, folder: Path, lasts: float) -> None:
        self._folder = folder
        self._lasts = lasts

    def issue(self, principal: Principal) -> str:
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                if self._expired(path):
                    path.unlink()
        secret = secrets.token_urlsafe(32)
        write_atomically(self._path(secret), principal.model_dump_json(exclude_none=True).encode())
        return secret

    def holder(self, secret: str) -> Principal | None:
        path = self._path(secret)
        try:
            return None if self._expired(path) else Principal.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            return None

    def spend(self, secret: str) -> Principal | None:
        principal = self.holder(secret)
        try:
            self._path(secret).unlink()  # Of two who try at once, one succeeds.
        except OSError:
            return None
        return principal

    def void_all(self) -> None:
        for path in self._folder.glob("*"):
            path.unlink(missing_ok=True)

    def _expired(self, path: Path) -> bool:
        return time.time() - path.stat().st_mtime > self._lasts

    def _path(self, secret: str) -> Path:
        return self._folder / hashlib.sha256(secret.encode()).hexdigest()
