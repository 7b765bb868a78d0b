import multiprocessing
import pickle
import random
import subprocess
import sys
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from dimred_gpu import BagOfWords, DataError, ParameterError
from dimred_gpu._text import counting, documents, frequencies, vocabulary
from dimred_gpu._text.storing import fields_of, from_fields

TEXTS = ["The cat sat on the mat.", "", "A dog, a CAT and\tthe dog's bone", "x y z", "cat"]
LETTERS = ["the", "of", "ab", "Ab", "x", "_", "7", "½", "ΟΔΟΣ", "Σ", "ı", "ß", "ǅ", "É", "Ⱥ", "Жук", "한글", "𐐀", "™"]
GAPS = [" ", " ", " ", " ", "  ", "\n", "\0", "'", ".", ":", "-", "\xa0", "\xad", "😀", "❤\ufe0f", "\ud800", "\ua7cb"]
COMMON = [*LETTERS, "abcdefghijklmnopq", *GAPS]
# Where the words are not CountVectorizer's: marks, decomposed letters and scripts without spaces.
SPECIAL = ["İ", "e\u0301", "\u0323", "\u212b", "\u1112\u1161", "हिंदी", "中", "文字", "𠀀", "カ\u3099", "น้ำ", "๓"]


def random_texts(seed, n, fragments=COMMON):
    rng = random.Random(seed)
    return ["".join(rng.choices(fragments, k=rng.randrange(30))) for _ in range(n)]


def take_route(route, monkeypatch):
    for module in (counting, frequencies, vocabulary):
        monkeypatch.setattr(module, "worth_loading", lambda size: route != "python")
    if route == "compiled in pieces":
        monkeypatch.setattr(documents, "SLICE_BYTES", 100)
        monkeypatch.setattr(documents, "CHUNK_BYTES", 3000)
        monkeypatch.setattr(documents, "_STEP", 3)


@pytest.fixture(params=["python", "compiled", "compiled in pieces"])
def route(request, monkeypatch):
    take_route(request.param, monkeypatch)


def with_first_rules(**options):
    return BagOfWords(token_pattern=CountVectorizer().token_pattern, **options)


def terms_of(text, **options):
    bag = BagOfWords(**options)
    counts = bag.fit_transform([text]).toarray()[0]
    return Counter(dict(zip(bag.get_feature_names_out(), counts, strict=True)))


def assert_same_counts(ours, theirs):
    assert ours.indices.dtype == ours.indptr.dtype
    ours.check_format()
    assert (ours.format, ours.dtype, ours.shape, ours.nnz) == ("csr", np.int64, theirs.shape, theirs.nnz)
    assert (ours != theirs).nnz == 0


def assert_like_count_vectorizer(texts, make=BagOfWords, **options):
    ours = make(**options)
    theirs = CountVectorizer(**options | ({"token_pattern": None} if "tokenizer" in options else {}))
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
        {"max_df": 1},
        {"max_features": 50, "max_df": 0.1},
        {"max_features": 20, "binary": True},
        {"vocabulary": ["the", "never", "ab", "οδος"]},
        {"vocabulary": {"of": 1, "the": 0}},
        pytest.param({"vocabulary": {"the", "of", "ab"}}, id="a set as the vocabulary"),
        {"strip_accents": "unicode"},
        {"strip_accents": "ascii", "lowercase": False},
        {"strip_accents": str.swapcase},
        {"token_pattern": r"[^ ]+", "ngram_range": (1, 2)},
        {"token_pattern": r"(\w)\w"},
        {"tokenizer": str.split, "stop_words": ["the"]},
        {"analyzer": "char", "ngram_range": (1, 3)},
        {"analyzer": "char_wb", "ngram_range": (2, 5)},
        {"analyzer": str.split},
    ],
    ids=str,
)
def test_matches_count_vectorizer(options, route):
    ours, theirs = assert_like_count_vectorizer(random_texts(0, 150), **options)
    unseen = random_texts(1, 40)
    assert_same_counts(ours.transform(unseen), theirs.transform(unseen))
    assert clone(ours).fit(random_texts(0, 150)).vocabulary_ == theirs.vocabulary_


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sublinear_tf": True, "ngram_range": (1, 2), "min_df": 2},
        {"binary": True, "max_features": 30},
        {"vocabulary": ["the", "never", "ab"]},
    ],
    ids=str,
)
def test_matches_tfidf_vectorizer(options, route):
    ours, theirs = BagOfWords(tfidf=True, **options), TfidfVectorizer(**options)
    with pytest.raises(NotFittedError):
        ours.transform(TEXTS)
    texts, unseen = random_texts(0, 150), random_texts(1, 40)
    np.testing.assert_allclose(ours.fit_transform(texts).toarray(), theirs.fit_transform(texts).toarray(), rtol=1e-14)
    np.testing.assert_allclose(clone(ours).fit(iter(texts)).idf_, theirs.idf_, rtol=1e-15)
    again = from_fields(fields_of(ours))
    np.testing.assert_allclose(again.transform(unseen).toarray(), theirs.transform(unseen).toarray(), rtol=1e-14)


