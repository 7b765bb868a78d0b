"""The sparse primitives for NumPy: SciPy's loops in threads, and compiled ones where the job is large."""

from __future__ import annotations

import copy
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from ..portable import NotFinite, all_finite
from ..protocol import Gram, rounding_of
from ..sparse import Sparse, entries_less_shift
from ..threads import add_up, own_threads, share_out
from . import dense
from .compiled import VALUES_PER_THREAD, aligned_zeros, can_compile, padded_to, worth_loading

_FEW_VALUES = 2**11  # up to here, setting up SciPy's indexing takes longer than a search
Result = TypeVar("Result")

_LINE_COST = 12  # in stored values: the end of a row is a mispredicted branch
_KERNEL_VALUES = 2**18  # for the products of Lanczos, which come by the dozen; eight times as many for a single one
_MOST_LANES = 128
_KERNEL_PAIRS = 2**25


@lru_cache(maxsize=16)
def _blank(shape: tuple[int, int], kind: type) -> Any:
    matrix = kind(shape)
    del matrix.indptr
    return matrix


def to_scipy(X: Sparse, row_kind: type = scipy.sparse.csr_array) -> Any:
    """A SciPy array on the same memory; its constructor would copy a slice, and costs more than a small product."""
    matrix = copy.copy(_blank(X.shape, scipy.sparse.csc_array if X.by_column else row_kind))
    matrix.data, matrix.indices, matrix.indptr = X[:3]
    return matrix


def from_scipy(matrix: Any) -> Sparse:
    return Sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape, matrix.format == "csc")


def by_row(X: Sparse) -> Sparse:
    return from_scipy(to_scipy(X).tocsr())


def less_shift(X: Sparse, shift: np.ndarray) -> Sparse:
    values, rows, columns = entries_less_shift(X, shift)
    return from_scipy(scipy.sparse.coo_array((values, (rows, columns)), shape=X.shape).tocsr())


def canonical(X: Sparse) -> Sparse:
    """Sorted, with repeated entries added in a type that cannot wrap."""
    if to_scipy(X).has_canonical_format:
        return X
    values = X.data.astype(np.float64)
    matrix = to_scipy(X._replace(data=values, indices=X.indices.copy(), indptr=X.indptr.copy()))
    matrix.sum_duplicates()
    return from_scipy(matrix)


def _cast(X: Sparse, dtype: Any) -> Any:
    return to_scipy(X._replace(data=X.data.astype(dtype, copy=False)))


def to_dense(X: Sparse, dtype: Any) -> np.ndarray:
    return _cast(X, dtype).toarray()


def share_by_values(X: Sparse, work: Callable[[int, int], Result], most: float = np.inf) -> list[Result]:
    """Call work(start, stop) on runs of rows (columns, if stored so) that are about equally much work."""
    lines, most = len(X.indptr) - 1, min(most, X.stored / VALUES_PER_THREAD)

    def line_at(cost: int) -> int:
        return bisect_left(range(lines), cost, key=lambda line: int(X.indptr[line]) + _LINE_COST * line)

    if most < 2:
        return share_out(work, lines, 1)
    return share_out(lambda start, stop: work(line_at(start), line_at(stop)), X.stored + _LINE_COST * lines, most)


