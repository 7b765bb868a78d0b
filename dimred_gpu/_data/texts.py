"""Files of text as batches of counts, and counting them as a fitted model does."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone

from .._errors import Message, Notice, Option, ParameterError
from .._text.bag_of_words import BagOfWords
from .._text.characters import PLAIN_PATTERN
from .._text.counting import count_terms
from .._text.documents import arrow_slices
from .._text.learning import with_words
from .._text.options import checked_dtype
from .._text.rows import CountRows, Placed, assembled
from .._text.storing import counting_of
from .._text.vocabulary import WORK_PER_WORD, Vocabulary
from .batches import Batch, Parts

Data = TypeVar("Data", bound=Parts)

_MANY = 0.1  # of the rows
_OWN_WEIGHTS: Message = (
    "tf-idf weights that were learnt from only part of the texts cannot give the model of one fit on them all. Fit all "
    "the files at once, or each part with ", Option("tfidf", False), ".",
)  # fmt: skip
_OLD_RULES: Message = (" Release 0.1.0 split words as ", Option("token_pattern", PLAIN_PATTERN), " does.")


def with_counts(data: Data, vectorizer: BagOfWords, names: np.ndarray | range | None = None) -> Data:
    """The data's `texts` as this vectorizer counts them. Its `names` may be given, to spare making them."""
    if vectorizer.__sklearn_is_fitted__() and names is None:
        names = names_of(vectorizer)
    texts = replace(
        data, parts=data.texts, sparse=True, absent_is_zero=True, single=checked_dtype(vectorizer) is np.float32
    )
    in_threads = min(data.readers, len(data.texts)) < 2  # or else the parts are counted side by side
    return texts.map(partial(_counted, vectorizer, in_threads), columns=names, vectorizer=vectorizer)


def names_of(vectorizer: BagOfWords) -> np.ndarray | range:
    return vectorizer.get_feature_names_out() if vectorizer.n_features is None else range(vectorizer.n_features)


def _counted(vectorizer: BagOfWords, in_threads: bool, batch: Batch) -> Batch:
    """Before a fit: plain counts and, unless the columns are fixed, the batch's own words. A null is an empty text."""
    columns = vectorizer._columns()
    is_known = isinstance(columns, Vocabulary)
    # Python would need a dictionary of the whole vocabulary, however few the texts.
    indexing = WORK_PER_WORD * vectorizer._width() if is_known else 0
    first, *others = count_terms(arrow_slices(batch.X), vectorizer._splitter(), columns, indexing, in_threads)
    words = first.words
    placed: Placed = [(rows, None) for rows in first.blocks]
    for share in others:
        words, places = (None, None) if words is None or share.words is None else words.union(share.words)
        placed += [(rows, places) for rows in share.blocks]
    if not vectorizer.__sklearn_is_fitted__():
        X = assembled(placed, None, np.int32).matrix(first.width if words is None else len(words))
        return batch._replace(X=X, words=words)
    X = vectorizer._matrix(placed, csr_array)
    return batch._replace(X=X, wordless=int(np.count_nonzero(np.diff(X.indptr) == 0)) if is_known else 0)


def completed(vectorizer: BagOfWords, batch: Batch) -> Batch:
    """A batch that was counted before the vectorizer was fitted, as it would be counted now."""
    known = vectorizer._columns()
    places = known.positions(batch.words) if batch.words is not None and isinstance(known, Vocabulary) else None
    return batch._replace(X=vectorizer._matrix([(CountRows.of(batch.X), places)], csr_array), words=None)


def noting_wordless(batches: Iterator[Batch]) -> Iterator[Batch]:
    rows = wordless = 0
    for batch in batches:
        rows, wordless = rows + batch.X.shape[0], wordless + batch.wordless
        yield batch
    if wordless > _MANY * rows:
        warnings.warn(
            f"{wordless:,} of {rows:,} rows have no word that the model knows, so they all give the same result. Check "
            "that they are in its language, and that the column of texts is the right one.",
            Notice,
            stacklevel=2,
        )


def counted_for_transform(data: Data, ours: BagOfWords | None, names: np.ndarray | range | None) -> Data:
    """Texts in the columns of a model that has this vectorizer, or else only these names."""
    if (theirs := data.vectorizer) is None or data.columns is not None:
        check_counted_alike(ours, theirs)
        return data
    if ours is not None:
        check_counted_alike(ours, _following(ours, theirs))
        return with_counts(data, ours, names)
    if theirs.tfidf:
        raise ParameterError("The model has no tf-idf weights of its own. Read the texts with a fitted vectorizer.")
    return data if names is None else with_counts(data, with_words(theirs, map(str, names)))


def counted_for_more(data: Data, ours: BagOfWords | None) -> Data:
    """Texts that are to be added to a model that has this vectorizer."""
    if ours is None or data.vectorizer is None or data.columns is not None:
        return data
    if ours.tfidf:
        raise ParameterError(_OWN_WEIGHTS)
    return with_counts(data, _following(ours, data.vectorizer))


def _following(ours: BagOfWords, theirs: BagOfWords) -> BagOfWords:
    """An unfitted vectorizer with the model's word rules, and with all its options if it was given none."""
    follower = clone(ours if ascii(theirs.get_params()) == ascii(BagOfWords().get_params()) else theirs)
    follower._word_rules = ours._word_rules
    return follower


def check_counted_alike(ours: BagOfWords | None, theirs: BagOfWords | None) -> None:
    if ours is None or theirs is None:
        return
    first, second = counting_of(ours), counting_of(theirs)
    if differing := [name for name in first if first[name] != second[name]]:
        raise ParameterError(
            f"The texts were split into words or weighted in different ways ({', '.join(differing)}). Use the same "
            "options for both; a fitted model has its own in vectorizer_.",
            _OLD_RULES if "word rules" in differing else "",
        )
    if not (ours.tfidf and theirs.__sklearn_is_fitted__()):
        return
    words, others = ours._columns(), theirs._columns()
    if not np.array_equal(ours.idf_, theirs.idf_) or (
        isinstance(words, Vocabulary) and isinstance(others, Vocabulary) and not words.matches(others)
    ):
        raise ParameterError(_OWN_WEIGHTS)
