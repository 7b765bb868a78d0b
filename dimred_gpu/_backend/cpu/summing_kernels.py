"""Numba loops that sum by class, written as those of `kernels` are.

Each adds the shifted values times `scaled` to the table, and returns four numbers for each column: the weighted
sums of the shifted values, of their squares and of the values that are not zero, and whether an entry was repeated.
"""

from __future__ import annotations

import numpy as np
from numba import uint64

from .counting_kernels import Index, fetch_ahead, has_repeats
from .jit import inline, kernel, summing_kernel

_RUN = 4096  # rows, whose weights and classes stay in the cache while their columns are gone through

Array = np.ndarray


@inline
def _add(totals: Array, at: Index, value: float, shifted: float, weight: float) -> None:
    totals[0, at] += weight * shifted
    totals[1, at] += weight * shifted * shifted
    totals[2, at] += weight if value != 0 else 0.0


@kernel
def _dense_rows(
    X: Array, shift: Array, weights: Array, scaled: Array, rows: Array, lines: Array, table: Array
) -> Array:
    sums, squares, frequency = np.zeros(len(shift)), np.zeros(len(shift)), np.zeros(len(shift))
    for turn in range(len(rows)):
        row, line = uint64(rows[turn]), uint64(lines[turn])
        weight, factor = weights[row], scaled[row]
        for column in range(uint64(len(shift))):
            value = X[row, column]
            shifted = value - shift[column]
            table[line, column] += factor * shifted
            sums[column] += weight * shifted
            squares[column] += weight * shifted * shifted
            frequency[column] += weight if value != 0 else 0.0
    return np.stack((sums, squares, frequency, np.zeros(len(shift))))


@summing_kernel
def _dense_columns(
    columns: Array, shift: Array, weights: Array, scaled: Array, codes: Array, table: Array, first: int, last: int
) -> Array:
    totals, by_class = np.zeros((4, last - first)), np.zeros((len(table), 4))
    step = max(_RUN, 16 * len(table))
    for start in range(0, len(codes), step):
        some = slice(start, start + step)
        weight, factor, lines = weights[some], scaled[some], codes[some]
        for column in range(first, last):
            values, origin = np.ascontiguousarray(columns[column, some]), shift[column]
            total = squares = frequency = scaled_total = 0.0
            for at in range(uint64(len(values))):
                shifted = values[at] - origin
                total += weight[at] * shifted
                squares += weight[at] * shifted * shifted
                frequency += weight[at] * (values[at] != 0)
                scaled_total += factor[at] * shifted
            totals[0, column - first] += total
            totals[1, column - first] += squares
            totals[2, column - first] += frequency
            for at in range(uint64(len(values) * (len(table) > 1))):
                by_class[uint64(lines[at]), at & uint64(3)] += factor[at] * (values[at] - origin)  # four, to wait less
            for line in range(len(table)):
                table[line, column] += by_class[line].sum() if len(table) > 1 else scaled_total
            by_class[:] = 0
    return totals


@kernel
def _sparse_rows(
    data: Array,
    indices: Array,
    indptr: Array,
    shift: Array,
    weights: Array,
    scaled: Array,
    rows: Array,
    lines: Array,
    table: Array,
) -> Array:
    totals = np.zeros((len(shift), 4)).T  # a column's sums share a cache line
    last_seen = np.zeros(len(shift), indices.dtype)
    for turn in range(len(rows)):
        fetch_ahead(data, indices, indptr, rows, turn)
        row, line = rows[turn], uint64(lines[turn])
        start, stop, weight, factor = uint64(indptr[row]), uint64(indptr[row + 1]), weights[row], scaled[row]
        totals[3, 0] += has_repeats(indices, start, stop, last_seen, row)
        for position in range(start, stop):
            column, value = uint64(indices[position]), np.float64(data[position])
            table[line, column] += factor * value
            _add(totals, column, value, value, weight)
    return totals


@kernel
def _sparse_columns(
    data: Array,
    indices: Array,
    indptr: Array,
    shift: Array,
    weights: Array,
    scaled: Array,
    codes: Array,
    table: Array,
    first: int,
    last: int,
) -> Array:
    totals, last_seen = np.zeros((4, last - first)), np.zeros(len(codes), indices.dtype)
    for column in range(first, last):
        start, stop = uint64(indptr[column]), uint64(indptr[column + 1])
        totals[3, column - first] = has_repeats(indices, start, stop, last_seen, column)
        for position in range(start, stop):
            row, value = uint64(indices[position]), np.float64(data[position])
            table[uint64(codes[row]), uint64(column)] += scaled[row] * value
            _add(totals, uint64(column - first), value, value, weights[row])
    return totals


BY_LAYOUT = (_dense_rows, _dense_columns, _sparse_rows, _sparse_columns)
