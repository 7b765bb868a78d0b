"""How often a call launches a kernel and waits for the card, which only a simulated card can count."""

from collections import Counter

import numpy as np
import pytest
from oracles import correlated, documents

from dimred_gpu import PCA, FeatureSelector


@pytest.fixture
def trace(gpu):
    """What the card is asked to do by a call that has run before, a line each."""
    import cupy  # noqa: F401  (the simulator goes under CuPy when that is imported)

    simulator = pytest.importorskip("gpusim", reason="the card is not a simulated one")

    def lines(call):
        call()
        return simulator.trace(call)

    return lines


def assert_at_most(lines, launches, waits):
    counts = Counter(line.split()[0] for line in lines)
    assert 0 < counts["K"] <= launches
    assert 0 < counts["SYNC"] <= waits


@pytest.mark.parametrize("mean", [0, 100])
def test_a_small_fit_and_its_transform(gpu, trace, mean):
    X, model = gpu.array(correlated(9000, 200, mean=mean, dtype=np.float32)), PCA(12)
    assert_at_most(trace(lambda: model.fit(X)), launches=30, waits=4)
    assert_at_most(trace(lambda: model.transform(X)), launches=8, waits=1)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_sparse_selection(gpu, trace, is_sorted):
    X, y = documents(3000, 5000, classes=20, dtype=np.float32)
    X.indices = X.indices if is_sorted else 4999 - X.indices
    X, y = gpu.sparse(X), gpu.array(y)
    assert_at_most(trace(lambda: FeatureSelector(k=500).fit(X, y)), launches=40, waits=6)


def test_many_labels_are_scored_together(gpu, trace):
    X, y = documents(600, 500, classes=30, dtype=np.float32)
    X, y = gpu.sparse(X), np.eye(30)[y]
    assert_at_most(trace(lambda: FeatureSelector(k=50).fit(X, y)), launches=200, waits=20)


def test_a_fit_of_four_million_rows(gpu, trace, monkeypatch):
    """At a sixteenth of the rows and of every size that cuts them up, which makes the same calls."""
    from dimred_gpu._backend.cuda import dense

    for name in ("_TILE_VALUES", "_MOST_TERM_VALUES", "_MANY_ROWS"):
        monkeypatch.setattr(dense, name, getattr(dense, name) // 16)
    X = gpu.array(np.tile(correlated(10_000, 256, mean=100, dtype=np.float32), (25, 1)))
    assert_at_most(trace(lambda: PCA(12).fit(X)), launches=60, waits=4)


@pytest.mark.parametrize("shape", [(1500, 400), (300, 2000)], ids=["tall", "wide"])
def test_sparse_lanczos_with_a_constant_column_sorts_nothing(gpu, trace, shape):
    values = documents(*shape, dtype=np.float32)[0].toarray()
    values[:, 7] = 5
    X = gpu.sparse(values)
    assert not [line for line in trace(lambda: PCA(5, svd_solver="lanczos").fit(X)) if "SORT" in line]


def test_float64_products_are_not_made_twice(gpu, trace):
    """Float32 was asked for, and could not resolve these variances, but the card used float64 anyway."""
    values = correlated(2000, 60, dtype=np.float32)
    values[:, -1] = values[:, 0] + 1e-3 * values[:, -1]
    X = gpu.array(values)
    assert sum("mirror_upper" in line for line in trace(lambda: PCA().fit(X))) == 1
