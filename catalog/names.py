"""Tool names: `server__tool`, the globs that match them, and the aliases that hosts accept."""

import hashlib
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

SEPARATOR = "__"
# Hosts allow 60 to 64 characters, and spend some of them on a prefix of their own.
LONGEST_LISTED_NAME = 48
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def qualify(server: str, tool: str) -> str:
    return f"{server}{SEPARATOR}{tool}"


def server_of(name: str) -> str:
    return name.partition(SEPARATOR)[0]


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def alias(name: str) -> str:
    """The name itself if every host accepts it, else a stand-in that depends on the name alone."""
    if len(name) <= LONGEST_LISTED_NAME and not _UNSAFE.search(name):
        return name
    suffix = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{_UNSAFE.sub('_', name)[: LONGEST_LISTED_NAME - len(suffix) - 1]}_{suffix}"
