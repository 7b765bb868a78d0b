"""Fitting a `BagOfWords`: on documents, or on what a pass over files has found."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from .._backend.threads import run_tasks
from .._errors import ParameterError
from .counting import Share, count_terms
from .documents import chunks
from .frequencies import Frequencies
from .options import checked_dtype, checked_vocabulary
from .rows import CountRows, Placed
from .vocabulary import Vocabulary

if TYPE_CHECKING:
    from .bag_of_words import BagOfWords


def learn(bag: BagOfWords, documents: Iterable[str | bytes], keep_counts: bool) -> Placed:
    """Fit it anew, a chunk at a time. Returns the counts, if they are wanted."""
    splitter = bag._checked_afresh()
    given = None if bag.vocabulary is None else checked_vocabulary(bag.vocabulary, splitter)
    columns = given or bag.n_features
    needs_pass = columns is None or keep_counts or bag.tfidf

    found: Frequencies | None = None
    counted: list[tuple[list[CountRows], np.ndarray | None]] = []
    for chunk in chunks(documents, callable(bag.analyzer)) if needs_pass else ():
        shares = count_terms(chunk, splitter, columns)
        if columns is not None and not bag.tfidf:
            counted += [(share.blocks, None) for share in shares]
            continue
        for share, more in zip(shares, _frequencies(shares), strict=True):
            found, places = (more, None) if found is None else found.union(more)
            if keep_counts:
                counted.append((share.blocks, places))
    targets = None if found is None else _adopt(bag, found)
    if columns is not None:
        bag._words = given
    if not bag.tfidf:
        bag.__dict__.pop("idf_", None)
    moves = [targets if places is None or targets is None else targets.take(places) for _, places in counted]
    return [(rows, move) for (blocks, _), move in zip(counted, moves, strict=True) for rows in blocks]


def _frequencies(shares: list[Share]) -> list[Frequencies]:
    return run_tasks(lambda share: Frequencies.of(*shares[share]), len(shares))


def fitted_from(bag: BagOfWords, found: Frequencies) -> tuple[BagOfWords, np.ndarray | None]:
    """A copy as fitted on the corpus that had these frequencies; and where their columns go in it, or -1."""
    fitted = copy.copy(bag)
    return fitted, _adopt(fitted, found)


def _adopt(bag: BagOfWords, found: Frequencies) -> np.ndarray | None:
    targets = None
    if found.words is not None:
        order = found.chosen(bag.min_df, bag.max_df, bag.max_features, checked_dtype(bag))
        bag._words, targets = found.words.take(order), np.full(found.width, -1, np.int32)
        targets[order] = np.arange(len(order), dtype=np.int32)
    if bag.tfidf:
        bag.idf_ = found.idf() if found.words is None else found.idf()[order]
    return targets


def with_words(bag: BagOfWords, words: Iterable[str]) -> BagOfWords:
    """A copy whose columns are exactly these words."""
    if bag.n_features is not None or hasattr(bag, "idf_"):
        raise ParameterError("Single words cannot be picked from hashed columns, or from fitted tf-idf weights.")
    fitted = copy.copy(bag)
    fitted._words = Vocabulary.of(words)
    return fitted
