"""What a fitted model holds, and that nothing a reader does changes it."""

import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracles import close, correlated, documents, equal
from sklearn.datasets import dump_svmlight_file

from dimred_gpu import PCA, DataError, FeatureSelector, PCRegression, PLSRegression, load, save
from dimred_gpu.io import read

STREAMING = [PCA(2), PCRegression(2), PLSRegression(2), FeatureSelector(k=2, threshold="nonzero")]


def counts_and_classes(rows=60):
    X, y = documents(rows, 8, length=4)
    return X.toarray(), y


def output(model, X):
    return model.predict(X) if hasattr(model, "predict") else model.transform(X)


@pytest.mark.parametrize("model", STREAMING, ids=repr)
def test_reading_changes_nothing(model):
    X, y = counts_and_classes()
    untouched, read_from = (copy.deepcopy(model).partial_fit(X, y) for _ in range(2))
    before = pickle.dumps(read_from)
    assert [name for name in dir(read_from) if name.endswith("_") and hasattr(read_from, name)]
    output(read_from, X)
    assert pickle.dumps(read_from) == before
    changed = {model._k_option: 4}
    equal(output(untouched.set_params(**changed), X), output(read_from.set_params(**changed), X))


@pytest.mark.parametrize("model", STREAMING, ids=repr)
def test_threads_share_a_model_that_is_not_solved_yet(model):
    X, y = counts_and_classes()
    expected, interval = output(copy.deepcopy(model).fit(X, y), X), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            for _ in range(20):
                shared, gate = copy.deepcopy(model).partial_fit(X, y), threading.Barrier(4)
                for result in pool.map(lambda _, m=shared, g=gate: (g.wait(), output(m, X))[1], range(4)):
                    close(result, expected)
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("model", STREAMING, ids=repr)
def test_a_refused_batch_leaves_the_model_as_it_was(model):
    X, y = counts_and_classes()
    model = copy.deepcopy(model).partial_fit(X, y)
    before = pickle.dumps(model)
    for bad in (X[:, 1:], np.where(np.arange(60)[:, None] == 59, np.nan, X)):
        with pytest.raises(DataError):
            model.partial_fit(bad, y)
    assert pickle.dumps(model) == before


