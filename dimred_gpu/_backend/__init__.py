"""The primitives: the few loops that the array API lacks, or runs far below the hardware's limit.

Each function here states a contract and hands over to the backend for its operand: `cpu` for NumPy and
`cuda` for CuPy, as `protocol` describes them. Any other array API namespace gets the `portable` forms.

X is a `Sparse` matrix or a dense one of any real dtype and strides, with at least one row and column,
and is never written to. Every other array is at X's place. Z stands for X - shift, worked out in the
floating dtype of the call, which shift and offset also have. A shift of None is zero; for sparse X it is
zero in most columns. Weights are float64, one for each row, or None. Sums over rows come back as
float64, and only a few thousand rows at a time are added in anything less. NaN and infinity spread to
the result, except where a function is said to raise `NotFinite`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from . import counting, cpu, places, portable, sparse
from .places import (
    HOST,
    Place,
    beside,
    computable,
    finish_writing,
    has_foreign_dtype,
    lacks_float64,
    may_share_memory,
    move,
    place_of,
    to_host,
    with_dtype_of,
    working_on,
    writable_view,
)
from .portable import NotFinite, all_finite
from .protocol import Backend, Counted, CountingForms, DenseForms, Gram, SparseForms, Summed
from .sparse import Sparse
from .standard import Array, DType, is_array, map_arrays, namespace
from .threads import own_threads, share_out, threads_for
from .tuning import Tuning

__all__ = [
    "HOST",
    "Array",
    "DType",
    "Gram",
    "Matrix",
    "NotFinite",
    "Place",
    "Sparse",
    "Tuning",
    "all_finite",
    "beside",
    "computable",
    "finish_writing",
    "has_foreign_dtype",
    "is_array",
    "lacks_float64",
    "map_arrays",
    "may_share_memory",
    "move",
    "namespace",
    "own_threads",
    "place_of",
    "threads_for",
    "to_host",
    "with_dtype_of",
    "working_on",
    "writable_view",
]

Matrix: TypeAlias = Any  # Array or Sparse


def _backend(place: Place) -> Backend:
    return places.cuda() if place.on_gpu else cpu


def _dense(X: Array) -> DenseForms:
    place = place_of(X)
    return _backend(place).dense if place.library in ("numpy", "cupy") else portable


def _sparse(X: Sparse) -> SparseForms:
    return _backend(place_of(X)).sparse


def tuning_of(place: Place) -> Tuning:
    return _backend(place).tuning(place.for_computing.device)


def free_memory(place: Place) -> int:
    return _backend(place).free_memory(place.for_computing.device)


def values_of(X: Matrix) -> Array:
    return X.data if isinstance(X, Sparse) else X


def by_row(X: Matrix) -> Matrix:
    """X with its rows stored together."""
    return _sparse(X).by_row(X) if isinstance(X, Sparse) and X.by_column else X


def _shifted_rows(X: Sparse, shift: Array | None) -> Sparse:
    return by_row(X) if shift is None else _sparse(X).less_shift(by_row(X), shift)


def gram(X: Matrix, shift: Array | None, weights: Array | None, dtype: DType) -> Gram:
    """Σ w z and the symmetric Σ w z zᵀ over the rows z of Z, in at least the precision of dtype."""
    if isinstance(X, Sparse):
        return _sparse(X).gram(_shifted_rows(X, shift), weights, dtype)
    return _dense(X).gram(X, shift, weights, dtype)


def rough_gram(X: Matrix, shift: Array | None, weights: Array | None, dtype: DType) -> Gram:
    """As `gram`, but float32 may be rounded to 16 bits where that is faster. The result says by how much."""
    is_suited = place_of(X) == HOST and not isinstance(X, Sparse)
    return (cpu.dense.rough_gram if is_suited else gram)(X, shift, weights, dtype)


def rough_rounding(place: Place, rows: int, width: int) -> float | None:
    """The rounding to expect of `rough_gram` for a block of this shape, or None if it would be that of `gram`."""
    return cpu.dense.rough_rounding(rows, width) if place.for_computing == HOST else None


def column_squares(X: Matrix, shift: Array | None, weights: Array | None, dtype: DType) -> Gram:
    """As `gram`, with only the diagonal of the matrix."""
    if isinstance(X, Sparse):
        return _sparse(X).column_squares(_shifted_rows(X, shift), weights, dtype)
    return _dense(X).column_squares(X, shift, weights, dtype)


def times(X: Matrix, shift: Array | None, M: Array, offset: Array | None = None, out: Array | None = None) -> Array:
    """Z @ M - offset in M's dtype, which `out` has too."""
    if isinstance(X, Sparse):
        return _sparse(X).times(_shifted_rows(X, shift), M, offset, out)
    return _dense(X).times(X, shift, M, offset, out)


def transposed_times(X: Matrix, shift: Array | None, U: Array) -> Array:
    """Zᵀ @ U, worked out in U's dtype."""
    if isinstance(X, Sparse):
        return _sparse(X).transposed_times(_shifted_rows(X, shift), U)
    return _dense(X).transposed_times(X, shift, U)


def gram_times(X: Matrix, shift: Array | None, M: Array, offset: Array, weights: Array | None) -> tuple[Array, Array]:
    """With U = w (Z @ M - offset): the column sums of U, and Zᵀ @ U."""
    if isinstance(X, Sparse):
        return _sparse(X).gram_times(_shifted_rows(X, shift), M, offset, weights)
    return _dense(X).gram_times(X, shift, M, offset, weights)


