"""A model must not read or rewrite its own policy and record through a file tool."""

import os
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from broker.decision import Decision
from broker.errors import Refusal

# ruff: noqa: PTH111, PTH117, PTH118 - This runs for every string of every call, and pathlib is several times slower.

_LONGEST_PATH = 4096
# A bare word such as "state" is taken for a path only where the field's name says that it is one.
_PATH_FIELD = re.compile(r"path|file|dir|folder|source|src|dest|target|cwd", re.IGNORECASE)
_FILE_URI = re.compile(r"^file:(?://(?:localhost)?)?(?:/(?=[A-Za-z]:))?", re.IGNORECASE)


def guard(decision: Decision) -> None:
    settings = decision.policy.settings
    server = decision.policy.server(decision.contract.server)
    named = set(_paths(decision.arguments, False))
    if not named:
        return
    absolute = [path for path in named if os.path.isabs(path)]
    candidates = list(absolute)
    if server.command:
        # A server may start a relative path at its own folder, one that it was given, or one that the call names.
        bases = [*_folders(str(server.cwd), server.args), *filter(os.path.isdir, absolute[:10])]
        candidates += [os.path.join(base, path) for path in named.difference(absolute) for base in bases]
    guarded = {_comparable(os.path.realpath(path)) for path in (settings.state_dir, *settings.guarded_files)}
    for candidate in candidates:
        for reading in {candidate, os.path.normpath(candidate)}:
            real = _comparable(os.path.realpath(reading))
            if any(real.startswith(each) for each in guarded):
                raise Refusal("policy_denied", "An argument is a path to Toolkeeper's own config or state.")


def _paths(value: Any, in_path_field: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _paths(name, False)
            yield from _paths(item, bool(_PATH_FIELD.search(name)))
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, in_path_field)
    elif isinstance(value, str) and len(value) <= _LONGEST_PATH and (in_path_field or "/" in value or os.sep in value):
        # Servers trim quotes and spaces, and C libraries stop at a NUL.
        path = value.partition("\0")[0].strip().strip("'\"")
        if _FILE_URI.match(path):
            path = unquote(_FILE_URI.sub("", re.split("[?#]", path)[0])).partition("\0")[0]
        if path and "\n" not in path:
            yield os.path.expanduser(path)


@lru_cache(maxsize=256)
def _folders(cwd: str, arguments: tuple[str, ...]) -> list[str]:
    given = (os.path.join(cwd, os.path.expanduser(argument)) for argument in arguments)
    return [cwd, *filter(os.path.isdir, given)]


def _comparable(path: str) -> str:
    return os.path.join(path if sys.platform == "linux" else path.casefold(), "")
