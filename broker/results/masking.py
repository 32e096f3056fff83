"""Masking secrets and `sensitive` fields, wherever a value is shown or kept."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic_core import from_json

from broker.results.content import texts
from broker.results.tokens import without_tokens
from broker.upstream.settings import ServerSettings
from catalog.values import Object, strings

MASK = "[masked by Toolkeeper]"
# Masking anything shorter would damage ordinary text more often than it would hide a secret.
SHORTEST_SECRET = 6
# Up to this many secrets are each searched for. More come from a `sensitive` column, and are looked up by their start.
_FEW = 64
_SECRET_NAME = re.compile(
    r"token|secret|passw|pwd$|credential|cookie|authorization|(?:^|[_-]|api)(?:key|pat|pass|auth)(?:_?\d+)?$", re.I
)
_ABOUT_SECRETS = re.compile(
    r"max.*tokens|tokenizer|token[_-]?(?:ur[il]|endpoint|limit|type|ttl)$|[_-](?:file|path|dir)$|^--no-", re.I
)
_RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-][\w+/=.-]{19,}")
# A key in base64 may start with a slash too.
_PATH = re.compile(r"/(?!(?=.*\d)(?=.*[A-Z])[A-Za-z0-9+/]{31,}=*$)|(?:~|\.+|[A-Za-z]:)[/\\]")
_EMBEDDED = re.compile(r"""(?:\bBearer |\bpassword=|;\s*(?:pwd|accountkey|sharedaccesskey)=)([^\s"';&]+)""", re.I)
_JSON_MEMBER = re.compile(r'"([\w.-]+)"\s*:\s*"([^"\\]+)"')
_NAMED = re.compile(r"([\w.-]+)(?:=|: ?)(.+)", re.S)
# A field where the text is not JSON: within a piece of JSON or a printed Python dict, or on a line of its own.
_MEMBER = r"""((["'])(?:{names})\2\s*:\s*)(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|-?\d[\d.]*(?:[eE][+-]?\d+)?)"""
_LINE = r"^([ \t*-]*+(?:{names})[ \t]*+[:=][ \t]*+)[^\r\n]+"


def configured_secrets(servers: Iterable[ServerSettings]) -> set[str]:
    """The values in `servers` that are credentials, by their name, their place or their look."""
    found: set[str] = set()
    for server in servers:
        named = [*server.env.items(), *server.headers.items(), *server.variables.items(), *_flags(server.args)]
        named += [pair for text in (*server.args, *server.env.values()) for pair in _JSON_MEMBER.findall(text)]
        for name, value in named:
            if _SECRET_NAME.search(name) and not _ABOUT_SECRETS.search(name) and not _PATH.match(value):
                found |= {value, re.sub(r"^(?:Bearer|Basic|token) ", "", value)}
        if server.oauth and server.oauth.client_secret:
            found.add(server.oauth.client_secret)
        found.update(value for value in server.variables.values() if _RANDOM_LOOKING.fullmatch(value))
        for value in (server.url or "", *server.args, *(value for _, value in named)):
            found.update(url_secrets(value), _EMBEDDED.findall(value))
    return {value for value in found if len(value) >= SHORTEST_SECRET and value.lower() not in ("enabled", "disabled")}


def _flags(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The names and values in `--name value`, `name=value` and `--header "Name: value"`."""
    for before, word in pairwise(("", *words)):
        if before.startswith("-") and "=" not in before and not word.startswith("-"):
            yield before, word
        if (named := _NAMED.fullmatch(word)) and (word[named.end(1)] == "=" or before in ("--header", "-H")):
            yield named[1], named[2]


def url_secrets(text: str) -> Iterator[str]:
    try:
        url = urlsplit(text)
    except ValueError:
        return
    if url.password:
        yield from (url.password, unquote(url.password))
    elif url.username and url.scheme in ("http", "https") and _RANDOM_LOOKING.fullmatch(url.username):
        yield url.username
    if url.netloc:
        yield from (value for name, value in parse_qsl(url.query) if _SECRET_NAME.search(name))


class Masker:
    def __init__(self, secrets: Iterable[str] = (), fields: Collection[str] = ()) -> None:
        self._secrets = frozenset(secrets)
        self._fields = frozenset(fields)
        self._spellings = {form for secret in self._secrets for form in _spellings(secret)}
        self._longest_first = sorted(self._spellings, key=len, reverse=True)
        self._lengths: dict[str, dict[int, None]] = {}
        for spelling in self._longest_first:
            self._lengths.setdefault(spelling[: len(self._longest_first[-1])], {})[len(spelling)] = None
        names = "|".join(re.escape(field) for field in sorted(fields))
        self._member = re.compile(_MEMBER.format(names=names)) if fields else None
        self._line = re.compile(_LINE.format(names=names), re.MULTILINE) if fields else None

    def adding(self, secrets: Iterable[str]) -> "Masker":
        return Masker(self._secrets.union(secrets), self._fields)

    def for_call(self, fields: Collection[str], *values: Any) -> "Masker":
        """Also masks these fields, and whatever they hold in `values` wherever else it turns up."""
        if not fields:
            return self
        held = {text for value in values for text in _held(value, fields) if len(text) >= SHORTEST_SECRET}
        return Masker(self._secrets | held, self._fields.union(fields))

    def for_result(self, result: Object) -> "Masker":
        """A result often says in words what another part of it holds in a `sensitive` field."""
        if not self._fields:
            return self
        parts = [result.get("structuredContent")]
        for text in texts(result):
            with suppress(ValueError):
                parts.append(from_json(text))
        return self.for_call(self._fields, *parts)

    def text(self, text: str) -> str:
        text = self._without_few(text) if len(self._spellings) <= _FEW else self._without_many(text)
        if self._fields and any(field in text for field in self._fields):
            text = self._fields_in_text(text)
        return without_tokens(text, MASK)

    def _without_few(self, text: str) -> str:
        present = [re.escape(spelling) for spelling in self._longest_first if spelling in text]
        # In one pass, and past any mask, since a mask must stay recognisable whatever the secrets are.
        return re.sub("|".join([re.escape(MASK), *present]), MASK, text) if present else text

    def _without_many(self, text: str) -> str:
        start = len(self._longest_first[-1])
        pieces = []
        for part in text.split(MASK):
            done = 0
            for at in range(len(part) - start + 1):
                for length in self._lengths.get(part[at : at + start], ()):
                    if at >= done and part[at : at + length] in self._spellings:
                        pieces.append(part[done:at])
                        done = at + length
            pieces.append(part[done:])
        return MASK.join(pieces)

    def _fields_in_text(self, text: str) -> str:
        assert self._member and self._line
        text = self._member.sub(rf"\1\2{MASK}\2", text)  # In place first, so that JSON keeps its layout and numbers.
        try:
            parsed = json.loads(text)
        except (ValueError, RecursionError):
            return self._line.sub(rf"\1{MASK}", text)
        masked = self.value(parsed)
        return text if masked == parsed else json.dumps(masked, ensure_ascii=False)

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): MASK if key in self._fields else self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return MASK if self._fields and isinstance(value, int) and str(value) in self._secrets else value


def _spellings(secret: str) -> set[str]:
    return {secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], quote(secret, safe="")}


def _held(value: Any, fields: Collection[str]) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in fields:
                yield from _held(item, fields)
            elif isinstance(item, dict):
                yield from _held(item, item)
            else:
                yield from [str(item)] if isinstance(item, int) else strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from _held(item, fields)
