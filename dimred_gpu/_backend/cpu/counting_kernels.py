"""Numba loops that count by class, written as those of `kernels` are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from .jit import inline, kernel
from .vectors import prefetch

NOT_FINITE = 1
REPEATED = 2
_ROWS_AHEAD = 4

Array = np.ndarray


@kernel
def _weight(weights: Array | None, row: Any) -> Any:
    if weights is None:
        return 1
    return weights[row]


@kernel
def _present(value: Any, threshold: Array | None, column: Any) -> bool:
    if threshold is None:
        return value != 0
    return value > threshold[column]


@kernel
def _unlike_zero(value: Any, threshold: Array | None, column: Any) -> bool:
    if threshold is None:
        return value != 0
    return (value > threshold[column]) != (threshold[column] < 0)


@kernel
def _not_finite(values: Array) -> bool:
    found = False
    for position in range(len(values)):
        found |= not np.isfinite(values[position])
    return found


@kernel
def count_dense_rows(
    X: Array, weights: Any, threshold: Any, rows: Array, codes: Array, first_class: Array, table: Array
) -> int:
    faults = 0
    for row in rows:
        counts = first_class if codes[row] == codes[rows[0]] else table[codes[row]]
        values, weight = X[row], _weight(weights, row)
        faults |= NOT_FINITE * _not_finite(values)
        for column in range(len(values)):
            counts[column] += weight * _present(values[column], threshold, column)
    return faults


@kernel
def count_dense_columns(
    columns: Array, start: int, stop: int, codes: Array, weights: Any, threshold: Any, table: Array
) -> int:
    faults = 0
    for column in range(start, stop):
        values = columns[column]
        counts = np.zeros((len(table), 4), table.dtype)  # four, so that an add need not wait for the last
        faults |= NOT_FINITE * _not_finite(values)
        for row in range(len(values)):
            counts[uint64(codes[row]), row & 3] += _weight(weights, row) * _present(values[row], threshold, column)
        table[:, column] = counts.sum(axis=1)
    return faults


@inline
def _faults(data: Array, indices: Array, start: Any, stop: Any, marks: Array, mark: int) -> int:
    """Of one row or column. Only an unsorted one needs the marks to find a repeated index."""
    not_finite = unsorted = repeated = False
    for position in range(start, stop):
        not_finite |= not np.isfinite(data[position])
    for position in range(start + uint64(1), stop):
        unsorted |= indices[position] <= indices[position - uint64(1)]
    if unsorted:
        for position in range(start, stop):
            repeated |= marks[uint64(indices[position])] == mark
            marks[uint64(indices[position])] = mark
    return NOT_FINITE * not_finite | REPEATED * repeated


@kernel
def count_sparse_rows(
    data: Array,
    indices: Array,
    indptr: Array,
    weights: Any,
    threshold: Any,
    rows: Array,
    codes: Array,
    first_class: Array,
    table: Array,
) -> int:
    faults = 0
    marks = np.full(table.shape[1], -1, indices.dtype)
    counts, code = first_class, codes[rows[0]]
    for turn in range(len(rows)):
        # Rows come in class order, which the hardware cannot foresee.
        prefetch(indptr, rows[min(turn + 4 * _ROWS_AHEAD, len(rows) - 1)])
        ahead = rows[min(turn + _ROWS_AHEAD, len(rows) - 1)]
        for position in range(indptr[ahead], min(indptr[ahead + 1] + 7, indptr[ahead] + 256), 8):
            prefetch(data, position)
            prefetch(indices, position)
        prefetch(codes, ahead)

        row = rows[turn]
        if codes[row] != code:
            code = codes[row]
            counts = table[code]
        start, stop, weight = uint64(indptr[row]), uint64(indptr[row + 1]), _weight(weights, row)
        faults |= _faults(data, indices, start, stop, marks, row)
        for position in range(start, stop):
            column = uint64(indices[position])
            counts[column] += weight * _unlike_zero(data[position], threshold, column)
    return faults


@kernel
def count_sparse_columns(
    data: Array,
    indices: Array,
    indptr: Array,
    first: int,
    last: int,
    codes: Array,
    weights: Any,
    threshold: Any,
    table: Array,
) -> int:
    faults = 0
    marks = np.full(len(codes), -1, indices.dtype)
    for column in range(first, last):
        start, stop = uint64(indptr[column]), uint64(indptr[column + 1])
        faults |= _faults(data, indices, start, stop, marks, column)
        for position in range(start, stop):
            row = uint64(indices[position])
            amount = _weight(weights, row) * _unlike_zero(data[position], threshold, column)
            table[uint64(codes[row]), uint64(column)] += amount
    return faults
