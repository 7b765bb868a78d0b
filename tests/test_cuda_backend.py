"""What only the CUDA backend has: transfers, device memory, cupyx's matrices and its number formats."""

import importlib
import threading
from typing import Any, NamedTuple

import numpy as np
import pytest
import scipy.sparse
from backends import host
from numpy.testing import assert_allclose, assert_array_equal
from test_primitives import values_of

from dimred_gpu import _backend as primitives
from dimred_gpu._backend import Sparse, places
from dimred_gpu._backend.tuning import CONSUMER_CARD, DATA_CENTRE_CARD
from dimred_gpu._errors import DataError


class Block(NamedTuple):
    X: Any
    weights: Any
    labels: Any


@pytest.fixture
def cuda(gpu, monkeypatch):
    module = places.cuda()
    monkeypatch.setattr("dimred_gpu._backend.cuda.transfer._PIECE_BYTES", 1000)
    return module


@pytest.fixture
def cuda_sparse(gpu):
    return importlib.import_module("dimred_gpu._backend.cuda.sparse")


def uploading_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("dimred-upload")]


VALUES = np.arange(12_000.0).reshape(40, 300)
HOST_ARRAYS = {
    "long rows": VALUES,
    "short rows": VALUES.reshape(-1, 3),
    "by columns": np.asfortranarray(VALUES),
    "reversed": VALUES[::-3, ::-2],
    "big-endian": VALUES.astype(">i4"),
    "small big-endian": VALUES[0, :5].astype(">f4"),
    "broadcast": np.broadcast_to(VALUES[0], (9, 300)),
    "vector": VALUES.ravel() > 77,
    "scalar": np.array(2.5),
    "empty": VALUES[:0],
}


@pytest.mark.parametrize("name", HOST_ARRAYS)
def test_upload_and_download(gpu, cuda, name):
    x = HOST_ARRAYS[name]
    uploaded = cuda.upload(x, cuda.current_device())
    assert gpu.owns(uploaded)
    assert_array_equal(cuda.download(uploaded), x.astype(x.dtype.newbyteorder("=")), strict=True)


def test_upload_of_a_read_only_memmap(cuda, tmp_path):
    np.save(tmp_path / "x.npy", VALUES)
    assert_array_equal(host(cuda.upload(np.load(tmp_path / "x.npy", mmap_mode="r"), 0)), VALUES)


def test_tensors_share_their_memory(gpu, cuda):
    torch = pytest.importorskip("torch")
    if not gpu.emulated and not torch.cuda.is_available():
        pytest.skip("torch was built without CUDA")
    tensor = torch.ones(3, device="cpu" if gpu.emulated else "cuda")
    assert cuda.from_dlpack(tensor, 0).data.ptr == tensor.data_ptr()


def test_prefetch_uploads_only_the_matrix_and_weights(gpu, cuda):
    matrix = scipy.sparse.csr_array(VALUES)
    sparse = Sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape)
    blocks = [
        Block(VALUES, None, VALUES[0]),
        Block(sparse, VALUES[:, 0], 1),
        Block(gpu.array(VALUES), None, 2),
    ]
    for given, block in zip(blocks, cuda.prefetch(iter(blocks), 0), strict=True):
        assert places.place_of(block.X).on_gpu
        assert_array_equal(values_of(block.X), VALUES)
        assert block.weights is None if given.weights is None else gpu.owns(block.weights)
        assert block.labels is given.labels
    assert list(cuda.prefetch(iter([]), 0)) == []


def test_prefetch_holds_three_blocks_and_lets_the_source_reuse_its_buffer(gpu, cuda):
    def blocks(buffer):
        for number in range(12):
            buffer[...] = number
            yield Block(buffer, None, number)

    with gpu.memory_limit(3.5 * VALUES.nbytes):
        for block in cuda.prefetch(blocks(VALUES.copy()), 0):
            assert (host(block.X) == block.labels).all()


