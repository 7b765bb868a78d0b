"""Numba loops. They check no bounds: indices and class codes were validated on the way in.

Indices are cast to unsigned so that Numba leaves out its test for negative ones. An argument that is
None selects a specialised loop when the kernel is compiled.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit, uint64

NOT_FINITE = 1
REPEATED = 2
WIDTH = 16  # known when compiling, so that a row of a product is one or two vector registers

Array = np.ndarray
_kernel = njit(nogil=True, cache=True)
_product_kernel = njit(nogil=True, cache=True, fastmath={"contract"})


@_kernel
def _present(value: Any, threshold: Array | None, column: Any) -> bool:
    if threshold is None:
        return value != 0
    return value > threshold[column]


@_kernel
def _unlike_zero(value: Any, threshold: Array | None, column: Any) -> bool:
    if threshold is None:
        return value != 0
    return (value > threshold[column]) != (threshold[column] < 0)


@_kernel
def _weight(weights: Array | None, row: Any) -> Any:
    if weights is None:
        return 1
    return weights[row]


@_kernel
def _not_finite(values: Array) -> bool:
    found = False
    for position in range(len(values)):
        found |= not np.isfinite(values[position])
    return found


@_kernel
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


@_kernel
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


@_kernel
def _repeats(indices: Array, marks: Array, mark: int) -> bool:
    unsorted = False
    for position in range(1, len(indices)):
        unsorted |= indices[uint64(position)] <= indices[uint64(position - 1)]
    found = False
    if unsorted:
        for position in range(len(indices)):
            index = uint64(indices[position])
            found |= marks[index] == mark
            marks[index] = mark
    return found


@_kernel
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
    for row in rows:
        counts = first_class if codes[row] == codes[rows[0]] else table[codes[row]]
        values, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        weight = _weight(weights, row)
        faults |= NOT_FINITE * _not_finite(values) | REPEATED * _repeats(columns, marks, row)
        for position in range(len(values)):
            column = uint64(columns[position])
            counts[column] += weight * _unlike_zero(values[position], threshold, column)
    return faults


@_kernel
def count_sparse_columns(
    data: Array,
    indices: Array,
    indptr: Array,
    start: int,
    stop: int,
    codes: Array,
    weights: Any,
    threshold: Any,
    table: Array,
) -> int:
    faults = 0
    marks = np.full(len(codes), -1, indices.dtype)
    for column in range(start, stop):
        values, rows = data[indptr[column] : indptr[column + 1]], indices[indptr[column] : indptr[column + 1]]
        faults |= NOT_FINITE * _not_finite(values) | REPEATED * _repeats(rows, marks, column)
        for position in range(len(values)):
            row = uint64(rows[position])
            amount = _weight(weights, row) * _unlike_zero(values[position], threshold, column)
            table[uint64(codes[row]), uint64(column)] += amount
    return faults


@_product_kernel
def times(data: Array, indices: Array, indptr: Array, M: Array, out: Array) -> None:
    flat = M.reshape(-1)
    total = np.empty(WIDTH, M.dtype)
    for row in range(len(indptr) - 1):
        total[:] = 0
        for position in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            value, first = M.dtype.type(data[position]), uint64(indices[position]) * uint64(WIDTH)
            for lane in range(WIDTH):
                total[lane] += value * flat[first + uint64(lane)]
        for lane in range(WIDTH):
            out[row, lane] = total[lane]


@_product_kernel
def add_transposed_times(data: Array, indices: Array, indptr: Array, U: Array, out: Array) -> None:
    flat = out.reshape(-1)
    factors = np.empty(WIDTH, U.dtype)
    for row in range(len(indptr) - 1):
        for lane in range(WIDTH):
            factors[lane] = U[row, lane]
        for position in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            value, first = U.dtype.type(data[position]), uint64(indices[position]) * uint64(WIDTH)
            for lane in range(WIDTH):
                flat[first + uint64(lane)] += value * factors[lane]


@_product_kernel
def add_gram(data: Array, indices: Array, indptr: Array, weights: Any, share: int, shares: int, out: Array) -> None:
    """Add to the rows of the upper triangle that are `share` modulo `shares`. Indices ascend."""
    for row in range(len(indptr) - 1):
        stop = uint64(indptr[row + 1])
        for left in range(uint64(indptr[row]), stop):
            if indices[left] % shares == share:
                target, value = out[indices[left]], _weight(weights, row) * np.float64(data[left])
                for right in range(left, stop):
                    target[uint64(indices[right])] += value * data[right]
