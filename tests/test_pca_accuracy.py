"""The accuracy promise, for every solver and on data that is hard for each route."""

import functools

import numpy as np
import pytest
import scipy.sparse
from backends import host
from oracles import assert_promise, centred, close, correlated, documents

from dimred_gpu import PCA, ConvergenceError, DataError
from dimred_gpu._backend.cpu import sparse as cpu_sparse
from dimred_gpu._solvers import lanczos, routes

SOLVERS = ["auto", "covariance_eigh", "gram_eigh", "lanczos", "full"]
DTYPES = [np.float32, np.float64]


@pytest.mark.parametrize("seed", range(8))
def test_all_solvers_keep_the_promise(backend, seed):
    random = np.random.default_rng(seed)
    n, d = random.integers(3, 260, size=2)
    X = correlated(n, d, seed, decay=random.choice([0, 1, 3]), mean=random.choice([0, 100]), dtype=DTYPES[seed % 2])
    weights = random.integers(0, 4, n) + np.r_[1.0, 1, 1, np.zeros(n - 3)] if seed % 3 == 0 else None
    most = min(d, n if weights is None else np.count_nonzero(weights))
    options = {"n_components": int(random.integers(1, most + 1)), "standardize": seed % 4 == 1}
    for solver in SOLVERS:
        model = PCA(svd_solver=solver, **options).fit(backend.array(X), sample_weight=weights)
        assert_promise(model, X, weights)
        assert solver in ("auto", model.solver_)


