"""Sparse rows times a thin matrix, whose rows are each one vector here. SciPy's loop takes two or three times as long.

Nothing checks the indices: they were validated on the way in.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import vector_code
from .vector_code import Code, Memory, Value

_CHAIN = 512  # values of a row that are added up before a new sum starts
_GOLDEN_RATIO = 0x9E3779B9  # of 2³², as in Fibonacci hashing


class _Factors(NamedTuple):
    data: Memory
    indices: Memory
    indptr: Memory
    rows: Value
    M: Memory
    offset: Memory
    weights: Memory | None
    result: Memory
    """For `_times` a row for each of X's; for `_gram_times` one of sums, then a row for each column of X."""
    total: Memory | None
    """Float64, in the shape of `result`."""

    def span(self, row: Value) -> tuple[Value, Value]:
        return self.indptr[row].astype(np.int64), self.indptr[row + 1].astype(np.int64)

    def entry(self, position: Value) -> tuple[Value, Value]:
        """Where its column's row of M starts, and its value."""
        return self.indices[position].astype(np.int64) * position.code.lanes, self.data[position].astype(self.M.dtype)


def _row_times(code: Code, factors: _Factors, row: Value) -> Value:
    def term(position: Value) -> Value:
        cell, value = factors.entry(position)
        return factors.M.vector(cell) * value

    (start, stop), total = factors.span(row), [factors.offset.vector(0) * -1]
    for first in code.range(start, stop, _CHAIN, total):
        last = (first + _CHAIN).at_most(stop)
        sums = [code.full(0, factors.M.dtype)] * 2  # two, so that each addition need not wait for the last
        for position in code.range(first, last - 1, 2, sums):
            sums[:] = sums[0] + term(position), sums[1] + term(position + 1)
        for position in code.range(last - (last - first & 1), last, 1, sums):
            sums[0] += term(position)
        total[0] += sums[0] + sums[1]
    return total[0]


def _times(code: Code, factors: _Factors) -> None:
    for row in code.range(0, factors.rows, 1):
        factors.result[row * code.lanes] = _row_times(code, factors, row)


def _gram_times(code: Code, factors: _Factors) -> None:
    """Both products for a row while it is in the cache. They end up partly in `result` and partly in `total`.

    Long sums in float32 drift, so one row in 64 moves its columns' sums on to the float64 total. A column then
    adds about 64 terms in float32, however common it is. A hash picks those rows, in case the data has a period.
    """
    recent, total = factors.result, factors.total
    assert total is not None

    def move(cell: Value | int) -> None:
        total.add(cell, recent.vector(cell).astype(float))
        recent[cell] = code.full(0, recent.dtype)

    for row in code.range(0, factors.rows, 1):
        product = _row_times(code, factors, row)
        if factors.weights:
            product *= factors.weights[row].astype(product.dtype)
        recent.add(0, product)
        for position in code.range(*factors.span(row), 1):
            cell, value = factors.entry(position)
            recent.add(cell + code.lanes, product * value)
        with code.if_zero(row * _GOLDEN_RATIO >> 26 & 63):
            move(0)
            for position in code.range(*factors.span(row), 1):
                move(factors.entry(position)[0] + code.lanes)


def multiply(
    arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    M: np.ndarray,
    offset: np.ndarray,
    result: np.ndarray,
    total: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> None:
    """`_times`, or with a total `_gram_times`. All arrays are contiguous, and M's width is a power of two."""
    factors = _Factors._make((*arrays, len(arrays[2]) - 1, M, offset, weights, result, total))
    vector_code.call(_times if total is None else _gram_times, M.shape[1], factors)
