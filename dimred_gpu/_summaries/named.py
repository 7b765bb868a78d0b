"""Summaries whose columns are words, so that two of them can merge whatever their vocabularies."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._backend import to_host
from .counts import ClassCounts

if TYPE_CHECKING:
    import polars as pl


class Named(NamedTuple):
    """A word that one side has not seen was zero in all of that side's rows."""

    words: pl.Series
    summary: Any

    def merge(self, other: Named) -> Named:
        from .._text.vocabulary import union

        words, positions = union(self.words, other.words)
        first, second = to_host((self.summary, other.summary))
        if isinstance(first, ClassCounts):
            return Named(words, first.merge_at(second, positions, len(words)))
        first = first.reindexed(np.arange(len(self.words)), len(words))
        return Named(words, first.merge(second.reindexed(positions, len(words))))

    def in_order(self, vectorizer: Any) -> tuple[list[str], Any]:
        """The words sorted, and the summary to match. Counts are held to the vectorizer's limits."""
        numbers = self.words.cast(int, strict=False) if vectorizer is None else None
        keys = self.words if numbers is None or numbers.has_nulls() else numbers  # svmlight names are numbers
        order = keys.arg_sort().to_numpy().astype(np.int64)
        summary = to_host(self.summary)
        if not isinstance(summary, ClassCounts):
            return self.words.gather(order).to_list(), summary.reindexed(np.argsort(order), len(order))
        if vectorizer is not None:
            frequency = summary.counts.sum(axis=0)
            order = order[(vectorizer.within_limits(frequency, summary.weight) & (frequency > 0))[order]]
        return self.words.gather(order).to_list(), summary._replace(counts=summary.counts.take(order, axis=1))
