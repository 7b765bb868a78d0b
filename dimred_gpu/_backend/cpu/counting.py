"""Counts and sums by class for NumPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import counting
from ..portable import NotFinite, all_finite, is_by_columns
from ..protocol import EDGES, Counted, Summed
from ..sparse import Sparse
from ..standard import DType
from ..threads import add_up, share_out
from .compiled import VALUES_PER_THREAD, can_compile, worth_loading
from .sparse import by_row, canonical, share_by_values

_CACHE_BYTES = 2**20
_TILE_CELLS = 2**15
_WORTH_SUMMING = 2**21  # values; the kernels round differently, so the choice must not depend on earlier calls


class _Share(NamedTuple):
    """One thread's part of the work."""

    first_class: int
    table: np.ndarray
    """For the classes from that one on."""
    by_column: np.ndarray
    """What the kernel returned."""


def _share_rows(
    kernel: Callable[..., np.ndarray], codes: np.ndarray, shape: tuple[int, int], dtype: DType, values: int
) -> list[_Share]:
    """Run kernel(rows, their codes, table) in threads, each with a table of its own.

    If the table is too large for the cache, rows are taken in class order. A thread then works in one line of it at
    a time, and needs only the lines of its own classes.
    """
    fits = shape[0] * shape[1] * np.dtype(dtype).itemsize <= _CACHE_BYTES or shape[0] == 1
    # NumPy's stable sort is a radix sort up to 16 bits.
    order = None if fits else np.argsort(codes.astype(np.uint16) if shape[0] <= 2**16 else codes, kind="stable")

    def work(start: int, stop: int) -> _Share:
        if order is None:
            rows, first, lines, height = np.arange(start, stop), 0, codes[start:stop], shape[0]
        else:
            rows, first = order[start:stop], codes[order[start]]
            lines = codes[rows] - first
            height = lines[-1] + 1
        table = np.zeros((height, shape[1]), dtype)
        return _Share(first, table, kernel(rows, lines, table))

    return share_out(work, len(codes), values / max(VALUES_PER_THREAD, shape[1]))


def _share(
    X: np.ndarray | Sparse,
    kernels: tuple[Callable[..., np.ndarray], ...],
    arguments: tuple[np.ndarray | None, ...],
    codes: np.ndarray,
    n_classes: int,
    dtype: DType,
) -> list[_Share]:
    """Run the kernel for X's layout: dense by row, dense by column, sparse by row or sparse by column."""
    shape = (n_classes, X.shape[1])
    if isinstance(X, Sparse):
        arrays, by_column, values = (_for_numba(X.data), X.indices, X.indptr), X.by_column, X.stored
    else:
        by_column, values = is_by_columns(X), X.size
        arrays = (_for_numba(X.T if by_column else X),)  # type: ignore[assignment]
    kernel = partial(kernels[2 * isinstance(X, Sparse) + by_column], *arrays, *arguments)
    if not by_column:
        return _share_rows(kernel, codes, shape, dtype, values)
    table = np.zeros(shape, dtype)
    work = partial(kernel, codes, table)
    parts = share_by_values(X, work) if isinstance(X, Sparse) else share_out(work, shape[1], values / VALUES_PER_THREAD)
    return [_Share(0, table, np.concatenate(parts, axis=-1))]


