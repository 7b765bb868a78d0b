import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from backends import host
from oracles import close, correlated
from sklearn import cross_decomposition
from sklearn.model_selection import GroupKFold, KFold

from dimred_gpu import DataError, ParameterError, PLSRegression, load, save
from dimred_gpu.io import read


def problem(n, d, targets=None, seed=0):
    random = np.random.default_rng(seed)
    X = correlated(n, d, seed, mean=5) * random.uniform(0.5, 3, d)
    y = X @ random.standard_normal((d, targets or 1)) + random.standard_normal((n, targets or 1)) + 100
    return X, y if targets else y[:, 0]


def nipals(k, X, y, scale=False):
    """Iterated until it stops moving: its default tolerance leaves several targets good to three digits."""
    return cross_decomposition.PLSRegression(k, scale=scale, tol=1e-28, max_iter=100_000).fit(X, y)


def errors(X, y, splits, most, scale=False):
    return [
        [((nipals(k, X[train], y[train], scale).predict(X[test]) - y[test]) ** 2).mean() for k in range(1, most + 1)]
        for train, test in splits
    ]


@pytest.mark.parametrize("targets", [None, 3])
@pytest.mark.parametrize("shape", [(80, 7), (30, 300)], ids=["covariance", "data"])
def test_equals_scikit_learn(backend, shape, targets):
    X, y = problem(*shape, targets)
    model, expected = PLSRegression(4).fit(backend.array(X), backend.array(y)), nipals(4, X, y)
    assert backend.owns(model.coef_)
    assert backend.owns(model.x_loadings_)
    close(model.predict(backend.array(X + 1)), expected.predict(X + 1))
    for name in ("x_rotations_", "x_loadings_", "y_loadings_"):
        close(getattr(model, name), getattr(expected, name), atol=1e-8)


@pytest.mark.parametrize("shape", [(80, 7), (30, 300)])
def test_standardised(shape):
    X, y = problem(*shape)
    model = PLSRegression(3, standardize=True).fit(X, y)
    close(model.predict(X), nipals(3, X, y, scale=True).predict(X))
    close(y.mean() + (X - model.mean_) @ model.x_rotations_ @ model.y_loadings_[0], model.predict(X))


@pytest.mark.parametrize("targets", [None, 2])
@pytest.mark.parametrize("shape", [(60, 6), (30, 300)])
def test_errors_equal_refitting_each_fold(backend, shape, targets):
    X, y = problem(*shape, targets)
    model = PLSRegression(cv=3, max_components=5).fit(backend.array(X), backend.array(y))
    expected = np.array(errors(X, y, KFold(3).split(X), 5))
    close(model.cv_errors_, expected)
    assert model.n_components_ == expected.mean(axis=0).argmin() + 1


@pytest.mark.parametrize("kind", ["plain", "repeated rows", "standardised"])
@pytest.mark.parametrize("rows", [40, 270])
def test_wide_errors_whether_or_not_the_rows_can_be_narrowed(rows, kind):
    X, y = problem(rows, 600)
    X[1] = X[0] if kind == "repeated rows" else X[1]
    model = PLSRegression(cv=2, max_components=3, standardize=kind == "standardised").fit(X, y)
    close(model.cv_errors_, errors(X, y, KFold(2).split(X), 3, model.standardize))


def test_groups_stay_together():
    X, y = problem(60, 6)
    groups = np.arange(60) % 12
    model = PLSRegression(cv=3).fit(X, y, groups=groups)
    close(model.cv_errors_, errors(X, y, GroupKFold(3).split(X, y, groups), 6))


@pytest.mark.parametrize("shape", [(200, 20), (60, 500)])
def test_sparse_and_weights_equal_repeated_dense_rows(sparse_backend, shape):
    random = np.random.default_rng(1)
    X, y = random.poisson(0.2, shape).astype(float), random.standard_normal(shape[0]) + 50
    X[:, 3], X[:, 5] = 7, X[:, 5] + 1000
    weights = random.integers(0, 3, shape[0])
    sparse = sparse_backend.sparse(scipy.sparse.csr_array(X))
    model = PLSRegression(4).fit(sparse, y, sample_weight=weights)
    close(model.predict(sparse), nipals(4, X.repeat(weights, axis=0), y.repeat(weights)).predict(X))


