"""The compiled dense products, in each of their forms: the Gram matrix in 16-bit integers, and thin products."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dimred_gpu import _backend as primitives
from dimred_gpu._backend.cpu import compiled, dense, gram16, thin, vector_code
from dimred_gpu._backend.cpu.vector_code import Processor, this_processor

AVX2 = Processor("haswell", "+avx2,+fma,+f16c")
AVX512 = Processor("cascadelake", "+avx2,+fma,+avx512f,+avx512bw,+avx512vnni")
FORMS = {"avx2": AVX2, "avx512": AVX512, "avx512 with Winograd": Processor(AVX512.name, AVX512.features + ",+sse4a")}


def use(processor, monkeypatch):
    if not all(this_processor().has(feature[1:]) for feature in processor.features.split(",")):
        pytest.skip("the processor lacks these instructions")
    monkeypatch.setattr(vector_code, "this_processor", lambda: processor)
    monkeypatch.setattr(compiled, "_VECTOR_WORK", 0)
    monkeypatch.setattr(dense, "VALUES_PER_THREAD", 16)
    monkeypatch.setattr(dense, "_INT16_WIDTH", 1)


@pytest.fixture(params=FORMS)
def form(request, monkeypatch):
    use(FORMS[request.param], monkeypatch)


def rough(X, shift=None, weights=None):
    return dense.rough_gram(X, shift, weights, np.float32)


def check(X, shift=None, weights=None):
    Z = X.astype(float) - (0 if shift is None else shift)
    weighted = Z if weights is None else Z * weights[:, None]
    expected, found = weighted.T @ Z, rough(X, shift, weights)
    lengths, roots = np.sqrt(expected.diagonal()), np.sqrt(expected.diagonal() * found.rounding)
    assert found.rounding.shape == lengths.shape
    assert_array_equal(found.products, found.products.T)
    assert (abs(found.products - expected) <= np.outer(roots, roots) * 1.5).all()
    assert (abs(found.products - expected).diagonal() <= found.rounding * lengths**2).all()
    assert (abs(found.sums - weighted.sum(axis=0)) <= 1e-6 * abs(weighted).sum(axis=0)).all()
    return found


@pytest.mark.parametrize(("order", "dtype", "weighted"), [("C", "f4", 0), ("F", "f4", 1), ("C", "f2", 1)])
def test_any_shape_is_within_the_stated_rounding(form, order, dtype, weighted):
    random = np.random.default_rng(0)
    for n, width in [(31, 3), (47, 16), (1025, 47), (5003, 33), (700, 130), (2100, 64)]:
        whole = random.normal(size=(n + 2, width + 5)) * random.uniform(0.1, 9, width + 5) + 2
        X = whole.astype(dtype, order=order)[1:-1, 2:-3]
        weights = random.exponential(size=n) * (random.random(n) < 0.7) * (np.arange(n) // 256 != 1)
        check(X, X[3].astype("f4") if n % 2 else None, weights if weighted else None)


@pytest.mark.parametrize("shape", [(4000, 100), (20_000, 40)])
def test_the_rounding_is_foreseen(form, shape):
    found = check(np.random.default_rng(0).normal(size=shape).astype("f4"))
    assert_allclose(found.rounding, dense.rough_rounding(*shape), rtol=0.2)


def test_no_sum_leaves_32_bits(form):
    """Equal columns reach the limit of Cauchy-Schwarz, and spikes that of a single value."""
    random = np.random.default_rng(1)
    signs, spikes = random.choice([-1, 1], (4096, 1)), np.arange(4096)[:, None] % 256 < 4
    for column in (signs, spikes, spikes * signs, signs + 1e4, np.arange(4096)[:, None]):
        check((column * np.tile([1, -1, 1e9, -1e-9], 8)).astype("f4"))


@pytest.mark.parametrize(("dtype", "order"), [("u1", "C"), ("i1", "F"), ("?", "C")])
def test_bytes_and_booleans_are_exact(form, dtype, order):
    X = np.random.default_rng(2).integers(256, size=(4099, 37), dtype="u1")
    X[:, :4] = [255, 128, 127, 0]
    X = (X > 127 if dtype == "?" else X.view(dtype)).copy(order)
    for shift in (None, X[5].astype(float)):
        Z = X.astype(int) - (0 if shift is None else shift.astype(int))
        found = primitives.gram(X, shift, None, np.float64)
        assert_array_equal(found.products, Z.T @ Z)
        assert_array_equal(found.sums, Z.sum(axis=0))


def test_constant_columns_stay_zero_and_bad_values_spread(form):
    X = np.random.default_rng(3).normal(size=(1000, 40)).astype("f4")
    X[:, 7], X[500, 11], X[999, 12], X[3, 39], X[:, 20] = 0.1, np.nan, np.inf, -np.inf, X[:, 20] * 1e30
    found = rough(X, X[0])
    assert np.flatnonzero(~np.isfinite(found.products.diagonal())).tolist() == [11, 12, 20, 39]
    assert not found.products[7, :11].any()


def test_the_rounding_is_the_same_for_any_number_of_threads(form, monkeypatch):
    X = np.random.default_rng(4).normal(size=(3500, 520)).astype("f4")
    first = rough(X)
    assert_array_equal(rough(X).products, first.products)
    monkeypatch.setattr(gram16, "_TOTALS_BYTES", 0)  # beyond two, the threads share the totals
    monkeypatch.setattr(gram16, "_CALL_VALUES", 1)
    for threads in (1, 3, 8):
        monkeypatch.setattr(gram16, "thread_limit", lambda threads=threads: threads)
        for found, expected in zip(rough(X), first, strict=True):
            assert_allclose(found, expected, rtol=0, atol=1e-14 * abs(expected).max())


@pytest.mark.parametrize("features", ["", "+neon", "+avx,-avx2", "+avx2,+avx512bw,-avx512vnni"])
def test_other_processors_use_blas(monkeypatch, features):
    monkeypatch.setattr(vector_code, "this_processor", lambda: Processor("other", features))
    monkeypatch.setattr(compiled, "_VECTOR_WORK", 0)
    X = np.random.default_rng(5).normal(size=(100, 520)).astype("f4")  # too wide for `thin`
    assert dense.rough_rounding(10**6, 500) is None
    assert_array_equal(rough(X).products, primitives.gram(X, None, None, np.float32).products)


def test_views_that_the_compiled_code_cannot_walk_use_blas(form):
    X = np.random.default_rng(6).normal(size=(300, 60)).astype("f4")
    unaligned = np.frombuffer(b"\0" + X.tobytes(), "f4", offset=1).reshape(X.shape)
    for view in (X[:, ::2], X[::-1], X[:, ::-1], X.astype(">f4"), unaligned, np.broadcast_to(X[:, :1], X.shape)):
        assert_array_equal(rough(view).products, primitives.gram(view, None, None, np.float32).products)
    check(X[::2])


def check_thin(X, k, dtype, weights):
    random, tolerance = np.random.default_rng(k), 64 * np.finfo(dtype).eps
    shift, M, offset = X[0].astype(dtype), *(random.random(shape).astype(dtype) for shape in [(X.shape[1], k), k])
    Z, w = X.astype(float) - shift, np.ones((len(X), 1)) if weights is None else weights[:, None]
    U = Z @ M - offset
    room = np.full((len(X) + 40, k), 7, dtype)
    primitives.times(X, shift, M, offset, room[20:-20])
    assert (room[:20] == 7).all() & (room[-20:] == 7).all()
    found = (
        room[20:-20],
        *primitives.gram_times(X, shift, M, offset, weights),
        *dense.gram(X, shift, weights, dtype)[:2],
    )
    sizes = abs(Z) @ M + offset
    expected = U, (w * U).sum(axis=0), Z.T @ (w * U), (w * Z).sum(axis=0), Z.T @ (w * Z)
    scales = sizes, (w * sizes).sum(axis=0), abs(Z.T) @ (w * sizes), abs(w * Z).sum(axis=0), abs(Z.T) @ abs(w * Z)
    for values, truth, scale in zip(found, expected, scales, strict=True):
        assert (abs(values - truth) <= tolerance * scale).all()
    assert_array_equal(found[-1], found[-1].T)


@pytest.mark.parametrize("processor", [AVX2, AVX512], ids=["avx2", "avx512"])
@pytest.mark.parametrize(
    ("stored", "dtype", "order", "weighted"),
    [("f4", "f4", "C", 0), ("f8", "f8", "F", 1), ("f2", "f4", "F", 0), ("i8", "f8", "C", 1)],
)
def test_thin_products(monkeypatch, processor, stored, dtype, order, weighted):
    use(processor, monkeypatch)
    monkeypatch.setattr(thin, "_CALL_ROWS", 256)
    monkeypatch.setattr(thin, "beats_blas", lambda *_, **__: True)
    random = np.random.default_rng(7)
    for n, width, k in [(31, 2, 1), (70, 8, 8), (1100, 37, 3), (600, 16, 33), (150, 1100, 17), (200, 90, 50)]:
        X = (random.normal(size=(n + 1, width + 3)) * 9 + 20).astype(stored, order=order)[1:, 1:-2]
        check_thin(X, k, np.dtype(dtype), random.exponential(size=2 * n)[::2] if weighted else None)


def test_thin_products_do_not_drift_on_repeated_values(monkeypatch):
    use(AVX2, monkeypatch)
    for shape in [(70_000, 5), (64, 2500)]:
        X = np.full(shape, 1.1, "f4")
        X[0] = 0
        check_thin(X, 2, np.dtype("f4"), None)


def test_a_bad_value_spoils_only_its_row_and_a_read_only_result_is_refused(monkeypatch):
    use(AVX2, monkeypatch)
    X, M, out = np.ones((200, 5), "f4"), np.ones((5, 3), "f4"), np.empty((200, 3), "f4")
    X[77, 0] = np.nan
    assert np.flatnonzero(np.isnan(primitives.times(X, None, M)).any(axis=1)).tolist() == [77]
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        primitives.times(X, None, M, None, out)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("order", "CF")
def test_nothing_is_read_past_the_end_of_x(monkeypatch, order):
    """X ends where a page begins that may not be read, as at the end of a memory-mapped file."""
    use(AVX512 if this_processor().has("avx512vnni") else AVX2, monkeypatch)
    memory = np.frombuffer(mmap.mmap(-1, 17 * mmap.PAGESIZE), "u1")
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory[-mmap.PAGESIZE :].ctypes.data), mmap.PAGESIZE, 0) == 0
    values = memory[: -mmap.PAGESIZE].view("f4")
    values[:] = np.random.default_rng(8).normal(size=len(values))
    for n, width in [(47, 1), (128, 3), (64, 17), (255, 33)]:
        X = values[-n * width :].reshape(n, width, order=order)
        check(X)
        check_thin(X, 2, np.dtype("f4"), None)
