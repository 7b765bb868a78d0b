"""`dimred apply`, and each format that it writes."""

import csv
import os
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.datasets import load_svmlight_file
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from test_cli_support import REVIEWS, WORDS, facts, measurements, read_back, refusal, saved

import dimred_gpu

FORMATS = ["parquet", "csv", "tsv", "csv.gz", "jsonl.zst", "npy", "npz", "svm"]
FEATURES = list("abcd")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def words():
    return sorted(facts("select", REVIEWS, *WORDS, "-k", 12, "-o", "words")["features"])


@pytest.fixture
def projection():
    facts("pca", saved(measurements(), "table.csv"), "--label", "price", "-k", 2, "-o", "pca")
    return PCA(2, svd_solver="full").fit(measurements()[FEATURES]).transform


def label_in(format, name):
    return {} if format in ("npy", "npz", "svm") else {"label": name}


def counts_of(words):
    return CountVectorizer(vocabulary=words).transform(pd.read_csv(REVIEWS).text).toarray()


@pytest.mark.parametrize("format", FORMATS)
def test_words_read_back(words, format):
    frame = pd.read_csv(REVIEWS)
    files = saved(frame[:7], "first.csv"), saved(frame[7:], "second.csv")
    result = facts("apply", "words", *files, "-o", f"out.{format}")
    X, y, names = read_back(f"out.{format}", **label_in(format, "topic"))
    np.testing.assert_array_equal(X, counts_of(words))
    assert (result["n_samples"], result["k"], result["features"]) == (60, 12, words)
    if format == "npy":
        assert "'topic' is not in it" in result["notices"][0]
    else:
        assert (np.array(result["classes"])[y] if format == "svm" else y).tolist() == frame.topic.tolist()
    assert names == words or not label_in(format, "topic")


@pytest.mark.parametrize("format", FORMATS)
def test_components_read_back(projection, format):
    frame = measurements(3000, seed=1)
    saved(frame[frame.columns[::-1]], "new.csv")
    facts("apply", "pca", "new.csv", "-o", f"out.{format}", "--memory", "1MB")
    X, y, _ = read_back(f"out.{format}", **label_in(format, "price"))
    np.testing.assert_allclose(X, projection(frame[FEATURES]), atol=1e-10)
    assert format == "npy" or y.tolist() == frame.price.tolist()


def test_other_libraries_read_the_matrices(words):
    facts("apply", "words", REVIEWS, "-o", "out.npz", "--keep", "id,text")
    facts("apply", "words", REVIEWS, "-o", "out.svm")
    np.testing.assert_array_equal(scipy.sparse.load_npz("out.npz").toarray(), counts_of(words))
    np.testing.assert_array_equal(load_svmlight_file("out.svm", zero_based=False)[0].toarray(), counts_of(words))
    with np.load("out.npz") as arrays:
        assert arrays["features"].tolist() == words
        assert arrays["text"].tolist() == pd.read_csv(REVIEWS).text.tolist()


@pytest.mark.parametrize("format", ["parquet", "csv", "npy", "npz"])
def test_incomplete_rows_keep_their_places(projection, format):
    frame = measurements()[FEATURES]
    expected = projection(frame)
    frame.loc[[0, 77, 199], "b"] = expected[[0, 77, 199]] = np.nan
    assert facts("apply", "pca", saved(frame, "gaps.csv"), "-o", f"out.{format}")["n_incomplete"] == 3
    np.testing.assert_allclose(read_back(f"out.{format}")[0], expected, atol=1e-10)
    if format == "parquet":
        assert pl.read_parquet("out.parquet").null_count().row(0) == (3, 3)


def test_gaps_are_filled_with_the_models_means_or_refused(projection):
    frame = measurements(seed=1)
    frame.loc[5, "b"] = np.nan
    assert "Row 6 is incomplete" in refusal(1, "apply", "pca", saved(frame, "gaps.csv"), "-o", "out.svm")
    assert sorted(os.listdir()) == ["gaps.csv", "pca", "table.csv"]
    facts("apply", "pca", "gaps.csv", "-o", "out.svm", "--missing", "mean")
    filled = frame[FEATURES].fillna(measurements().b.mean())
    np.testing.assert_allclose(read_back("out.svm")[0], projection(filled), atol=1e-10)


