"""Small inputs with known answers. Each stands for a kind of fault seen in other tools."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from backends import host
from oracles import P, assert_promise, close, correlated, equal

from dimred_gpu import PCA, DataError, ParameterError

SOLVERS = ["auto", "covariance_eigh", "gram_eigh", "lanczos", "full"]


@pytest.mark.parametrize("solver", SOLVERS)
def test_large_mean_in_float32_and_tied_signs(backend, solver):
    X = backend.array([[10001, 10000], [10000, 10001]] * 10, np.float32)
    model = PCA(svd_solver=solver).fit(X)
    close(model.explained_variance_, [10 / 19, 0], rtol=1e-6)
    close(host(model.components_)[0], [0.5**0.5, -(0.5**0.5)], rtol=1e-6)


def test_many_constant_rows(backend):
    rows = 2**25 if backend.name == "numpy" or getattr(backend, "real", False) else 2**21
    model = PCA().fit(backend.array(np.tile(np.float32([101, 203]), (rows, 1))))
    equal(model.mean_, [101, 203])
    equal(model.explained_variance_, [0, 0])
    equal(model.explained_variance_ratio_, [0, 0])
    assert np.isfinite(host(model.components_)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", SOLVERS)
def test_null_components_whiten_to_zero(backend, solver, dtype):
    X = backend.array(np.arange(30)[:, None] * [0.1, 0.2, 0.3], dtype)
    model = PCA(3, whiten=True, svd_solver=solver).fit(X)
    close(model.explained_variance_, [10.85, 0, 0], rtol=1e-6)
    output = host(model.transform(X))
    equal(output[:, 1:], 0)
    close(output[:, 0].std(ddof=1), 1, rtol=1e-5)


def test_copied_column(backend):
    variances = host(PCA().fit(backend.array(P[:, [0, 1, 0]])).explained_variance_)
    close(variances, [16 / 3, 2 / 3, 0])
    assert variances.min() >= 0


@pytest.mark.parametrize(("standardize", "expected"), [(False, [8 / 3, 2 / 3, 0]), (True, [1, 1, 0])])
def test_column_of_zeros(backend, standardize, expected):
    X = backend.array(np.pad(P, ((0, 0), (0, 1))))
    model = PCA(standardize=standardize, whiten=True).fit(X)
    close(model.explained_variance_, expected)
    assert np.isfinite(host(model.transform(X))).all()


def test_one_row_whitened_and_back(backend):
    model = PCA(whiten=True).fit(backend.array(P))
    output = model.transform(backend.array(P[:1]))
    close(output, [[1.5**0.5, 0]])
    close(model.inverse_transform(output), P[:1])


@pytest.mark.parametrize("solver", SOLVERS)
def test_signs(backend, solver):
    X = backend.array([[3, -4], [-3, 4], [0.8, 0.6], [-0.8, -0.6]])
    model = PCA(svd_solver=solver).fit(X)
    close(model.components_, [[-0.6, 0.8], [0.8, 0.6]])
    equal(PCA(svd_solver=solver).fit_transform(X), model.transform(X))


def test_transform_allows_for_the_rounding_of_the_mean(backend):
    X = (np.random.default_rng(0).standard_normal((5000, 6)) + 1e6).astype(np.float32)
    model = PCA().fit(backend.array(X))
    expected = (X - X.mean(axis=0, dtype=float)) @ host(model.components_).T
    close(model.transform(backend.array(X)), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, scipy.sparse.csr_array])
def test_read_only_input_is_unchanged(form):
    X = form(P + 1)
    arrays = [X.data, X.indices, X.indptr] if scipy.sparse.issparse(X) else [X]
    before = [array.tobytes() for array in arrays]
    for array in arrays:
        array.flags.writeable = False
    close(PCA().fit_transform(X), P)
    assert [array.tobytes() for array in arrays] == before


@pytest.mark.parametrize("cuts", [[3], [1], [1, 2, 3]])
def test_batches(backend, cuts):
    model = PCA()
    for batch in np.split(P, cuts):
        model.partial_fit(backend.array(batch))
    close(model.explained_variance_, [8 / 3, 2 / 3])
    close(model.components_, np.eye(2))


def test_sparse_batches_forget_nothing(sparse_backend):
    model = PCA(1)
    for row in [[1, 0]] * 2 + [[0, 0.9]] * 4:
        model.partial_fit(sparse_backend.sparse(np.array([row, np.negative(row)], float)))
    close(model.components_, [[0, 1]])
    close(model.explained_variance_, [8 * 0.81 / 11])


def test_small_integers_do_not_wrap(backend):
    model = PCA()
    for batch in range(100):
        model.partial_fit(backend.array(np.full((10_000, 1), batch % 2 * 255), np.uint8))
    close(model.mean_, [127.5])
    close(model.explained_variance_, [127.5**2 * 1e6 / (1e6 - 1)])


@pytest.mark.parametrize("solver", SOLVERS)
def test_weights(backend, solver):
    X = backend.array(np.vstack([P, [[50, 70]]]))
    model = PCA(svd_solver=solver).fit(X, sample_weight=backend.array([2.0, 2, 1, 1, 0]))
    close(model.explained_variance_, [3.2, 0.4])


@pytest.mark.parametrize(("share", "k"), [(0.75, 1), (0.8, 1), (0.85, 2)])
@pytest.mark.parametrize("solver", SOLVERS)
def test_share(backend, share, k, solver):
    forms = [backend.array, backend.sparse] if backend.has_sparse else [backend.array]
    assert [PCA(share, svd_solver=solver).fit(form(P)).n_components_ for form in forms] == [k] * len(forms)


def test_wide_data_needs_no_covariance(backend):
    X = backend.array(np.pad(P, ((0, 0), (0, 199_998))))
    PCA().fit(backend.array(P))  # imports are not what is measured
    tracemalloc.start()
    try:
        close(PCA().fit(X).explained_variance_, [8 / 3, 2 / 3, 0, 0])
        with pytest.raises(ParameterError, match=r"covariance_eigh.*needs about .* TB"):
            PCA(svd_solver="covariance_eigh").fit(X)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_large_and_nearly_empty(sparse_backend):
    X = scipy.sparse.csr_array(P)
    X.resize(100_000, 60_000)
    close(PCA(2).fit(sparse_backend.sparse(X)).explained_variance_, [8 / 99_999, 2 / 99_999], atol=0)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("solver", SOLVERS)
def test_repeated_entries(sparse_backend, index, solver):
    X = scipy.sparse.csr_array((np.array([1.0, 0, 1, 2, 1, 1]), [0, 2, 0, 1, 2, 1], [0, 3, 4, 5, 6]), shape=(4, 3))
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    close(PCA(1, svd_solver=solver).fit(sparse_backend.sparse(X)).explained_variance_ratio_, [0.674769], rtol=1e-6)
    assert X.indices.tolist() == [0, 2, 0, 1, 2, 1]


@pytest.mark.parametrize("solver", ["auto", "lanczos"])
def test_nearly_flat_spectrum(backend, solver):
    X = scipy.linalg.hadamard(1024)[:, 1:601] * (1 + np.arange(600) / 1000)
    model = PCA(1, svd_solver=solver).fit(backend.array(X))
    close(model.components_, np.eye(600)[-1:], atol=1e-5)
    close(model.explained_variance_, [1.599**2 * 1024 / 1023])


@pytest.mark.parametrize("solver", ["lanczos", "gram_eigh"])
def test_more_components_than_the_rank(backend, solver):
    X = correlated(80, 5) @ np.random.default_rng(1).standard_normal((5, 700))
    model = PCA(12, svd_solver=solver).fit(backend.array(X))
    assert_promise(model, X)
    assert np.count_nonzero(host(model.explained_variance_)) == 5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_copy_of_a_repeated_variance(backend, dtype):
    lesser = 0.1 * correlated(1000, 400, decay=0.7)
    X = np.hstack([np.eye(50)[np.arange(1000) % 50], lesser - np.tile(lesser.reshape(20, 50, -1).mean(0), (20, 1))])
    model = PCA(55, svd_solver="lanczos").fit(backend.array(X, dtype))
    assert_promise(model, X.astype(dtype))
    close(host(model.explained_variance_)[:49], 20 / 999, rtol=1e-4)


def test_one_variance_just_above_all_the_rest():
    deviations = np.r_[np.ones(19_999), 1.002].astype(np.float32)
    X = scipy.sparse.vstack([scipy.sparse.diags_array(deviations), -scipy.sparse.diags_array(deviations)])
    close(PCA(1).fit(X).explained_variance_, [2 * 1.002**2 / 39_999], rtol=1e-4, atol=0)


def test_named_columns():
    frame = pd.DataFrame(P, columns=["weight", "height"])
    model = PCA().fit(frame)
    assert model.top_features(1).tolist() == [["weight"], ["height"]]
    close(model.loadings_[0], [(8 / 3) ** 0.5, 0])
    close(model.transform(frame[["height", "weight"]]), P - P.mean(axis=0))
    for method in (model.transform, model.partial_fit):
        with pytest.raises(ValueError, match="now missing: 'weight'"):
            method(frame[["height"]])


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
@pytest.mark.parametrize("solver", SOLVERS)
def test_not_finite(backend, value, word, solver):
    bad = P.copy()
    bad[2, 1] = value
    model = PCA(svd_solver=solver).partial_fit(backend.array(P))
    for form in [backend.array, backend.sparse] if backend.has_sparse else [backend.array]:
        for method in (model.partial_fit, model.fit, model.transform, model.score_samples):
            with pytest.raises(DataError, match=f"{word} in column 1, row 2"):
                method(form(bad))
    close(model.explained_variance_, [8 / 3, 2 / 3])
    assert model.n_samples_ == 4
