"""The Gram matrix in 16-bit integers, which x86 processors multiply about twice as fast as float32.

Rows are taken a run at a time, in three steps:

1. `_measure` finds each column's mean and length in the run.
2. `_pack` takes out the mean, scales the column to a length just under √2³¹ and rounds it to integers. By
   Cauchy-Schwarz no sum of products can then leave 32 bits, so the next step is exact.
3. `_multiply` forms those sums, scales them back and adds them to a float64 total.

The products of the runs' means are added in float64. Rounding is up or down at random, with odds that make it right
on average, so its errors are independent and cancel even where values repeat. The random numbers depend only on the
position, so results repeat with any number of threads. Bytes and booleans are integers already, and come out exact.
"""

from __future__ import annotations

from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from ..protocol import EPS32, Gram, rounding_of
from ..threads import own_threads, run_tasks, thread_limit
from . import vector_code
from .compiled import aligned_zeros, padded_to, readable_rows
from .pieces import Rows, in_pairs, rows_of
from .vector_code import Code, Memory, Value

_SHORT_RUN, _LONG_RUN = 128, 256  # rows; a short run is rounded more finely, but takes an eighth longer
_BATCH = 1024  # rows that are packed together, so that the total is fetched once for all of their runs
_LENGTH = 46_000  # √2³¹, less what rounding can add
_PEAK = 16_300  # so that the sum of two values fits 16 bits
_TINY = 1e-30  # smaller squares may have underflowed
_CALL_VALUES = 2**22  # compiled code cannot be interrupted, so it gets this much at a time
_TOTALS_BYTES = 2**28
_ROW_KEYS = np.random.default_rng(0).integers(2**32, size=_LONG_RUN, dtype=np.uint32) | 1
_PER_COLUMN = {"sums": "f8", "squares": "f4", "peaks": "f4", "means": "f4", "units": "f8", "own_products": "i4"}


class _Work(NamedTuple):
    """The arguments of the compiled code. Columns go in panels that are two vectors wide."""

    rows: Rows
    run: Value
    """The rows in a run."""
    padded: Value
    """The columns of whole panels."""
    roots: Memory | None
    """Of the rows' weights."""
    row_keys: Memory
    packed: Memory
    """For a batch of runs, panel after panel. A 32-bit lane holds two rows of one column."""
    total: Memory
    group: Value
    groups: Value
    """This call adds to the panels of the total's rows that are `group` modulo `groups`."""
    winograd: bool
    # For each run:
    weight: Memory
    largest_root: Memory
    # For each run and column:
    keys: Memory
    """Times a row's key, these give the random number for a value."""
    sums: Memory
    squares: Memory
    peaks: Memory
    """The largest square."""
    means: Memory
    units: Memory
    """What a packed 1 stands for."""
    own_products: Memory

    def at_run(self, start: Value, first: Value) -> _Work:
        """Narrowed to the run that starts at this row, of the batch that starts at row `first`."""
        number = start / self.run
        return self._replace(
            rows=self.rows.part(start, self.run),
            roots=self.roots and self.roots + start,
            packed=self.packed + (start - first) // 2 * self.padded,
            weight=self.weight + number,
            largest_root=self.largest_root + number,
            **{name: getattr(self, name) + number * self.padded for name in ("keys", *_PER_COLUMN)},
        )

    def packed_from(self, column: Value) -> Memory:
        wide = 2 * column.code.lanes
        return self.packed + column // wide * self.run * (wide // 2) + (column & wide - 1)

    def weighted(self, values: list[Value], row: Value) -> list[Value]:
        return values if self.roots is None else [value * self.roots[row + i] for i, value in enumerate(values)]


def _measure(code: Code, work: _Work) -> None:
    for row, column, values in work.rows.pieces():
        rooted = work.weighted(values, row)
        squares = [value * value for value in rooted]
        work.sums.add(column, in_pairs(Value.__add__, work.weighted(rooted, row)).astype(float))
        work.squares.add(column, in_pairs(Value.__add__, squares))
        work.peaks[column] = work.peaks.vector(column).at_least(in_pairs(Value.at_least, squares))
    for column in code.range(0, work.rows.width, code.lanes):
        if work.rows.X.dtype.itemsize == 1:
            work.units[column] = code.full(1, float)
            continue
        sums = work.sums.vector(column)
        work.means[column] = mean = (sums / work.weight[0]).astype(np.float32)
        # Both are upper bounds for the centred column; the 1.0001 covers what the subtraction cancels.
        length = (work.squares.vector(column) * 1.0001 - mean * sums.astype(np.float32) + _TINY).sqrt()
        peak = work.peaks.vector(column).sqrt() + (mean * mean).sqrt() * work.largest_root[0]
        work.units[column] = (length / _LENGTH).at_least(peak / _PEAK).astype(float)