def test_predictions_and_missing_labels():
    frame = measurements()
    facts("pca", saved(frame, "table.csv"), "--target", "price", "-k", "all", "-o", "m")
    expected = LinearRegression().fit(frame[FEATURES], frame.price).predict(frame[FEATURES])
    frame.loc[3, "price"] = np.nan
    for format in ("parquet", "npz"):
        facts("apply", "m", saved(frame, "new.csv"), "-o", f"out.{format}")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame[["price"]].assign(predicted_price=expected))
    with np.load("out.npz") as arrays:
        np.testing.assert_array_equal(arrays["label"], frame.price)
    assert "Row 4 has no label" in refusal(1, "apply", "m", "new.csv", "-o", "out.svm")


def test_new_files_may_name_columns_otherwise(words):
    saved(pd.read_csv(REVIEWS).rename(columns={"topic": "shelf", "text": "body"}), "new.csv")
    assert "no column 'text'" in refusal(2, "apply", "words", "new.csv", "-o", "out.csv")
    facts("apply", "words", "new.csv", "--text", "body", "-o", "out.csv")
    assert pd.read_csv("out.csv").columns.tolist() == words
    facts("apply", "words", "new.csv", "--text", "body", "--label", "shelf", "--keep", "id,shelf", "-o", "out.csv")
    assert pd.read_csv("out.csv").columns.tolist() == ["id", "shelf", *words]


def test_a_word_may_have_a_kept_columns_name(words):
    saved(pd.read_csv(REVIEWS).rename(columns={"id": "coffee"}).assign(data="x"), "new.csv")
    facts("apply", "words", "new.csv", "--keep", "coffee", "-o", "out.csv")
    written = pd.read_csv("out.csv")
    assert written.coffee.tolist() == list(range(1, 61))
    assert written["coffee.1"].tolist() == counts_of(["coffee"])[:, 0].tolist()
    assert facts("apply", "words", "new.csv", "--keep", "data", "-o", "out.npz")["carried"] == ["data.1", "label"]
    np.testing.assert_array_equal(scipy.sparse.load_npz("out.npz").toarray(), counts_of(words))


def test_formulas_stay_text_and_numbers_stay_numbers():
    notes = ["=sum(A1)", "-5", "@x", "-1+2", "+1.5e3", " =1", "plain", "-"]
    frame = pd.DataFrame({"=sum": [-1.5, 0] * 4, "+note": notes, "class": ["=a", "b"] * 4})
    frame.to_parquet("t.parquet")
    facts("select", "t.parquet", "--label", "class", "-k", 1, "-o", "m", "--scores", "scores.csv")
    facts("apply", "m", "t.parquet", "--keep", "+note", "-o", "out.csv")
    with open("out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert (header, rows[0]) == (["'+note", "class", "'=sum"], ["'=sum(A1)", "'=a", "-1.5"])
    assert [row[0] for row in rows[1:]] == ["-5", "'@x", "'-1+2", "+1.5e3", "' =1", "plain", "-"]
    assert pd.read_csv("scores.csv").feature.tolist() == ["'=sum"]


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        ("new.csv -o out.xlsx", 2, ".parquet"),
        ("new.csv -o out.npy --keep id", 2, "no place for --keep"),
        ("new.csv -o out.svm --keep id", 2, "no place for --keep"),
        ("new.csv -o new.csv", 2, "overwrite the input"),
        ("new.csv -o link.npz", 2, "overwrite the input words"),
        ("new.csv -o out.svm", 1, "no class 'tea'"),
        ("numbers.npy -o out.csv", 2, "counts words"),
    ],
)
def test_refusals(words, flags, code, cause):
    saved(pd.read_csv(REVIEWS).replace({"topic": {"books": "tea"}}), "new.csv")
    np.save("numbers.npy", np.eye(3))
    os.symlink("words", "link.npz")
    assert cause in refusal(code, "apply", "words", *flags.split())
    assert sorted(os.listdir()) == ["link.npz", "new.csv", "numbers.npy", "words"]


def test_side_files_are_not_overwritten(tmp_path):
    (tmp_path / "matrix.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 3 2\n1 1 4\n2 3 5\n")
    (tmp_path / "genes.tsv").write_text("g1\ng2\n")
    facts("pca", "matrix.mtx", "--transpose", "-k", 1, "-o", "m")
    assert "overwrite the input" in refusal(2, "apply", "m", "matrix.mtx", "--transpose", "-o", "genes.tsv")


