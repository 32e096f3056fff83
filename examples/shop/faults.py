"""Real crashes on request, to see what becomes of a write whose answer never comes.

Create one of these files, and the server dies at that point of its next refund. The file is used up.
"""

import os
from pathlib import Path

from .database import STATE

BEFORE_COMMIT = STATE / "crash-before-refund"
AFTER_COMMIT = STATE / "crash-after-refund"


def crash_if_asked(marker: Path) -> None:
    if marker.exists():
        marker.unlink()
        os._exit(1)