def _pack(code: Code, work: _Work) -> None:
    """To round at random: keep 16 bits after the point, add 16 random bits, and drop them again."""
    wide = 2 * code.lanes
    for row, column, values in work.rows.pieces():
        mean, key = work.means.vector(column), work.keys.vector(column)
        factor = code.full(2**16, np.float32) / work.units.vector(column).astype(np.float32)
        fixed = [
            (value * factor).astype(np.int32) + (key * work.row_keys[row + i] >> 16)
            for i, value in enumerate(work.weighted([value - mean for value in values], row))
        ]
        pairs = [even >> 16 | odd & -(2**16) for even, odd in zip(fixed[::2], fixed[1::2], strict=True)]
        target = work.packed_from(column) + row // 2 * wide
        for i, pair in enumerate(pairs):
            target[i * wide] = pair
        if work.winograd:
            work.own_products.add(column, in_pairs(Value.__add__, list(map(_dot, pairs[::2], pairs[1::2]))))


def _dot(left: Value, right: Value) -> Value:
    """Each lane's two products, added. Where the processor has VNNI, LLVM joins this to the addition that follows."""
    name = "llvm.x86.avx512.pmaddw.d.512" if left.code.lanes == 16 else "llvm.x86.avx2.pmadd.wd"
    return left.code.intrinsic(name, np.int32, left.view(np.int16), right.view(np.int16))


