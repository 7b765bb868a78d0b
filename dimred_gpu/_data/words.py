"""Text whose batches each have a vocabulary of their own, and finding the vocabulary of the whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from .._backend import HOST, to_host
from .._errors import Option
from .._settings import Settings
from .._summaries.block import Summary
from .._text.frequencies import Frequencies
from .._text.rows import CountRows
from .._text.vocabulary import Vocabulary
from .batches import Batch

_NO_WORD = Vocabulary.of([""])  # it occurs in no document, so it never joins a vocabulary
# What a job needs for each word at its peak: the indexes, the name and the scores; and copies of its summary.
_WORD_BYTES = 200
_COPIES = 3
_COMPILER_BYTES = 135_000_000  # with the buffers of reading
_MOST_HASHED = 2**20


class WordSummary(NamedTuple):
    """A summary with a column for each word. A word that one side has not met was zero in all of its rows."""

    found: Frequencies
    summary: Summary | None
    max_memory: int | None
    column_bytes: int
    """As in `Work`."""

    def merge(self, other: WordSummary) -> WordSummary:
        found, positions = self.found.union(other.found)
        self.require_room(found)
        if self.summary is None or other.summary is None:
            return self._replace(found=found)
        ours, theirs = to_host((self.summary, other.summary))
        if hasattr(ours, "merge_at"):  # it can add the other in without first widening it
            return self._replace(found=found, summary=ours.merge_at(theirs, positions, found.width))
        ours = ours.reindexed(np.arange(self.found.width), found.width)
        return self._replace(found=found, summary=ours.merge(theirs.reindexed(positions, found.width)))

    def require_room(self, found: Frequencies) -> None:
        """Stop as soon as the vocabulary has grown past what the rest of the job could hold."""
        if found.words is None:
            return
        table = sum(getattr(part, "nbytes", 0) for part in self.summary or ())  # type: ignore[union-attr]
        each = _WORD_BYTES + _COPIES * (table / self.found.width + found.words.nbytes / found.width)
        settings = with_room_for(None, Settings(max_memory=self.max_memory))
        if settings.has_memory(each * found.width, HOST):
            return
        fitting = min(_MOST_HASHED, 2 ** int(np.log2(max(1, settings.memory(HOST) / (each + self.column_bytes)))))
        purpose = f"The vocabulary has grown to {found.width:,} terms after {found.documents:,} texts, and so"
        hashing = "hash the terms into a fixed number of columns with ", Option("n_features", fitting)
        limits = Option("min_df"), ", ", Option("max_df"), " and ", Option("max_features")
        remedy = "Allow more memory, or ", hashing, ", which takes the place of ", limits, "."
        settings.require_memory(each * found.width, HOST, purpose, remedy)


def summarised(
    batch: Batch, summarise: Callable[[Batch], Summary | None], max_memory: int | None, column_bytes: int
) -> WordSummary:
    """The summary of a batch that was counted by a vectorizer that is still to be fitted."""
    words, X = batch.words, batch.X
    if not X.shape[1]:  # texts with no words still count as rows
        words, X = _NO_WORD, scipy.sparse.csr_array((X.shape[0], 1), dtype=X.dtype)
    found = Frequencies.of([CountRows.of(X)], words, X.shape[1])
    (summary := WordSummary(found, summarise(batch._replace(X=X)), max_memory, column_bytes)).require_room(found)
    return summary


def with_room_for(names: np.ndarray | range | None, settings: Settings) -> Settings:
    """With memory set aside for the compiler that counting loads, and for the words of a fitted vocabulary."""
    compiler = min(_COMPILER_BYTES, (settings.max_memory or 0) * 2 // 3)
    words = len(names) if isinstance(names, np.ndarray) else 0
    return settings._replace(reserved=compiler + words * _WORD_BYTES // 2)
