"""Numba loops that count by class, written as those of `kernels` are.

Each value becomes a mark: its kinds and faults in the low byte, and whether it is present in the next bit. Without
weights, a cell of the table holds its count above the marks that it has met, so one write to memory does for both.
The kernels return whichever marks they did not put there, a byte for each column.
"""

from __future__ import annotations

import numpy as np
from numba import uint8, uint32, uint64

from ..protocol import EDGES, FRACTIONAL, LARGE, LARGE_FROM, NEGATIVE, SMALL
from .jit import inline, kernel
from .vectors import prefetch

NOT_FINITE, REPEATED, _PRESENT = 16, 32, 256
MOST_IN_32_BITS = 2**32 // _PRESENT
_ROWS_AHEAD = 4
_TILE = 256  # rows that stay in the cache while their columns are gone through
_RUN = 1024  # values that are marked in one vectorised loop

Array = np.ndarray
Index = int | np.uint64


@kernel
def _mark(value: float, threshold: Array | None, column: Index, sparse: bool) -> int:
    size = abs(value)
    fault = NOT_FINITE * (not np.isfinite(value))
    if threshold is not None:
        return uint32(fault | _PRESENT * ((value > threshold[column]) != (sparse and threshold[column] < 0)))
    kinds = NEGATIVE * (value < 0) | SMALL * ((size > 1) & (size < LARGE_FROM)) | LARGE * (size >= LARGE_FROM)
    if isinstance(value, (np.float32, float)):
        kinds |= FRACTIONAL * (value != np.floor(value))
    return uint32(fault | kinds | _PRESENT * (value != 0))


@inline
def _add_weighted(table: Array, line: Index, column: Index, mark: int, weight: float, marks: Array) -> None:
    table[line, column] += weight * (mark >= _PRESENT)
    marks[column] |= uint8(mark & (255 if weight else NOT_FINITE))


@inline
def _add(table: Array, line: Index, column: Index, mark: int) -> None:
    table[line, column] = (np.int64(table[line, column]) + (mark & _PRESENT)) | (mark & 255)


@kernel
def unpack(table: Array, start: int, stop: int, marks: Array) -> None:
    for line in range(len(table)):
        for column in range(uint64(start), uint64(stop)):
            marks[column] |= uint8(table[line, column])
            table[line, column] >>= 8


@kernel
def add_looked_up(table: Array, known: Array, starts: Array, totals: Array, start: int, stop: int) -> None:
    for line in range(len(table)):
        terms = known[starts[line] :]
        for column in range(uint64(start), uint64(stop)):
            totals[column] += terms[uint64(table[line, column])]


@kernel
def _dense_rows(
    X: Array, weights: Array | None, threshold: Array | None, rows: Array, lines: Array, table: Array
) -> Array:
    marks = np.zeros(X.shape[1], np.uint8)
    for turn in range(len(rows)):
        row, line = uint64(rows[turn]), uint64(lines[turn])
        for column in range(uint64(len(marks))):
            mark = _mark(X[row, column], threshold, column, False)
            if weights is None:
                _add(table, line, column, mark)
            else:
                _add_weighted(table, line, column, mark, weights[row], marks)
    return marks


@kernel
def _dense_columns(
    columns: Array, weights: Array | None, threshold: Array | None, codes: Array, table: Array, first: int, last: int
) -> Array:
    marks, n = np.zeros(len(columns), np.uint8), len(codes)
    if weights is not None:
        for column in range(uint64(first), uint64(last)):
            for row in range(uint64(n)):
                mark = _mark(columns[column, row], threshold, column, False)
                _add_weighted(table, uint64(codes[row]), column, mark, weights[row], marks)
        return marks[first:last]
    # Up to eight columns make a pattern of bits, so that a row is counted once for all of them.
    size = max(1, min(8, int(np.log2(1 + n / (16 * len(table))))))
    patterns, totals = np.zeros(_RUN, np.uint32), np.zeros((len(table), 1 << size), np.int64)
    for group in range(first, last, size):
        members = min(size, last - group)
        for start in range(0, n, _RUN):
            lines = codes[start : start + _RUN]
            for bit in range(members):
                values = np.ascontiguousarray(columns[group + bit, start : start + _RUN])  # seldom a copy
                found, flag = uint32(0), uint32(1 << bit)
                for at in range(uint64(len(values))):
                    mark = _mark(values[at], threshold, uint64(group + bit), False)
                    found = uint32(found | mark)
                    patterns[at] |= flag if mark >= _PRESENT else uint32(0)
                marks[group + bit] |= uint8(found)
            for at in range(uint64(len(lines))):
                totals[uint64(lines[at]), patterns[at]] += _PRESENT
            patterns[:] = 0
        for line in range(len(table)):
            for pattern in range(1 << members):
                for bit in range(members):
                    table[line, group + bit] += totals[line, pattern] * (pattern >> bit & 1)
        totals[:] = 0
    return marks[first:last]