@pytest.mark.parametrize(
    "options",
    [
        {"n_features": 7},
        {"n_features": 2**31 - 1, "ngram_range": (1, 2)},
        {"n_features": 100, "binary": True, "stop_words": "english"},
    ],
    ids=str,
)
def test_matches_hashing_vectorizer(options, route):
    texts = random_texts(0, 150)
    ours = BagOfWords(**options).transform(texts)
    theirs = HashingVectorizer(alternate_sign=False, norm=None, **options).transform(texts)
    assert ours.shape == theirs.shape
    ours.sort_indices()
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_hashed_tfidf(route):
    texts, ours = random_texts(0, 150), BagOfWords(n_features=300, tfidf=True)
    theirs = make_pipeline(HashingVectorizer(n_features=300, alternate_sign=False, norm=None), TfidfTransformer())
    np.testing.assert_allclose(ours.fit_transform(texts).toarray(), theirs.fit_transform(texts).toarray(), rtol=1e-14)
    assert not hasattr(ours, "vocabulary_")
    assert ours.get_feature_names_out()[[0, -1]].tolist() == ["hash0", "hash299"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("हिन्दी भाषा बहुत अच्छी है।", "हिन्दी भाषा बहुत अच्छी है"),
        ("Re\u0301sume\u0301 résumé e\u0301 \u0301ab", "résumé résumé ab"),
        ("كَتَبَ שָׁלוֹם", unicodedata.normalize("NFC", "كَتَبَ שָׁלוֹם")),
        ("这部电影，好！iPhone手机2台", "这部 部电 电影 好 iphone 手机 台"),
        ("東京タワーへ", "東京 京タ タワ ワー ーへ"),
        ("น้ำดี ๒๕", "น้ำ ำดี ๒๕"),
        ("한국어 \u1112\u1161\u11ab\u1100\u1173\u11af", "한국어 한글"),
        ("❤\ufe0flove 1\ufe0f\u20e3", "love"),
    ],
)
def test_words_of_any_script(text, words, route):
    assert terms_of(text) == Counter(words.split())


def test_documents_that_are_already_split():
    assert_like_count_vectorizer([text.split() for text in TEXTS], analyzer=list)


def test_stop_words_and_given_terms_match_in_either_composition():
    assert terms_of("café noir", stop_words=["cafe\u0301"]) == {"noir": 1}
    assert terms_of("café noir", vocabulary=["cafe\u0301"]) == {"café": 1}


@pytest.mark.parametrize("options", [{}, {"lowercase": False, "ngram_range": (1, 2)}, {"strip_accents": "unicode"}])
@pytest.mark.parametrize("route", ["compiled", "compiled in pieces"])
def test_both_routes_give_the_same_arrays(options, route, monkeypatch):
    texts, results = random_texts(2, 600, COMMON + SPECIAL * 2), []
    for name in ("python", route):
        take_route(name, monkeypatch)
        X = (bag := BagOfWords(**options)).fit_transform(texts)
        results.append((bag.vocabulary_, X.data.tolist(), X.indices.tolist(), X.indptr.tolist()))
    assert results[0] == results[1]


def test_the_first_rules_are_count_vectorizers_for_all_text(route):
    assert_like_count_vectorizer(random_texts(3, 150, COMMON + SPECIAL), with_first_rules)


def test_every_character_of_unicode(monkeypatch):
    """Each has a document to itself, since one that Python must prepare takes its whole document there."""
    codes = [code for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code)) not in ("Cn", "Co")]
    texts = [f"a{code:c}{code:c}" for code in [*codes, 0x378, 0x2FFFF, 0x40000, sys.maxunicode]]
    take_route("python", monkeypatch)
    expected = BagOfWords(n_features=2**20).transform(texts)
    take_route("compiled", monkeypatch)
    assert_same_counts(BagOfWords(n_features=2**20).transform(texts), expected)
    assert_like_count_vectorizer(texts, with_first_rules)