def _multiply(code: Code, work: _Work, top: Value, left: Value, next_batch: Rows) -> None:
    """Add a run to the tile of the total with this corner. The tile's sums take half of the registers.

    AMD's processors add while they multiply, so they gain a third from Winograd's identity
    a₀b₀ + a₁b₁ = (a₀ + b₁)(a₁ + b₀) - a₀a₁ - b₀b₁, whose last two terms are each column's `own_products`.
    """
    wide, high = 2 * code.lanes, code.lanes // 2
    cells = list(product(range(high), (0, code.lanes)))
    tile = [work.total + (top + i) * work.padded + left for i in range(high)]
    for line, j in product(tile, range(0, wide, 8)):
        line.prefetch(j)

    totals = [code.full(0, np.int32) for _ in cells]
    for step in next_batch.fetched_during(work.rows.height // 2 * wide, 2 * wide, totals, _BATCH):
        A, B = work.packed_from(top) + step, work.packed_from(left) + step
        for cell, (i, j) in enumerate(cells):
            a0, a1 = (A[i + pair].spread().view(np.int16) for pair in (0, wide))
            b0, b1 = (B.vector(j + pair).view(np.int16) for pair in (0, wide))
            for a, b in [(a0 + b1, a1 + b0)] if work.winograd else [(a0, b0), (a1, b1)]:
                totals[cell] += _dot(a, b)

    for total, (i, j) in zip(totals, cells, strict=True):
        if work.winograd:
            total = total - work.own_products.vector(left + j) - work.own_products[top + i]
        tile[i].add(j, total.astype(float) * work.units.vector(left + j) * work.units[top + i])


def _add_runs(code: Code, work: _Work) -> None:
    wide = 2 * code.lanes
    for first in code.range(0, work.rows.height, _BATCH):
        stop = (first + _BATCH).at_most(work.rows.height)
        for start in code.range(first, stop, work.run):
            _measure(code, work.at_run(start, first))
            _pack(code, work.at_run(start, first))
        next_batch = work.rows.coming(stop)
        for panel in code.range(work.group * wide, work.padded, work.groups * wide):
            for left in code.range(panel, work.padded, wide):
                for start in code.range(first, stop, work.run):
                    for top in code.range(panel, panel + wide, code.lanes // 2):
                        _multiply(code, work.at_run(start, first), top, left, next_batch)


def _run_for(rows: int, width: int) -> int:
    return _SHORT_RUN if rows < 100 * width else _LONG_RUN


def _rounding(share: np.ndarray | float, width: int) -> np.ndarray:
    """The relative error to report for a column, where `share` is Σ (a run's squares)² / (all its squares)².

    A rounded value errs with a variance of at most unit² / 4. So the product of two such columns errs, relatively, by
    √(share / 2) / _LENGTH, and these errors add up over the columns to move a component by √width times that. That is
    what is reported, and never less than seven deviations. Many equal variances spread out by up to 1.64 times as much,
    so the report grows to that by the time that it reaches float32's promise of 1e-4.
    """
    residual = np.sqrt(share * max(width, 50) / 2) / _LENGTH
    return residual * np.maximum(1, residual * 1.64**2 / 1e-4) + 4 * EPS32


def expected_rounding(rows: int, width: int) -> float | None:
    """What `gram` reports if the runs are all alike, or None on a processor where it is no faster than float32."""
    processor = vector_code.this_processor()
    if not processor.has("avx512vnni" if processor.lanes == 16 else "avx2"):
        return None
    return float(_rounding(1.2 * _run_for(rows, width) / rows, width))


def _add_rows(
    X: np.ndarray, shift: np.ndarray, weights: np.ndarray | None, span: range, means: np.ndarray, **fixed: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Add the scatter within these rows' runs to the total, and return their sums, and those of their units⁴.

    Each run's row of `means` gets its mean times the root of its weight.
    """
    processor, run, padded = vector_code.this_processor(), fixed["run"], len(shift)
    step, panels = max(1, min(_CALL_VALUES // padded, len(span)) // _BATCH) * _BATCH, padded // (2 * processor.lanes)
    steps_a_row = panels * (panels + 1) / 2 / fixed["groups"]
    columns = {name: aligned_zeros((step // run, padded), dtype) for name, dtype in _PER_COLUMN.items()}
    fixed |= columns | {"padded": padded, "row_keys": _ROW_KEYS, "packed": aligned_zeros((_BATCH // 2, padded), "i4")}
    fixed["winograd"] = processor.has("avx512vnni") and processor.has("sse4a")  # which only AMD has
    sums, fourths = np.zeros((2, padded))
    random = np.random.PCG64(0).advance(span.start // run * padded // 2)  # the same keys for any number of threads
    for start in span[::step]:
        part = slice(start, min(start + step, span.stop))
        starts = np.arange(0, part.stop - start, run)
        if weights is None:
            roots, largest = None, np.ones(len(starts), np.float32)
            weight = np.minimum(part.stop - start - starts, run).astype(float)
        else:
            roots = np.sqrt(weights[part]).astype(np.float32)
            largest = np.maximum.reduceat(roots, starts)
            weight = np.add.reduceat(weights[part], starts).clip(np.finfo(float).tiny)
        keys = random.random_raw(len(starts) * padded // 2).view(np.uint32)
        for array in columns.values():
            array.fill(0)
        varying: dict[str, Any] = {"keys": keys, "roots": roots, "weight": weight, "largest_root": largest}
        vector_code.call(_add_runs, processor.lanes, _Work(rows_of(X[part], shift, steps_a_row), **varying, **fixed))
        sums += columns["sums"].sum(axis=0)
        fourths += np.square(np.square(columns["units"])).sum(axis=0)
        means[start // run :][: len(starts)] = columns["sums"][: len(starts), : X.shape[1]] / np.sqrt(weight)[:, None]
    return sums[: X.shape[1]], fourths[: X.shape[1]]


def _joined(totals: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """The symmetric sum of the totals' upper triangles and of the products of more rows."""
    width = rows.shape[1]
    result = totals[0] if len(totals[0]) == width else np.empty((width, width))
    blocks = list(combinations_with_replacement([slice(j, min(j + 128, width)) for j in range(0, width, 128)], 2))

    def join(index: int) -> None:
        a, b = blocks[index]
        block = rows[:, a].T @ rows[:, b]
        for total in totals:
            block += total[a, b]
        result[a, b] = block = np.where(np.tri(len(block), dtype=bool), block.T, block) if a == b else block
        result[b, a] = block.T

    run_tasks(join, len(blocks))
    return result


def gram(X: np.ndarray, shift: np.ndarray | None, weights: np.ndarray | None) -> Gram:
    """X is float32 or float16, or bytes with no shift or weights, and has some `readable_rows`."""
    (n, width), wide, run = X.shape, 2 * vector_code.this_processor().lanes, _run_for(*X.shape)
    panels, whole = -(-width // wide), readable_rows(n)
    runs, shifts = -(-whole // run), padded_to(shift, panels * wide, np.float32)

    # These are multiplied in float64: a row for each run's mean, and the last few rows of X.
    rows = np.empty((runs + n - whole, width))
    roots = np.ones(n - whole) if weights is None else np.sqrt(weights[whole:])
    with own_threads(), np.errstate(all="ignore"):
        rows[runs:] = (X[whole:].astype(float) - shifts[:width]) * roots[:, None]

        # Threads take shares of the rows, each with its own total. If that takes too much memory, groups share one.
        shares = min(thread_limit(), max(1, runs // 4), max(2, _TOTALS_BYTES // (8 * len(shifts) ** 2)))
        groups = max(1, min(thread_limit() // shares, panels // 8))
        edges = [min(whole, runs * share // shares * run) for share in range(shares + 1)]
        totals = [aligned_zeros((len(shifts), len(shifts)), float) for _ in range(shares)]

        def add(task: int) -> tuple[np.ndarray, np.ndarray]:
            share, group = divmod(task, groups)
            span = range(*edges[share : share + 2])
            return _add_rows(X, shifts, weights, span, rows, run=run, total=totals[share], group=group, groups=groups)

        sums, fourths = np.sum(run_tasks(add, shares * groups)[::groups], axis=0)
        sums += roots @ rows[runs:]
        if X.itemsize == 1:  # bytes keep their means
            return Gram(sums, _joined(totals, rows[runs:]), rounding_of(single=False))
        products = _joined(totals, rows)
        squares = products.diagonal()
        return Gram(sums, products, _rounding(np.where(squares > 0, fourths * _LENGTH**4.0 / squares**2, 0), width))