def gram(X: Sparse, weights: np.ndarray | None, dtype: Any) -> Gram:
    """A value that repeats down a column rounds the same way every time, so these sums carry extra digits."""
    n, width = X.shape
    pairs = np.square(np.diff(X.indptr), dtype=float).sum()
    by_scipy = pairs < _KERNEL_PAIRS or not can_compile()
    if (600 if by_scipy else 60) * pairs > n * width**2:  # BLAS is about that much faster for each product
        sums, total, rows = np.zeros(width), np.zeros((width, width)), max(width, 2**20 // width)
        for start in range(0, n, rows):
            stop = min(start + rows, n)
            part = None if weights is None else weights[start:stop]
            add_up([(sums, total), dense.gram(to_dense(X.rows(start, stop), float), None, part, np.float64)[:2]])
        return Gram(sums, total, rounding_of(single=False))
    if by_scipy:
        matrix = _cast(X, np.longdouble)
        weighted = matrix if weights is None else scipy.sparse.diags_array(np.sqrt(weights)) @ matrix
        sums = matrix.T @ (np.ones(n) if weights is None else weights)
        return Gram(
            sums.astype(float), (weighted.T @ weighted).astype(float).toarray(order="C"), rounding_of(single=False)
        )
    from .kernels import add_gram

    X, cells = canonical(X), np.zeros((width, width + 1, 2))
    with own_threads() as threads:
        share_out(lambda share, _: add_gram(*X[:3], weights, share, threads, cells), threads, threads)
    total = cells[:, :-1, 0].copy()
    total += np.triu(total, 1).T
    return Gram(cells[:, -1, 0].copy(), total, rounding_of(single=False))


def column_squares(X: Sparse, weights: np.ndarray | None, dtype: Any) -> Gram:
    def work(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        sums, squares = np.zeros((2, X.shape[1]))
        rows = max(1, X.shape[0] * max(2**20, X.shape[1]) // (X.stored + 1))
        for first in range(start, stop, rows):
            last = min(first + rows, stop)
            part = canonical(X.rows(first, last))
            factors = np.ones(last - first) if weights is None else weights[first:last]
            values = part.data.astype(float)
            sums += to_scipy(part._replace(data=values).T) @ factors
            squares += to_scipy(part._replace(data=np.square(values, out=values)).T) @ factors
        return sums, squares

    sums, squares = add_up(share_by_values(X, work))
    return Gram(sums, squares, rounding_of(single=False))


def _lanes_for(M: np.ndarray, is_worth_compiling: bool) -> int:
    """What `sparse_products` pads the rows of M to, or zero where SciPy is to do the work."""
    if not is_worth_compiling or M.shape[1] > _MOST_LANES:
        return 0
    from .vector_code import this_processor

    return max(8, 1 << (M.shape[1] - 1).bit_length()) if this_processor().name else 0


def _multiply(X: Sparse, start: int, stop: int, *operands: Any) -> None:
    from .sparse_products import multiply

    arrays = X.rows(start, stop)[:3]
    data, indices, indptr = (np.ascontiguousarray(array, array.dtype.newbyteorder("=")) for array in arrays)
    multiply((data.astype(float) if data.dtype.char in "eg" else data, indices, indptr), *operands)


def times(X: Sparse, M: np.ndarray, offset: np.ndarray | None, out: np.ndarray | None) -> np.ndarray:
    result = np.empty((X.shape[0], M.shape[1]), M.dtype) if out is None else out
    rows, lanes = max(256, 2**17 // M.shape[1]), _lanes_for(M, X.stored >= 8 * _KERNEL_VALUES)
    M, offset = (
        (padded_to(array, lanes, M.dtype) for array in (M, offset)) if lanes else (np.ascontiguousarray(M), offset)
    )

    def work(start: int, stop: int) -> None:
        for first in range(start, stop, rows):
            last = min(first + rows, stop)
            if lanes:
                _multiply(X, first, last, M, offset, product := np.empty((last - first, lanes), M.dtype))
                result[first:last] = product[:, : result.shape[1]]
            else:
                product = _cast(X.rows(first, last), M.dtype) @ M
                np.subtract(product, 0 if offset is None else offset, out=result[first:last])

    share_by_values(X, work)
    return result


def _sum_over_rows(X: Sparse, product: Callable[[int, int], Result]) -> Result:
    return add_up(share_by_values(X, product, X.stored / X.shape[1]))


def transposed_times(X: Sparse, U: np.ndarray) -> np.ndarray:
    """In float64, since SciPy adds up a whole column in one chain."""
    U = np.ascontiguousarray(U, float)
    return _sum_over_rows(X, lambda start, stop: _cast(X.rows(start, stop).T, float) @ U[start:stop])


def gram_times(
    X: Sparse, M: np.ndarray, offset: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    k, lanes = M.shape[1], _lanes_for(M, X.stored >= _KERNEL_VALUES)
    M, offset = (
        (padded_to(array, lanes, M.dtype) for array in (M, offset))
        if lanes
        else (np.ascontiguousarray(M, float), offset)
    )

    def compiled(start: int, stop: int) -> np.ndarray:
        recent, total = (aligned_zeros((len(M) + 1, lanes), dtype) for dtype in (M.dtype, float))
        _multiply(X, start, stop, M, offset, recent, total, None if weights is None else weights[start:stop].copy())
        return add_up([total, recent])

    def plain(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """In float64, since SciPy adds up a whole column in one chain."""
        rows = X.rows(start, stop)
        rows = rows._replace(data=rows.data.astype(float, copy=False))
        U = to_scipy(rows) @ M
        U -= offset
        if weights is not None:
            U *= weights[start:stop, None]
        return np.ones(len(U)) @ U, to_scipy(rows.T) @ U

    if not lanes:
        return _sum_over_rows(X, plain)
    total = _sum_over_rows(X, compiled)
    return total[0, :k], total[1:, :k]


def take_rows(X: Sparse, rows: np.ndarray) -> Sparse:
    return from_scipy(to_scipy(X)[rows])


def take_columns(X: Sparse, columns: np.ndarray) -> Sparse:
    if X.by_column or not worth_loading(X.stored):
        if not all(share_by_values(X, lambda start, stop: all_finite(X.data[X.indptr[start] : X.indptr[stop]]))):
            raise NotFinite
        if X.by_column or X.stored > _FEW_VALUES or not len(columns):
            return take_rows(X.T, columns).T if X.by_column else from_scipy(to_scipy(X)[:, columns])
        positions = columns.searchsorted(X.indices).astype(X.indices.dtype)
        kept = np.flatnonzero(columns.take(positions, mode="clip") == X.indices)
        ends = kept.searchsorted(X.indptr).astype(positions.dtype)
        return Sparse(X.data[kept], positions[kept], ends, (X.shape[0], len(columns)))

    from .kernels import copy_kept, count_kept

    targets = np.full(X.shape[1], -1, X.indices.dtype)
    targets[columns] = np.arange(len(columns))
    is_kept, indptr = targets >= 0, np.zeros_like(X.indptr)

    def count(start: int, stop: int) -> int:
        return count_kept(*X[:2], X.indptr[start : stop + 1], is_kept, indptr[start + 1 : stop + 1])

    if any(share_by_values(X, count)):
        raise NotFinite
    np.cumsum(indptr, out=indptr)
    data, indices = np.empty(indptr[-1], X.dtype), np.empty(indptr[-1], X.indices.dtype)

    def copy(start: int, stop: int) -> None:
        old, new = slice(X.indptr[start], X.indptr[stop]), slice(indptr[start], indptr[stop])
        copy_kept(X.data[old], X.indices[old], targets, data[new], indices[new])

    share_by_values(X, copy)
    return Sparse(data, indices, indptr, (X.shape[0], len(columns)))