def _counting(X: Matrix) -> CountingForms | None:
    return None if _dense(X) is portable else _backend(place_of(X)).counting


def count_by_class(X: Matrix, codes: Array, n_classes: int, weights: Array | None, threshold: Array | None) -> Counted:
    """For each class and column, the rows whose value is not zero, or is above the float64 threshold.

    Codes are int64 in range(n_classes). Counts are int32 or int64, or float64 sums of weights. Sparse X may be
    stored by column; its repeated entries are added first, and in a column whose threshold is negative
    it counts the stored values that are *not* above it. The kinds of value are those of the rows whose
    weight is not zero, and are only looked at if there is no threshold. Raises `NotFinite`.
    """
    if (forms := _counting(X)) is None:
        return counting.count_dense(X, codes, n_classes, weights, threshold)
    return (forms.count_sparse if isinstance(X, Sparse) else forms.count_dense)(X, codes, n_classes, weights, threshold)


def count_by_bin(X: Matrix, codes: Array, n_classes: int, weights: Array | None, edges: Array) -> Array:
    """Classes x columns x bins: the rows, or their weight in float64, whose value is above that many of its edges.

    `edges` has an ascending float64 row of `protocol.EDGES` for each column. X is finite. If it is sparse, repeated
    entries are added first, and zeros are not counted.
    """
    if (forms := _counting(X)) is None:
        return beside(counting.count_by_bin(*to_host((X, codes, n_classes, weights, edges))), X)
    return forms.count_by_bin(by_row(X), codes, n_classes, weights, edges)


def sum_by_class(
    X: Matrix, shift: Array | None, codes: Array, n_classes: int, weights: Array | None, factors: Array | None = None
) -> Summed:
    """Σ w factor z over the rows of each class; and over all rows Σ w z, Σ w z², and Σ w where X is not zero.

    All of it is worked out in float64. Raises `NotFinite`.
    """
    if place_of(X) == HOST and cpu.counting.can_sum_at_once(X, shift):
        return cpu.counting.sum_at_once(X, shift, codes, n_classes, weights, factors)
    xp = namespace(codes)
    frequency = xp.astype(count_by_class(X, xp.zeros_like(codes), 1, weights, None).table[0, :], xp.float64)
    Z = less_shift(X, shift, xp.float64)
    sums, squares, _ = column_squares(Z, None, weights, xp.float64)
    if not all_finite(squares):
        raise NotFinite
    scaled = weights if factors is None else factors if weights is None else weights * factors
    table = (counting.sum_sparse if isinstance(Z, Sparse) else counting.sum_dense)(Z, codes, n_classes, scaled)
    return Summed(table, sums, squares, frequency)


def sum_entropies(table: Array, sizes: Array) -> Array:
    """Down each column of counts, the sum of size x H(count / size) in nats. Positive float64 sizes broadcast."""
    return (_counting(table) or counting).sum_entropies(table, sizes)


def take_rows(X: Matrix, rows: Array) -> Matrix:
    """The given rows, which may repeat or be none."""
    return _sparse(X).take_rows(by_row(X), rows) if isinstance(X, Sparse) else _dense(X).take_rows(X, rows)


def take_columns(X: Matrix, columns: Array, out: Array | None = None) -> Matrix:
    """The given columns (ascending, perhaps none), in X's dtype and layout. Raises `NotFinite`."""
    return _sparse(X).take_columns(X, columns) if isinstance(X, Sparse) else _dense(X).take_columns(X, columns, out)


def to_dense(X: Matrix, dtype: DType) -> Array:
    return _sparse(X).to_dense(by_row(X), dtype) if isinstance(X, Sparse) else less_shift(X, None, dtype)


def less_shift(X: Matrix, shift: Array | None, dtype: DType) -> Matrix:
    """Z itself, as sparse or dense as X."""
    if isinstance(X, Sparse):
        return _shifted_rows(X, shift)
    # CuPy's own conversion would flush subnormal values to zero.
    return (places.cuda().less_shift if place_of(X).on_gpu else portable.shifted)(X, shift, dtype)


def slice_rows(X: Matrix, start: int, stop: int) -> Matrix:
    return X.rows(start, stop) if isinstance(X, Sparse) else X[start:stop, ...]


def stack_rows(blocks: list[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if isinstance(blocks[0], Sparse):
        return sparse.stack_rows(blocks)
    return namespace(blocks[0]).concat(blocks, axis=0)


def argsort(values: Array) -> Array:
    """Stable, along the last axis."""
    return (_dense(values) if values.ndim == 1 and place_of(values) == HOST else portable).argsort(values)


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues of a symmetric matrix, ascending, and eigenvectors as columns. Failure raises."""
    return _dense(matrix).eigh(matrix)


def svd(matrix: Array) -> tuple[Array, Array]:
    """Singular values, descending, and as many right singular vectors as rows. Failure raises."""
    return _dense(matrix).svd(matrix)


def triangular_factor(matrix: Array) -> Array:
    """R of the reduced QR decomposition."""
    return _dense(matrix).triangular_factor(matrix)


def map_columns(function: Callable[[Array], Array], table: Array) -> Array:
    """Join the results for slices of columns, sized so that the function's temporaries stay small."""
    height, width = table.shape
    on_host = place_of(table) == HOST
    step = max(16, (2**15 if on_host else 2**24) // height)

    def work(start: int, stop: int) -> list[Array]:
        return [function(table[:, first : min(first + step, stop)]) for first in range(start, stop, step)]

    shares = share_out(work, width, width / step / 2 if on_host else 1)
    return namespace(table).concat([result for share in shares for result in share], axis=-1)
