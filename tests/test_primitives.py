"""Every form of every primitive, against float64 NumPy formulas."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from backends import CUPY, NumPy, Strict, host
from numpy.testing import assert_allclose, assert_array_equal

from dimred_gpu import _backend as primitives
from dimred_gpu._backend import NotFinite, Sparse, counting, cpu, places
from dimred_gpu._backend.cpu import compiled

# Thresholds that send small inputs down the routes of large ones.
LARGE_JOB = {
    "numpy": {
        compiled: {"_NEVER_BELOW": 0, "_WORTH_LOADING": 0, "VALUES_PER_THREAD": 16},
        cpu.counting: {"VALUES_PER_THREAD": 16, "_CACHE_BYTES": 1000, "_TILE_CELLS": 8, "_WORTH_SUMMING": 0},
        cpu.dense: {"VALUES_PER_THREAD": 16, "_PANEL": 16, "_MOST_ROWS": 64},
        cpu.sparse: {"_KERNEL_VALUES": 0, "_KERNEL_PAIRS": 0, "VALUES_PER_THREAD": 16},
    },
    "cupy": {
        "cuda.dense": {
            "_SMALL_GRAM": 0,
            "_RUN": 16,
            "_PANEL": 16,
            "_TILE_VALUES": 2**12,
            "_MOST_RUNS": 5,
            "_MANY_ROWS": 200,
            "_MOST_TERMS_A_THREAD": 3,
        },
        "cuda.launch": {"_MOST_BLOCKS": 2},
    },
}
FORMS = {
    "numpy": NumPy(),
    "numpy-large": NumPy(),
    str(CUPY): CUPY,
    f"{CUPY}-large": CUPY,
    "strict": Strict(),
}

# dtype, layout, shape, and whether weights, shifts and thresholds are given
DENSE = [
    ("float32", "C", (301, 7), True),
    ("float32", "F", (130, 45), False),
    ("float64", "C", (200, 37), False),
    ("float64", "F", (257, 35), True),
    ("float64", "strided", (90, 5), False),
    ("float32", "reversed", (70, 3), True),
    ("float32", "C", (1, 9), False),
    ("float32", "C", (50, 1), True),
    ("float16", "C", (64, 33), True),
    ("uint8", "F", (100, 6), False),
    ("int64", "C", (33, 130), True),
    ("bool", "C", (80, 4), False),
]
SPARSE = [
    ("float32", "csr", (300, 150), False),
    ("float64", "csr unsorted int64", (200, 170), True),
    ("float32", "csr unsorted repeated", (150, 160), True),
    ("float64", "csr repeated crowded", (120, 75), False),
    ("float32", "csc", (140, 90), True),
    ("float64", "csc unsorted repeated int64", (90, 140), False),
    ("uint8", "csr unsorted repeated crowded", (60, 11), True),
    ("int64", "csr unsorted", (100, 130), False),
    ("bool", "csr", (50, 99), False),
    ("float32", "csr empty", (5, 4), False),
    ("float32", "csr crowded", (1, 80), False),
]


def draw(rng, dtype, shape):
    if dtype == "bool":
        return rng.random(shape) < 0.6
    values = rng.integers(0, 250, shape) if dtype == "uint8" else 3 * rng.standard_normal(shape)
    return (values * (rng.random(shape) < 0.8)).astype(dtype)


def dense_matrix(rng, backend, dtype, layout, shape):
    if dtype == "float16" and isinstance(backend, Strict):
        dtype = "float32"  # the standard has no float16
    if layout == "strided":
        X = backend.array(draw(rng, dtype, (2 * shape[0], 3 * shape[1])))[::2, 1::3]
    elif layout == "reversed":
        X = backend.array(draw(rng, dtype, shape))[::-1, ::-1]
    else:
        X = backend.array(np.asarray(draw(rng, dtype, shape), order=layout))
    return X, host(X).astype(float)


def sparse_matrix(rng, backend, dtype, layout, shape):
    """Some lines are empty, and some stored values are zero."""
    lines, length = shape[::-1] if "csc" in layout else shape
    most = 0 if "empty" in layout else length if "crowded" in layout else length // 12
    sizes = rng.integers(0, most + 1, lines)
    sizes[1::7], sizes[0] = 0, most
    chosen = [rng.choice(length, size, replace="repeated" in layout) for size in sizes]
    index = np.int64 if "int64" in layout else np.int32
    indices = np.concatenate(chosen if "unsorted" in layout else list(map(np.sort, chosen))).astype(index)
    parts = (
        draw(rng, dtype, len(indices)),
        indices,
        np.cumulative_sum(sizes, dtype=index, include_initial=True),
    )
    X = Sparse(*map(backend.array, parts), shape, "csc" in layout)
    return X, values_of(X)


def values_of(X):
    if not isinstance(X, Sparse):
        return host(X).astype(float)
    data, indices, indptr = map(host, X[:3])
    assert indices.dtype == indptr.dtype
    assert len(data) == len(indices) == indptr[-1]
    kind = scipy.sparse.csc_array if X.by_column else scipy.sparse.csr_array
    matrix = kind((data.astype(float), indices, indptr), shape=X.shape)
    matrix.check_format()
    return matrix.toarray()


def contents(X):
    return [host(part).tobytes() for part in (X[:3] if isinstance(X, Sparse) else [X])]


@pytest.fixture(params=FORMS)
def form(request, monkeypatch):
    backend = FORMS[request.param].or_skip()
    if not request.param.endswith("large"):
        monkeypatch.setattr(compiled, "_NEVER_BELOW", np.inf)
        return backend
    for module, limits in LARGE_JOB["cupy" if backend is CUPY else "numpy"].items():
        if backend is CUPY:
            module = importlib.import_module(f"dimred_gpu._backend.{module}")
        for name, limit in limits.items():
            monkeypatch.setattr(module, name, limit)
    return backend


def every_case(test):
    cases = [(form, case) for form in FORMS for case in DENSE + SPARSE * FORMS[form].has_sparse]
    ids = [f"{form}-{dtype}-{layout.replace(' ', '_')}-{n}x{d}" for form, (dtype, layout, (n, d), _) in cases]
    return pytest.mark.parametrize(("form", "case"), cases, ids=ids, indirect=True)(test)


@pytest.fixture
def case(request, form):
    """X on the backend, with its values, shifted values and weights in float64 on the host."""
    dtype, layout, shape, extras = request.param
    rng, is_sparse = np.random.default_rng(shape), layout.startswith("cs")
    X, values = (sparse_matrix if is_sparse else dense_matrix)(rng, form, dtype, layout, shape)
    real = np.float32 if dtype in ("float16", "float32", "uint8") else np.float64
    shift = rng.standard_normal(shape[1]).astype(real) * extras
    shift[np.arange(shape[1]) % 50 > 0] *= not is_sparse
    weights = rng.integers(0, 8, shape[0]) / 2 if extras else np.ones(shape[0])

    def check(result, expected, dtype=np.float64):
        assert form.owns(result)
        assert (host(result).dtype, result.shape) == (dtype, expected.shape)
        tolerance = 5e-6 if real == np.float32 else 1e-13
        assert_allclose(host(result), expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=1))

    before = contents(X)
    yield SimpleNamespace(
        X=X,
        shift=form.array(shift) if extras else None,
        weights=form.array(weights) if extras else None,
        dtype=form.array(shift).dtype,
        values=values,
        Z=values - shift,
        w=weights,
        real=real,
        extras=extras,
        rng=rng,
        normal=lambda *shape: rng.standard_normal(shape).astype(real),
        check=check,
    )
    assert contents(X) == before


@every_case
def test_gram_and_its_diagonal(form, case):
    expected = case.Z.T * case.w @ case.Z
    sums, gram, _ = primitives.gram(case.X, case.shift, case.weights, case.dtype)
    case.check(sums, case.w @ case.Z)
    case.check(gram, expected)
    assert_allclose(host(gram), host(gram).T, rtol=0, atol=1e-14 * expected.max())
    sums, squares, _ = primitives.column_squares(case.X, case.shift, case.weights, case.dtype)
    case.check(sums, case.w @ case.Z)
    case.check(squares, np.diag(expected))


@every_case
def test_products(form, case):
    n, width = case.values.shape
    for k, order in [(1, "C"), (8, "C"), (16, "C"), (35, "F")]:
        M, U, offset = case.normal(width, k).copy(order), case.normal(n, k).copy(order), case.normal(k)
        factor, product = form.array(M), case.Z @ M
        case.check(primitives.times(case.X, case.shift, factor), product, case.real)
        out = form.array(np.zeros((n, k + 1), case.real, order))[:, 1:]
        assert primitives.times(case.X, case.shift, factor, form.array(offset), out) is out
        case.check(out, product - offset, case.real)
        case.check(primitives.transposed_times(case.X, case.shift, form.array(U)), case.Z.T @ U)
        sums, result = primitives.gram_times(case.X, case.shift, factor, form.array(offset), case.weights)
        weighted = case.w[:, None] * (product - offset)
        case.check(result, case.Z.T @ weighted)
        assert_allclose(host(sums), weighted.sum(axis=0), rtol=0, atol=1e-6 * np.abs(weighted).sum(0).max())
        assert_array_equal(host(factor), M)


@every_case
def test_tables_by_class(form, case):
    n, width = case.values.shape
    codes = case.rng.choice([0, 1, 3], n)
    members = (codes == np.arange(5)[:, None]) * case.w
    limits = case.rng.choice([-1.5, 0, 1, 200], width)
    present = case.values > limits if case.extras else case.values != 0
    if case.extras and isinstance(case.X, Sparse):
        present ^= limits < 0
    threshold = form.array(limits) if case.extras else None
    counts, kinds = primitives.count_by_class(case.X, form.array(codes), 5, case.weights, threshold)
    assert host(counts).dtype in ([np.float64] if case.extras else [np.int32, np.int64])
    assert_array_equal(host(counts), members @ present)
    if case.extras:
        assert not kinds.any()
        counts, kinds = primitives.count_by_class(case.X, form.array(codes), 5, case.weights, None)
        assert_array_equal(host(counts), members @ (case.values != 0))
    for column, found in zip(case.values[case.w > 0].T, kinds, strict=True):
        assert bool(found & counting.NEGATIVE) == any(column < 0)
        assert bool(found & counting.FRACTIONAL) == any(column % 1)
        assert bool(found & counting.SMALL) == any(1 < abs(value) < 16 for value in column)
        assert bool(found & counting.LARGE) == any(abs(column) >= 16)


@every_case
def test_bins_by_class(form, case):
    n, width = case.values.shape
    codes, edges = case.rng.choice([0, 1, 3], n), np.sort(case.rng.integers(-8, 9, (width, 31)) / 2)
    bins = (case.values[:, :, None] > edges).sum(axis=2)
    counted = case.w[:, None] * ((case.values != 0) | (not isinstance(case.X, Sparse)))
    expected = np.zeros((5, width, 32))
    np.add.at(expected, (codes[:, None], np.arange(width), bins), counted)
    assert_array_equal(
        host(primitives.count_by_bin(case.X, form.array(codes), 5, case.weights, form.array(edges))), expected
    )


@every_case
@pytest.mark.parametrize("n_classes", [1, 5])
def test_sums_by_class(form, case, n_classes):
    codes, factors = case.rng.integers(n_classes, size=len(case.w)), case.rng.standard_normal(len(case.w))
    shift = form.array(host(case.shift), float) if case.extras and n_classes == 1 else None
    Z = case.values if shift is None else case.Z
    summed = primitives.sum_by_class(case.X, shift, form.array(codes), n_classes, case.weights, form.array(factors))
    members = (codes == np.arange(n_classes)[:, None]) * case.w * factors
    for result, expected in zip(
        summed, [members @ Z, case.w @ Z, case.w @ Z**2, case.w @ (case.values != 0)], strict=True
    ):
        case.check(result, expected)


def test_a_long_column_is_counted_in_full(form):
    X = np.asfortranarray(np.random.default_rng(0).random((70_000, 5)) < [1, 0.99, 0.5, 0, 1])
    counts = primitives.count_by_class(form.array(X), form.array(np.zeros(len(X), np.int64)), 1, None, None).table
    assert_array_equal(host(counts)[0], X.sum(axis=0))


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_sums_of_entropies(form, dtype):
    sizes = np.array([[1], [7], [30]])
    table = np.random.default_rng(0).integers(sizes + 1, size=(3, 400))
    expected = (sizes * (scipy.special.entr(table / sizes) + scipy.special.entr(1 - table / sizes))).sum(axis=0)
    assert_allclose(host(primitives.sum_entropies(form.array(table, dtype), form.array(sizes, float))), expected, 1e-13)


@every_case
def test_taking_and_converting(form, case):
    n, width = case.values.shape
    for share in (0, 0.5, 1):
        rows = case.rng.integers(0, n, int(2 * n * share))
        columns = np.flatnonzero(case.rng.random(width) < share)
        assert_array_equal(values_of(primitives.take_rows(case.X, form.array(rows))), case.values[rows])
        taken = primitives.take_columns(case.X, form.array(columns))
        assert_array_equal(values_of(taken), case.values[:, columns])
        assert taken.dtype == case.X.dtype
        assert getattr(taken, "by_column", None) == getattr(case.X, "by_column", None)
    case.check(primitives.to_dense(case.X, case.dtype), case.values, case.real)
    case.check(form.array(values_of(primitives.less_shift(case.X, case.shift, case.dtype))), case.Z)


def column_of(form, values, is_sparse):
    if not is_sparse:
        return form.array(values[:, None])
    if not form.has_sparse:
        pytest.skip("no sparse matrices")
    parts = values, np.zeros(len(values), np.int32), np.arange(len(values) + 1, dtype=np.int32)
    return Sparse(*map(form.array, parts), (len(values), 1))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_values_that_are_not_finite_show(form, is_sparse, bad):
    X = column_of(form, np.float32([1] * 99 + [bad]), is_sparse)
    with pytest.raises(NotFinite):
        primitives.count_by_class(X, form.array(np.zeros(100, np.int64)), 1, None, None)
    with pytest.raises(NotFinite):
        primitives.take_columns(X, form.array(np.zeros(0, np.int64)))
    for function in (primitives.gram, primitives.column_squares):
        assert not any(np.isfinite(host(part)).any() for part in function(X, None, None, X.dtype)[:2])


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_large_mean_cancels_before_anything_is_rounded(form, is_sparse):
    values = 1e9 + np.arange(-50.0, 50)
    X, shift = column_of(form, values, is_sparse), form.array([1e9])
    for function in (primitives.gram, primitives.column_squares):
        sums, squares, _ = function(X, shift, None, X.dtype)
        assert (host(sums).item(), host(squares).item()) == (-50, np.sum((values - 1e9) ** 2))


def test_long_float32_sums_stay_accurate(form):
    X = form.array(np.full((50_000, 2), 0.1, np.float32))
    expected = 50_000 * float(np.float32(0.1)) ** 2
    assert_allclose(host(primitives.gram(X, None, None, X.dtype)[1]), expected, rtol=5e-5)
    assert_allclose(host(primitives.transposed_times(X, None, X)), expected, rtol=5e-5)


def test_the_rounding_that_is_reported_covers_repeated_values(form):
    values = np.random.default_rng(0).uniform(1, 2, 40).astype(np.float32)
    X = form.array(np.tile(values, (3000, 1)))
    for function in (primitives.gram, primitives.column_squares):
        _, products, rounding = function(X, None, None, X.dtype)
        squares = np.diag(host(products)) if products.ndim == 2 else host(products)
        assert_allclose(squares, 3000 * values.astype(float) ** 2, rtol=rounding)
        assert rounding < 2e-5


def test_repeats_that_cancel_are_absent(form):
    if not form.has_sparse:
        pytest.skip("no sparse matrices")
    parts = np.float32([2, 5, -2, 1, 1]), np.int32([1, 0, 1, 1, 0]), np.int32([0, 3, 5])
    X = Sparse(*map(form.array, parts), (2, 2))
    assert host(primitives.count_by_class(X, form.array([0, 0]), 1, None, None).table).tolist() == [[2, 1]]


@pytest.mark.parametrize("shape", [(40, 7), (5, 9)])
def test_decompositions(form, shape):
    A = np.random.default_rng(0).standard_normal(shape)
    values, vectors = map(host, primitives.eigh(form.array(A.T @ A)))
    assert_allclose(vectors * values @ vectors.T, A.T @ A, atol=1e-11)
    assert (np.diff(values) >= 0).all()
    values, right = map(host, primitives.svd(form.array(A)))
    assert_allclose(values, np.linalg.svdvals(A))
    assert_allclose(right.T * values**2 @ right, A.T @ A, atol=1e-11)
    R = host(primitives.triangular_factor(form.array(A)))
    assert R.shape == (min(shape), shape[1])
    assert_allclose(np.triu(R).T @ R, A.T @ A, atol=1e-11)


def test_moving_there_and_back(form):
    values = np.arange(12.0).reshape(3, 4)
    moved = places.beside((values, None), form.array([0]))
    assert form.owns(moved[0])
    assert_array_equal(places.to_host(moved)[0], values)
