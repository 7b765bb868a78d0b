import numpy as np
import pandas as pd
import pytest
from backends import host
from oracles import close, correlated, documents, equal
from sklearn import model_selection as ms
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dimred_gpu import DataError, ParameterError, PCRegression, PLSRegression
from dimred_gpu._data import folds
from dimred_gpu.io import read


def problem(n, d, targets=None, seed=0):
    random = np.random.default_rng(seed)
    X = correlated(n, d, seed, mean=5) * random.uniform(0.5, 3, d)
    y = X @ random.standard_normal((d, targets or 1)) + random.standard_normal((n, targets or 1)) + 100
    return X, y if targets else y[:, 0]


def pipeline(k=None, standardize=False):
    return make_pipeline(StandardScaler(with_std=standardize), PCA(k, svd_solver="full"), LinearRegression())


def grid_errors(X, y, cv, most, standardize=False, **extra):
    grid = {"pca__n_components": range(1, most + 1)}
    search = ms.GridSearchCV(pipeline(None, standardize), grid, cv=cv, scoring="neg_mean_squared_error")
    results = search.fit(X, y, **extra).cv_results_
    return -np.array([results[f"split{fold}_test_score"] for fold in range(search.n_splits_)])


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("targets", [None, 3])
def test_errors_equal_a_grid_search(backend, standardize, targets):
    X, y = problem(80, 5, targets)
    model = PCRegression(cv=4, standardize=standardize).fit(backend.array(X), backend.array(y))
    expected = grid_errors(X, y, 4, 5, standardize)
    close(model.cv_errors_, expected)
    assert model.n_components_ == expected.mean(axis=0).argmin() + 1
    predicted = pipeline(model.n_components_, standardize).fit(X, y).predict(X)
    assert backend.owns(model.predict(backend.array(X)))
    close(model.predict(backend.array(X)), predicted)
    close(X @ host(model.coef_).T + host(model.intercept_), predicted)


