"""What was last known of a server, so that a host is answered before the server is up."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from broker.files import write_atomically
from broker.upstream.connection import Era
from catalog.listing import Listing
from catalog.values import compact

log = logging.getLogger(__name__)
FORMAT = 1


@dataclass(frozen=True)
class Remembered:
    era: Era | None = None
    listing: Listing | None = None


def recall(path: Path) -> Remembered:
    """Only a cache: one that is missing, damaged or of another format is as good as none."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] == FORMAT:
            return Remembered(stored["era"], Listing(**stored["listing"]))
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return Remembered()


def remember(path: Path, era: Era, listing: Listing) -> None:
    try:
        write_atomically(path, compact({"format": FORMAT, "era": era, "listing": vars(listing)}).encode())
    except OSError as error:
        log.warning("The catalog cannot be cached: %s", error)