@pytest.mark.parametrize("shape", [(400, 150), (150, 400)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_sparse(sparse_backend, shape, standardize, dtype):
    X = documents(*shape, dtype=dtype)[0].tolil()
    X[:, 3] = 1e4 + np.random.default_rng(0).standard_normal((shape[0], 1))  # cancels unless centred first
    X[:, 5] = 0.1
    for solver in SOLVERS:
        model = PCA(10, standardize=standardize, svd_solver=solver).fit(sparse_backend.sparse(X.tocsc()))
        assert_promise(model, X)
    expected = centred(X, standardize=standardize) @ host(model.components_).T * (shape[0] - 1) ** 0.5
    close(model.transform(sparse_backend.sparse(X.tocsr())), expected, atol=1e-4 if dtype == np.float32 else 1e-9)


@functools.cache
def hard_float32(kind):
    random = np.random.default_rng(0)
    n, d = 60_000, 24
    X = {
        "large mean": lambda: correlated(n, d, mean=1e4),
        "steep": lambda: correlated(n, d, decay=6),
        "two values": lambda: 0.1 * (correlated(n, d, decay=3) > 0),
        "one hot": lambda: 0.7 * np.eye(d)[random.integers(d, size=n)],
        "drifting": lambda: correlated(n, d) + np.linspace(0, 300, n)[:, None],
        "outlier": lambda: np.vstack([correlated(n, d), np.full(d, 1e5)]),
        "units": lambda: correlated(n, d) * np.logspace(-6, 6, d),
        "huge": lambda: correlated(n, d) * 1e25,
        "tiny": lambda: correlated(n, d) * 1e-25,
    }[kind]()
    return X.astype(np.float32)


@pytest.mark.parametrize(
    "kind", ["large mean", "steep", "two values", "one hot", "drifting", "outlier", "units", "huge", "tiny"]
)
@pytest.mark.parametrize(("solver", "k"), [("auto", None), ("auto", 3), ("lanczos", 5)])
def test_hard_float32_data(kind, solver, k):
    X = hard_float32(kind)
    for standardize in (False, True):
        assert_promise(PCA(k, svd_solver=solver, standardize=standardize).fit(X), X)


@pytest.mark.parametrize(("dtype", "smallest"), [(np.float32, 1e-5), (np.float64, 1e-10)])
@pytest.mark.parametrize("shape", [(20_000, 16), (16, 600)])
def test_small_variances_are_resolved_and_whitened(backend, dtype, smallest, shape):
    random = np.random.default_rng(0)
    directions = np.linalg.qr(random.standard_normal((shape[1], 8)))[0].T
    X = (random.standard_normal((shape[0], 8)) * np.geomspace(1, smallest, 8) @ directions).astype(dtype)
    model = PCA(8, whiten=True).fit(backend.array(X))
    close(model.explained_variance_, np.linalg.svd(centred(X), compute_uv=False)[:8] ** 2, rtol=1e-3, atol=0)
    close(np.cov(host(model.transform(backend.array(X))).T), np.eye(8), atol=2e-3)


def test_streamed_columns_in_very_different_units(backend):
    X = correlated(500, 6) * np.logspace(-5, 5, 6)
    model = PCA(whiten=True).partial_fit(backend.array(X[:200])).partial_fit(backend.array(X[200:]))
    close(np.cov(host(model.transform(backend.array(X))).T), np.eye(6), atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_any_batches_merged_in_any_order(backend, seed):
    random = np.random.default_rng(seed)
    X = correlated(200, 9, seed, mean=[0, 1e3, 1e12][seed % 3], dtype=DTYPES[seed % 3 != 1])
    solver = ["auto", "full"][seed % 2]
    batches = np.split(random.permutation(X), np.sort(random.choice(np.arange(1, 200), 7, replace=False)))
    models = [PCA(4, svd_solver=solver).partial_fit(backend.array(batch)) for batch in batches]
    while len(models) > 1:
        first, second = (models.pop(random.integers(len(models))) for _ in range(2))
        models.append(first.merge(second))
    assert_promise(models[0], X)
    close(models[0].components_, PCA(4).fit(X).components_, atol=1e-6)


def test_lanczos_restarts_on_a_flat_spectrum():
    X = np.random.default_rng(0).standard_normal((1500, 700))
    assert_promise(PCA(6, svd_solver="lanczos").fit(X), X)


def test_lanczos_on_a_matrix_already_built(backend):
    X = correlated(900, 400)
    assert_promise(PCA(5, svd_solver="covariance_eigh").fit(backend.array(X)), X)


def test_compiled_sparse_products():
    X = documents(14_000, 1200, length=40, dtype=np.float32)[0]
    assert_promise(PCA(20, svd_solver="lanczos").fit(X), X)


def test_a_share_grows_until_it_is_met():
    X = documents(900, 700)[0]
    ratios = np.linalg.svd(centred(X), compute_uv=False) ** 2 / (centred(X) ** 2).sum()
    model = PCA(0.6, svd_solver="lanczos").fit(X)
    assert model.n_components_ == np.count_nonzero(ratios.cumsum() < 0.6) + 1 > 16


def test_no_convergence_raises_or_moves_to_an_exact_solver(monkeypatch):
    monkeypatch.setattr(lanczos, "MOST_STEPS", 2)
    X = np.random.default_rng(0).standard_normal((900, 600))
    with pytest.raises(ConvergenceError, match="did not converge"):
        PCA(3, svd_solver="lanczos").fit(X)
    monkeypatch.setattr(routes, "ranked", lambda *_: ["lanczos", "covariance_eigh"])
    model = PCA(3).fit(X)
    assert model.solver_ == "covariance_eigh"
    assert_promise(model, X)


def test_sparse_integer_types_do_not_wrap():
    counts = np.random.default_rng(0).integers(0, 256, (50, 4))
    assert_promise(PCA().fit(scipy.sparse.csr_array(counts.astype(np.uint8))), counts)
    twice = scipy.sparse.coo_array((np.uint8([200, 200, 1]), ([0, 0, 1], [0, 0, 0])))
    close(PCA().fit(twice).mean_, [200.5])


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_streaming_keeps_a_tiny_variance(backend, first):
    random = np.random.default_rng(0)
    starts = 1.7e9 + 3e7 * random.standard_normal(600)
    X = np.column_stack([starts, starts + random.uniform(0, 10, 600)])
    model = getattr(PCA(), first)(backend.array(X[:300])).partial_fit(backend.array(X[300:]))
    close(model.explained_variance_, np.linalg.svd(centred(X), compute_uv=False) ** 2, rtol=1e-6)


def test_float32_statistics_vouch_only_for_what_was_asked():
    X = np.random.default_rng(0).standard_normal((20_000, 32), np.float32)
    X[:, 1] = X[:, 0] + 1.5e-3 * X[:, 1]
    assert_promise(PCA(2).merge(PCA(2).fit(X)), X)
    with pytest.raises(DataError, match="float32 fit for fewer components"):
        PCA().merge(PCA(2).fit(X)).transform(X)


@pytest.mark.parametrize(("width", "kernel_pairs"), [(10, 2**25), (100, 2**25), (100, 0)])
def test_long_sparse_sums_of_one_value_do_not_drift(width, kernel_pairs, monkeypatch):
    monkeypatch.setattr(cpu_sparse, "_KERNEL_PAIRS", kernel_pairs)
    X = 0.7 * np.eye(width)[np.minimum(np.arange(30_000) % 400, width - 1)] + 0.3 * (np.arange(width) < 3)
    model = PCA(whiten=True).fit(scipy.sparse.csr_array(X))
    assert_promise(model, X)
    assert not model.transform(X)[:, -1].any()


def test_transform_far_from_zero_in_float64():
    X = correlated(500, 4, mean=1e12)
    model = PCA().fit(X)
    close(model.transform(X), centred(X) @ model.components_.T * 499**0.5, atol=1e-12)
