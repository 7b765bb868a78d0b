"""Numba loops. They check no bounds: indices and class codes were validated on the way in.

Indices are cast to unsigned so that Numba leaves out its test for negative ones, and sparse rows are not
sliced out, since threads would contend for the arrays' reference counts. An argument that is None selects
a specialised loop when the kernel is compiled.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from .compiled import LANES
from .jit import inline, kernel
from .vectors import add_scaled, load, store

NOT_FINITE = 1
_CHAIN = 512  # values of a row that are added up before a new sum starts
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # of 2⁶⁴, as in Fibonacci hashing

Array = np.ndarray


@kernel
def _weight(weights: Array | None, row: Any) -> Any:
    if weights is None:
        return 1
    return weights[row]


@kernel
def count_kept(data: Array, indices: Array, indptr: Array, is_kept: Array, lengths: Array) -> int:
    not_finite = False
    for row in range(len(lengths)):
        start, stop, length = uint64(indptr[row]), uint64(indptr[row + 1]), 0
        for position in range(start, stop):
            not_finite |= not np.isfinite(data[position])
        for position in range(start, stop):
            length += is_kept[uint64(indices[position])]
        lengths[row] = length
    return NOT_FINITE * not_finite


@kernel
def copy_kept(data: Array, indices: Array, targets: Array, new_data: Array, new_indices: Array) -> None:
    """Every entry is written, and overwritten if it is not kept, which spares an unpredictable branch."""
    position = filled = uint64(0)
    while filled < uint64(len(new_data)):
        target = targets[uint64(indices[position])]
        new_data[filled], new_indices[filled] = data[position], target
        filled += uint64(target >= 0)
        position += uint64(1)


@inline
def _row_times(data: Array, indices: Array, start: Any, stop: Any, M: Array, total: Any, zero: Any) -> Any:
    while start < stop:
        last = min(stop, start + uint64(_CHAIN))
        even = odd = zero  # two sums, so that each addition need not wait for the last
        while start + uint64(1) < last:
            even = add_scaled(even, data[start], load(M, indices[start]))
            odd = add_scaled(odd, data[start + uint64(1)], load(M, indices[start + uint64(1)]))
            start += uint64(2)
        if start < last:
            even = add_scaled(even, data[start], load(M, indices[start]))
        total, start = add_scaled(total, 1, add_scaled(even, 1, odd)), last
    return total


@inline
def _move(recent: Array, total: Array, row: Any) -> None:
    for lane in range(LANES):
        total[row, lane] += recent[row, lane]
        recent[row, lane] = 0


@kernel
def add_gram_times(
    data: Array, indices: Array, indptr: Array, M: Array, offset: Array, weights: Any, recent: Array, total: Array
) -> None:
    """Both products for a row while it is in cache. The result is `recent` + `total`, with the sums in a last row.

    Long sums in float32 drift, so one row in 64 moves its columns' sums on to the float64 total. A column then
    adds about 64 terms in float32, however common it is. A hash picks those rows, in case the data has a period.
    """
    zero = load(np.zeros_like(offset), 0)
    initial, last = add_scaled(zero, -1, load(offset, 0)), len(recent) - 1
    for row in range(len(indptr) - 1):
        start, stop = uint64(indptr[row]), uint64(indptr[row + 1])
        product = add_scaled(zero, _weight(weights, row), _row_times(data, indices, start, stop, M, initial, zero))
        store(recent, last, add_scaled(load(recent, last), 1, product))
        for position in range(start, stop):
            store(recent, indices[position], add_scaled(load(recent, indices[position]), data[position], product))
        if (uint64(row) * _GOLDEN_RATIO) >> uint64(58) == 0:
            _move(recent, total, last)
            for position in range(start, stop):
                _move(recent, total, uint64(indices[position]))


@inline
def _add_compensated(cells: Array, row: Any, column: Any, value: float) -> None:
    """Kahan's sum: the second entry of a cell holds what rounding last took from the first."""
    value += cells[row, column, 1]
    total = cells[row, column, 0] + value
    cells[row, column, 0], cells[row, column, 1] = total, value - (total - cells[row, column, 0])


@kernel
def add_gram(data: Array, indices: Array, indptr: Array, weights: Any, share: int, shares: int, cells: Array) -> None:
    """Add to the rows of the upper triangle that are `share` modulo `shares`, and to the sums in a last column."""
    for row in range(len(indptr) - 1):
        stop = uint64(indptr[row + 1])
        for left in range(uint64(indptr[row]), stop):
            if indices[left] % shares == share:
                target, value = uint64(indices[left]), _weight(weights, row) * np.float64(data[left])
                _add_compensated(cells, target, uint64(len(cells)), value)
                for right in range(left, stop):
                    _add_compensated(cells, target, uint64(indices[right]), value * data[right])
