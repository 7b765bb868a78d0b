import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from backends import host
from oracles import close, documents, equal
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import mutual_info_score

import dimred_gpu as dg

Y = ["a", "a", "b", "b"]
FUNCTIONS = [
    dg.information_gain,
    dg.posterior_variance,
    dg.chi_square,
    dg.gain_ratio,
    dg.bi_normal_separation,
    dg.document_frequency,
]


def forms(backend):
    return [backend.array, backend.sparse] if backend.has_sparse else [backend.array]


@pytest.mark.parametrize(
    ("sizes", "present", "expected"),
    [
        ((2, 2), (2, 0), (0, 1, 4, 0.25, 6.581053)),
        ((2, 2), (1, 0), (0.688722, 0.311278, 1.333333, 0.25, 3.290527)),
        ((4, 4), (3, 1), (0.811278, 0.188722, 2, 0.0625, 1.348980)),
        ((50, 50), (1, 0), (0.989927, 0.010073, 1.010101, 0.25, 1.236778)),
        ((50, 50), (45, 5), (0.468996, 0.531004, 64, 0.16, 2.563103)),
    ],
)
def test_tables_worked_out_on_paper(backend, sizes, present, expected):
    column = np.concatenate([np.arange(size) < count for size, count in zip(sizes, present, strict=True)])
    y = backend.array(np.repeat([0, 1], sizes))
    for form in forms(backend):
        X = form(column[:, None] * 1.0)
        scores = [dg.impurity(X, y=y), dg.information_gain(X, y), dg.chi_square(X, y)]
        scores += [dg.posterior_variance(X, y, alpha=0), dg.bi_normal_separation(X, y)]
        assert all(backend.owns(score) and host(score).dtype == np.float64 for score in scores)
        close([host(score)[0] for score in scores], expected, atol=1e-6)


def test_export_and_poultry_from_manning_raghavan_and_schuetze(backend):
    X, y, weights = backend.array([[1], [0], [1], [0]]), Y, [49, 141, 27652, 774106]
    close(dg.information_gain(X, y, sample_weight=weights), [0.000110536], rtol=1e-5)
    close(dg.chi_square(X, y, sample_weight=weights), [284.2863], rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_against_scipy_and_scikit_learn(backend, seed):
    X, y = documents(120, 30, classes=2 + 2 * seed, seed=seed, length=9)
    present = X.toarray()[:, X.sum(axis=0) > 0] > 0
    tables = [scipy.stats.contingency.crosstab(column, y).count for column in present.T]
    gain = np.array([mutual_info_score(column, y) for column in present.T]) / np.log(2)
    X = backend.array(present)
    close(dg.information_gain(X, y), gain)
    close(dg.impurity(X, y=y), scipy.stats.entropy(np.bincount(y), base=2) - gain)
    close(dg.gain_ratio(X, y), gain / [scipy.stats.entropy(table.sum(axis=1), base=2) for table in tables])
    close(dg.chi_square(X, y), [scipy.stats.chi2_contingency(table, correction=False)[0] for table in tables])
    close(dg.posterior_variance(X, y, alpha=0.5), [np.var((t[1] + 0.5) / (t[1] + 0.5).sum()) for t in tables])
    equal(dg.document_frequency(X, y), present.sum(axis=0))

    def probit(rate):
        return scipy.stats.norm.ppf(np.clip(rate, 0.01, 0.99))

    gaps = [probit(present[y == c].mean(axis=0)) - probit(present[y != c].mean(axis=0)) for c in set(y)]
    close(dg.bi_normal_separation(X, y, clip=0.01), np.abs(gaps).max(axis=0))


def test_stored_zeros_and_entries_that_cancel(sparse_backend):
    X = scipy.sparse.csr_array(([1.0, 1, 0, 1, -1], [0] * 5, [0, 1, 2, 3, 5]), shape=(4, 1))
    close(dg.information_gain(sparse_backend.sparse(X), Y), [1])
    assert X.nnz == 5


@pytest.mark.parametrize("weights", [None, [0.1, 0.7, 0.3, 0.5]])
def test_words_that_never_or_always_occur(backend, weights):
    X = backend.array([[0, 1]] * 4)
    for function in (dg.information_gain, dg.chi_square, dg.gain_ratio, dg.bi_normal_separation):
        equal(function(X, Y, sample_weight=weights), [0, 0])
    close(dg.impurity(X, y=Y, sample_weight=weights), [1, 1])
    close(dg.posterior_variance(X, Y, alpha=0, sample_weight=weights), [0, 0])


def test_measurements_split_at_their_means(backend):
    X, y = load_breast_cancer(return_X_y=True)
    expected = [mutual_info_score(column > column.mean(), y) / np.log(2) for column in X.T]
    close(dg.information_gain(backend.array(X), y, threshold="mean"), expected)


@pytest.mark.parametrize("threshold", [0, 1, -0.5, [-1, 0, 1, 2], "mean"])
def test_thresholds(backend, threshold):
    X = np.random.default_rng(0).integers(-2, 3, (60, 4)).astype(float)
    X[:, 3] = np.arange(60) % 3  # a third of the values equal the mean
    expected = np.count_nonzero(X - (X.mean(axis=0) if threshold == "mean" else threshold) > 0, axis=0)
    for form in forms(backend):
        equal(dg.document_frequency(form(X), np.arange(60) % 2, threshold=threshold), expected)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_weight_is_a_frequency(backend, function):
    X, y = documents(80, 25, length=6)
    weights = np.random.default_rng(0).integers(0, 4, 80) * (y != 2)
    repeated = np.repeat(np.arange(80), weights)
    close(function(backend.array(X.toarray()), y, sample_weight=weights), function(X[repeated], y[repeated]))


def test_memory_follows_classes_by_words(sparse_backend):
    X = sparse_backend.sparse(documents(100_000, 50, length=5)[0])
    y = np.arange(100_000) % 10_000
    dg.information_gain(X, y)
    tracemalloc.start()
    try:
        assert host(dg.information_gain(X, y)).min() >= 0
        assert tracemalloc.get_traced_memory()[1] < 80e6  # rows by classes would be 8 GB
    finally:
        tracemalloc.stop()


def test_in_select_k_best():
    X = scipy.sparse.csr_array([[1, 1], [0, 1], [1, 0], [0, 0]])
    assert SelectKBest(dg.information_gain, k=1).fit(X, Y).get_support().tolist() == [False, True]
    with pytest.raises(TypeError, match="positional"):
        SelectKBest(dg.impurity, k=1).fit(X, Y)
