"""PCA(center=False): the decomposition about zero."""

import pickle

import numpy as np
import pytest
import scipy.stats
from backends import host
from oracles import assert_promise, close, correlated, documents
from sklearn.decomposition import TruncatedSVD

from dimred_gpu import PCA, ParameterError, io, load, save
from dimred_gpu._data.inputs import input_of

SOLVERS = ["auto", "covariance_eigh", "gram_eigh", "lanczos", "full"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(200, 40), (40, 200)])
def test_same_as_truncated_svd(backend, solver, shape):
    X = correlated(*shape, mean=0.3)
    theirs = TruncatedSVD(6, algorithm="arpack", random_state=0).fit(X)
    ours = PCA(6, center=False, svd_solver=solver).fit(backend.array(X))
    close(ours.components_, theirs.components_, atol=1e-7)
    close(ours.singular_values_, theirs.singular_values_)
    close(reduced := ours.transform(backend.array(X)), theirs.transform(X), atol=1e-7)
    close(ours.inverse_transform(reduced), theirs.inverse_transform(theirs.transform(X)), atol=1e-7)
    close(ours.explained_variance_ratio_, theirs.singular_values_**2 / (X**2).sum())
    assert not host(ours.mean_).any()


@pytest.mark.parametrize("shape", [(300, 90), (90, 300)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_promise_on_sparse_weighted_rows(sparse_backend, shape, dtype, standardize):
    X = documents(*shape, dtype=dtype)[0].tolil()
    X[:, 5] = 2  # a constant column counts, since it is not zero
    weights = np.random.default_rng(0).integers(0, 4, shape[0])
    for solver in SOLVERS:
        model = PCA(8, center=False, standardize=standardize, svd_solver=solver)
        assert_promise(model.fit(sparse_backend.sparse(X.tocsr()), sample_weight=weights), X, weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_mean_that_dwarfs_the_spread(dtype, solver):
    X = correlated(150, 20, mean=1e3, dtype=dtype)
    model = PCA(5, center=False, svd_solver=solver).fit(X)
    close(model.singular_values_, np.linalg.svd(X.astype(float), compute_uv=False)[:5], rtol=5e-3)


def test_every_row_adds_a_direction():
    X = correlated(5, 9, mean=1)
    model = PCA(center=False).fit(X)
    close(model.singular_values_, np.linalg.svd(X, compute_uv=False))
    close(model.inverse_transform(model.transform(X)), X)


def test_batches_merges_and_files(backend, tmp_path):
    X = correlated(120, 8, mean=2)
    expected = X @ TruncatedSVD(3, algorithm="arpack", random_state=0).fit(X).components_.T
    model = PCA(3, center=False).partial_fit(backend.array(X[:1])).partial_fit(backend.array(X[1:50]))
    save(model.merge(PCA(2).fit(backend.array(X[50:90]))), tmp_path / "model.dimred", statistics=True)
    for copy in (load(tmp_path / "model.dimred"), pickle.loads(pickle.dumps(model))):
        close(copy.partial_fit(X[90:]).transform(X), expected, atol=1e-9)


def test_whitening_shares_and_the_likelihood_are_about_zero():
    X = correlated(200, 6, mean=0.5)
    reduced = PCA(3, center=False, whiten=True).fit_transform(X)
    close(reduced.T @ reduced / 199, np.eye(3))
    squares = np.linalg.svd(X, compute_uv=False) ** 2
    assert PCA(0.9, center=False).fit(X).n_components_ == 1 + np.argmax(squares.cumsum() >= 0.9 * squares.sum())
    model = PCA(center=False, standardize=True).fit(X)
    close(model.scale_, np.sqrt((X**2).sum(axis=0) / 199))
    close(model.score_samples(X), scipy.stats.multivariate_normal(np.zeros(6), X.T @ X / 199).logpdf(X))


def test_gaps_are_filled_with_the_means_and_not_with_zero(tmp_path):
    X = correlated(50, 2, mean=10)
    save(PCA(1, center=False).fit(X), tmp_path / "model.dimred")
    model = load(tmp_path / "model.dimred")
    (tmp_path / "new.csv").write_text("x0,x1\n9.5,\n8.5,7.5\n")
    data, filled = io.read(tmp_path / "new.csv", missing="mean"), [[9.5, X[:, 1].mean()], [8.5, 7.5]]
    for method in (model.transform, model.score_samples):
        close(input_of(method(data)).collected(None)[0].ravel(), method(filled).ravel())


def test_center_must_be_a_flag():
    with pytest.raises(ParameterError, match="center"):
        PCA(center="no").fit([[1.0], [2.0]])
