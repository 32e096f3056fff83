"""Masking secrets and `sensitive` fields, wherever a value is shown or kept."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from broker.results.content import value_of
from broker.results.tokens import without_tokens
from broker.upstream.settings import ServerSettings
from catalog.values import Object, strings

MASK = "[masked by Toolkeeper]"
# Masking anything shorter would damage ordinary text more often than it would hide a secret.
SHORTEST_SECRET = 6
_SECRET_NAME = re.compile(
    r"token|secret|passw|pwd$|credential|cookie|authorization|(?:^|[_-]|api)(?:key|pat|pass|auth)$", re.I
)
_RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-][\w+/=.-]{19,}")
_PATH = re.compile(r"[/~]|\.+[/\\]|[A-Za-z]:[/\\]")


def configured_secrets(servers: Iterable[ServerSettings]) -> set[str]:
    """The values in `servers` that are credentials, by their name, their place or their look."""
    found: set[str] = set()
    for server in servers:
        flags = [tuple(word.split("=", 1)) for word in server.args if "=" in word]
        flags += [pair for pair in zip(server.args, server.args[1:], strict=False) if pair[0].startswith("-")]
        for name, value in [*server.env.items(), *server.headers.items(), *server.variables.items(), *flags]:
            if _SECRET_NAME.search(name) and not _PATH.match(value) and not value.startswith("-"):
                found |= {value, re.sub(r"^(?:Bearer|Basic|token) ", "", value)}
        found.update(value for value in server.variables.values() if _RANDOM_LOOKING.fullmatch(value))
        for value in (server.url or "", *server.args, *server.env.values()):
            found.update(url_secrets(value))
    return {value for value in found if len(value) >= SHORTEST_SECRET and value.lower() not in ("enabled", "disabled")}


def url_secrets(text: str) -> Iterator[str]:
    try:
        url = urlsplit(text)
    except ValueError:
        return
    if url.password:
        yield from (url.password, unquote(url.password))
    if url.netloc:
        yield from (value for name, value in parse_qsl(url.query) if _SECRET_NAME.search(name))


class Masker:
    def __init__(self, secrets: Iterable[str] = (), fields: Collection[str] = ()) -> None:
        self._secrets = frozenset(secrets)
        self._fields = frozenset(fields)
        spellings = {form for each in self._secrets for form in (each, json.dumps(each)[1:-1], quote(each, safe=""))}
        self._spellings = sorted(spellings, key=len, reverse=True)
        names = "|".join(re.escape(field) for field in sorted(fields))
        # The field in JSON text, where the rest of the text is not JSON.
        self._member = re.compile(rf'("(?:{names})"\s*:\s*)(?:"(?:[^"\\]|\\.)*"|-?\d[\d.]*)') if fields else None

    def adding(self, secrets: Iterable[str]) -> "Masker":
        return Masker(self._secrets.union(secrets), self._fields)

    def for_call(self, fields: Collection[str], *values: Any) -> "Masker":
        """Also masks these fields, and whatever they hold in `values` wherever else it turns up."""
        if not fields:
            return self
        held = {text for value in values for text in _held(value, fields) if len(text) >= SHORTEST_SECRET}
        return Masker(self._secrets | held, self._fields.union(fields))

    def for_result(self, result: Object) -> "Masker":
        """A result often says in words what its structured part holds in a `sensitive` field."""
        return self.for_call(self._fields, value_of(result)) if self._fields else self

    def text(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        if self._member and any(f'"{field}"' in text for field in self._fields):
            text = self._fields_in_text(text, self._member)
        return without_tokens(text, MASK)

    def _fields_in_text(self, text: str, member: re.Pattern[str]) -> str:
        text = member.sub(rf'\1"{MASK}"', text)
        try:
            parsed = json.loads(text)
        except (ValueError, RecursionError):
            return text
        masked = self.value(parsed)
        return text if masked == parsed else json.dumps(masked, ensure_ascii=False)

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): MASK if key in self._fields else self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value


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
