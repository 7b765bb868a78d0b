"""Extreme values and weights, and statistics that were gathered in less than float64."""

import numpy as np
import pytest
import scipy.sparse
from backends import host
from oracles import assert_promise, centred, close, correlated, documents

from dimred_gpu import PCA, DataError, PCRegression, _backend
from dimred_gpu._backend.tuning import CONSUMER_CARD
from dimred_gpu._solvers import krylov
from dimred_gpu._summaries.centre import sample_rows

SOLVERS = ["auto", "covariance_eigh", "gram_eigh", "lanczos", "full"]
FORMS = [np.asarray, scipy.sparse.csr_array]


def streamed(model, X, batches, weights=None):
    for rows in np.array_split(np.arange(X.shape[0]), batches):
        model.partial_fit(X[rows], sample_weight=None if weights is None else weights[rows])
    return model


@pytest.fixture
def gram_dtypes(monkeypatch):
    """The dtype of each Gram matrix of more than a few columns."""
    calls, gram = [], _backend.gram

    def recording(X, shift, weights, dtype):
        if X.shape[1] > 16:
            calls.append(np.dtype(dtype).name)
        return gram(X, shift, weights, dtype)

    monkeypatch.setattr(_backend, "gram", recording)
    return calls


@pytest.mark.parametrize("total", [1 + 2e-16, 1 + 1e-7, 1.004, 0.5])
def test_weights_that_are_shares_are_refused(total):
    X, weights = correlated(40, 3), np.full(40, total / 40)
    for fit in (PCA().fit, PCRegression(1).fit, lambda *a, **k: PCA().partial_fit(*a, **k).components_):
        with pytest.raises(DataError, match="rescale them"):
            fit(X, X[:, 0], sample_weight=weights)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("heavy", [1e9, 1e18])
def test_one_row_with_nearly_all_of_the_weight(form, heavy):
    X, weights = correlated(70, 20, decay=4), np.ones(70)
    X[41, :5] *= 1e-3
    weights[41] = heavy
    for standardize in (False, True):
        for batches in (1, 3):
            assert_promise(streamed(PCA(15, standardize=standardize), form(X), batches, weights), X, weights)
        for solver in SOLVERS:
            model = PCA(15, standardize=standardize, svd_solver=solver).fit(form(X), sample_weight=weights)
            assert_promise(model, X, weights)


def test_a_sample_that_misleads_is_found_out():
    X = 1e6 + correlated(100_000, 2)
    X[sample_rows(np.arange(100_000)[:, None], None)[:, 0]] = 0
    X[:, 1] += X[:, 0]
    assert_promise(PCA().partial_fit(scipy.sparse.csr_array(X)), X)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_column_whose_squares_vanish(form, solver):
    X = correlated(40, 4) * [1, 1, 1e-200, 1]
    assert_promise(PCA(3, svd_solver=solver).fit(form(X)), X)
    with pytest.raises(DataError, match="column 2 of X are so small"):
        PCA(3, standardize=True, svd_solver=solver).fit(form(X))


@pytest.mark.parametrize("solver", ["auto", "full"])
def test_vanishing_squares_between_batches(solver):
    X = correlated(6, 3)
    with pytest.raises(DataError, match="so small"):
        streamed(PCA(svd_solver=solver), X * 1e-200, 6).transform(X)
    X[:3, 1] *= 1e-200  # later rows make up for it
    assert_promise(streamed(PCA(standardize=True, svd_solver=solver), X, 2), X)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("value", [1.7e308, -1e200, 1e153])
def test_a_huge_batch_is_refused_and_spoils_nothing(form, value):
    X = correlated(30, 3)
    model = PCA().partial_fit(form(X))
    with pytest.raises(DataError, match="so large"):
        model.partial_fit(form(np.full((1, 3), value)))
    assert_promise(model, X)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("size", [1e-130, 1e140])
