"""Counts and sums by class for NumPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from .. import counting
from ..portable import NotFinite, all_finite, is_by_columns
from ..protocol import EDGES, Counted, Summed
from ..sparse import Sparse
from ..standard import DType
from ..threads import add_up, run_tasks, share_out
from .compiled import VALUES_PER_THREAD, can_compile, worth_loading
from .sparse import by_row, canonical, share_by_values

_CACHE_BYTES = 2**18
_TILE_CELLS = 2**15
_WORTH_SUMMING = 2**21  # values; the kernels round differently, so the choice must not depend on earlier calls


class _Filled(NamedTuple):
    table: np.ndarray
    extras: list[tuple[int, np.ndarray]]
    """Lines that threads filled apart, with the class of the first. They are still to be added to the table."""
    by_column: list[np.ndarray]
    """What the calls of the kernel returned."""


def _share_rows(kernel: Callable[..., np.ndarray], codes: np.ndarray, table: np.ndarray, values: int) -> _Filled:
    """Run kernel(rows, their lines, table) in threads, of which no two write to the same line.

    If the table is too large for the cache, rows are taken in class order. A thread then works in one line at a time,
    and shares only its first class with another. Otherwise it has a table of its own.
    """
    fits = table.nbytes <= _CACHE_BYTES or len(table) == 1
    # NumPy's stable sort is a radix sort up to 16 bits.
    rows = np.arange(len(codes)) if fits else np.argsort(codes.astype(np.min_scalar_type(len(table))), kind="stable")
    lines = codes if fits else codes[rows]

    def work(start: int, stop: int) -> _Filled:
        filled, middle = _Filled(table, [], []), start
        if start:
            first, own = (0, np.zeros_like(table)) if fits else (lines[start], np.zeros_like(table[:1]))
            middle = stop if fits else min(stop, int(lines.searchsorted(first, side="right")))
            filled.extras.append((first, own))
            filled.by_column.append(kernel(rows[start:middle], lines[start:middle] - first, own))
        if middle < stop:
            filled.by_column.append(kernel(rows[middle:stop], lines[middle:stop], table))
        return filled

    _, extras, results = zip(*share_out(work, len(codes), values / max(VALUES_PER_THREAD, table.shape[1])), strict=True)
    return _Filled(table, list(chain(*extras)), list(chain(*results)))


def _share(
    X: np.ndarray | Sparse,
    kernels: tuple[Callable[..., np.ndarray], ...],
    arguments: tuple[np.ndarray | None, ...],
    codes: np.ndarray,
    n_classes: int,
    dtype: DType,
) -> _Filled:
    """Run the kernel for X's layout: dense by row, dense by column, sparse by row or sparse by column."""
    table = np.zeros((n_classes, X.shape[1]), dtype)
    if isinstance(X, Sparse):
        arrays, by_column, values = (_for_numba(X.data), X.indices, X.indptr), X.by_column, X.stored
    else:
        by_column, values = is_by_columns(X), X.size
        arrays = (_for_numba(X.T if by_column else X),)  # type: ignore[assignment]
    kernel = partial(kernels[2 * isinstance(X, Sparse) + by_column], *arrays, *arguments)
    if not by_column:
        return _share_rows(kernel, codes, table, values)
    work = partial(kernel, codes, table)
    parts = (
        share_by_values(X, work) if isinstance(X, Sparse) else share_out(work, X.shape[1], values / VALUES_PER_THREAD)
    )
    return _Filled(table, [], [np.concatenate(parts, axis=-1)])


def _for_numba(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.float16:
        return values.astype(np.float32)
    return values.view(np.uint8) if values.dtype == bool else values


def _joined(filled: _Filled) -> np.ndarray:
    for first, lines in filled.extras:
        filled.table[first : first + len(lines)] += lines
    return filled.table


def _count(
    X: np.ndarray | Sparse, codes: np.ndarray, n_classes: int, weights: np.ndarray | None, threshold: np.ndarray | None
) -> Counted:
    from . import counting_kernels as kernels

    cell = np.float64 if weights is not None else np.uint32 if len(codes) < kernels.MOST_IN_32_BITS else np.int64
    filled = _share(X, kernels.BY_LAYOUT, (weights, threshold), codes, n_classes, cell)
    marks = np.bitwise_or.reduce(filled.by_column)

    def unpack(start: int, stop: int) -> None:
        for packed in (filled.table, *(lines for _, lines in filled.extras)):
            kernels.unpack(packed, start, stop, marks)

    if weights is None:
        share_out(unpack, X.shape[1], filled.table.size / VALUES_PER_THREAD)
    table = _joined(filled).view(np.int32 if cell == np.uint32 else cell)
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
    filled = _share(X, kernels.BY_LAYOUT, (origin, weights, scaled), codes, n_classes, np.float64)
    sums, squares, frequency, repeats = add_up(filled.by_column)
    if repeats.any() and isinstance(X, Sparse):
        return sum_at_once(canonical(X), shift, codes, n_classes, weights, factors)
    if not all_finite(squares):
        raise NotFinite
    return Summed(_joined(filled), sums, squares, frequency)


def sum_entropies(table: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whole counts take few values, so in a large table their entropies are looked up."""
    totals, step = np.zeros(table.shape[1]), max(128, _TILE_CELLS // len(table))

    def work(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            columns = slice(first, min(first + step, stop))
            counting.entropies(table[:, columns], np.broadcast_to(sizes, table.shape)[:, columns]).sum(
                axis=0, out=totals[columns]
            )

    repays = table.dtype.kind == "i" and sizes.shape[1] == 1 and table.size > sizes.sum() + _TILE_CELLS
    if repays and worth_loading(table.size // 4):
        from .counting_kernels import add_looked_up

        lengths = sizes[:, 0].astype(np.int64) + 1
        starts = np.cumsum(lengths) - lengths
        counts, among = np.arange(lengths.sum()) - starts.repeat(lengths), sizes[:, 0].repeat(lengths)
        tiles = [slice(first, first + _TILE_CELLS) for first in range(0, len(counts), _TILE_CELLS)]
        known = np.concatenate(
            run_tasks(lambda at: counting.entropies(counts[tiles[at]], among[tiles[at]]), len(tiles))
        )
        work = partial(add_looked_up, table, known, starts, totals)  # type: ignore[assignment]
    share_out(work, len(totals), table.size / _TILE_CELLS)
    return totals