def test_prefetch_raises_in_the_caller_and_leaves_no_threads(gpu, cuda):
    def failing():
        yield Block(VALUES, None, 0)
        raise DataError("unreadable")

    with pytest.raises(DataError, match="unreadable"):
        list(cuda.prefetch(failing(), 0))
    with gpu.memory_limit(VALUES.nbytes // 2), pytest.raises(MemoryError):
        list(cuda.prefetch(failing(), 0))
    abandoned = cuda.prefetch(iter([Block(VALUES, None, 0)] * 5), 0)
    next(abandoned)
    abandoned.close()
    assert not uploading_threads()


def test_free_memory_honours_the_limit_of_the_pool(gpu, cuda):
    assert cuda.device_count() >= 1
    cuda.release_memory()
    with gpu.memory_limit(2**20):
        before = cuda.free_memory(0)
        held = gpu.array(np.zeros(2**16))
        assert cuda.free_memory(0) == before - held.nbytes
    assert cuda.free_memory(0) > before


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_scratch_stays_under_16_bytes_a_value(gpu, cuda_sparse, kind):
    rng = np.random.default_rng(0)
    values = rng.random((8000, 40), np.float32)
    X, shift = gpu.array(values), gpu.array(values[0])
    if kind == "sparse":
        X, shift = cuda_sparse.from_cupyx(gpu.sparse(values)), None
        X = X._replace(indices=X.indices[::-1] // 2)
    weights, codes, M = gpu.array(np.ones(8000)), gpu.array(np.arange(8000) % 3), gpu.array(values[:40, :4])
    with gpu.memory_limit(17 * values.size):
        assert primitives.gram(X, shift, weights, np.float32)[1].shape == (40, 40)
        assert primitives.column_squares(X, shift, weights, np.float32)[1].shape == (40,)
        assert primitives.gram_times(X, shift, M, M[0], weights)[1].shape == (40, 4)
        assert primitives.count_by_class(X, codes, 3, None, None).table.shape == (3, 40)


@pytest.mark.parametrize("family", ["matrix", "array"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia"])
def test_cupyx_matrices_in_and_out(gpu, cuda_sparse, layout, family):
    for values in (np.triu(VALUES[:9, :6], -2), np.tril(VALUES[:4, :7], 2), np.zeros((2, 3))):
        matrix = gpu.sparse(getattr(scipy.sparse, f"{layout}_{family}")(values))
        X = cuda_sparse.from_cupyx(matrix)
        assert_array_equal(values_of(X), values)
        assert (X.data is matrix.data) == (layout in ("csr", "csc"))
        result = cuda_sparse.to_cupyx(X, matrix)
        assert type(result).__name__ == f"{'csc' if layout == 'csc' else 'csr'}_{family}"
        assert_array_equal(host(result), values)


@pytest.mark.parametrize(("axis", "index"), [("row", 3), ("row", -1), ("col", 3), ("col", -1)])
def test_coordinates_out_of_range_are_refused(gpu, cuda_sparse, axis, index):
    matrix = gpu.sparse(scipy.sparse.coo_array(np.eye(3)))
    getattr(matrix, axis)[1] = index
    with pytest.raises(DataError, match="index is outside 0 to 2"):
        cuda_sparse.from_cupyx(matrix)


def test_every_float16_is_decoded(gpu):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    sums = primitives.column_squares(gpu.array(values[None]), None, None, np.float32).sums
    assert_array_equal(host(sums), values.astype(np.float32))


def test_subnormal_values_are_present(gpu):
    X, codes = gpu.array([[1e-45, -1e-40, 0, -0.0]], np.float32), gpu.array([0])
    assert host(primitives.count_by_class(X, codes, 1, None, None).table).tolist() == [[1, 1, 0, 0]]
    assert host(primitives.count_by_class(X, codes, 1, None, gpu.array(np.zeros(4))).table).tolist() == [[1, 0, 0, 0]]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_subnormal_values_keep_their_size(gpu, cuda_sparse, is_sparse):
    values = (np.arange(-20, 20).reshape(10, 4) * 2.0**-140).astype(np.float32)
    X = cuda_sparse.from_cupyx(gpu.sparse(values)) if is_sparse else gpu.array(values)
    wide, M = values.astype(float), np.float32([[1], [2], [0], [-1]])
    assert_array_equal(host(primitives.gram(X, None, None, np.float64).products), wide.T @ wide)
    assert_array_equal(host(primitives.column_squares(X, None, None, np.float32).sums), wide.sum(axis=0))
    assert_array_equal(host(primitives.to_dense(X, np.float64)), wide)
    product = primitives.times(X, gpu.array(values[0]), gpu.array(M), gpu.array(values[1, :1]))
    assert_array_equal(host(product), (wide - wide[0]) @ M - wide[1, 0])


@pytest.mark.parametrize("seed", range(4))
def test_long_lines_among_empty_ones(gpu, cuda_sparse, seed):
    rng = np.random.default_rng(seed)
    shares = rng.choice([0, 0, 0, 0.002, 0.3, 0.9, 1], (40, 1))
    values = rng.integers(1, 9, (40, 2000)) * (rng.random((40, 2000)) < shares).astype(float)
    X = cuda_sparse.from_cupyx(gpu.sparse(values))
    for k in (1, 16):
        M, U = (rng.integers(-4, 5, (size, k)).astype(float) for size in (2000, 40))
        assert_array_equal(host(primitives.times(X, None, gpu.array(M))), values @ M)
        assert_array_equal(host(primitives.transposed_times(X, None, gpu.array(U))), values.T @ U)


def test_the_arrays_of_one_value_come_back_together(gpu, cuda):
    X = gpu.array(VALUES)
    views = [np.s_[:3, :4], np.s_[::-9, 2], np.s_[:0], np.s_[2, 2], np.s_[:]]
    fetched = places.to_host((None, [X[view] for view in views], X[:2, :5].copy().T))
    for array, expected in zip(
        [*fetched[1], fetched[2]], [*(VALUES[view] for view in views), VALUES[:2, :5].T], strict=True
    ):
        assert_array_equal(array, np.asarray(expected), strict=True)


def test_a_solver_that_fails_raises(gpu):
    if not gpu.emulated:
        pytest.skip("no input is known to make cuSOLVER fail on every card")
    with pytest.raises(np.linalg.LinAlgError):
        primitives.svd(gpu.array(np.full((3, 3), np.nan)))


@pytest.mark.parametrize(("card", "rounding"), [(DATA_CENTRE_CARD, 16 * 2**-52), (CONSUMER_CARD, 16 * 2**-23)])
def test_only_cards_with_fast_float64_use_it_and_say_so(gpu, cuda, monkeypatch, card, rounding):
    assert cuda.tuning(0).block_width == card.block_width
    monkeypatch.setattr(cuda.dense, "_SMALL_GRAM", 0)
    monkeypatch.setattr(cuda.dense, "tuning", lambda device: card)
    values = np.random.default_rng(0).random((50, 300), np.float32)
    gram = primitives.gram(gpu.array(values), None, None, np.float32)
    assert gram.rounding == rounding
    assert_allclose(host(gram.products), values.T.astype(float) @ values, rtol=rounding)