def test_models_saved_from_python():
    frame = pd.read_csv(REVIEWS)
    steps = dimred_gpu.BagOfWords(), dimred_gpu.FeatureSelector(k=9), dimred_gpu.PCA(2)
    pipeline = make_pipeline(*steps).fit(frame.text, frame.topic)
    words = pipeline[:2].get_feature_names_out().tolist()
    for model in (pipeline[0], pipeline[:2], pipeline):
        dimred_gpu.save(model, "m")
        names = facts("apply", "m", REVIEWS, "--text", "text", "-o", "out.npy")["features"]
        assert names == model.get_feature_names_out().tolist()
        expected = scipy.sparse.csr_array(model.transform(frame.text)).toarray()
        np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-12)
        assert facts("show", "m")["k"] == len(names)
    assert sorted(facts("show", "m")["top_features"][0]) == words
    assert "--text" in refusal(2, "apply", "m", REVIEWS, "-o", "out.npy")

    X = measurements().to_numpy()
    dimred_gpu.save(dimred_gpu.PCA(2).fit(X), "m")
    facts("apply", "m", saved(measurements(), "table.csv"), "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), PCA(2, svd_solver="full").fit_transform(X), atol=1e-10)
    assert "5 unnamed columns" in refusal(1, "apply", "m", "table.csv", "--columns", "a,b", "-o", "out.npy")


def test_columns_known_by_position(tmp_path):
    X = np.random.default_rng(0).poisson(0.5, (40, 3))
    np.save("X.npy", X)
    np.save("wider.npy", np.hstack([X, X]))
    (tmp_path / "labels.txt").write_text("a\nb\n" * 20)
    facts("select", "X.npy", "--label", "labels.txt", "-k", "all", "-o", "m")
    facts("apply", "m", "X.npy", "-o", "out.csv")
    np.testing.assert_array_equal(read_back("out.csv")[0], X)
    assert "the files have more" in refusal(1, "apply", "m", "wider.npy", "-o", "out.csv")


def test_sparse_rows_are_made_dense_a_few_at_a_time():
    X = scipy.sparse.random_array((4000, 2000), density=0.001, format="csr", rng=0)
    scipy.sparse.save_npz("X.npz", X)
    dimred_gpu.save(dimred_gpu.FeatureSelector(k="all").fit(X, np.arange(4000) % 2), "m")
    facts("apply", "m", "X.npz", "-o", "compiled.npz")
    tracemalloc.start()
    facts("apply", "m", "X.npz", "-o", "out.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 2000 * 8 / 4
    assert (scipy.sparse.csr_array(np.load("out.npy")) != X).nnz == 0
    assert "need more --memory as Parquet" in refusal(2, "apply", "m", "X.npz", "-o", "out.parquet", "--memory", "4MB")


def test_vectors_match_however_they_are_stored():
    X = np.random.default_rng(0).random((30, 6))
    np.save("matrix.npy", X)
    for name in ("document", "query"):
        pd.DataFrame({name: list(X)}).to_parquet(f"{name}.parquet")
    for fitted in ("document.parquet", "matrix.npy"):
        facts("pca", fitted, "-k", 2, "-o", "model")
        for new in ("query.parquet", "matrix.npy"):
            facts("apply", "model", new, "-o", "out.npy")
            np.testing.assert_allclose(np.load("out.npy"), PCA(2).fit_transform(X), atol=1e-9)
        pd.DataFrame({"query": list(X[:, :5])}).to_parquet("short.parquet")
        assert "has no column" in refusal(2, "apply", "model", "short.parquet", "-o", "out.npy")
        assert "has no column" in refusal(
            2, "apply", "model", saved(pd.DataFrame(X).add_prefix("c"), "t.csv"), "-o", "-"
        )


def test_a_selector_with_the_users_own_criterion_can_be_applied():
    table = pd.DataFrame({"rare": [1, 0, 0, 0], "common": [1, 1, 1, 0]})
    selector = dimred_gpu.FeatureSelector(lambda counts, sizes: counts.sum(axis=0), k=1).fit(table, [0, 0, 1, 1])
    dimred_gpu.save(selector, "own")
    assert facts("apply", "own", saved(table, "table.csv"), "-o", "out.csv")["features"] == ["common"]