def test_a_small_job_loads_neither_a_compiler_nor_a_table_engine():
    code = (
        "import sys; from dimred_gpu import BagOfWords; BagOfWords(tfidf=True).fit_transform(['é 中文 cat'] * 5000);"
        "assert not {'numba', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_in_a_forked_child(monkeypatch):
    take_route("compiled in pieces", monkeypatch)
    texts, bag = random_texts(0, 150), BagOfWords()
    expected = bag.fit_transform(texts)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same_counts(bag.transform(texts), expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_real_messages(data_dir, route):
    lines = (data_dir / "sms/SMSSpamCollection").read_text("utf-8").split("\n")
    assert_like_count_vectorizer([line for line in lines if "鈥" not in line and "〨" not in line])


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        iter,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        lambda texts: pa.chunked_array([texts[:1], [], texts[1:]], pa.large_string()),
        lambda texts: pa.array(["cut off", *texts])[1:],
        lambda texts: pa.array(texts).dictionary_encode(),
        lambda texts: pl.Series(texts, dtype=pl.Categorical),
        lambda texts: [text.encode() for text in texts],
    ],
)
def test_containers(container, route):
    assert_same_counts(BagOfWords().fit_transform(container(TEXTS)), CountVectorizer().fit_transform(TEXTS))


@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2)])
@pytest.mark.parametrize("texts", [[], [""], ["? !", "zebra"]])
def test_documents_without_known_words(texts, ngram_range, route):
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
        (pa.array(["ok", None]), "Document 1 is None"),
        (pa.array([b"caf\xe9 noir"]).view(pa.string()), "not UTF-8"),
        (pd.DataFrame({"text": TEXTS}), "Pick the column"),
        ([b"\xff"], "not UTF-8"),
        (["a", ""], "vocabulary is empty"),
        (3, "not int"),
    ],
)
def test_bad_documents(texts, message, route):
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
        {"max_features": 0},
        {"sublinear_tf": True},
        {"n_features": 2**31},
        {"min_df": 2, "n_features": 8},
        {"analyzer": "letters"},
        {"stop_words": "english", "analyzer": "char"},
        {"ngram_range": (1, 2), "analyzer": str.split},
        {"token_pattern": "("},
        {"token_pattern": "(a)(b)"},
        {"token_pattern": "a", "tokenizer": str.split},
        {"strip_accents": True},
        {"dtype": "int64", "tfidf": True},
        {"dtype": "words"},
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


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"token_pattern": CountVectorizer().token_pattern, "lowercase": False},
        {"tfidf": True, "sublinear_tf": True, "ngram_range": (1, 2), "min_df": 2, "stop_words": ["the", "中"]},
        {"strip_accents": "unicode", "binary": True},
        {"token_pattern": r"[^ ]+"},
        {"tokenizer": str.split},
        {"analyzer": "char_wb", "ngram_range": (2, 3)},
        {"analyzer": str.split, "binary": True},
        {"n_features": 500},
        {"dtype": np.float32},
        {"n_features": 500, "tfidf": True, "binary": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("route", ["compiled"], indirect=True)
def test_as_sklearn_gives_the_same_without_us(options, route):
    fragments = [fragment for fragment in COMMON + SPECIAL * 2 if fragment != "\ud800"]
    ours, unseen = BagOfWords(**options).fit(random_texts(4, 200, fragments)), random_texts(5, 200, fragments)
    served = pickle.dumps(ours.as_sklearn())
    assert b"dimred" not in served
    theirs, expected = pickle.loads(served).transform(unseen), ours.transform(unseen)
    assert theirs.dtype == expected.dtype
    np.testing.assert_allclose(theirs.toarray(), expected.toarray(), rtol=1e-14)


def test_as_sklearn_refuses_what_it_cannot_say():
    with pytest.raises(ParameterError, match="cannot both compose"):
        BagOfWords(strip_accents=str.swapcase).fit(TEXTS).as_sklearn()


def test_a_model_file_holds_no_code():
    with pytest.raises(ParameterError, match="tokenizer is a function"):
        fields_of(BagOfWords(tokenizer=str.split).fit(TEXTS))


def test_a_refused_fit_leaves_the_weights():
    texts = ["aa bb", "aa cc"]
    bag = BagOfWords(tfidf=True).fit(texts)
    with pytest.raises(DataError):
        bag.set_params(tfidf=False).fit([""])
    np.testing.assert_allclose(bag.idf_, TfidfVectorizer().fit(texts).idf_)