def floats_in(content):
    """At every alignment."""
    return np.concatenate([np.frombuffer(content[at : at + (len(content) - at) // 8 * 8]) for at in range(8)])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("shape", [(5, 40), (12, 300), (30, 6)])
@pytest.mark.parametrize("model", [PCA(2), PCA(2, svd_solver="full"), PCRegression(2), PLSRegression(2)], ids=repr)
def test_no_training_value_is_stored(model, shape, method, tmp_path):
    X, y = correlated(*shape, mean=50), np.arange(shape[0]) % 3
    save(model := getattr(copy.deepcopy(model), method)(X, y), tmp_path / "model", statistics=True)
    secrets = np.sort(np.concatenate([X.ravel(), (X - X.mean(axis=0)).ravel()]))
    for content in (pickle.dumps(model), (tmp_path / "model").read_bytes()):
        stored = floats_in(content)
        stored = stored[np.isfinite(stored)]
        nearest = secrets[np.searchsorted(secrets, stored - 1e-13).clip(max=len(secrets) - 1)]
        assert not (np.abs(nearest - stored) < 1e-13).any()


def test_a_model_for_serving_is_the_size_of_what_it_keeps(tmp_path):
    X, y = documents(300, 400_000)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    dump_svmlight_file(X, y, str(tmp_path / "wide.svm"))
    for data in ((X, y), (read(tmp_path / "wide.svm"),)):
        model = FeatureSelector(k=200).fit(*data)
        save(model, tmp_path / "model", statistics=False)
        assert (tmp_path / "model").stat().st_size < 30_000
        rows = X[:20, : model.n_features_in_]
        equal(load(tmp_path / "model").transform(rows), model.transform(rows))


def test_a_wide_file_gets_the_arrays_solver(tmp_path):
    X = correlated(40, 2000)
    np.save(tmp_path / "wide.npy", X)
    pd.DataFrame(X).add_prefix("g").to_csv(tmp_path / "wide.csv", index=False)
    for name in ("wide.npy", "wide.csv"):
        save(model := PCA(2).fit(read(tmp_path / name)), tmp_path / "model", statistics=True)
        assert model.solver_ == PCA(2).fit(X).solver_
        assert (tmp_path / "model").stat().st_size < 2 * X.nbytes


@pytest.mark.parametrize("labels", [list("abc"), [2020, 2021, 2022], [0.5, 1.5, 2.5], [("a", 1), ("a", 2), ("b", 1)]])
@pytest.mark.parametrize("model", STREAMING, ids=repr)
def test_names_of_any_type_line_columns_up(model, labels, tmp_path):
    X, y = counts_and_classes()
    frame, backwards = pd.DataFrame(X[:, :3], columns=labels), slice(None, None, -1)
    expected = output(copy.deepcopy(model).fit(frame, y), frame)
    first, second = (frame[:30], y[:30]), (frame.iloc[30:, backwards], y[30:])
    save(copy.deepcopy(model).partial_fit(*first), tmp_path / "model", statistics=True)
    for whole in (
        load(tmp_path / "model").partial_fit(*second),
        load(tmp_path / "model").merge(copy.deepcopy(model).fit(*second)),
    ):
        close(output(whole, frame.iloc[:, backwards]), expected)
        with pytest.raises(DataError, match="2023"):
            whole.partial_fit(frame.set_axis([*labels[1:], 2023], axis=1), y)


@pytest.mark.filterwarnings("ignore::dimred_gpu.Notice")
def test_filling_is_remembered_and_merges_exactly_or_not_at_all(tmp_path):
    frame = pd.DataFrame(correlated(40, 3, mean=5), columns=list("abc"))
    gappy = frame.mask(np.eye(40, 3, dtype=bool))
    for name, rows in {"gappy": gappy, "first": frame[:25], "second": frame[25:]}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    filled, first, second = (
        PCA(2).fit(read(tmp_path / f"{name}.csv", missing="mean")) for name in ("gappy", "first", "second")
    )
    save(filled, tmp_path / "model")
    for method in ("transform", "score_samples", "q_residuals"):
        expected = getattr(PCA(2).fit(gappy.fillna(gappy.mean())), method)(gappy.fillna(gappy.mean()))
        close(getattr(load(tmp_path / "model"), method)(gappy), expected)
        close(np.asarray(getattr(filled, method)(read(tmp_path / "gappy.csv"))).squeeze(), expected)
    with pytest.raises(DataError, match="means of only part"):
        filled.merge(first)
    close(first.merge(second).transform(gappy), PCA(2).fit(frame).transform(gappy.fillna(frame.mean())))


@pytest.mark.parametrize("seed", range(24))
def test_one_row_gives_what_it_gives_among_many(seed):
    random = np.random.default_rng(seed)
    options = {name: bool(random.integers(2)) for name in ("standardize", "whiten", "normalize", "center")}
    X = random.poisson(0.4, (30, 9)).astype([np.float32, np.float64, np.int32][seed % 3])
    X[:, 2] += 10_000 * (seed % 4 == 0)
    for model in (PCA(3, **options).fit(X), PLSRegression(2).fit(X, X[:, :2] + 0.5)):
        expected = output(copy.copy(model).set_params(max_memory="1GB"), X)  # which takes no short way
        for row in (X[4:5], scipy.sparse.csr_array(X[4:5]), pd.DataFrame(X[4:5]), X[4:5].tolist()):
            result = output(model, row)
            close(result, expected[4:5], rtol=1e-5, atol=1e-5)
            assert isinstance(row, list) or result.dtype == expected.dtype


def test_one_bad_row_is_refused():
    model = PCA(1).fit(correlated(10, 3))
    with pytest.raises(DataError, match="NaN in column 1"):
        model.transform(scipy.sparse.csr_array([[0, np.nan, 0]]))
    row = scipy.sparse.csr_array([[0, 1.0, 0]])
    row.indices[0] = -1
    with pytest.raises(DataError, match="malformed"):
        model.transform(row)
