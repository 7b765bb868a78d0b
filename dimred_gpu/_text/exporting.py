"""A fitted `BagOfWords` as objects of scikit-learn and the standard library alone."""

from __future__ import annotations

import unicodedata
from functools import partial
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

from .._errors import Option, ParameterError
from .characters import PLAIN_PATTERN, any_script_pattern
from .options import checked_dtype
from .splitter import Splitter

if TYPE_CHECKING:
    from .bag_of_words import BagOfWords


def as_sklearn(bag: BagOfWords) -> BaseEstimator:
    options = _options(bag._splitter()) | {"dtype": checked_dtype(bag)}
    if bag.n_features is not None:
        hasher = HashingVectorizer(n_features=bag.n_features, alternate_sign=False, norm=None, **options)
        if not bag.tfidf:
            return hasher
        weights = TfidfTransformer(sublinear_tf=bag.sublinear_tf)
        weights.idf_ = bag.idf_.copy()
        return make_pipeline(hasher, weights)
    options["vocabulary"] = vocabulary = dict(bag.vocabulary_)
    peer = TfidfVectorizer(sublinear_tf=bag.sublinear_tf, **options) if bag.tfidf else CountVectorizer(**options)
    peer.vocabulary_, peer.fixed_vocabulary_ = vocabulary, True
    if bag.tfidf:
        peer.idf_ = bag.idf_.copy()
    return peer


def _options(splitter: Splitter) -> dict[str, object]:
    rules, lowercase, strip_accents = splitter.characters
    options: dict[str, object] = {"analyzer": splitter.analyzer, "binary": splitter.binary}
    if callable(splitter.analyzer):
        return options
    if rules >= 2 and callable(strip_accents):
        raise ParameterError(
            "scikit-learn cannot both compose the text and call your ", Option("strip_accents"), " function. Use ",
            Option("strip_accents", "unicode"), ", or its own words with ", Option("token_pattern", PLAIN_PATTERN), ".",
        )  # fmt: skip
    if rules >= 2:  # it calls this just after lowercasing; and taking accents off undoes any composing
        strip_accents = strip_accents or partial(unicodedata.normalize, "NFC")
    if splitter.tokenizer is not None:
        options |= {"tokenizer": splitter.tokenizer, "token_pattern": None}
    elif splitter.analyzer == "word":
        options["token_pattern"] = splitter.token_pattern or (any_script_pattern() if rules >= 2 else PLAIN_PATTERN)
    return options | {
        "lowercase": lowercase,
        "strip_accents": strip_accents,
        "stop_words": sorted(splitter.stop_words) or None,
        "ngram_range": splitter.ngram_range,
    }
