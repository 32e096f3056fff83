"""From queries to tool names, best first."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from catalog.search.bm25 import BM25
from catalog.search.document import Document


class Index:
    """Searches a fixed set of documents. It never changes once built, so threads may share it."""

    def __init__(self, documents: Sequence[Document]) -> None:
        # With documents in name order, a stable sort by score breaks ties by name.
        ordered = sorted(documents, key=lambda document: document.name)
        self._names = [document.name for document in ordered]
        self._by_name = {name: position for position, name in enumerate(self._names)}
        self._by_bare_name: dict[str, list[int]] = {}
        for position, document in enumerate(ordered):
            self._by_bare_name.setdefault(document.tool, []).append(position)
        self._bm25 = BM25(ordered)

    def search(self, queries: Sequence[str], limit: int) -> list[str]:
        """At most `limit` distinct names: each query's best, then each query's second, and so on."""
        if limit <= 0:
            return []
        rankings = [self._ranking(query.strip(), limit) for query in dict.fromkeys(queries)]
        in_turn = chain.from_iterable(zip_longest(*rankings))
        return list(dict.fromkeys(name for name in in_turn if name is not None))[:limit]

    def _ranking(self, query: str, limit: int) -> list[str]:
        """The tool with that full name, those with that bare name, then the others that match, by score."""
        scores = self._bm25.scores(query)
        matching = np.flatnonzero(scores)
        best = matching[np.argsort(-scores[matching], kind="stable")[:limit]].tolist()
        full = [self._by_name[query]] if query in self._by_name else []
        bare = sorted(self._by_bare_name.get(query, ()), key=lambda position: -scores[position])
        return [self._names[position] for position in dict.fromkeys(full + bare + best)][:limit]
