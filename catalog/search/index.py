"""From queries to tool names, best first."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from catalog.search.bm25 import BM25, Scores
from catalog.search.document import Document
from catalog.search.terms import terms
from catalog.search.uses import Use

if TYPE_CHECKING:
    from catalog.search.vectors import Vectors

LONGEST_QUERY = 10_000
# A term of the tool's name counts as this many anywhere else.
NAME_WEIGHT = 3
# Meaning's share of a score, for a query that the model can read in full. Words have the rest.
MEANING_WEIGHT = 0.7
# A tool that shares no word with a query fits it only from this cosine on. Unrelated texts stay under it.
LEAST_CLOSENESS = 0.25
# As shares of the best score: the most that a tool gains from its server's fit, and from having served a like query.
SERVER_WEIGHT = 0.3
USE_WEIGHT = 0.5
# A tool that another's description names is often needed with it, and gets this share of the other's score.
MENTION_WEIGHT = 0.9

_NAME = re.compile(r"[A-Za-z0-9_-]+")


@dataclass(frozen=True)
class Hit:
    name: str
    query: int
    """The position of the query that found it."""
    evidence: tuple[str, ...]
    """Some of: name, words, meaning, mention, use."""


@dataclass(frozen=True)
class _Ranking:
    """What one query makes of every document."""

    scores: Scores
    """Minus infinity where the tool does not fit."""
    named: list[int]
    evidence: dict[str, NDArray[np.bool_]]

    def leaders(self) -> list[int]:
        return self.named or _best(self.scores, 1)

    def log_chances(self) -> Scores:
        """The scores as a softmax. A query with one clear answer leaves little to the rest; a vague one spreads out."""
        if (top := self.scores.max()) == -np.inf:
            return self.scores
        chances: Scores = self.scores - top - np.log(np.exp(self.scores - top).sum())
        return chances

    def evidence_for(self, position: int) -> tuple[str, ...]:
        kinds = tuple(kind for kind, holds in self.evidence.items() if holds[position])
        return ("name",) if position in self.named else kinds


class Index:
    """Searches a fixed set of documents. It never changes once built, so threads may share it."""

    def __init__(self, documents: Sequence[Document], about: Mapping[str, str] | None = None) -> None:
        """`about` holds what servers say of themselves."""
        # With documents in name order, a stable sort by score breaks ties by name.
        self.documents = sorted(documents, key=lambda document: document.name)
        self._by_name = {document.name: position for position, document in enumerate(self.documents)}
        self._by_bare_name: dict[str, list[int]] = {}
        by_server: defaultdict[str, list[Document]] = defaultdict(list)
        for position, document in enumerate(self.documents):
            self._by_bare_name.setdefault(document.tool, []).append(position)
            by_server[document.server].append(document)
        self._tools = BM25(map(_tool_terms, self.documents))
        self._servers = BM25(_server_terms(name, (about or {}).get(name, ""), own) for name, own in by_server.items())
        numbers = {server: number for number, server in enumerate(by_server)}
        self._server_of = np.array([numbers[document.server] for document in self.documents], dtype=np.intp)
        self._mentions = np.array(list(self._find_mentions()), dtype=np.intp).reshape(-1, 2)

    def _find_mentions(self) -> Iterator[tuple[int, int]]:
        for position, document in enumerate(self.documents):
            for word in set(_NAME.findall(f"{document.description} {document.parameters}")):
                # A tool called `search` is not meant by every use of that word.
                if word in self._by_bare_name and word != document.tool and not (word.isalpha() and word.islower()):
                    other = self._by_name.get(f"{document.server}__{word}")
                    if other is not None:
                        yield position, other

    def search(
        self, queries: Sequence[str], limit: int, vectors: "Vectors | None" = None, uses: Sequence[Use] = ()
    ) -> list[Hit]:
        """At most `limit` distinct tools: each query's best, then those most likely to answer any of the queries."""
        texts = [query[:LONGEST_QUERY].strip() for query in queries]
        rankings = {
            texts.index(text): self._rank(text, vectors, uses) for text in dict.fromkeys(texts) if self._by_name
        }
        if limit <= 0 or not rankings:
            return []
        found_by: dict[int, int] = {}
        exact_first = sorted(rankings, key=lambda query: not rankings[query].named)
        for turn in zip_longest(*(rankings[query].leaders() for query in exact_first)):
            for query, position in zip(exact_first, turn, strict=True):
                if position is not None:
                    found_by.setdefault(position, query)
        chances = np.array([ranking.log_chances() for ranking in rankings.values()])
        for position in _best(np.logaddexp.reduce(chances), limit):
            found_by.setdefault(position, list(rankings)[chances[:, position].argmax()])
        return [
            Hit(self.documents[position].name, query, rankings[query].evidence_for(position))
            for position, query in list(found_by.items())[:limit]
        ]

    def _rank(self, query: str, vectors: "Vectors | None", uses: Sequence[Use]) -> _Ranking:
        # Each term counts once, so that repeating a word does not drown the others.
        wanted = frozenset(terms(query))
        words, servers = self._tools.scores(wanted), self._servers.scores(wanted)
        evidence = {"words": words > 0}
        scores = _standardised(words)
        scores += SERVER_WEIGHT * _top(scores) * (servers / (servers.max() or 1))[self._server_of]

        if vectors and any(map(str.isalnum, query)):
            # An English model reads little of a Chinese query, and has as little say in it.
            closeness, legible = vectors.closeness(query)
            scores += MEANING_WEIGHT * legible * (_standardised(closeness) - scores)
            evidence["meaning"] = closeness * legible >= LEAST_CLOSENESS
        fits = np.logical_or.reduce(list(evidence.values()))

        likeness = self._likeness(wanted, uses) * fits
        evidence["use"] = likeness > 0
        scores += USE_WEIGHT * _top(scores) * likeness
        scores[~fits] = -np.inf

        own = scores.copy()
        naming, mentioned = self._mentions[own[self._mentions[:, 0]] > 0].T
        np.maximum.at(scores, mentioned, MENTION_WEIGHT * own[naming])
        evidence["mention"] = scores > own

        full = [self._by_name[query]] if query in self._by_name else []
        bare = sorted(self._by_bare_name.get(query, ()), key=lambda position: -scores[position])
        return _Ranking(scores, full + bare, evidence)

    def _likeness(self, wanted: Set[str], uses: Sequence[Use]) -> Scores:
        likeness = np.zeros(len(self.documents))
        for use in uses:
            if (position := self._by_name.get(use.tool)) is not None and (share := use.likeness(wanted)):
                likeness[position] = max(likeness[position], share)
        return likeness


def _standardised(scores: Scores) -> Scores:
    standard: Scores = (scores - scores.mean()) / max(float(scores.std()), 1e-9)
    return standard


def _top(scores: Scores) -> float:
    """The best standard score, but at least 1: among a few tools that all fit alike, it is near zero."""
    return max(float(scores.max()), 1)


def _best(scores: Scores, limit: int) -> list[int]:
    least = np.partition(scores, -limit)[-limit] if limit < len(scores) else -np.inf
    among = np.flatnonzero((scores >= least) & (scores > -np.inf))
    best: list[int] = among[np.argsort(-scores[among], kind="stable")[:limit]].tolist()
    return best


def _tool_terms(document: Document) -> list[str]:
    body = (document.server, document.description, document.parameters, document.keywords, *document.examples)
    return terms(document.tool) * NAME_WEIGHT + terms("\n".join(body))


def _server_terms(name: str, about: str, documents: Sequence[Document]) -> Iterator[str]:
    yield from terms(name) * (NAME_WEIGHT + 1) + terms(about)
    for document in documents:
        yield from terms(f"{document.tool} {document.description} {document.keywords}")
