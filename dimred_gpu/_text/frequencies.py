"""How often terms occur in a corpus, which decides the vocabulary and its weights."""

from __future__ import annotations

from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._backend.cpu.compiled import worth_loading
from .._errors import DataError, Option, ParameterError
from .rows import CountRows
from .vocabulary import Vocabulary


class Frequencies(NamedTuple):
    words: Vocabulary | None
    """Every term that was met, before any limit; or None where the columns were fixed beforehand."""
    documents: int
    by_document: np.ndarray
    """For each column, how many documents hold it."""
    total: np.ndarray
    """For each column, the sum of its counts."""

    @classmethod
    def of(cls, blocks: list[CountRows], words: Vocabulary | None, width: int) -> Frequencies:
        sums = np.zeros((width, 2), np.int64)  # side by side, so that a term costs one cache line
        if worth_loading(sum(len(block.data) for block in blocks)):
            from .._backend.cpu.word_kernels import add_frequencies

            for counts, indices, _ in blocks:
                add_frequencies(counts, indices, sums)
        else:
            for counts, indices, _ in blocks:
                np.add.at(sums[:, 0], indices, 1)
                np.add.at(sums[:, 1], indices, counts.astype(np.int64))
        return cls(words, sum(len(block.indptr) - 1 for block in blocks), *sums.T)

    @property
    def width(self) -> int:
        return len(self.total)

    def union(self, other: Frequencies) -> tuple[Frequencies, np.ndarray]:
        """Of both corpora, with the other's new terms last; and where the other's terms are among them."""
        if self.words is None or other.words is None:
            words, places = None, np.arange(self.width)
        else:
            words, places = self.words.union(other.words)
        sums = np.zeros((2, self.width if words is None else len(words)), np.int64)
        for line, ours, theirs in zip(sums, self[2:], other[2:], strict=True):
            line[: self.width] = ours
            np.add.at(line, places, theirs)
        return Frequencies(words, self.documents + other.documents, *sums), places

    def take(self, columns: np.ndarray) -> Frequencies:
        words = None if self.words is None else self.words.take(columns)
        return Frequencies(words, self.documents, self.by_document.take(columns), self.total.take(columns))

    def chosen(self, min_df: float, max_df: float, max_features: int | None, dtype: type) -> np.ndarray:
        """The terms within the limits, in sorted order. Ties fall as in a scikit-learn matrix of this `dtype`."""
        assert self.words is not None
        if not self.by_document.any():
            raise DataError("The vocabulary is empty: the documents hold no words, or only stop words.")
        least, most = (limit if isinstance(limit, Integral) else limit * self.documents for limit in (min_df, max_df))
        if most < least:
            allows = f" allows fewer of the {self.documents:,} documents than "
            raise ParameterError(Option("max_df", max_df), allows, Option("min_df", min_df), " asks for.")
        kept = np.flatnonzero((self.by_document >= max(least, 1)) & (self.by_document <= most))
        if not len(kept):
            raise DataError(
                "No word is within the limits. Lower ", Option("min_df"), " or raise ", Option("max_df"), "."
            )
        order = self.words.sorted_order() if len(kept) == self.width else kept[self.words.take(kept).sorted_order()]
        if max_features is not None and max_features < len(order):
            order = order[np.sort(np.argsort(-self.total[order].astype(dtype))[:max_features])]
        return order

    def idf(self) -> np.ndarray:
        """Smoothed, as if one more document held every term."""
        return np.log((self.documents + 1) / (self.by_document + 1)) + 1
