"""Numba loops. They check no bounds: indices and class codes were validated on the way in.

Indices are cast to unsigned so that Numba leaves out its test for negative ones, and sparse rows are not
sliced out, since threads would contend for the arrays' reference counts. An argument that is None selects
a specialised loop when the kernel is compiled.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from .jit import inline, kernel

NOT_FINITE = 1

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
