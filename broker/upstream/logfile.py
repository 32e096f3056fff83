"""What one server wrote outside the protocol, kept within bounds."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from broker.files import private_folder

LARGEST_LOG = 1024 * 1024
_LONGEST_LINE = 64 * 1024
_TAIL = 4000


class ServerLog:
    def __init__(self, path: Path, mask: Callable[[str], str]) -> None:
        self.path = path
        self._mask = mask
        self._partial = b""
        self._tail = ""

    def feed(self, chunk: bytes) -> None:
        """Whole lines only, so that a secret is not cut in two before it is masked."""
        pending = self._partial + chunk
        lines, _, self._partial = pending.rpartition(b"\n")
        if len(self._partial) > _LONGEST_LINE:
            lines, self._partial = pending, b""
        if lines:
            self.write(lines.decode(errors="replace"))

    def flush(self) -> None:
        self.feed(b"\n")

    def write(self, text: str) -> None:
        text = self._mask(text[-LARGEST_LOG:]) + "\n"
        self._tail = (self._tail + text)[-_TAIL:]
        # A log that cannot be written must not stop the server's output from being drained.
        with suppress(OSError):
            private_folder(self.path.parent)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(text)
                full = file.tell() > LARGEST_LOG
            if full:
                self.path.replace(self.path.with_suffix(".old.log"))

    def tail(self, lines: int = 10) -> list[str]:
        return self._tail.splitlines()[-lines:]
