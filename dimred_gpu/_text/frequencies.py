"""How often terms occur in a corpus, which decides the vocabulary and its weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .rows import CountRows


class Frequencies(NamedTuple):
    documents: int
    by_document: np.ndarray
    """For each column, how many documents hold it."""
    total: np.ndarray
    """For each column, the sum of its counts."""

    @classmethod
    def of(cls, blocks: list[CountRows], width: int) -> Frequencies:
        by_document, total = np.zeros((2, width), np.int64)
        for counts, indices, _ in blocks:
            columns = indices.astype(np.intp)
            np.add.at(by_document, columns, 1)
            np.add.at(total, columns, counts.astype(np.int64, copy=False))
        return cls(sum(len(block.indptr) - 1 for block in blocks), by_document, total)

    def merge(self, other: Frequencies) -> Frequencies:
        return Frequencies(
            self.documents + other.documents, self.by_document + other.by_document, self.total + other.total
        )

    def reindexed(self, positions: np.ndarray, width: int) -> Frequencies:
        # A column that is dropped goes to position -1, which is then cut off.
        by_document, total = np.zeros((2, width + 1), np.int64)
        by_document[positions], total[positions] = self.by_document, self.total
        return Frequencies(self.documents, by_document[:-1], total[:-1])

    def idf(self) -> np.ndarray:
        """Smoothed, as if one more document held every term."""
        return np.log((self.documents + 1) / (self.by_document + 1)) + 1