@pytest.mark.parametrize(
    "cv",
    [
        ms.LeaveOneOut(),
        ms.KFold(3, shuffle=True, random_state=0),
        ms.GroupKFold(3),
        ms.TimeSeriesSplit(3),
        ms.ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
        ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        [(np.r_[0:15, 0:5], np.r_[15:24])],
    ],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.parametrize(("width", "fold_bytes"), [(4, 2**28), (4, 0), (300, 0)])
def test_any_splitter(cv, width, fold_bytes, monkeypatch):
    monkeypatch.setattr(folds, "_FOLD_BYTES", fold_bytes)
    X, y = problem(24, width)
    extra = {"groups": np.arange(24) % 5} if isinstance(cv, ms.GroupKFold) else {}
    model = PCRegression(cv=cv, standardize=True, max_components=3).fit(X, y, **extra)
    close(model.cv_errors_, grid_errors(X, y, cv, 3, True, **extra), rtol=1e-7)


def test_wide(backend):
    X, y = problem(30, 300, targets=2)
    model = PCRegression(cv=3).fit(backend.array(X), y)
    close(host(model.cv_errors_)[:, :12], grid_errors(X, y, 3, 12), rtol=1e-7)
    close(model.predict(X), pipeline(model.n_components_).fit(X, y).predict(X))


@pytest.mark.parametrize("shape", [(200, 30), (900, 1400)])
def test_sparse(sparse_backend, shape):
    X, y = documents(*shape)
    model = PCRegression(cv=2, max_components=2).fit(sparse_backend.sparse(X), y)
    close(model.cv_errors_, grid_errors(X.toarray(), y, 2, 2), rtol=1e-6)


@pytest.mark.parametrize("width", [6, 300])
def test_a_weight_is_a_frequency(backend, width):
    X, y = problem(40, width)
    weights = np.random.default_rng(0).integers(0, 4, 40)
    rows = np.repeat(np.arange(40), weights)
    model = PCRegression(cv=ms.PredefinedSplit(np.arange(40) % 3), max_components=4)
    model.fit(backend.array(X), y, sample_weight=weights)
    close(model.cv_errors_, grid_errors(X[rows], y[rows], ms.PredefinedSplit(rows % 3), 4), rtol=1e-7)


def test_null_components_get_no_coefficient(backend):
    X, y = problem(60, 3)
    X = np.column_stack([X, X[:, 0] + X[:, 1], np.full(60, 0.1)])
    close(PCRegression(5).fit(backend.array(X), y).coef_, np.linalg.pinv(X - X.mean(0), rcond=1e-10) @ y)
    errors = host(PCRegression().fit(backend.array(X), y).cv_errors_)
    equal(errors[:, 3:], errors[:, [2, 2]])


def test_batches_and_merging(backend):
    X, y = problem(60, 5)
    first = PCRegression(3).fit(backend.array(X[:30]), y[:30]).partial_fit(backend.array(X[30:31]), y[30:31])
    merged = PCRegression(3).merge(first).merge(PCRegression(3).partial_fit(backend.array(X[31:]), y[31:]))
    expected = pipeline(3).fit(X, y)
    close(merged.predict(X), expected.predict(X))
    close(merged.score(backend.array(X), y), expected.score(X, y))
    with pytest.raises(ParameterError, match="cross-validation needs all"):
        PCRegression().partial_fit(X, y)


def nearly_collinear(kind):
    random = np.random.default_rng(0)
    if kind == "powers":
        years = random.uniform(1990, 2020, 300)
        return years[:, None] ** [1, 2, 3, 4], ((years - 2005) / 15) ** 4 + 0.01 * random.standard_normal(300)
    starts, durations = 1.7e9 + 3e7 * random.standard_normal(300), random.uniform(0, 10, 300)
    return np.column_stack([starts, starts + durations]), durations + 0.1 * random.standard_normal(300)


@pytest.mark.parametrize("kind", ["powers", "timestamps"])
def test_nearly_collinear_columns_keep_their_signal(backend, kind):
    X, y = nearly_collinear(kind)
    width = X.shape[1]
    errors, predicted = [], None
    for train, test in [*ms.KFold(5).split(X), (np.arange(300),) * 2]:
        Z = StandardScaler().fit(X[train]).transform(X)
        predicted = Z[test] @ np.linalg.lstsq(Z[train], y[train] - y[train].mean())[0] + y[train].mean()
        errors.append(np.mean((predicted - y[test]) ** 2))
    model = PCRegression(standardize=True).fit(backend.array(X), y)
    assert model.n_components_ == width
    close(host(model.cv_errors_)[:, -1], errors[:5], rtol=1e-4)
    streamed = PCRegression(width, standardize=True).fit(backend.array(X[:100]), y[:100])
    for rows in (slice(100, 101), slice(101, 300)):
        streamed.partial_fit(backend.array(X[rows]), y[rows])
    close(streamed.predict(X), predicted, atol=1e-4)


def test_targets_in_another_order_are_refused():
    X, y = problem(30, 3, targets=2)
    frame = pd.DataFrame(y, columns=["a", "b"])
    with pytest.raises(DataError, match="one order"):
        PCRegression(2).partial_fit(X, frame).partial_fit(X, frame[["b", "a"]])


def test_score_matches_named_targets_by_name():
    X, Y = problem(60, 3, targets=3)
    expected, table = LinearRegression().fit(X, Y).score(X, Y), pd.DataFrame(np.hstack([X, Y]), columns=list("abcuvw"))
    features, turned = table[list("abc")], list("vwu")
    model = PCRegression(None).fit(features, table[list("uvw")])
    close(model.score(features, table[turned]), expected)
    close(model.score(features, table[turned], sample_weight=2.0), expected)
    close(model.score(read(table, label=turned)), expected)


def test_score_takes_the_texts_that_predict_does():
    texts, y = ["aa bb", "aa aa", "bb bb bb", "aa aa bb"], [3.0, 2.0, 6.0, 4.0]
    model = PCRegression(None).fit(read(pd.DataFrame({"text": texts, "y": y}), text="text", label="y"))
    close(model.score(texts, y), 1)


@pytest.mark.parametrize("kind", [PCRegression, PLSRegression])
@pytest.mark.parametrize(("digits", "standardize"), [(7, False), (9, True), (12, False)])
def test_the_rounding_of_a_derived_column_gets_no_coefficient(backend, kind, digits, standardize):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(80, 2))
    y = parts @ [1, 2] + rng.normal(size=80)
    X = np.column_stack([parts, (parts.sum(axis=1) / 3).round(digits)])
    model = kind(None, standardize=standardize, cross_validate=True).fit(backend.array(X), y)
    predicted = host(model.predict(backend.array(X.round(6))))
    np.testing.assert_allclose(predicted, LinearRegression().fit(parts, y).predict(parts), atol=1e-5)
    np.testing.assert_allclose(host(model.cv_errors_)[:, 2], host(model.cv_errors_)[:, 1])
