import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from oracles import P, close

import dimred_gpu as dg
from dimred_gpu import PCA, DataError, FeatureSelector, ParameterError, PCRegression

Y = [0, 0, 1, 1]
MODELS = [PCA, FeatureSelector, lambda: PCRegression(1)]


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.zeros((0, 2)), "0 sample"),
        (np.zeros((4, 0)), "0 feature"),
        (np.zeros(4), "Reshape your data"),
        (np.zeros((4, 2, 2)), "2D"),
        (P * 1j, "Complex"),
        (scipy.sparse.csr_array(P * 1j), "Complex"),
        (P.astype(str), "holds text"),
        (np.array([["1.5", 2]] * 4, dtype=object), "holds text"),
        ([[1, 2], [3], [4], [5]], "differ in length"),
        ([[1, None]] * 4, "NaN in column 1, row 0"),
        ([[1, {}]] * 4, "holds 'dict'"),
        (np.ma.masked_less(P, 0), "masked"),
        (pd.DataFrame({"a": Y, "name": list("wxyz")}), "not real numbers: 'name'"),
        (pd.DataFrame({"a": Y, "kind": pd.Categorical(Y)}), "not real numbers: 'kind'"),
        (pd.DataFrame({"a": Y, "b": pd.array([1, None, 0, 0], "Int64")}), "NaN in column 'b', row 1"),
        (pl.DataFrame({"a": Y, "name": list("wxyz")}), "not real numbers: 'name'"),
        (pl.DataFrame({"a": Y, "b": [1, None, 0, 0]}), "NaN in column 'b', row 1"),
        (pl.DataFrame({"a": Y, "b": [True, None, False, False]}), "NaN in column 'b', row 1"),
    ],
)
def test_bad_x(make, X, cause):
    with pytest.raises(DataError, match=cause):
        make().fit(X, Y)


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("layout", [scipy.sparse.csr_array, scipy.sparse.csc_array])
@pytest.mark.parametrize(
    ("part", "position", "value"),
    [("indices", 1, 4), ("indices", 0, -1), ("indptr", 1, 9), ("indptr", 0, 1), ("indptr", -1, 5), ("indptr", 1, -1)],
)
def test_malformed_sparse(sparse_backend, make, layout, part, position, value):
    good, bad = (sparse_backend.sparse(layout(P)) for _ in range(2))
    getattr(bad, part)[position] = value
    model = make().fit(good, Y)
    for call in (lambda: model.fit(bad, Y), lambda: (getattr(model, "transform", None) or model.predict)(bad)):
        with pytest.raises(DataError, match="malformed sparse"):
            call()


def test_malformed_coordinates():
    X = scipy.sparse.coo_array(P)
    X.coords[1][0] = 7
    with pytest.raises(DataError, match="malformed sparse"):
        PCA().fit(X)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (None, "requires y"),
        ([0, 1], "inconsistent numbers"),
        (["a", "a", None, "b"], "row 2 of y is missing"),
        (["a", float("nan"), "b", "b"], "row 1 of y is missing"),
        ([0, 1, 1, np.nan], "row 3 of y is missing"),
        (pd.Series(["a", None, "b", "b"], dtype="string"), "row 1 of y is missing"),
        (pl.Series([0, 1, None, 1]), "row 2 of y is missing"),
        (["1", 1, 2, 2], "mixes text"),
        ([0.5, 1, 2, 2], "continuous"),
        ([[0, 2]] * 4, "indicator matrix"),
    ],
)
def test_bad_labels(y, cause):
    with pytest.raises(DataError, match=cause):
        FeatureSelector().fit(P, y)


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1, -1, 1, 1], "negative in row 1"), ([0.25] * 4, "rescale"), ([0] * 4, "rescale"), ([1, np.inf, 1, 1], "row 1")],
)
def test_bad_weights(backend, make, weights, cause):
    with pytest.raises(DataError, match=cause):
        make().fit(backend.array(P), Y, sample_weight=weights)


def test_a_refused_batch_leaves_the_selector_as_it_was(backend):
    model = FeatureSelector(threshold="nonzero").partial_fit(backend.array(P), Y)
    for X, y in [(P * np.nan, Y), (P[:, :1], Y), (P, list("aabb")), (P, np.eye(4))]:
        with pytest.raises(ValueError, match=r"NaN|features|text|multi-label"):
            model.partial_fit(backend.array(X), y)
    close(model.counts_, 2 * np.eye(2))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        *((PCA(k), "n_components") for k in (-1, 1.0, 3, True, "all", [1])),
        (PCA("knee", svd_solver="lanczos"), "n_components"),
        (PCA(svd_solver="qr"), "svd_solver"),
        (PCA(whiten="no"), "whiten"),
        (PCA(tol=-1), "tol"),
        (PCA(random_state=-1), "random_state"),
        (PCA(device="gpu"), "device"),
        (PCA(max_memory="a lot"), "max_memory"),
        *((FeatureSelector(k=k), "k must") for k in (-1, 1.5, None, "best")),
        (FeatureSelector("gini"), "criterion"),
        (FeatureSelector(lambda counts, sizes: sizes[:1]), "criterion"),
        (FeatureSelector(alpha=-1), "alpha"),
        (FeatureSelector(min_df=0.1), "min_df"),
        *((FeatureSelector(threshold=value), "threshold") for value in ("median", [1, 2, 3], np.nan)),
        (FeatureSelector(class_weight={"zero": 2}), "class_weight"),
        (FeatureSelector(per_class="min"), "per_class"),
        (PCRegression(cv=1), "cv"),
        (PCRegression(cv=[1, 2, 3]), "cv"),
        (PCRegression(cv=[([0, 1], [9])]), "cv"),
        (PCRegression(rule="least"), "rule"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_parameters(model, name):
    with pytest.raises(ParameterError, match=name):
        model.fit(P, Y)


def test_bad_out():
    X, model = P.copy(), PCA().fit(P)
    for out, cause in [
        (np.empty((4, 3)), "shape"),
        *((np.empty((4, 2), dtype), "cannot hold") for dtype in (int, "f2")),
        (X, "shares memory"),
    ]:
        with pytest.raises(ParameterError, match=cause):
            model.transform(X, out=out)


@pytest.mark.parametrize("scale", [1e200, 1e-170])
def test_values_whose_squares_are_out_of_range(scale):
    with pytest.raises(DataError, match="overflow or vanish"):
        PCA().fit(P * scale)


@pytest.mark.parametrize("layout", ["csc", "coo"])
def test_a_copy_past_max_memory_is_refused(layout):
    with pytest.raises(ParameterError, match="tocsr"):
        PCA(max_memory="100kB").fit(scipy.sparse.random_array((20_000, 10), density=0.2, format=layout))


def test_labels_that_are_identifiers_are_refused_at_once():
    with pytest.raises(DataError, match="past the limit"):
        dg.information_gain(scipy.sparse.eye_array(100_000), np.arange(100_000))
