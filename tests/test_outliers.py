from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from backends import host
from oracles import close, correlated

from dimred_gpu import PCA, DataError, ParameterError, load, save
from dimred_gpu.io import read


def by_svd(train, X, k, standardize=False):
    scale = train.std(axis=0, ddof=1) if standardize else 1
    _, values, V = np.linalg.svd((train - train.mean(axis=0)) / scale, full_matrices=False)
    Z = (X - train.mean(axis=0)) / scale
    scores = Z @ V[:k].T
    return (scores**2 / values[:k] ** 2).sum(axis=1) * (len(train) - 1), ((Z - scores @ V[:k]) ** 2).sum(axis=1)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(60, 7), (20, 90)])
def test_the_two_distances(backend, shape, standardize):
    train, X = correlated(*shape, 0, mean=1000), correlated(*shape, 1, mean=1000)
    model = PCA(3, standardize=standardize, whiten=True, normalize=True).fit(backend.array(train))
    t2, q = by_svd(train, X, 3, standardize)
    assert backend.owns(model.hotelling_t2(backend.array(X)))
    close(model.hotelling_t2(backend.array(X)), t2, rtol=1e-8)
    close(model.q_residuals(backend.array(X)), q, rtol=1e-8)


def test_sparse_rows_and_files(sparse_backend, tmp_path):
    X = np.random.default_rng(0).poisson(0.3, (50, 12)).astype(float)
    sparse = sparse_backend.sparse(scipy.sparse.csr_array(X))
    model, expected = PCA(4).fit(sparse), by_svd(X, X, 4)
    close(model.q_residuals(sparse), expected[1])
    np.save(tmp_path / "X.npy", X)
    together = np.asarray(model._outlier_statistics(read(tmp_path / "X.npy")))
    close(together, np.column_stack([host(model.transform(sparse)), *expected]))


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram_eigh", "lanczos", "full"])
@pytest.mark.parametrize("confidence", [0.95, 0.99])
def test_limits_hold_that_share_of_ordinary_rows(solver, confidence):
    X = correlated(21_000, 40, 3, mean=2)
    model = PCA(4, svd_solver=solver).fit(X[:1000])
    t2, q = by_svd(X[:1000], X[1000:], 4)
    assert (t2 > model.hotelling_t2_limit(confidence)).mean() == pytest.approx(1 - confidence, rel=0.3)
    assert (q > model.q_residuals_limit(confidence)).mean() == pytest.approx(1 - confidence, rel=0.5)


@pytest.mark.parametrize("k", [0, 2])
def test_limits_by_the_textbook_and_after_storing(k, tmp_path):
    X = correlated(30, 6)
    rest = np.linalg.eigvalsh(np.cov(X.T))[: 6 - k]
    save(PCA(k).partial_fit(X), tmp_path / "model", statistics=False)
    model = load(tmp_path / "model")
    close(model.hotelling_t2_limit(0.9), k and 2 * 29 * 31 / (30 * 28) * scipy.stats.f.ppf(0.9, 2, 28))
    level = (rest**2).sum() / rest.sum()
    close(model.q_residuals_limit(0.9), level * scipy.stats.chi2.ppf(0.9, rest.sum() / level))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [2, None])
def test_rounding_makes_no_outliers_of_rows_that_fit_exactly(dtype, k):
    random = np.random.default_rng(0)
    X = (random.standard_normal((200, 2)) @ random.standard_normal((2, 6)) + 3).astype(dtype)
    model = PCA(k).fit(X)
    close(model.hotelling_t2(X).sum(), 2 * 199, rtol=1e-4)
    X[7, 0] += 0.1
    assert np.flatnonzero(model.q_residuals(X) > model.q_residuals_limit()).tolist() == [7]


def test_refusals():
    with pytest.raises(ParameterError, match="between 0 and 1"):
        PCA(1).fit(correlated(9, 3)).q_residuals_limit(95)
    with pytest.raises(DataError, match="Fit it again"):
        load(Path(__file__).with_name("format_1") / "few_rows.dimred").q_residuals_limit()
