"""Checks of the options of `BagOfWords`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from .._errors import Option, ParameterError
from .._parameters import is_among, is_count, require, require_flag
from .characters import PLAIN_PATTERN, Characters
from .splitter import Splitter
from .vocabulary import Vocabulary

if TYPE_CHECKING:
    from .bag_of_words import BagOfWords

_MOST_COLUMNS = 2**31 - 1
_NO_LIMITS = {"min_df": 1, "max_df": 1.0, "max_features": None}


def checked_splitter(bag: BagOfWords, rules: int) -> Splitter:
    """The options that decide a document's terms."""
    require_flag("lowercase", bag.lowercase)
    require_flag("binary", bag.binary)
    sizes, analyzer, strip, pattern = bag.ngram_range, bag.analyzer, bag.strip_accents, bag.token_pattern
    is_range = isinstance(sizes, tuple | list) and len(sizes) == 2 and is_count(sizes[0], 1)
    require(is_range and is_count(sizes[1], sizes[0]), "ngram_range", sizes, "(shortest, longest), such as (1, 2)")
    is_analyzer = callable(analyzer) or is_among(analyzer, ("word", "char", "char_wb"))
    require(is_analyzer, "analyzer", analyzer, "'word', 'char', 'char_wb' or a function")
    is_stripper = strip is None or callable(strip) or is_among(strip, ("unicode", "ascii"))
    require(is_stripper, "strip_accents", strip, "'unicode', 'ascii', a function or None")
    require(bag.tokenizer is None or callable(bag.tokenizer), "tokenizer", bag.tokenizer, "a function or None")
    if pattern is not None:
        _check_pattern(pattern)
    if analyzer != "word":
        unused = {"stop_words": None, "token_pattern": None, "tokenizer": None}
        _refuse_with(bag, Option("analyzer") if callable(analyzer) else Option("analyzer", analyzer), unused)
    if callable(analyzer):
        _refuse_with(bag, Option("analyzer"), {"ngram_range": (1, 1), "strip_accents": None})
    if bag.tokenizer is not None:
        _refuse_with(bag, Option("tokenizer"), {"token_pattern": None})

    if pattern == PLAIN_PATTERN:
        rules, pattern = 1, None
    stop_words = checked_stop_words(bag.stop_words) or frozenset()
    return Splitter(
        Characters(rules, bool(bag.lowercase), strip),
        _with_composed(stop_words) if rules >= 2 else stop_words,
        (int(sizes[0]), int(sizes[1])),
        analyzer,
        pattern,
        bag.tokenizer,
        bool(bag.binary),
    )


def check_columns(bag: BagOfWords) -> None:
    """The options that decide which terms get a column, and their values."""
    for name in ("tfidf", "sublinear_tf"):
        require_flag(name, getattr(bag, name))
    if bag.sublinear_tf and not bag.tfidf:
        raise ParameterError(Option("sublinear_tf"), " applies only with ", Option("tfidf", True), ".")
    checked_dtype(bag)
    for name in ("min_df", "max_df"):
        value = getattr(bag, name)
        is_share = isinstance(value, float | np.floating) and 0 <= value <= 1
        require(bool(is_share or is_count(value, 1)), name, value, "a count from 1 or a share in [0, 1]")
    require(bag.max_features is None or is_count(bag.max_features, 1), "max_features", bag.max_features, "from 1")
    if (width := bag.n_features) is not None:
        require(
            bool(is_count(width, 1) and width <= _MOST_COLUMNS), "n_features", width, f"from 1 to {_MOST_COLUMNS:,}"
        )
        _refuse_with(bag, Option("n_features"), {"vocabulary": None, **_NO_LIMITS})


def checked_dtype(bag: BagOfWords) -> type:
    allowed = [np.float64, np.float32] if bag.tfidf else [np.int64, np.float64, np.float32]
    if bag.dtype is None:
        return allowed[0]
    with suppress(TypeError):
        if (dtype := np.dtype(bag.dtype).type) in allowed:
            return dtype
    raise ParameterError(Option("dtype"), f" must be 'float32', 'float64' or, for counts, 'int64', not {bag.dtype!r}.")


def _refuse_with(bag: BagOfWords, cause: Option, defaults: Mapping[str, object]) -> None:
    for name, default in defaults.items():
        if not _is_default(getattr(bag, name), default):
            raise ParameterError(Option(name), " cannot be used with ", cause, ". Leave out one of them.")


def _is_default(value: object, default: object) -> bool:
    """A count of 1 is not a share of 1.0."""
    if default is None or value is None:
        return value is default
    return np.array_equal(value, default) and isinstance(value, Integral) == isinstance(default, Integral)  # type: ignore[arg-type]


def _check_pattern(pattern: object) -> None:
    require(isinstance(pattern, str), "token_pattern", pattern, "a regular expression as a string, or None")
    try:
        groups = re.compile(str(pattern)).groups
    except re.error as error:
        raise ParameterError(Option("token_pattern"), f" is not a regular expression: {error}.") from None
    require(groups <= 1, "token_pattern", pattern, "a pattern with at most one capturing group")


def checked_stop_words(words: object) -> frozenset[str] | None:
    if words is None:
        return None
    if isinstance(words, str) and words == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return ENGLISH_STOP_WORDS
    if isinstance(words, str) or not isinstance(words, Collection) or not _all_strings(words):
        raise ParameterError(Option("stop_words"), f" must be 'english', a list of words or None, not {words!r:.60}.")
    return frozenset(words)


@lru_cache(8)
def _with_composed(words: frozenset[str]) -> frozenset[str]:
    return words | {unicodedata.normalize("NFC", word) for word in words}


def checked_vocabulary(vocabulary: object, splitter: Splitter) -> Vocabulary:
    """The terms in the order of their columns, composed if the text will be."""
    name = Option("vocabulary")
    if isinstance(vocabulary, str) or not isinstance(vocabulary, Iterable):
        raise ParameterError(name, f" must be a list of terms or a mapping, not {vocabulary!r:.60}.")
    terms = list(vocabulary)
    if not terms or not _all_strings(terms):
        raise ParameterError(name, " must hold at least one term, and only strings.")
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(terms))):
            raise ParameterError(name, f" must use each column from 0 to {len(terms) - 1} once.")
        terms.sort(key=vocabulary.__getitem__)
    elif isinstance(vocabulary, set | frozenset):
        terms.sort()
    if splitter.characters.rules >= 2 and splitter.characters.strip_accents is None and not callable(splitter.analyzer):
        terms = [unicodedata.normalize("NFC", term) for term in terms]
    columns = {term: column for column, term in enumerate(terms)}
    if len(columns) < len(terms):
        repeated = next(term for column, term in enumerate(terms) if columns[term] != column)
        raise ParameterError(name, f" holds {repeated!r} more than once.")
    return Vocabulary.of(terms)


def _all_strings(words: Iterable[object]) -> bool:
    return all(issubclass(kind, str) for kind in set(map(type, words)))
