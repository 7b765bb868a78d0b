"""A `BagOfWords` as plain values: for model files, and to tell whether two of them count alike."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np

from .._errors import DataError, Option, ParameterError
from .bag_of_words import BagOfWords
from .characters import LATEST_RULES
from .vocabulary import Vocabulary


def fields_of(bag: BagOfWords) -> dict[str, Any]:
    options = {name: v.item() if isinstance(v, np.generic) else v for name, v in bag.get_params(False).items()}
    options["dtype"] = None if bag.dtype is None else np.dtype(bag.dtype).name
    if code := [name for name, value in options.items() if callable(value)]:
        raise ParameterError("A model file holds no code, but ", Option(code[0]), " is a function. Use pickle.")
    options["ngram_range"] = [int(n) for n in bag.ngram_range]
    if not isinstance(bag.stop_words, str | None):
        options["stop_words"] = sorted(bag.stop_words)
    if bag.vocabulary is not None:
        options["vocabulary"] = list(bag.vocabulary_)
    words = columns if isinstance(columns := bag._columns(), Vocabulary) else None
    idf = bag.idf_ if bag.tfidf else None
    return {"options": options, "words": words, "word_rules": bag._word_rules, "idf": idf}


def from_fields(fields: Mapping[str, Any]) -> BagOfWords:
    if fields["word_rules"] not in range(1, LATEST_RULES + 1):
        raise DataError("The model splits words by rules that this version does not have. Upgrade dimred-gpu.")
    options = fields["options"]
    bag = BagOfWords(**options | {"ngram_range": tuple(options["ngram_range"])})
    bag._word_rules, bag._words = fields["word_rules"], fields["words"]
    bag._checked_afresh()
    if bag.tfidf:
        bag.idf_ = fields["idf"]
    if not bag._width() or (bag.tfidf and bag.idf_.shape != (bag._width(),)):
        raise ValueError("The words or their weights are missing.")
    return bag


def counting_of(bag: BagOfWords) -> dict[str, object]:
    """How texts become values. Columns of one name mean the same wherever this is equal."""
    splitter = bag._splitter()
    code = {"strip_accents": bag.strip_accents} | {
        name: getattr(splitter, name) for name in ("analyzer", "token_pattern", "tokenizer")
    }
    return {
        "word rules": splitter.characters.rules,
        "lowercase": splitter.characters.lowercase,
        "stop_words": sorted(splitter.stop_words),
        "ngram_range": splitter.ngram_range,
        **{name: _fingerprint(value) if callable(value) else value for name, value in code.items()},
        **{name: bool(getattr(bag, name)) for name in ("binary", "tfidf", "sublinear_tf")},
        "n_features": None if bag.n_features is None else int(bag.n_features),
    }


def fingerprint_of(bag: BagOfWords) -> str:
    """Changes with anything that would change its output."""
    limits = bag.min_df, bag.max_df, bag.max_features, bag.dtype
    return joblib.hash((ascii((counting_of(bag), limits)), bag._columns(), getattr(bag, "idf_", None)))


def _fingerprint(function: object) -> str:
    """Equal for the same function in another process, if it can be pickled, and otherwise only in this one."""
    try:
        return f"{getattr(function, '__name__', type(function).__name__)} {joblib.hash(function)}"
    except (pickle.PicklingError, AttributeError, TypeError):
        return repr(function)
