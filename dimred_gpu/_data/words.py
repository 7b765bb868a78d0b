"""Text whose batches each have a vocabulary of their own, and finding the vocabulary of the whole."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse

from .._backend import to_host
from .._errors import DataError, Option, ParameterError
from .._summaries.block import Summary
from .._text.vocabulary import Vocabulary, moved
from .batches import Batch

if TYPE_CHECKING:
    from .._text.bag_of_words import BagOfWords

_NO_WORD = Vocabulary.of([""])  # it occurs in no document, so it never joins a vocabulary


class WordFrequencies(NamedTuple):
    """Every word that was met, before any limit on the vocabulary."""

    words: Vocabulary
    frequency: np.ndarray
    """For each word, the documents that have it."""
    documents: int

    def union(self, other: WordFrequencies) -> tuple[WordFrequencies, np.ndarray]:
        """These words and then the other's new ones; and where the other's are among them."""
        words, positions = self.words.union(other.words)
        frequency = np.pad(self.frequency, (0, len(words) - len(self.words)))
        frequency[positions] += other.frequency
        return WordFrequencies(words, frequency, self.documents + other.documents), positions

    def chosen_by(self, vectorizer: BagOfWords) -> tuple[BagOfWords, np.ndarray]:
        """The vectorizer fitted to the words within its limits, and each word's column in it, or -1."""
        order = self.words.sorted_order()
        order = order[(vectorizer.within_limits(self.frequency, self.documents) & (self.frequency > 0))[order]]
        if not len(order):
            raise DataError(
                "The texts hold no words within the limits. Check the text column, ",
                *(Option("min_df"), " and ", Option("stop_words"), "."),
            )
        columns = np.full(len(self.words), -1)
        columns[order] = np.arange(len(order))
        return vectorizer.fitted_to(self.words.take(order)), columns


class WordSummary(NamedTuple):
    """A summary with a column for each word. A word that one side has not met was zero in all of its rows."""

    found: WordFrequencies
    summary: Summary | None

    def merge(self, other: WordSummary) -> WordSummary:
        found, positions = self.found.union(other.found)
        if self.summary is None or other.summary is None:
            return WordSummary(found, None)
        ours, theirs, width = *to_host((self.summary, other.summary)), len(found.words)
        if hasattr(ours, "merge_at"):  # it can add the other in without first widening it
            return WordSummary(found, ours.merge_at(theirs, positions, width))
        ours = ours.reindexed(np.arange(len(self.found.words)), width)
        return WordSummary(found, ours.merge(theirs.reindexed(positions, width)))


def summarised(batch: Batch, summarise: Callable[[Batch], Summary | None]) -> WordSummary:
    """The summary of a batch that has its own vocabulary."""
    assert batch.words is not None
    words, X = batch.words, batch.X
    if not len(words):  # texts with no words still count as rows
        words, X = _NO_WORD, scipy.sparse.csr_array((X.shape[0], 1))
    found = WordFrequencies(words, np.bincount(X.indices, minlength=len(words)), X.shape[0])
    return WordSummary(found, summarise(batch._replace(X=X)))


def lining_up(names: np.ndarray) -> Callable[[Batch], Batch]:
    """A function that gives a batch of text exactly these words as its columns."""
    return partial(_lined_up, Vocabulary.of(names))


def _lined_up(wanted: Vocabulary, batch: Batch) -> Batch:
    assert batch.words is not None
    return batch._replace(X=moved(batch.X, wanted.positions(batch.words), len(wanted)), words=None)


def check_split_alike(ours: BagOfWords | None, theirs: BagOfWords | None) -> None:
    if ours is None or theirs is None:
        return
    first, second = ours.splitting(), theirs.splitting()
    if differing := [name for name in first | second if first.get(name) != second.get(name)]:
        raise ParameterError(
            f"The texts were split into words in different ways ({', '.join(differing)}). Use the same vectorizer "
            "settings for both; a fitted model has its own in vectorizer_."
        )
