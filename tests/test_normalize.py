import numpy as np
import pytest
import scipy.sparse
from backends import host
from oracles import close, correlated
from sklearn import decomposition
from sklearn.preprocessing import normalize

from dimred_gpu import PCA, DataError, ParameterError, load, save
from dimred_gpu.io import read


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("rows", [50, 20_000])
def test_equals_normalising_afterwards(backend, whiten, rows):
    X = correlated(rows, 8, 0, mean=3)
    expected = normalize(decomposition.PCA(3, whiten=whiten, svd_solver="full").fit_transform(X))
    close(PCA(3, whiten=whiten, normalize=True).fit_transform(backend.array(X)), expected, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_zero_row_stays_zero(sparse_backend, dtype):
    X = np.random.default_rng(0).poisson(0.5, (40, 9)).astype(dtype)
    X[7] = 0
    model = PCA(3, center=False, normalize=True).fit(X)
    for form in (sparse_backend.array, lambda X: sparse_backend.sparse(scipy.sparse.csr_array(X))):
        reduced = host(model.transform(form(X)))
        assert reduced.dtype == dtype
        close(np.linalg.norm(reduced, axis=1), X.any(axis=1), rtol=1e-6, atol=0)


@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"standardize": True}], ids=str)
@pytest.mark.parametrize("mean", [0.3, 1e6])
def test_the_mean_gets_no_direction_from_rounding(backend, options, mean):
    X = correlated(30, 6, 1, mean=mean)
    model = PCA(3, normalize=True, **options).fit(backend.array(X))
    reduced = host(model.transform(backend.array([host(model.mean_), host(model.mean_) + 1e-6 * (X[0] - X[1])])))
    close(np.linalg.norm(reduced, axis=1), [0, 1], atol=0)


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_squares_may_leave_float32(backend, size):
    X = (correlated(30, 6, 2) * size).astype(np.float32)
    close(np.linalg.norm(host(PCA(2, normalize=True).fit_transform(backend.array(X))), axis=1), np.ones(30), rtol=1e-6)


def test_out_files_and_storage(tmp_path):
    X = correlated(30, 5, 3).astype(np.float32)
    expected = normalize(decomposition.PCA(2).fit_transform(X.astype(float)))
    save(PCA(2, normalize=True).fit(X), tmp_path / "model")
    model = load(tmp_path / "model")
    np.save(tmp_path / "X.npy", X)
    close(np.asarray(model.transform(read(tmp_path / "X.npy"))), expected, atol=1e-5)
    for dtype in (np.float32, np.float64):
        close(model.transform(X, out=np.empty((30, 2), dtype)), expected, atol=1e-5)


def test_refusals():
    X = correlated(30, 5, 3)
    model = PCA(5, normalize=True).fit(X)
    with pytest.raises(ParameterError, match="normalize=False"):
        model.inverse_transform(model.transform(X))
    with pytest.raises(DataError, match="NaN"):
        model.transform(np.full((1, 5), np.nan))
    model.set_params(normalize=False)
    close(model.inverse_transform(model.transform(X)), X)
