"""The sparse primitives for CuPy: row-major kernels that take the values and indices as they are."""

from __future__ import annotations

import cupy as cp
import cupyx.scipy.sparse
import numpy as np

from ..._errors import DataError
from ..portable import NotFinite, all_finite
from ..protocol import Gram, rounding_of
from ..sparse import Sparse
from ..standard import Array, DType
from . import dense, kernels
from .devices import use_device
from .launch import WARP
from .tables import fill_table

_CHUNK = 256  # stored values that a thread walks through in a product
_DENSE_ENOUGH = 0.1  # share of stored values; cuBLAS does about 100 products for each atomic addition


def arrays_of(X: Sparse) -> dict[str, Array]:
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr}


def warp_per_line(X: Sparse) -> int:
    return WARP * (len(X.indptr) - 1)


def _index_dtype(*sizes: int) -> DType:
    return np.int32 if max(sizes) < 2**31 else np.int64


def _grouped(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> Sparse:
    """The entries by row, each row in the order given."""
    index = _index_dtype(len(values), *shape)
    order = cp.argsort(rows) if len(rows) else cp.arange(0)  # CuPy's sort is stable
    indptr = cp.searchsorted(rows[order], cp.arange(shape[0] + 1)).astype(index)
    return Sparse(values[order], columns[order].astype(index, copy=False), indptr, shape)


def _only(X: Sparse, kept: Array) -> Sparse:
    """The entries where `kept` is not zero."""
    positions = cp.flatnonzero(kept)
    indptr = cp.searchsorted(positions, X.indptr).astype(X.indptr.dtype)
    return X._replace(data=X.data[positions], indices=X.indices[positions], indptr=indptr)


def find_repeats(X: Sparse, merged: Array | None = None) -> Array:
    repeated, slots = cp.zeros(1, np.int32), cp.zeros(2 * X.stored, np.uint32)
    kernels.find_repeats(warp_per_line(X), **arrays_of(X), slots=slots, repeated=repeated, merged=merged)
    return repeated


def without_repeats(X: Sparse) -> Sparse:
    """In float64, with the sum of repeated entries in one of them and zero in the others."""
    merged = cp.zeros(X.stored)
    find_repeats(X, merged)
    return X._replace(data=merged)


def from_cupyx(matrix: Array) -> Sparse:
    """CSR and CSC share the matrix's memory, and are not validated."""
    if len(matrix.shape) != 2:
        raise DataError(f"X must have two dimensions, but its shape is {matrix.shape}.")
    if matrix.format in ("csr", "csc"):
        return Sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape, matrix.format == "csc")
    with use_device(matrix.data.device.id):
        return _grouped(*(_dia_entries if matrix.format == "dia" else _coo_entries)(matrix), matrix.shape)


def _coo_entries(matrix: cupyx.scipy.sparse.coo_matrix) -> tuple[Array, Array, Array]:
    for axis, indices, size in zip(("row", "column"), (matrix.row, matrix.col), matrix.shape, strict=True):
        if indices.dtype.kind not in "iu" or indices.ndim != 1 or indices.shape != matrix.data.shape:
            raise DataError(f"The sparse matrix is malformed: it needs one integer {axis} index per value.")
        if indices.size and not 0 <= int(indices.min()) <= int(indices.max()) < size:
            raise DataError(f"The sparse matrix is malformed: a {axis} index is outside 0 to {size - 1}.")
    return matrix.data, matrix.row, matrix.col


def _dia_entries(matrix: cupyx.scipy.sparse.dia_matrix) -> tuple[Array, Array, Array]:
    offsets = matrix.offsets
    if offsets.dtype.kind not in "iu" or matrix.data.ndim != 2 or offsets.shape != matrix.data.shape[:1]:
        raise DataError("The sparse matrix is malformed: it needs one integer offset per diagonal.")
    data = matrix.data[:, : matrix.shape[1]]
    rows = cp.arange(data.shape[1]) - offsets.astype(np.int64)[:, None]
    inside = (rows >= 0) & (rows < matrix.shape[0]) & (data != 0)  # the rest is padding
    return data[inside], rows[inside], cp.nonzero(inside)[1]


def to_cupyx(X: Sparse, like: Array) -> Array:
    family = "matrix" if isinstance(like, cupyx.scipy.sparse.spmatrix) else "array"
    with use_device(X.data.device.id):
        return getattr(cupyx.scipy.sparse, f"{'csc' if X.by_column else 'csr'}_{family}")(X[:3], X.shape)


def by_row(X: Sparse) -> Sparse:
    columns = cp.searchsorted(X.indptr[1:], cp.arange(X.stored, dtype=X.indptr.dtype), side="right")
    return _grouped(X.data, X.indices, columns, X.shape)


