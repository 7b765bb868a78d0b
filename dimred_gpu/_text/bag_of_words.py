"""The counts of `CountVectorizer`, computed with polars."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import repeat
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, csr_matrix, vstack
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._errors import DataError, ParameterError
from .documents import chunks
from .tokens import count_terms
from .vocabulary import Vocabulary, moved, union


class BagOfWords(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Count the words of documents, with the tokens, columns and counts of `CountVectorizer`.

    A word is a run of two or more letters, digits or underscores, in any script.

    Parameters
    ----------
    lowercase : bool, default=True
        Whether to lowercase the text first.
    stop_words : "english", collection of str or None, default=None
        Words to take out, before n-grams are formed.
    ngram_range : (int, int), default=(1, 1)
        The shortest and longest runs of words to count.
    min_df, max_df : int or float, default=1 and 1.0
        Keep terms that occur in at least and at most this many documents. A float is a share of them.
    binary : bool, default=False
        Whether to give 1 in place of every count above zero.
    vocabulary : mapping, iterable of str or None, default=None
        Fixed terms, or a mapping from terms to columns. `min_df` and `max_df` then do not apply.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term. A learnt vocabulary is in sorted order.
    """

    vocabulary_: dict[str, int]
    _word_rules = 1

    def __init__(
        self,
        *,
        lowercase: bool = True,
        stop_words: str | Collection[str] | None = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_df: float = 1.0,
        binary: bool = False,
        vocabulary: Mapping[str, int] | Iterable[str] | None = None,
    ) -> None:
        self.lowercase = lowercase
        self.stop_words = stop_words
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_df = max_df
        self.binary = binary
        self.vocabulary = vocabulary

    def fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Learn the vocabulary, holding the counts of only one chunk of documents at a time."""
        self._learn(raw_documents, keep_counts=False)
        return self

    def fit_transform(self, raw_documents: Any, y: Any = None) -> csr_matrix:
        """Learn the vocabulary and return the counts, in one pass."""
        blocks = self._learn(raw_documents, keep_counts=True)
        return self.transform(raw_documents) if blocks is None else _stacked(blocks)

    def transform(self, raw_documents: Any) -> csr_matrix:
        """Counts as an int64 CSR matrix, one row a document. Unknown words are ignored."""
        check_is_fitted(self)
        return _stacked([self.count_block(texts)[0] for texts in chunks(raw_documents)])

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        """The terms that are present in each row."""
        terms = self.get_feature_names_out()
        present = csr_array(csr_array(X) != 0).sorted_indices()
        if present.shape[1] != len(terms):
            raise DataError(f"X has {present.shape[1]} columns, but the vocabulary has {len(terms)} terms.")
        return np.split(terms[present.indices], present.indptr[1:])[:-1]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The term of each column."""
        check_is_fitted(self)
        columns = self._known_columns() or {}
        terms = np.empty(len(columns), dtype=object)
        terms[list(columns.values())] = list(columns)
        return terms

    def get_stop_words(self) -> frozenset[str] | None:
        """The words that are taken out."""
        words = self.stop_words
        if words is None:
            return None
        if isinstance(words, str) and words == "english":
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

            return ENGLISH_STOP_WORDS
        if isinstance(words, str) or not isinstance(words, Collection) or not _all_strings(words):
            raise ParameterError(f"stop_words must be 'english', a list of words or None, not {words!r:.60}.")
        return frozenset(words)

    @property
    def fixed_vocabulary_(self) -> bool:
        """Whether the vocabulary was given, not learnt."""
        check_is_fitted(self)
        return self.vocabulary is not None

    def count_block(self, texts: pl.Series) -> tuple[csr_array, pl.Series | None]:
        """Count one String column, in which a null is an empty document. Safe to call from several threads.

        With a fixed or fitted vocabulary, those are the columns and the second item is None. Otherwise
        it holds this block's own terms, before `min_df` and `max_df`. Indices are not sorted.
        """
        X, terms = self._count(texts)
        columns = self._known_columns()
        if columns is None:
            return X, terms
        targets = np.fromiter(map(columns.get, terms.to_list(), repeat(-1)), np.int64, len(terms))
        return moved(X, targets, len(columns)), None

    def count_texts(self, texts: Any) -> tuple[csr_array, Vocabulary | None]:
        """As `count_block`, for a pyarrow array or chunked array of strings."""
        X, terms = self.count_block(pl.Series(texts, dtype=pl.String))
        return X, None if terms is None else Vocabulary.of(terms.to_list())

    def splitting(self) -> dict[str, Any]:
        """How texts become values, as JSON. Columns of one name mean the same where this is equal."""
        return {
            "lowercase": bool(self.lowercase),
            "stop_words": sorted(self.get_stop_words() or ()),
            "ngram_range": [int(n) for n in self.ngram_range],
            "binary": bool(self.binary),
            "word_rules": self._word_rules,
        }

    def _fields(self) -> dict[str, Any]:
        """What a model file holds: JSON values, and arrays at the top level."""
        options = {name: v.item() if isinstance(v, np.generic) else v for name, v in self.get_params().items()}
        options["ngram_range"] = [int(n) for n in self.ngram_range]
        if not isinstance(self.stop_words, str | None):
            options["stop_words"] = sorted(self.stop_words)
        words = self.get_feature_names_out() if self.__sklearn_is_fitted__() else None
        if self.vocabulary is not None:
            options["vocabulary"] = self.get_feature_names_out().tolist()
        return {"options": options, "words": words, "word_rules": self._word_rules}

    @classmethod
    def _from_fields(cls, fields: Mapping[str, Any]) -> Self:
        options = dict(fields["options"])
        vectorizer = cls(**options | {"ngram_range": tuple(options["ngram_range"])})
        vectorizer._word_rules = fields["word_rules"]
        vectorizer.check_parameters()
        return vectorizer if fields["words"] is None else vectorizer.fitted_to(fields["words"])

    def within_limits(self, document_frequency: np.ndarray, n_documents: float) -> np.ndarray:
        """A mask of the terms that pass `min_df` and `max_df`."""
        self.check_parameters()
        least, most = (
            limit if isinstance(limit, Integral) else limit * n_documents for limit in (self.min_df, self.max_df)
        )
        if most < least:
            raise ParameterError(
                f"max_df={self.max_df} allows fewer of the {n_documents:g} documents "
                f"than min_df={self.min_df} asks for."
            )
        return (document_frequency >= least) & (document_frequency <= most)

    def fitted_to(self, words: Vocabulary | Sequence[str]) -> Self:
        """A fitted copy whose columns are exactly these words."""
        fitted = copy.copy(self)
        words = words.to_list() if isinstance(words, Vocabulary) else words
        fitted.vocabulary_ = {str(word): column for column, word in enumerate(words)}
        return fitted

    def check_parameters(self) -> None:
        """Raise `ParameterError` for an invalid option, before any text is read."""
        for name in ("lowercase", "binary"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise ParameterError(f"{name} must be True or False, not {value!r}.")
        for name in ("min_df", "max_df"):
            value = getattr(self, name)
            is_count = isinstance(value, Integral) and int(value) >= 1
            is_share = isinstance(value, float | np.floating) and 0 <= value <= 1
            if not (is_count or is_share):
                raise ParameterError(f"{name} must be a count from 1 or a share in [0, 1], not {value!r}.")
        sizes: Any = self.ngram_range
        is_pair = isinstance(sizes, tuple | list) and [isinstance(n, Integral) for n in sizes] == [True, True]
        if not (is_pair and 1 <= sizes[0] <= sizes[1]):
            raise ParameterError(f"ngram_range must be (shortest, longest), such as (1, 2), not {sizes!r}.")
        self.get_stop_words()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "vocabulary_") or self.vocabulary is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _known_columns(self) -> dict[str, int] | None:
        if not hasattr(self, "vocabulary_") and self.vocabulary is not None:
            self.vocabulary_ = _checked_vocabulary(self.vocabulary)
        return getattr(self, "vocabulary_", None)

    def _count(self, texts: pl.Series) -> tuple[csr_array, pl.Series]:
        self.check_parameters()
        X, terms = count_terms(
            texts.fill_null(""),
            lowercase=self.lowercase,
            stop_words=self.get_stop_words() or (),
            ngram_range=self.ngram_range,
        )
        X.data = np.ones(X.nnz, np.int64) if self.binary else X.data.astype(np.int64, copy=False)
        return X, terms

    def _learn(self, documents: Any, *, keep_counts: bool) -> list[csr_array] | None:
        """Set the vocabulary. Returns the counts that were kept, or None if no text had to be read."""
        self.check_parameters()
        if self.vocabulary is not None:
            self.vocabulary_ = _checked_vocabulary(self.vocabulary)
            return None

        terms, frequency = pl.Series(dtype=pl.String), np.zeros(0, np.int64)
        n_documents, counted = 0, []
        for texts in chunks(documents):
            X, own_terms = self._count(texts)
            terms, places = union(terms, own_terms)
            frequency = np.pad(frequency, (0, len(terms) - len(frequency)))
            frequency[places] += np.bincount(X.indices, minlength=len(places))
            n_documents += len(texts)
            if keep_counts:
                counted.append((X, places))
        if not len(terms):
            raise DataError("The vocabulary is empty: the documents hold no words, or only stop words.")

        order = terms.arg_sort().to_numpy()
        order = order[self.within_limits(frequency, n_documents)[order]]
        if not len(order):
            raise DataError("No word is within the limits. Lower min_df or raise max_df.")
        self.vocabulary_ = {term: column for column, term in enumerate(terms.gather(order).to_list())}
        columns = np.full(len(terms), -1)
        columns[order] = np.arange(len(order))
        return [moved(X, columns[places], len(order)) for X, places in counted]


def _all_strings(words: Iterable[object]) -> bool:
    return all(isinstance(word, str) for word in words)


def _checked_vocabulary(vocabulary: Any) -> dict[str, int]:
    if isinstance(vocabulary, str) or not isinstance(vocabulary, Iterable):
        raise ParameterError(f"vocabulary must be a list of terms or a mapping, not {vocabulary!r:.60}.")
    terms = list(vocabulary)
    if not terms or not _all_strings(terms):
        raise ParameterError("vocabulary must hold at least one term, and only strings.")
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(terms))):
            raise ParameterError(f"vocabulary must use each column from 0 to {len(terms) - 1} once.")
        return {str(term): int(column) for term, column in vocabulary.items()}
    if isinstance(vocabulary, set | frozenset):
        terms.sort()
    columns = {str(term): column for column, term in enumerate(terms)}
    if len(columns) < len(terms):
        repeated = next(term for column, term in enumerate(terms) if columns[term] != column)
        raise ParameterError(f"vocabulary holds {repeated!r} more than once.")
    return columns


def _stacked(blocks: list[csr_array]) -> csr_matrix:
    # A csr_matrix, not an array, because that is what code written for CountVectorizer expects.
    return csr_matrix(vstack(blocks, format="csr"))
