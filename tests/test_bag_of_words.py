import pickle
import random
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from dimred_gpu._errors import DataError, ParameterError
from dimred_gpu._text import documents, tokens
from dimred_gpu._text.bag_of_words import BagOfWords
from dimred_gpu._text.vocabulary import positions, union

TEXTS = ["The cat sat on the mat.", "", "A dog, a CAT and\tthe dog's bone", "x y z", "cat"]
FRAGMENTS = [
    *[
        "the",
        "of",
        "ab",
        "Ab",
        "x",
        "_",
        "7",
        "½",
        "ΟΔΟΣ",
        "Σ",
        "İ",
        "ı",
        "ß",
        "ǅ",
        "e\u0301",
        "中文",
        "हिंदी",
    ],
    *[" ", " ", " ", " ", "  ", "\n", "\0", "'", ".", ":", "-", "\xa0", "\xad", "😀", "\ud800", "\ua7cb"],
]


def random_texts(seed, n):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randrange(30))) for _ in range(n)]


def assert_same_counts(ours, theirs):
    assert (ours.format, ours.dtype, ours.shape, ours.nnz) == ("csr", np.int64, theirs.shape, theirs.nnz)
    assert (ours != theirs).nnz == 0


def assert_like_count_vectorizer(texts, **options):
    ours, theirs = BagOfWords(**options), CountVectorizer(**options)
    assert_same_counts(ours.fit_transform(texts), theirs.fit_transform(texts))
    assert ours.vocabulary_ == theirs.vocabulary_
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
    return ours, theirs


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": False},
        {"binary": True},
        {"stop_words": "english"},
        {"stop_words": ["ab", "the"], "ngram_range": (1, 3)},
        {"ngram_range": (2, 2), "binary": True},
        {"ngram_range": (3, 40)},
        {"min_df": 2, "max_df": 0.1},
        {"min_df": 0.02, "max_df": 9},
        {"vocabulary": ["the", "never", "ab", "οδος"]},
        {"vocabulary": {"of": 1, "the": 0}},
        {"vocabulary": {"the", "of", "ab"}},
    ],
    ids=str,
)
@pytest.mark.parametrize("chunk_bytes", [2000, 1 << 24])
def test_matches_count_vectorizer(options, chunk_bytes, monkeypatch):
    monkeypatch.setattr(documents, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(tokens, "_SLICE_BYTES", chunk_bytes // 4)
    ours, theirs = assert_like_count_vectorizer(random_texts(0, 150), **options)
    unseen = random_texts(1, 40)
    assert_same_counts(ours.transform(unseen), theirs.transform(unseen))
    assert clone(ours).fit(random_texts(0, 150)).vocabulary_ == theirs.vocabulary_


def test_every_character_of_unicode():
    characters = [chr(code) for code in range(sys.maxunicode + 1)]
    texts = ["".join(f"a{c}-" for c in characters[i : i + 999]) for i in range(0, len(characters), 999)]
    assert_like_count_vectorizer(texts)


def test_real_messages(data_dir):
    assert_like_count_vectorizer((data_dir / "sms/SMSSpamCollection").read_text("utf-8").split("\n"))


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        iter,
        np.array,
        pd.Series,
        pl.Series,
        lambda texts: pl.Series(texts, dtype=pl.Categorical),
        lambda texts: [text.encode() for text in texts],
    ],
)
def test_containers(container):
    assert_same_counts(BagOfWords().fit_transform(container(TEXTS)), CountVectorizer().fit_transform(TEXTS))


@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2)])
@pytest.mark.parametrize("texts", [[], [""], ["? !", "zebra"]])
def test_documents_without_known_words(texts, ngram_range):
    model = BagOfWords(ngram_range=ngram_range).fit(TEXTS)
    X = model.transform(texts)
    assert (X.shape, X.nnz) == ((len(texts), len(model.vocabulary_)), 0)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one string", "Put it in a list"),
        (["ok", None], "Document 1 is None"),
        (pd.Series(["ok", np.nan]), "Document 1 is nan"),
        (pl.Series(["ok", None]), "Document 1 is None"),
        (pd.DataFrame({"text": TEXTS}), "Pick the column"),
        ([b"\xff"], "not UTF-8"),
        (["a", ""], "vocabulary is empty"),
        (3, "not int"),
    ],
)
def test_bad_documents(texts, message):
    with pytest.raises(DataError, match=message):
        BagOfWords().fit(texts)


@pytest.mark.parametrize(
    "options",
    [
        {"lowercase": "no"},
        {"stop_words": "french"},
        {"ngram_range": (2, 1)},
        {"ngram_range": 2},
        {"min_df": -1},
        {"max_df": 1.5},
        {"min_df": 3, "max_df": 2},
        {"vocabulary": []},
        {"vocabulary": ["cat", "cat"]},
        {"vocabulary": {"cat": 1}},
    ],
    ids=str,
)
def test_bad_parameters(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        BagOfWords(**options).fit(TEXTS)


def test_scikit_learn_conventions():
    with pytest.raises(NotFittedError):
        BagOfWords().transform(TEXTS)
    pipeline = make_pipeline(BagOfWords(), MultinomialNB()).fit(["cat purrs", "dog barks"], ["c", "d"])
    assert list(pickle.loads(pickle.dumps(pipeline)).predict(["my dog", "my cat"])) == ["d", "c"]
    assert [list(row) for row in pipeline[0].inverse_transform([[1, 0, 2, 0], [0] * 4])] == [
        ["barks", "dog"],
        [],
    ]
    assert BagOfWords().fit(TEXTS).fit(["only this"]).vocabulary_ == {"only": 0, "this": 1}


def test_a_block_names_its_own_columns_until_fitted():
    texts = pl.Series(["bb aa bb", None, "cc AA"])
    unfitted = BagOfWords(min_df=2)
    X, words = unfitted.count_block(texts)
    assert dict(zip(words, X.toarray().T.tolist(), strict=True)) == {
        "aa": [1, 0, 1],
        "bb": [2, 0, 0],
        "cc": [0, 0, 1],
    }
    X, words = unfitted.fitted_to(["cc", "zz", "bb"]).count_block(texts)
    assert (X.toarray().tolist(), words) == ([[0, 0, 2], [0, 0, 0], [1, 0, 0]], None)
    assert not hasattr(unfitted, "vocabulary_")


def test_vocabularies_merge_in_place():
    first, second = pl.Series(["b", "a"]), pl.Series(["d", "a", "c"])
    words, places = union(first, second)
    assert (words.to_list(), places.tolist()) == (["b", "a", "d", "c"], [2, 1, 3])
    assert positions(second, first).tolist() == [-1, 1, -1]
