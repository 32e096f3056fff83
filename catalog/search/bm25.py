"""Field-weighted BM25: a score for every document."""

import logging
from collections.abc import Sequence

import bm25s
import numpy as np
from numpy.typing import NDArray

from catalog.search.document import Document
from catalog.search.terms import WEAK_TERMS, terms

# bm25s sets its own logger to DEBUG on import, which would reach any handler on the root logger.
logging.getLogger("bm25s").setLevel(logging.WARNING)

# A term of the tool's name counts as this many anywhere else.
NAME_WEIGHT = 3
# Enough for "up" to choose between scroll_up and scroll_down, too little for "look up a word" to favour either.
WEAK_WEIGHT = 0.1


class BM25:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._size = len(documents)
        self._vocabulary: dict[str, int] = {}
        corpus = [
            [self._vocabulary.setdefault(term, len(self._vocabulary)) for term in _weighted_terms(document)]
            for document in documents
        ]
        self._engine = bm25s.BM25(k1=2.0, b=0.75, method="lucene")
        if self._vocabulary:  # bm25s cannot index nothing
            self._engine.index((corpus, self._vocabulary), create_empty_token=False, show_progress=False)

    def scores(self, query: str) -> NDArray[np.float32]:
        """One score a document, in the order given: positive if it shares a term with the query, else zero."""
        # Each term counts once, so that repeating a word does not drown the others.
        wanted = set(terms(query))
        return self._sum(wanted - WEAK_TERMS) + np.float32(WEAK_WEIGHT) * self._sum(wanted & WEAK_TERMS)

    def _sum(self, wanted: set[str]) -> NDArray[np.float32]:
        # Sorted by term, because a sum of floats depends on its order.
        ids = [self._vocabulary[term] for term in sorted(wanted) if term in self._vocabulary]
        if not ids:
            return np.zeros(self._size, dtype=np.float32)
        scores: NDArray[np.float32] = self._engine.get_scores_from_ids(ids)
        return scores


def _weighted_terms(document: Document) -> list[str]:
    body = (document.server, document.description, document.parameters, document.keywords, *document.examples)
    return terms(document.tool) * NAME_WEIGHT + terms("\n".join(body))