def _for_numba(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.float16:
        return values.astype(np.float32)
    return values.view(np.uint8) if values.dtype == bool else values


def _joined(shares: list[_Share], n_classes: int) -> np.ndarray:
    if all(len(share.table) == n_classes for share in shares):
        return add_up([share.table for share in shares])
    table = np.zeros((n_classes, shares[0].table.shape[1]))
    for first, part, _ in shares:
        table[first : first + len(part)] += part
    return table


def _count(
    X: np.ndarray | Sparse, codes: np.ndarray, n_classes: int, weights: np.ndarray | None, threshold: np.ndarray | None
) -> Counted:
    from . import counting_kernels as kernels

    cell = np.float64 if weights is not None else np.uint32 if len(codes) < kernels.MOST_IN_32_BITS else np.int64
    shares = _share(X, kernels.BY_LAYOUT, (weights, threshold), codes, n_classes, cell)
    marks = np.bitwise_or.reduce([share.by_column for share in shares])
    if weights is None:
        table = np.zeros((n_classes, X.shape[1]), np.int64)

        def unpack(start: int, stop: int) -> None:
            for first, packed, _ in shares:
                kernels.unpack(packed, start, stop, table[first:], marks)

        share_out(unpack, X.shape[1], table.size / VALUES_PER_THREAD)
    else:
        table = _joined(shares, n_classes)
    faults = np.bitwise_or.reduce(marks)
    if faults & kernels.NOT_FINITE:
        raise NotFinite
    if faults & kernels.REPEATED and isinstance(X, Sparse):
        return _count(canonical(X), codes, n_classes, weights, threshold)
    return Counted(table, marks)


def count_dense(
    X: np.ndarray, codes: np.ndarray, n_classes: int, weights: np.ndarray | None, threshold: np.ndarray | None
) -> Counted:
    return (_count if worth_loading(X.size // 4) else counting.count_dense)(X, codes, n_classes, weights, threshold)


def count_sparse(
    X: Sparse, codes: np.ndarray, n_classes: int, weights: np.ndarray | None, threshold: np.ndarray | None
) -> Counted:
    if worth_loading(X.stored):
        return _count(X, codes, n_classes, weights, threshold)
    if not all_finite(X.data):
        raise NotFinite
    X = canonical(by_row(X) if X.by_column else X)
    kinds = np.zeros(X.shape[1], np.uint8)
    if threshold is None:
        counted, telling = X.data != 0, X.data != 1
        positions = np.flatnonzero(telling if weights is None else telling & np.repeat(weights != 0, np.diff(X.indptr)))
        for kind, found in counting.kinds_among(X.data[positions].astype(float)):
            kinds[X.indices[positions[found]]] |= kind
    else:
        counted = (X.data > threshold[X.indices]) != (threshold < 0)[X.indices]
    table = counting.sum_sparse(X._replace(data=counted), codes, n_classes, weights)
    return Counted(table.astype(np.int64) if weights is None else table, kinds)


def count_by_bin(
    X: np.ndarray | Sparse, codes: np.ndarray, n_classes: int, weights: np.ndarray | None, edges: np.ndarray
) -> np.ndarray:
    if isinstance(X, Sparse) or not worth_loading(X.size):
        return counting.count_by_bin(canonical(X) if isinstance(X, Sparse) else X, codes, n_classes, weights, edges)
    from .counting_kernels import add_to_bins

    table = np.zeros((X.shape[1], n_classes, EDGES + 1), np.int64 if weights is None else float)
    work = partial(add_to_bins, _for_numba(X), codes, weights, np.ascontiguousarray(edges), table)
    share_out(work, X.shape[1], X.size / VALUES_PER_THREAD)
    return table.swapaxes(0, 1)


def can_sum_at_once(X: np.ndarray | Sparse, shift: np.ndarray | None) -> bool:
    """Whether `sum_at_once` takes this matrix, and repays loading its kernels."""
    if isinstance(X, Sparse):
        return shift is None and X.stored >= _WORTH_SUMMING / 4 and can_compile()
    return X.size >= _WORTH_SUMMING and can_compile()


def sum_at_once(
    X: np.ndarray | Sparse,
    shift: np.ndarray | None,
    codes: np.ndarray,
    n_classes: int,
    weights: np.ndarray | None,
    factors: np.ndarray | None,
) -> Summed:
    """All of `sum_by_class` in one read of X."""
    from . import summing_kernels as kernels

    weights = np.ones(len(codes)) if weights is None else np.ascontiguousarray(weights)
    scaled = weights if factors is None else weights * factors
    origin = np.zeros(X.shape[1]) if shift is None else shift
    shares = _share(X, kernels.BY_LAYOUT, (origin, weights, scaled), codes, n_classes, np.float64)
    sums, squares, frequency, repeats = add_up([share.by_column for share in shares])
    if repeats.any() and isinstance(X, Sparse):
        return sum_at_once(canonical(X), shift, codes, n_classes, weights, factors)
    if not all_finite(squares):
        raise NotFinite
    return Summed(_joined(shares, n_classes), sums, squares, frequency)


def sum_entropies(table: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whole counts take few values, so in a large table their entropies are looked up."""
    terms: Callable[[np.ndarray], np.ndarray] = partial(counting.entropies, sizes=sizes)
    if table.dtype == np.int64 and table.size > 2 * sizes.sum() + _TILE_CELLS:
        lengths = sizes[:, 0].astype(np.int64) + 1
        starts = np.cumsum(lengths) - lengths
        known = counting.entropies(np.arange(lengths.sum()) - starts.repeat(lengths), sizes[:, 0].repeat(lengths))
        terms = lambda tile: known.take(tile + starts[:, None], mode="clip")  # noqa: E731
    step = max(128, _TILE_CELLS // len(table))
    totals = np.empty(table.shape[1])

    def work(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            columns = slice(first, min(first + step, stop))
            terms(table[:, columns]).sum(axis=0, out=totals[columns])

    share_out(work, len(totals), table.size / _TILE_CELLS)
    return totals
