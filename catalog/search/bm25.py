"""BM25: a score for every text."""

import logging
from collections.abc import Iterable, Set

import bm25s
import numpy as np
from numpy.typing import NDArray

from catalog.search.terms import WEAK_TERMS, synonyms

# bm25s sets its own logger to DEBUG on import, which would reach any handler on the root logger.
logging.getLogger("bm25s").setLevel(logging.WARNING)

# Enough for "up" to choose between scroll_up and scroll_down, too little for "look up a word" to favour either.
WEAK_WEIGHT = 0.1
SYNONYM_WEIGHT = 0.5

Scores = NDArray[np.float64]


class BM25:
    def __init__(self, texts: Iterable[Iterable[str]]) -> None:
        """Each text is given as its terms."""
        self._vocabulary: dict[str, int] = {}
        corpus = [[self._vocabulary.setdefault(term, len(self._vocabulary)) for term in text] for text in texts]
        self._size = len(corpus)
        self._engine = bm25s.BM25(k1=2.0, b=0.75, method="lucene")
        if self._vocabulary:  # bm25s cannot index nothing
            self._engine.index((corpus, self._vocabulary), create_empty_token=False, show_progress=False)

    def scores(self, wanted: Set[str]) -> Scores:
        """One score a text, in the order given: positive if it has a wanted term or a synonym, else zero."""
        scores = np.zeros(self._size)
        weighted = ((1, wanted - WEAK_TERMS), (WEAK_WEIGHT, wanted & WEAK_TERMS), (SYNONYM_WEIGHT, synonyms(wanted)))
        for weight, terms in weighted:
            # Sorted by term, because a sum of floats depends on its order.
            if ids := [self._vocabulary[term] for term in sorted(terms) if term in self._vocabulary]:
                scores += weight * self._engine.get_scores_from_ids(ids)
        return scores
