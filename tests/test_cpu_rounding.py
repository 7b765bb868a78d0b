"""Float32 sums on the CPU, on repeated values, which round the same way every time."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from dimred_gpu import PCA
from dimred_gpu import _backend as primitives
from dimred_gpu._backend.cpu import sparse

EPS32 = 2.0**-23


def repeated_row(rows, width):
    return np.tile(np.random.default_rng(width).uniform(1, 1.42, width).astype(np.float32), (rows, 1))


def check_products(X, values, tolerance):
    M = np.random.default_rng(0).uniform(1, 2, (values.shape[1], 8)).astype(np.float32)
    U = values @ M
    sums, product = primitives.gram_times(X, None, M, np.zeros(8, np.float32), None)
    assert_allclose(sums, U.sum(axis=0), rtol=tolerance)
    assert_allclose(product, values.T @ U, rtol=tolerance)
    assert_allclose(primitives.transposed_times(X, None, U.astype(np.float32)), values.T @ U, rtol=tolerance)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [3, 16, 70, 300])
def test_dense_sums_keep_to_the_stated_rounding(width, order):
    X = repeated_row(9000, width).copy(order)
    values = X.astype(float)
    for weights in (None, np.full(len(X), 0.3)):
        factor = 1 if weights is None else 0.3
        for products, expected in [
            (primitives.gram, values.T @ values),
            (primitives.column_squares, np.square(values).sum(axis=0)),
        ]:
            found = products(X, None, weights, np.float32)
            assert_allclose(found.products, factor * expected, rtol=found.rounding)
            assert_allclose(found.sums, factor * values.sum(axis=0), rtol=20 * EPS32)
    check_products(X, values, 72 * EPS32)


@pytest.mark.parametrize("shape", [(9000, 5), (20_000, 20), (20, 20_000)])
def test_sparse_sums_do_not_drift(shape):
    values = repeated_row(*shape).astype(float)
    check_products(sparse.from_scipy(scipy.sparse.csr_array(values, dtype=np.float32)), values, 32 * EPS32)


def test_lanczos_on_sorted_one_hot_rows():
    random, n, width = np.random.default_rng(3), 300_000, 600
    scales = random.uniform(1, 1.4, width).astype(np.float32)
    columns = np.sort(random.choice(width, n, p=np.r_[0.5, 0.2, 0.1, 0.05, np.full(width - 4, 0.15 / (width - 4))]))
    X = scipy.sparse.csr_array((scales[columns], columns, np.arange(n + 1)), shape=(n, width))
    mean = np.bincount(columns, minlength=width) / n * scales
    expected = np.linalg.eigvalsh(np.diag(mean * scales) - np.outer(mean, mean))[:-5:-1] * n / (n - 1)
    assert_allclose(PCA(4, svd_solver="lanczos").fit(X).explained_variance_, expected, rtol=2e-5)


@pytest.mark.parametrize("dtype", [">f4", "f2", "g"])
def test_compiled_sparse_products_take_any_values(monkeypatch, dtype):
    monkeypatch.setattr(sparse, "_KERNEL_VALUES", 0)
    values = np.random.default_rng(0).integers(3, size=(50, 700)).astype(float)
    X = sparse.from_scipy(scipy.sparse.csr_array(values))
    X, M = X._replace(data=X.data.astype(dtype), indices=X.indices.astype(">i4")), values[:20].T
    assert_allclose(primitives.times(X, None, M), values @ M)
