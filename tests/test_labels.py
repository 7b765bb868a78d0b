"""Which labels are one class, and which stay apart."""

import tracemalloc
import unicodedata

import numpy as np
import pytest
import scipy.sparse
from oracles import equal

from dimred_gpu import PCA, DataError, FeatureSelector

X = scipy.sparse.csr_array(np.eye(4))
LONG = [5, 2**63 + 1, 2**63 + 2]


@pytest.mark.parametrize("y", [[*LONG, 5], np.array([*LONG, 5], dtype=object), [-1, 2.0, 2**60, 2**60 + 1]])
def test_long_integers_stay_apart(y):
    assert FeatureSelector(k=1).fit(X, y).classes_.tolist() == sorted(set(y))


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_long_integers_stay_apart_across_batches(dtype):
    model = FeatureSelector(k=1).partial_fit(X[:2], np.array([5, 6], dtype))
    assert model.partial_fit(X[2:], np.array(LONG[1:], np.uint64)).classes_.tolist() == [5, 6, *LONG[1:]]


@pytest.mark.parametrize("y", [[-1, *LONG], [0, 1, 2**70, 2**70 + 1], np.float32([0, 1, 2**25, 2**25 + 1])])
def test_numbers_that_cannot_be_kept_apart_are_refused(y):
    with pytest.raises(DataError, match="text"):
        FeatureSelector(k=1).fit(X, y)


@pytest.mark.parametrize("form", [list, np.array])
def test_an_accent_is_one_class_however_it_was_typed(form):
    y = form(["café", unicodedata.normalize("NFD", "café"), "tea", "tea"])
    assert FeatureSelector(k=1).fit(X, y).classes_.tolist() == ["café", "tea"]
    equal(FeatureSelector(k=1).partial_fit(X[:1], y[:1]).partial_fit(X[1:], y[1:]).class_sizes_, [2, 2])


def test_sparse_labels_stay_sparse():
    words = scipy.sparse.random_array((20_000, 30), density=0.05, format="csr", rng=0).ceil()
    labels = scipy.sparse.random_array((20_000, 1000), density=0.002, format="csc", rng=1).ceil()
    FeatureSelector().fit(words, labels[:, :2])  # whatever it loads is not to be counted
    tracemalloc.start()
    try:
        model = FeatureSelector(max_memory="5MB").fit(words, labels)
        assert tracemalloc.get_traced_memory()[1] < 10e6  # dense booleans would take 20 MB
    finally:
        tracemalloc.stop()
    equal(model.counts_, (labels.T @ words).toarray())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_weights_that_sum_to_one_within_rounding_are_refused(dtype):
    random = np.random.default_rng(0)
    for rows in range(3, 30):
        weights = random.random(rows).astype(dtype)
        with pytest.raises(DataError, match="rescale"):
            PCA().fit(random.random((rows, 2)), sample_weight=weights / weights.sum())
