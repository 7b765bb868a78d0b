"""Documents as counts of words, or as their tf-idf weights."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._errors import DataError
from .characters import LATEST_RULES
from .counting import Terms, count_terms, width_of
from .documents import chunks
from .learning import learn
from .options import check_columns, checked_dtype, checked_splitter, checked_stop_words, checked_vocabulary
from .rows import Placed, assembled
from .splitter import Analyzer, Splitter
from .vocabulary import Vocabulary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

Documents = Iterable[str | bytes]
HASH_PREFIX = "hash"
_splitting_options = operator.attrgetter(
    "lowercase", "stop_words", "ngram_range", "analyzer", "token_pattern", "tokenizer", "strip_accents", "binary"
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
        `CountVectorizer`'s default gives its words for all text, uncomposed.
    tokenizer : callable or None, default=None
        A function from a lowercased document to its words, in place of the rules above.
    strip_accents : "unicode", "ascii", callable or None, default=None
        Take accents off letters. "ascii" also drops every character that has no ASCII form.
    dtype : "float32", "float64", "int64" or None, default=None
        Of the output. None gives int64 counts and float64 weights. PCA is about twice as fast on float32.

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
        dtype: DTypeLike | None = None,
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
        self.dtype = dtype

    def fit(self, raw_documents: Documents, y: object = None) -> Self:
        """Learn the vocabulary and its weights, holding only a chunk of the documents at a time.

        Parameters
        ----------
        raw_documents : iterable of str
            A list, a generator, or a NumPy, pandas, polars or Arrow column. Bytes are read as UTF-8.
        y : ignored
        """
        learn(self, raw_documents, keep_counts=False)
        return self

    def fit_transform(self, raw_documents: Documents, y: object = None) -> csr_matrix:
        """As `fit` and then `transform`, but the documents are read only once.

        Parameters
        ----------
        raw_documents : iterable of str
        y : ignored
        """
        return self._matrix(learn(self, raw_documents, keep_counts=True))

    def transform(self, raw_documents: Documents) -> csr_matrix:
        """A CSR matrix with a row of counts or weights for each document. Unknown words are ignored.

        Parameters
        ----------
        raw_documents : iterable of str
        """
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        splitter, columns = self._splitter(), self._columns()
        every_chunk = chunks(raw_documents, callable(self.analyzer))
        shares = (share for chunk in every_chunk for share in count_terms(chunk, splitter, columns))
        return self._matrix([(rows, None) for share in shares for rows in share.blocks])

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
        hashed = (f"{HASH_PREFIX}{column}" for column in range(self._width()))
        return np.fromiter(columns.to_list() if isinstance(columns, Vocabulary) else hashed, object, self._width())

    def as_sklearn(self) -> BaseEstimator:
        """A fitted scikit-learn object with the same output, which can be served without this library.

        Returns
        -------
        CountVectorizer, TfidfVectorizer, HashingVectorizer, or a Pipeline of that and a TfidfTransformer
        """
        from .exporting import as_sklearn

        check_is_fitted(self)
        return as_sklearn(self)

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

    def _checked_afresh(self) -> Splitter:
        """Raises `ParameterError` for an invalid option."""
        check_columns(self)
        self._checked = _splitting_options(self), checked_splitter(self, self._word_rules)
        return self._checked[1]

    def _splitter(self) -> Splitter:
        """Checking the options takes a good part of the time for one document, so a fit remembers that it has."""
        if self._checked is not None and all(map(operator.is_, self._checked[0], _splitting_options(self))):
            return self._checked[1]
        return checked_splitter(self, self._word_rules)

    def _columns(self) -> Terms:
        if self.n_features is not None:
            check_columns(self)
            return int(self.n_features)
        if self._words is None and self.vocabulary is not None:
            self._words = checked_vocabulary(self.vocabulary, self._splitter())
        return self._words

    def _width(self) -> int:
        return width_of(self._columns())

    def _matrix(self, placed: Placed, kind: type = csr_matrix) -> csr_matrix:
        """Plain counts as this fitted vectorizer gives them."""
        weighted = (lambda rows: rows.as_tfidf(self.idf_, self.sublinear_tf)) if self.tfidf else None
        return assembled(placed, weighted, checked_dtype(self)).matrix(self._width(), kind)