@inline
def has_repeats(indices: Array, start: int, stop: int, last_seen: Array, line: int) -> bool:
    """Of one row or column. Only an unsorted one needs `last_seen`, which has a place for each index."""
    unsorted = repeated = False
    for position in range(start + uint64(1), stop):
        unsorted |= indices[position] <= indices[position - uint64(1)]
    if unsorted:
        for position in range(start, stop):
            repeated |= last_seen[uint64(indices[position])] == line + 1
            last_seen[uint64(indices[position])] = line + 1
    return repeated


@inline
def fetch_ahead(data: Array, indices: Array, indptr: Array, rows: Array, turn: int) -> None:
    """Rows may come in class order, which the hardware cannot foresee."""
    prefetch(indptr, rows[min(turn + 4 * _ROWS_AHEAD, len(rows) - 1)])
    ahead = rows[min(turn + _ROWS_AHEAD, len(rows) - 1)]
    if ahead != rows[turn] + _ROWS_AHEAD:
        for position in range(indptr[ahead], min(indptr[ahead + 1] + 7, indptr[ahead] + 256), 8):
            prefetch(data, position)
            prefetch(indices, position)


@kernel
def _sparse_rows(
    data: Array,
    indices: Array,
    indptr: Array,
    weights: Array | None,
    threshold: Array | None,
    rows: Array,
    lines: Array,
    table: Array,
) -> Array:
    marks, last_seen = np.zeros(table.shape[1], np.uint8), np.zeros(table.shape[1], indices.dtype)
    run = np.zeros(_RUN, np.uint32)
    for turn in range(len(rows)):
        fetch_ahead(data, indices, indptr, rows, turn)
        row, line = rows[turn], uint64(lines[turn])
        start, stop = uint64(indptr[row]), uint64(indptr[row + 1])
        first = start
        while first < stop:
            length = min(stop - first, uint64(_RUN))
            # Marking past the row's end spares the vectorised loop its slow remainder.
            for at in range(min((length + uint64(31)) & ~uint64(31), uint64(len(data)) - first)):
                run[at] = _mark(data[first + at], threshold, uint64(indices[first + at]), True)
            for at in range(length):
                column = indices[first + at]
                if weights is None:
                    _add(table, line, uint64(column), run[at])
                else:
                    _add_weighted(table, line, uint64(column), run[at], weights[row], marks)
            first += length
        if has_repeats(indices, start, stop, last_seen, row):
            marks[0] |= REPEATED
    return marks


@kernel
def _sparse_columns(
    data: Array,
    indices: Array,
    indptr: Array,
    weights: Array | None,
    threshold: Array | None,
    codes: Array,
    table: Array,
    first: int,
    last: int,
) -> Array:
    marks, last_seen = np.zeros(table.shape[1], np.uint8), np.zeros(len(codes), indices.dtype)
    run = np.zeros(_RUN, np.uint32)
    for column in range(first, last):
        start, stop = uint64(indptr[column]), uint64(indptr[column + 1])
        marks[column] |= REPEATED * has_repeats(indices, start, stop, last_seen, column)
        while start < stop:
            length = min(stop - start, uint64(_RUN))
            for at in range(length):
                run[at] = _mark(data[start + at], threshold, uint64(column), True)
            for at in range(length):
                row = uint64(indices[start + at])
                if weights is None:
                    _add(table, uint64(codes[row]), uint64(column), run[at])
                else:
                    _add_weighted(table, uint64(codes[row]), uint64(column), run[at], weights[row], marks)
            start += length
    return marks[first:last]


@kernel
def add_to_bins(
    X: Array, codes: Array, weights: Array | None, edges: Array, table: Array, first: int, last: int
) -> None:
    """The table is columns x classes x bins. Comparing with every edge is vectorised, and so beats a search."""
    values, bins = np.zeros(_TILE), np.zeros(_TILE, np.uint64)
    for start in range(uint64(0), uint64(len(X)), uint64(_TILE)):
        length = min(uint64(_TILE), uint64(len(X)) - start)
        for column in range(uint64(first), uint64(last)):
            for at in range(length):
                values[at] = X[start + at, column]
            for at in range(length):
                above = 0
                for edge in range(EDGES):
                    above += values[at] > edges[column, edge]
                bins[at] = above
            for at in range(length):
                table[column, uint64(codes[start + at]), bins[at]] += 1 if weights is None else weights[start + at]


BY_LAYOUT = (_dense_rows, _dense_columns, _sparse_rows, _sparse_columns)
