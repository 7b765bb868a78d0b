"""Documents as counts of words, or as their tf-idf weights."""

from __future__ import annotations

import copy
import operator
import pickle
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import joblib
import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._backend import share_out
from .._errors import DataError, Option, ParameterError
from .characters import LATEST_RULES
from .counting import Columns, Counted, count_terms
from .documents import Slice, arrow_slices, chunks
from .frequencies import Frequencies
from .options import check_columns, checked_splitter, checked_stop_words, checked_vocabulary, has_limits
from .rows import CountRows
from .splitter import Analyzer, Splitter
from .vocabulary import WORK_PER_WORD, Vocabulary

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import ArrayLike

Documents = Iterable[str | bytes]
_Placed = list[tuple[CountRows, np.ndarray | None]]
"""Blocks of counts, each with where its columns go, or None if they stay."""
_splitting_options = operator.attrgetter(
    "lowercase", "stop_words", "ngram_range", "analyzer", "token_pattern", "tokenizer", "strip_accents"
)


class BagOfWords(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn documents in any language into counts of words, or tf-idf weights.

    A word is a run of two or more letters, digits or underscores, with their combining marks, after the text has been
    composed (NFC). Scripts that are written without spaces, such as Chinese, Japanese and Thai, give overlapping pairs
    of characters. For all other text the columns and values are those of scikit-learn's `CountVectorizer`,
    `TfidfVectorizer` or `HashingVectorizer(alternate_sign=False, norm=None)`.

    Parameters
    ----------
    lowercase : bool, default=True
        Whether to lowercase the text first.
    stop_words : "english", collection of str or None, default=None
        Words to take out, before n-grams are formed.
    ngram_range : (int, int), default=(1, 1)
        The shortest and longest runs of words, or of characters, to count.
    min_df, max_df : int or float, default=1 and 1.0
        Keep terms that occur in at least and at most this many documents. A float is a share of them.
    max_features : int or None, default=None
        Of those, keep only this many, with the highest total counts.
    binary : bool, default=False
        Whether to give 1 in place of every count above zero.
    vocabulary : mapping, iterable of str or None, default=None
        Fixed terms, or a mapping from terms to columns. `min_df`, `max_df` and `max_features` then do not apply.
    tfidf : bool, default=False
        Whether to multiply counts by `idf_`, and scale each row to a length of one.
    sublinear_tf : bool, default=False
        With `tfidf`, whether to use 1 + log(count) in place of the count.
    n_features : int or None, default=None
        Hash the terms into this many columns, named "hash0", "hash1" and so on, and keep no vocabulary.
    analyzer : "word", "char", "char_wb" or callable, default="word"
        Count words, characters, or characters within words. A function takes a raw document and gives its terms.
    token_pattern : str or None, default=None
        A regular expression for a word, in place of the rules above. If it has a group, that is the word.
    tokenizer : callable or None, default=None
        A function from a lowercased document to its words, in place of the rules above.
    strip_accents : "unicode", "ascii", callable or None, default=None
        Take accents off letters. "ascii" also drops every character that has no ASCII form.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term. A learnt vocabulary is in sorted order. There is none with `n_features`.
    idf_ : ndarray of shape (n_columns,)
        With `tfidf`: 1 + log((1 + documents) / (1 + documents that hold the term)).

    Examples
    --------
    >>> from dimred_gpu import BagOfWords
    >>> words = BagOfWords(stop_words="english")
    >>> words.fit_transform(["The cat sat.", "A cat, a dog, a cat.", "小黑猫"]).toarray()
    array([[1, 0, 1, 0, 0],
           [2, 1, 0, 0, 0],
           [0, 0, 0, 1, 1]])
    >>> words.get_feature_names_out().tolist()
    ['cat', 'dog', 'sat', '小黑', '黑猫']
    """

    idf_: np.ndarray
    _words: Vocabulary | None = None
    _word_rules = LATEST_RULES
    _checked: tuple[tuple[object, ...], Splitter] | None = None

    def __init__(
        self,
        *,
        lowercase: bool = True,
        stop_words: str | Collection[str] | None = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        binary: bool = False,
        vocabulary: Mapping[str, int] | Iterable[str] | None = None,
        tfidf: bool = False,
        sublinear_tf: bool = False,
        n_features: int | None = None,
        analyzer: str | Analyzer = "word",
        token_pattern: str | None = None,
        tokenizer: Analyzer | None = None,
        strip_accents: str | Callable[[str], str] | None = None,
    ) -> None:
        self.lowercase = lowercase
        self.stop_words = stop_words
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.binary = binary
        self.vocabulary = vocabulary
        self.tfidf = tfidf
        self.sublinear_tf = sublinear_tf
        self.n_features = n_features
        self.analyzer = analyzer
        self.token_pattern = token_pattern
        self.tokenizer = tokenizer
        self.strip_accents = strip_accents

    def fit(self, raw_documents: Documents, y: object = None) -> Self:
        """Learn the vocabulary and its weights, holding only a chunk of the documents at a time.

        Parameters
        ----------
        raw_documents : iterable of str
            A list, a generator, or a NumPy, pandas, polars or Arrow column. Bytes are read as UTF-8.
        y : ignored
        """
        self._learn(raw_documents, keep_counts=False)
        return self

    def fit_transform(self, raw_documents: Documents, y: object = None) -> csr_matrix:
        """As `fit` and then `transform`, but the documents are read only once.

        Parameters
        ----------
        raw_documents : iterable of str
        y : ignored
        """
        return csr_matrix(*self._finished(self._learn(raw_documents, keep_counts=True), self._width()))

    def transform(self, raw_documents: Documents) -> csr_matrix:
        """A CSR matrix with a row for each document: int64 counts, or float64 weights. Unknown words are ignored.

        Parameters
        ----------
        raw_documents : iterable of str
        """
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        splitter, columns = self._splitter(), self._columns()
        every_chunk = chunks(raw_documents, callable(self.analyzer))
        shares = (share for chunk in every_chunk for share in self._count(chunk, splitter, columns))
        return csr_matrix(*self._finished([(rows, None) for share in shares for rows in share.blocks], self._width()))

    def inverse_transform(self, X: ArrayLike | csr_matrix) -> list[np.ndarray]:
        """The terms that are present in each row.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_columns)
        """
        terms = self.get_feature_names_out()
        present = csr_array(csr_array(X) != 0).sorted_indices()
        if present.shape[1] != len(terms):
            raise DataError(f"X has {present.shape[1]} columns, but the vocabulary has {len(terms)} terms.")
        return np.split(terms[present.indices], present.indptr[1:])[:-1]

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The term of each column.

        Parameters
        ----------
        input_features : ignored
        """
        if (columns := self._columns()) is None:
            check_is_fitted(self)
        names = columns.to_list() if isinstance(columns, Vocabulary) else map("hash{}".format, range(self._width()))
        return np.fromiter(names, object, self._width())

    def get_stop_words(self) -> frozenset[str] | None:
        """The words that are taken out."""
        return checked_stop_words(self.stop_words)

    @property
    def vocabulary_(self) -> dict[str, int]:
        # Made when first asked for: with millions of terms that takes longer than the fit.
        if not isinstance(words := self._columns(), Vocabulary):
            raise AttributeError("There is no vocabulary_ before a fit, or with n_features.")
        return words.as_dict

    @property
    def fixed_vocabulary_(self) -> bool:
        """Whether the vocabulary was given, not learnt."""
        check_is_fitted(self)
        return self.vocabulary is not None

    def __sklearn_is_fitted__(self) -> bool:
        if self.tfidf:
            return hasattr(self, "idf_")
        return self._words is not None or self.vocabulary is not None or self.n_features is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    # What follows serves the rest of the library.

    def check_parameters(self) -> None:
        """Raise `ParameterError` for an invalid option, before any text is read."""
        check_columns(self)
        self._splitter()

    def count_texts(self, texts: pa.Array | pa.ChunkedArray) -> tuple[csr_array, Vocabulary | None]:
        """One batch of a file, in which a null is an empty document. Safe to call from several threads.

        Once fitted, this is `transform`. Before that it gives plain counts and, unless the columns are fixed, the
        batch's own terms that name them.
        """
        columns = self._columns()
        # Python would need a dictionary of the whole vocabulary, however few the texts.
        indexing = WORK_PER_WORD * len(columns) if isinstance(columns, Vocabulary) else 0
        words, placed = None, []
        for share in self._count(arrow_slices(texts), self._splitter(), columns, indexing):
            words, places = _united(words, share.words)
            placed += [(rows, places) for rows in share.blocks]
        return csr_array(*self._finished(placed, self._width() if words is None else len(words))), words

    def weighted(self, counts: csr_array) -> csr_array:
        """Plain counts, in this fitted vectorizer's columns, as `transform` would give them."""
        return self._weighted(CountRows.of(counts)).matrix(counts.shape[1]) if self.tfidf else counts

    def within_limits(self, document_frequency: np.ndarray, n_documents: float) -> np.ndarray:
        """A mask of the terms that pass `min_df` and `max_df`."""
        least, most = (
            limit if isinstance(limit, Integral) else limit * n_documents for limit in (self.min_df, self.max_df)
        )
        if most < least:
            allows = f" allows fewer of the {n_documents:,.0f} documents than "
            raise ParameterError(Option("max_df", self.max_df), allows, Option("min_df", self.min_df), " asks for.")
        return (document_frequency >= least) & (document_frequency <= most)

    def fitted_to(self, words: Vocabulary | Iterable[str]) -> Self:
        """A copy whose columns are exactly these words."""
        fitted = copy.copy(self)
        fitted._checked = _splitting_options(self), self._splitter()
        if self.n_features is None:
            fitted._words = words if isinstance(words, Vocabulary) else Vocabulary.of(map(str, words))
        return fitted

    def fitted_from(self, words: Vocabulary | None, frequencies: Frequencies) -> Self:
        """A copy as fitted on a corpus in which these words, or else the fixed columns, had these frequencies."""
        fitted = copy.copy(self)
        fitted._adopt(words, frequencies)
        return fitted

    def splitting(self) -> dict[str, Any]:
        """How texts become values, as JSON. Columns of one name mean the same wherever this is equal."""
        characters, stop_words, sizes, *others = self._splitter()
        code = zip(
            ("strip_accents", "analyzer", "token_pattern", "tokenizer"), [self.strip_accents, *others], strict=True
        )
        return {
            "word_rules": characters.rules,
            "lowercase": characters.lowercase,
            "stop_words": sorted(stop_words),
            "ngram_range": list(sizes),
            **{name: _fingerprint(value) if callable(value) else value for name, value in code},
            **{name: bool(getattr(self, name)) for name in ("binary", "tfidf", "sublinear_tf")},
            "n_features": None if self.n_features is None else int(self.n_features),
        }

    def _fields(self) -> dict[str, Any]:
        """What a model file holds: JSON values, and arrays at the top level."""
        options = {name: v.item() if isinstance(v, np.generic) else v for name, v in self.get_params(False).items()}
        if code := [name for name, value in options.items() if callable(value)]:
            raise ParameterError("A model file holds no code, but ", Option(code[0]), " is a function. Use pickle.")
        options["ngram_range"] = [int(n) for n in self.ngram_range]
        if not isinstance(self.stop_words, str | None):
            options["stop_words"] = sorted(self.stop_words)
        words = self.get_feature_names_out() if isinstance(self._columns(), Vocabulary) else None
        if self.vocabulary is not None:
            options["vocabulary"] = list(self.vocabulary_)
        return {"options": options, "words": words, "word_rules": self._word_rules, "idf": getattr(self, "idf_", None)}

    @classmethod
    def _from_fields(cls, fields: Mapping[str, Any]) -> Self:
        options = fields["options"]
        vectorizer = cls(**options | {"ngram_range": tuple(options["ngram_range"])})
        if fields["word_rules"] not in range(1, LATEST_RULES + 1):
            raise DataError("The model splits words by rules that this version does not have. Upgrade dimred-gpu.")
        vectorizer._word_rules = fields["word_rules"]
        vectorizer.check_parameters()
        if fields["words"] is not None:
            vectorizer = vectorizer.fitted_to(fields["words"])
        if (idf := fields.get("idf")) is not None:
            if idf.shape != (vectorizer._width(),):
                raise ValueError("The weights do not match the words.")
            vectorizer.idf_ = idf
        return vectorizer

    def _splitter(self) -> Splitter:
        """Checking the options takes a good part of the time for one document, so a fit remembers that it has."""
        if self._checked is not None and all(map(operator.is_, self._checked[0], _splitting_options(self))):
            return self._checked[1]
        return checked_splitter(self, self._word_rules)

    def _columns(self) -> Columns:
        if self.n_features is not None:
            check_columns(self)
            return int(self.n_features)
        if self._words is None and self.vocabulary is not None:
            self._words = checked_vocabulary(self.vocabulary, self._splitter())
        return self._words

    def _width(self) -> int:
        columns = self._columns()
        return len(columns) if isinstance(columns, Vocabulary) else columns or 0

    def _count(self, slices: list[Slice], splitter: Splitter, columns: Columns, other_work: int = 0) -> list[Counted]:
        shares = count_terms(slices, splitter, columns, other_work)
        if self.binary:
            for share in shares:
                for rows in share.blocks:
                    rows.data.fill(1)
        return shares

    def _learn(self, documents: Documents, *, keep_counts: bool) -> _Placed:
        self._checked = None
        self.check_parameters()
        splitter = self._splitter()
        fixed = None if self.vocabulary is None else checked_vocabulary(self.vocabulary, splitter)
        columns = fixed or self.n_features
        is_tallied = self.tfidf or (columns is None and has_limits(self))

        words, frequencies, counted = None, None, []
        must_read = keep_counts or is_tallied or columns is None
        for chunk in chunks(documents, callable(self.analyzer)) if must_read else ():
            for share in self._count(chunk, splitter, columns):
                words, places = _united(words, share.words)
                if is_tallied:
                    width = len(share.words) if share.words is not None else len(fixed or ()) or self._width()
                    frequencies = _added(frequencies, Frequencies.of(share.blocks, width), places, words)
                if keep_counts:
                    counted.append((share.blocks, places))
        self._words = fixed or self._words
        targets = self._adopt(words, frequencies)
        moves = [targets if places is None or targets is None else targets.take(places) for _, places in counted]
        return [(rows, move) for (blocks, _), move in zip(counted, moves, strict=True) for rows in blocks]

    def _adopt(self, words: Vocabulary | None, frequencies: Frequencies | None) -> np.ndarray | None:
        """Choose the columns from among the words, and weigh them. Returns each word's column, or -1."""
        self._checked = _splitting_options(self), self._splitter()
        targets = None
        if words is not None:
            if not len(words):
                raise DataError("The vocabulary is empty: the documents hold no words, or only stop words.")
            order = words.sorted_order()
            order = order if frequencies is None else self._most_wanted(order, frequencies)
            self._words, targets = words.take(order), np.full(len(words), -1, np.int32)
            targets[order] = np.arange(len(order), dtype=np.int32)
        vars(self).pop("idf_", None)
        if self.tfidf and frequencies is not None:
            self.idf_ = frequencies.idf() if words is None else frequencies.idf()[order]
        return targets

    def _most_wanted(self, order: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        occurs = frequencies.by_document[order]
        order = order[self.within_limits(occurs, frequencies.documents) & (occurs > 0)]
        if not len(order):
            raise DataError(
                "No word is within the limits. Lower ", Option("min_df"), " or raise ", Option("max_df"), "."
            )
        if self.max_features is not None and self.max_features < len(order):
            # The same sort of the same type as scikit-learn's, so that ties fall the same way.
            totals = frequencies.total[order].astype(np.float64 if self.tfidf else np.int64)
            order = order[np.sort(np.argsort(-totals)[: self.max_features])]
        return order

    def _weighted(self, rows: CountRows) -> CountRows:
        return rows.as_tfidf(self.idf_, self.sublinear_tf)

    def _finished(self, placed: _Placed, width: int) -> tuple[tuple[np.ndarray, ...], tuple[int, int]]:
        """The arrays and the shape of the CSR matrix of all the blocks. It frees them as it goes."""
        is_weighted = self.tfidf and hasattr(self, "idf_")

        def finish(start: int, stop: int) -> None:
            for block in range(start, stop):
                rows, targets = placed[block]
                rows = rows if targets is None else rows.moved(targets)
                placed[block] = self._weighted(rows) if is_weighted else rows, None

        if is_weighted or placed[-1][1] is not None:
            share_out(finish, len(placed), len(placed) / 8)
        whole = CountRows.stacked([rows for rows, _ in placed], np.float64 if is_weighted else np.int64)
        return tuple(whole), (len(whole.indptr) - 1, width)


def _united(words: Vocabulary | None, more: Vocabulary | None) -> tuple[Vocabulary | None, np.ndarray | None]:
    """The words of both, and where the second's are among them, or None if they stay where they are."""
    if words is None or more is None:
        return more, None
    words, places = words.union(more)
    return words, places.astype(np.int32)


def _added(
    earlier: Frequencies | None, more: Frequencies, places: np.ndarray | None, words: Vocabulary | None
) -> Frequencies:
    if earlier is None:
        return more
    if places is not None and words is not None:
        earlier = earlier.reindexed(np.arange(len(earlier.total)), len(words))
        more = more.reindexed(places, len(words))
    return earlier.merge(more)


def _fingerprint(function: object) -> str:
    """Equal for the same function in another process, if it can be pickled, and otherwise only in this one."""
    try:
        return f"{getattr(function, '__name__', type(function).__name__)} {joblib.hash(function)}"
    except (pickle.PicklingError, AttributeError, TypeError):
        return repr(function)
