"""A model must not read or rewrite its own policy and record through a file tool."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from broker.decision import Decision
from broker.errors import Refusal
from catalog.values import strings

# ruff: noqa: PTH111, PTH117, PTH118 - This runs for every string of every call, and pathlib is several times slower.

_LONGEST_PATH = 4096
# Words such as "state" or "state/province" are taken for a path only where the field's name says that they are one.
_PATH_FIELD = re.compile(
    r"path|(?<!pro)file|dir(?!ect(?!or(?:y|ies)))|folder|(?<!re)source|src|dest|target|cwd", re.IGNORECASE
)
_SEARCH_FIELD = re.compile(r"query|pattern|search", re.IGNORECASE)
_FILE_URI = re.compile(r"^file:(?://(?:localhost)?)?(?:/(?=[A-Za-z]:))?", re.IGNORECASE)


def guard(decision: Decision) -> None:
    settings = decision.policy.settings
    server = decision.policy.server(decision.contract.server)
    named = set(_paths(decision.arguments, False))
    # A word such as "state" is too common to take for a path in any field, but a guarded file's own name is not.
    file_names = {path.name for path in settings.guarded_files}
    not_searched_for = [value for name, value in decision.arguments.items() if not _SEARCH_FIELD.search(name)]
    named.update((text, False) for text in strings(not_searched_for) if text in file_names)
    if not named:
        return
    absolute = [path for path, _ in named if os.path.isabs(path)]
    candidates = list(absolute)
    if server.command:
        # A server may start a relative path at its own folder, one that it was given, or one that the call names.
        roots = map(str, server.roots) if isinstance(server.roots, tuple) else ()
        bases = [*_folders(str(server.cwd), server.args), *roots, *filter(os.path.isdir, absolute[:10])]
        joined = ((os.path.join(base, path), sure) for path, sure in named if not os.path.isabs(path) for base in bases)
        candidates += [path for path, sure in joined if sure or os.path.lexists(os.path.normpath(path))]
    guarded = {_comparable(os.path.realpath(path)) for path in (settings.state_dir, *settings.guarded_files)}
    for candidate in candidates:
        for reading in {candidate, os.path.normpath(candidate)}:
            real = _comparable(os.path.realpath(reading))
            if any(real.startswith(each) for each in guarded):
                raise Refusal("policy_denied", "An argument is a path to Toolkeeper's own config or state.")


def _paths(value: Any, in_path_field: bool) -> Iterator[tuple[str, bool]]:
    """Each text that may be a path, and whether it surely is one."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _paths(name, False)
            yield from _paths(item, bool(_PATH_FIELD.search(name)))
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, in_path_field)
    elif isinstance(value, str) and (in_path_field or "/" in value or os.sep in value):
        # Servers trim quotes and spaces, and C libraries stop at a NUL.
        path = value.partition("\0")[0].strip().strip("'\"")
        if _FILE_URI.match(path):
            path = unquote(_FILE_URI.sub("", re.split("[?#]", path)[0])).partition("\0")[0]
        path = os.path.expanduser(path)
        if len(path) > _LONGEST_PATH:
            # Too long for the system, but not for a server that tidies it first.
            path = os.path.normpath(path)
        if 0 < len(path) <= _LONGEST_PATH:
            yield path, in_path_field or path.startswith(".")


@lru_cache(maxsize=256)
def _folders(cwd: str, arguments: tuple[str, ...]) -> list[str]:
    given = (os.path.join(cwd, os.path.expanduser(argument)) for argument in arguments)
    return [cwd, *filter(os.path.isdir, given)]


def _comparable(path: str) -> str:
    path = unicodedata.normalize("NFC", path)
    return os.path.join(path if sys.platform == "linux" else path.casefold(), "")