def less_shift(X: Sparse, shift: Array) -> Sparse:
    on_host = shift.get()  # one wait; finding the columns on the card takes that and several launches
    shifted = np.flatnonzero(on_host)
    slots = np.full(X.shape[1], -1, np.int32)
    slots[shifted] = np.arange(len(shifted))
    stored = X.stored + X.shape[0] * len(shifted)
    index = _index_dtype(stored, *X.shape)
    indptr = X.indptr.astype(index, copy=False) + cp.arange(X.shape[0] + 1, dtype=index) * len(shifted)
    Z = Sparse(cp.zeros(stored), cp.empty(stored, index), indptr, X.shape)
    kernels.copy_less_shift(
        warp_per_line(X),
        **arrays_of(X),
        shift=shift,
        shifted=cp.asarray(shifted),
        count=len(shifted),
        slots=cp.asarray(slots),
        new_data=Z.data,
        new_indices=Z.indices,
    )
    return Z


def to_dense(X: Sparse, dtype: DType) -> Array:
    values = cp.zeros(X.shape)  # an atomic addition in float32 would flush subnormal values to zero
    kernels.add_to_dense(warp_per_line(X), **arrays_of(X), dense=values)
    return dense.less_shift(values, None, dtype) if dtype == np.float32 else values.astype(dtype, copy=False)


def _column_sums(X: Sparse, weights: Array | None, squared: bool = False) -> Array:
    return transposed_times(X, None if weights is None else weights[:, None], squared)[:, 0]


def gram(X: Sparse, weights: Array | None, dtype: DType) -> Gram:
    n, width = X.shape
    if X.stored < _DENSE_ENOUGH * n * width:
        upper = fill_table(
            kernels.add_upper_gram,
            X.stored,
            (width, width),
            np.float64,
            X.stored,
            **arrays_of(X),
            weights=weights,
            width=width,
            lines=n,
        )
        return Gram(_column_sums(X, weights), dense.mirrored(upper), rounding_of(False, n))
    total, rows = cp.zeros((width, width)), max(width, X.stored // (2 * width))
    for start in range(0, n, rows):
        stop = min(start + rows, n)
        factors = None if weights is None else weights[start:stop]
        total += dense.gram(to_dense(X.rows(start, stop), np.float64), None, factors, np.float64)[1]
    return Gram(_column_sums(X, weights), total, rounding_of(False, n))


def column_squares(X: Sparse, weights: Array | None, dtype: DType) -> Gram:
    X = without_repeats(X)
    return Gram(_column_sums(X, weights), _column_sums(X, weights, squared=True), rounding_of(False, X.shape[0]))


def times(X: Sparse, M: Array, offset: Array | None, out: Array | None) -> Array:
    k = M.shape[1]
    product = cp.empty((X.shape[0], k), M.dtype) if out is None else out
    # M goes by rows, so that a stored value reads one cache line of it.
    given = {**arrays_of(X), "M": cp.ascontiguousarray(M), "k": k, "chunk": _CHUNK, "chunks": None}
    if X.shape[1] > 2 * _CHUNK:
        given["chunks"] = chunks = cp.empty((X.stored // _CHUNK, k), M.dtype)
        kernels.chunk_times(chunks.size, **given, lines=X.shape[0])
    kernels.sparse_times(product.size, **given, offset=offset, product=product)
    return product


def transposed_times(X: Sparse, U: Array | None, squared: bool = False) -> Array:
    k = 1 if U is None else U.shape[1]
    lanes = max(1, WARP // max(1, k))
    return fill_table(
        kernels.add_transposed_times,
        -(-X.stored // _CHUNK) * lanes * k,
        (X.shape[1], k),
        np.float64,
        X.stored,
        **arrays_of(X),
        U=U,
        k=k,
        lanes=lanes,
        chunk=_CHUNK,
        stored=X.stored,
        lines=X.shape[0],
        squared=squared,
    )


def gram_times(X: Sparse, M: Array, offset: Array, weights: Array | None) -> tuple[Array, Array]:
    U, sums = dense.weigh(times(X, M, offset, None), None, weights)
    return sums, transposed_times(X, U)


def take_rows(X: Sparse, rows: Array) -> Sparse:
    sources = X.indptr[rows]
    indptr = cp.zeros(len(rows) + 1, np.int64)
    indptr[1:] = cp.cumsum(X.indptr[1:][rows] - sources, dtype=np.int64)
    stored, shape = int(indptr[-1]), (len(rows), X.shape[1])
    index = _index_dtype(stored, *shape)
    taken = Sparse(cp.empty(stored, X.dtype), cp.empty(stored, index), indptr.astype(index), shape)
    kernels.copy_lines(
        warp_per_line(taken),
        data=X.data,
        indices=X.indices,
        sources=sources,
        indptr=taken.indptr,
        new_data=taken.data,
        new_indices=taken.indices,
    )
    return taken


def take_columns(X: Sparse, columns: Array) -> Sparse:
    if not all_finite(X.data):
        raise NotFinite
    if X.by_column:
        return take_rows(X.T, columns).T
    renumbered = cp.full(X.shape[1], -1, X.indices.dtype)
    renumbered[columns] = cp.arange(len(columns), dtype=X.indices.dtype)
    indices = renumbered[X.indices]
    return _only(X._replace(indices=indices, shape=(X.shape[0], len(columns))), indices >= 0)