@pytest.mark.parametrize("seed", range(20))
def test_all_components_are_the_shortest_least_squares(seed):
    """Collinear and constant columns, and more columns than rows, must get no coefficient from rounding."""
    random = np.random.default_rng(seed)
    n, d = [(40, 12), (12, 40), (20, 300), (300, 60)][seed % 4]
    rank = random.integers(1, min(n - 1, d) + 1)
    X = random.standard_normal((n, rank)) @ random.standard_normal((rank, d)) + random.normal(0, 10, d)
    X[:, 0] = 3
    y = random.standard_normal((n, 1 + seed % 3))
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(axis=0), rcond=1e-10)[0].T
    close(PLSRegression(None).fit(X, y).coef_, expected, rtol=1e-5, atol=1e-6 * abs(expected).max())


def test_a_target_that_one_component_explains_or_none():
    X = np.linalg.qr(np.c_[np.ones(30), np.random.default_rng(0).standard_normal((30, 5))])[0][:, 1:]
    model = PLSRegression(5).fit(X, X @ [1, 2, 3, 4, 5])
    close(model.coef_, [1, 2, 3, 4, 5])
    assert not model.x_rotations_[:, 1:].any()
    close(PLSRegression(2).fit(X, np.full(30, 4.5)).predict(X), np.full(30, 4.5))


def test_longley_to_ten_digits(data_dir):
    table = pd.read_csv(data_dir / "tables/longley.csv")
    model = PLSRegression(None).fit(table.iloc[:, -6:], table["TOTEMP"])
    certified = [15.0618722713733, -0.035819179292591, -2.02022980381683, -1.03322686717359, -0.0511041056535807]
    close(model.coef_, [*certified, 1829.15146461355], rtol=1e-9, atol=0)


def test_batches_merges_files_and_storage(backend, tmp_path):
    X, y = problem(90, 6, 2)
    expected = nipals(3, X, y).predict(X)
    first = PLSRegression(3).partial_fit(backend.array(X[:2]), y[:2]).partial_fit(backend.array(X[2:40]), y[2:40])
    save(PLSRegression(3).fit(X[40:], y[40:]), tmp_path / "rest", statistics=True)
    close(first.merge(load(tmp_path / "rest")).predict(backend.array(X)), expected)
    save(first, tmp_path / "all", statistics=False)
    close(load(tmp_path / "all").predict(X), expected)
    close(load(tmp_path / "all").x_loadings_, host(first.x_loadings_))


def test_a_file_gives_the_arrays_model(tmp_path):
    X, y = problem(50, 4)
    pd.DataFrame(X, columns=list("abcd")).assign(price=y).to_csv(tmp_path / "t.csv", index=False)
    model = PLSRegression().fit(read(tmp_path / "t.csv", label="price"))
    close(model.cv_errors_, errors(X, y, KFold(5).split(X), 4))


def test_refusals():
    X, y = problem(20, 4, 2)
    with pytest.raises(ParameterError, match="a count from 1"):
        PLSRegression(0.9).fit(X, y)
    with pytest.raises(ParameterError, match="more than the data has"):
        PLSRegression(5).fit(X, y)
    for groups, cause in (
        ([1, 2], "groups has"),
        ([None, "a", "b", "c"] * 5, "no group"),
        ([np.nan, 1] * 10, "no group"),
    ):
        with pytest.raises(DataError, match=cause):
            PLSRegression(cv=2).fit(X, y, groups=groups)
    with pytest.raises(DataError, match="1 targets and the other 2"):
        PLSRegression(2).fit(X, y).partial_fit(X, y[:, 0])