def test_values_near_the_limits(solver, size):
    X = correlated(60, 5, decay=12)
    found = PCA(5, svd_solver=solver).fit(X * size).explained_variance_ / size**2
    close(found, np.linalg.svd(centred(X), compute_uv=False) ** 2, rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize("seed", range(2))
def test_two_valued_float32(backend, seed):
    random = np.random.default_rng(seed)
    signs = random.choice([-1, 1], (40_000, 12))
    copies = np.where(random.random(signs.shape) < [0.01, 0.03][seed], -signs, signs)
    X = (np.hstack([signs, copies]) * random.uniform(1, 1.5, 24)).astype(np.float32)
    assert_promise(PCA().fit(backend.array(X)), X)


@pytest.mark.parametrize("options", [{}, {"n_components": 20, "whiten": True}, {"svd_solver": "full"}])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_float32_statistics_never_turn_real_variances_into_zeros(options, first):
    X = correlated(20_000, 24, decay=6)
    coarse = PCA(2).fit(X[:10_000].astype(np.float32))
    with pytest.raises(DataError, match="float32 fit for fewer components"):
        getattr(PCA(**options), first)(X[10_000:]).merge(coarse).transform(X[:1])
    merged = getattr(PCA(2), first)(X[10_000:]).merge(coarse)
    close(merged.explained_variance_, np.linalg.svd(centred(X), compute_uv=False)[:2] ** 2, rtol=1e-4)


def test_a_gram_matrix_raised_to_float64_is_not_made_twice(gpu, gram_dtypes):
    X = correlated(9000, 30, decay=3, dtype=np.float32)
    assert_promise(PCA().fit(gpu.array(X)), X)
    assert gram_dtypes == ["float32"]


@pytest.mark.parametrize(("decay", "passes"), [(0.3, ["float32"]), (2, ["float32"] * 2), (6, None)])
def test_slow_float64_is_avoided_where_the_promise_allows(monkeypatch, gram_dtypes, decay, passes):
    monkeypatch.setattr(_backend, "tuning_of", lambda place: CONSUMER_CARD)
    X = (correlated(9000, 30, decay=decay, mean=3) * np.geomspace(1, 30, 30)).astype(np.float32)
    X[:, 7] = 2.5
    assert_promise(streamed(PCA(29, standardize=True), X, 3), X)
    assert gram_dtypes == passes * 3 if passes else "float64" in gram_dtypes

    y = X @ np.linspace(1, 2, 30) + correlated(9000, 1)[:, 0]
    gram_dtypes.clear()
    model = PCRegression(29).fit(X, y)
    assert ("float64" in gram_dtypes) == (passes is None)
    exact = np.linalg.lstsq(centred(X), centred(y[:, None]))[0][:, 0]
    assert np.linalg.norm(centred(X) @ (model.coef_ - exact)) < 1e-4 * y.std()


@pytest.mark.parametrize("shape", [(500, 300), (300, 500)])
@pytest.mark.parametrize("spread", [0, 1e-3])
def test_a_sparse_matrix_is_not_shifted_at_every_step(sparse_backend, monkeypatch, shape, spread):
    X = documents(*shape)[0].tolil()
    X[:, 4] = 7 + spread * correlated(shape[0], 1)
    shifted, shifted_rows = [], _backend._shifted_rows
    monkeypatch.setattr(_backend, "_shifted_rows", lambda X, s: shifted.append(s is not None) or shifted_rows(X, s))
    assert_promise(PCA(6, svd_solver="lanczos").fit(sparse_backend.sparse(X.tocsr())), X)
    assert sum(shifted) <= (3 if spread else 1)


def test_a_card_neither_transposes_nor_tests_at_every_step(gpu, monkeypatch):
    X, by_row, eigh = documents(400, 3000)[0], _backend.by_row, krylov._descending_eigh
    transposed, tests = [], []
    monkeypatch.setattr(_backend, "by_row", lambda X: transposed.append(getattr(X, "by_column", False)) or by_row(X))
    monkeypatch.setattr(krylov, "_descending_eigh", lambda *a: tests.append(1) or eigh(*a))
    model = PCA(20, svd_solver="lanczos").fit(gpu.sparse(X))
    close(host(model.explained_variance_), np.linalg.svd(centred(X), compute_uv=False)[:20] ** 2, rtol=1e-8)
    assert not any(transposed)
    assert len(tests) <= 4
