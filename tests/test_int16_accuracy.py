"""The accuracy promise for fits that may round to 16 bits, on data that is meant to break it."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from dimred_gpu import PCA, _backend
from dimred_gpu._backend.cpu import compiled, dense, gram16
from dimred_gpu._solvers import foresight

WIDTH = 96
pytestmark = pytest.mark.skipif(not dense.rough_rounding(10**6, WIDTH), reason="no 16-bit products")


def with_variances(random, n, variances):
    axes = np.linalg.qr(random.normal(size=(len(variances),) * 2))[0]
    return random.normal(size=(n, len(variances))) * np.sqrt(variances) @ axes


def whitened(X):
    return np.linalg.qr(X - X.mean(axis=0))[0]


def kinds(random, n, width):
    ranks, row = np.arange(1.0, width + 1), np.arange(n)[:, None]
    smooth, flat = with_variances(random, n, width / ranks / 5), random.normal(size=(n, width))
    signs = random.choice([-1, 1], (n, width // 2))
    nearly = signs * random.choice([-1, 1], signs.shape, p=[0.02, 0.98])
    return {
        "smooth": smooth,
        "two values": np.hstack([signs, nearly]) * random.uniform(1, 1.4, width),
        "0 and 1": smooth > 1,
        "five values": np.rint(smooth).clip(-2, 2),
        "rectified": smooth.clip(0),
        "heavy tails": smooth * random.standard_t(3, (n, 1)),
        "sorted": smooth[np.argsort(smooth[:, 0])],
        "mixed units": smooth * 10 ** random.uniform(-3, 3, width),
        "flat": flat,
        "steep": with_variances(random, n, ranks**-3),
        "equal variances": whitened(flat),
        "equal variances under a large one": whitened(flat) + whitened(flat)[:, :1],
        "one run repeated": np.resize(smooth[:256], (n, width)),
        "few rows repeated": np.resize(smooth[:32], (n, width)),
        "copies of columns": np.tile(smooth[:, : width // 4], 4),
        "near copies of columns": np.tile(smooth[:, : width // 8], 8) + flat * 3e-3,
        "one wild row": smooth * np.where(row == n // 3, 3e3, 1),
        "a spike in every run": smooth + 300 * (row % 128 == 5) * random.choice([-1, 1], width),
        "all in one run": smooth * np.where(row // 128 == 3, 1, 1e-3),
        "rare ones": (random.random((n, width)) < 0.003) * random.uniform(1, 1.4, width),
        "one-hot": np.eye(width)[random.integers(width, size=n)],
        "steps between runs": smooth + 100 * flat[row[:, 0] // 300],
        "a drift": smooth + row / n * 1e3,
        "far from zero": smooth + 1e5,
        "constant columns": np.where(ranks % 3, smooth, 0.1),
        "tiny": smooth * 1e-13,
        "too tiny for float32's squares": smooth * 1e-24,
        "huge": smooth * 1e16,
        "too huge for float32's squares": smooth * 1e20,
    }


def share_of_promise(model, covariance):
    true, found = np.linalg.eigvalsh(covariance)[::-1], model.explained_variance_.astype(float)
    V, wanted = model.components_.astype(float), true[: len(found)]
    residuals = np.linalg.norm(V @ covariance - found[:, None] * V, axis=1)
    return max(
        (abs(found - wanted) / (1e-4 * wanted + 1e-7 * true[0])).max(),
        (residuals / (1e-4 * wanted + 1e-6 * true[0])).max(),
    )


@pytest.fixture(autouse=True)
def one_thread():
    """BLAS's threads only get in the way of so many small matrices."""
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize(("rows_a_column", "weighted", "least"), [(16, False, 5), (48, True, 20), (110, False, 45)])
def test_the_promise_holds_even_if_16_bits_are_always_tried_first(monkeypatch, rows_a_column, weighted, least):
    monkeypatch.setattr(compiled, "_VECTOR_WORK", 0)
    monkeypatch.setattr(foresight, "_guess", lambda *_: foresight._Guess(1e6, 1e6, 1))
    passes, random = [], np.random.default_rng(rows_a_column)
    for module, name in [(gram16, "gram"), (_backend, "gram")]:
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, m=module, f=function: (passes.append(m), f(*a))[1])

    n, in_16_bits = rows_a_column * WIDTH, 0
    weights = 10 ** random.uniform(-1, 1, n) * (random.random(n) < 0.9) if weighted else None
    total = n if weights is None else weights.sum()
    for name, X in kinds(random, n, WIDTH).items():
        X = X.astype(np.float32)
        covariance = np.cov(X.T.astype(float), ddof=0, aweights=weights) * total / (total - 1)
        for k in (4, WIDTH // 4, WIDTH):
            passes.clear()
            model = PCA(k, svd_solver="covariance_eigh").fit(X, sample_weight=weights)
            assert share_of_promise(model, covariance) < 1, (name, k)
            in_16_bits += passes == [gram16]
    assert in_16_bits >= least
