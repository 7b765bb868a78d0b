"""Right answers worked out the slow, plain way, and seeded data to try them on."""

import numpy as np
import scipy.sparse
from backends import host
from numpy.testing import assert_allclose

P = np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]])


def close(actual, expected, rtol=1e-9, atol=1e-12):
    assert_allclose(host(actual), host(expected), rtol=rtol, atol=atol)


def equal(actual, expected):
    np.testing.assert_array_equal(host(actual), host(expected))


def correlated(n, d, seed=0, decay=1.0, mean=0.0, dtype=float):
    """Variances that fall as 1 / j ** decay, along random directions."""
    random = np.random.default_rng(seed)
    rank = min(n, d)
    directions = np.linalg.qr(random.standard_normal((d, rank)))[0].T
    deviations = np.arange(1.0, rank + 1) ** (-decay / 2)
    return ((random.standard_normal((n, rank)) * deviations) @ directions + mean).astype(dtype)


def documents(n, d, classes=4, seed=0, length=20, dtype=float):
    """Word counts with Zipf frequencies that lean towards each class's own words."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=n)
    words = (d ** random.random((n, length))).astype(int) - 1
    words[:, : length // 3] = (words[:, : length // 3] + (y[:, None] + 1) * (d // (classes + 1))) % d
    entries = (np.ones(words.size, dtype), (np.repeat(np.arange(n), length), words.ravel()))
    return scipy.sparse.csr_array(entries, shape=(n, d)), y


def centred(X, weights=None, standardize=False, center=True):
    """A with AᵀA the covariance."""
    X = host(X).astype(float)
    weights = np.ones(len(X)) if weights is None else host(weights).astype(float)
    if center:
        X = X - X[np.argmax(weights)]
        X = X - weights @ X / weights.sum()
    A = X * np.sqrt(weights / (weights.sum() - 1))[:, None]
    deviations = np.linalg.norm(A, axis=0)
    return A / np.where(deviations > 0, deviations, 1) if standardize else A


def assert_promise(model, X, weights=None):
    """The documented accuracy, against an SVD in float64."""
    rtol, atol = (1e-4, 1e-7) if host(X).dtype in (np.float32, np.float16) else (1e-8, 1e-14)
    A = centred(X, weights, model.standardize, model.center)
    found, V = host(model.explained_variance_), host(model.components_).astype(float)
    true = np.linalg.svd(A, compute_uv=False) ** 2
    assert_allclose(found, true[: len(found)], rtol=rtol, atol=atol * true[0])
    residuals = np.linalg.norm((A @ V.T).T @ A - found[:, None] * V, axis=1)
    assert np.all(residuals <= rtol * found + 10 * atol * true[0])
    assert_allclose(V @ V.T, np.eye(len(V)), atol=1e-5 if rtol > 1e-6 else 1e-11)
    assert_allclose(host(model.explained_variance_ratio_), found / (true.sum() or 1), rtol=rtol)
