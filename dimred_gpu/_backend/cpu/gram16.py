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

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from ..portable import is_by_columns
from ..protocol import EPS32, Gram, rounding_of
from ..threads import own_threads, run_tasks, thread_limit
from .compiled import aligned_zeros
from .vector_code import Code, Memory, Value, call, this_processor, transposed

_SHORT_RUN, _LONG_RUN = 128, 256  # rows; a short run is rounded more finely, but takes an eighth longer
_BATCH = 1024  # rows that are packed together, so that the total is fetched once for all of their runs
_LENGTH = 46_000  # √2³¹, less what rounding can add
_PEAK = 16_300  # so that the sum of two values fits 16 bits
_TINY = 1e-30  # smaller squares may have underflowed
_CALL_VALUES = 2**22  # compiled code cannot be interrupted, so it gets this much at a time
_TOTALS_BYTES = 2**28
_ROW_KEYS = np.random.default_rng(0).integers(2**32, size=_LONG_RUN, dtype=np.uint32) | 1


class _Work(NamedTuple):
    """The arguments of the compiled code. Columns go in panels that are two vectors wide."""

    X: Memory
    by_columns: bool
    stride: Value
    rows: Value
    run: Value
    """The rows in a run."""
    width: Value
    padded: Value
    """The columns of whole panels."""
    shift: Memory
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
    pace: Value
    ahead: Memory
    """How far the next batch has been prefetched, which goes on by `pace` at each step; both in 256ths of an item."""
    # For each run:
    weight: Memory
    largest_root: Memory
    # For each run and column:
    keys: Memory
    sums: Memory
    squares: Memory
    peaks: Memory
    means: Memory
    units: Memory
    """What a packed 1 stands for."""
    own_products: Memory

    def at_run(self, start: Value, first: Value) -> _Work:
        """Narrowed to the run that starts at this row, of those that are packed together from row `first`."""
        number = start / self.run
        return self._replace(
            X=self.X + (start if self.by_columns else start * self.stride),
            rows=(self.rows - start).at_most(self.run),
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


_PER_COLUMN = {"sums": "f8", "squares": "f4", "peaks": "f4", "means": "f4", "units": "f8", "own_products": "i4"}


def _pieces(code: Code, work: _Work) -> Iterator[tuple[Value, Value, list[Value]]]:
    """Each square piece of a run of X - shift: its first row and column, and its rows as vectors.

    The last piece of a row is moved left to end where X ends, and so may repeat some columns.
    """
    lanes = code.lanes
    for outer in code.range(0, work.width if work.by_columns else work.rows, lanes):
        for inner in code.range(0, work.rows if work.by_columns else work.width, lanes):
            row, column = (inner, outer) if work.by_columns else (outer, inner)
            left = column.at_most(work.width - lanes)
            corner = work.X + (left * work.stride + row if work.by_columns else row * work.stride + left)
            lines = [corner.vector(work.stride * i).astype(np.float32) for i in range(lanes)]
            if work.X.dtype == bool:
                lines = [line.at_most(1) for line in lines]
            shift = work.shift.vector(column)
            yield row, column, [line - shift for line in (transposed(lines) if work.by_columns else lines)]


def _in_pairs(join: Callable[[Value, Value], Value], values: list[Value]) -> Value:
    return values[0] if len(values) == 1 else _in_pairs(join, list(map(join, values[::2], values[1::2])))


def _measure(code: Code, work: _Work) -> None:
    for row, column, values in _pieces(code, work):
        rooted = work.weighted(values, row)
        squares = [value * value for value in rooted]
        sums = _in_pairs(Value.__add__, work.weighted(rooted, row))
        work.sums[column] = work.sums.vector(column) + sums.astype(float)
        work.squares[column] = work.squares.vector(column) + _in_pairs(Value.__add__, squares)
        work.peaks[column] = work.peaks.vector(column).at_least(_in_pairs(Value.at_least, squares))
    for column in code.range(0, work.width, code.lanes):
        if work.X.dtype.itemsize == 1:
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
    for row, column, values in _pieces(code, work):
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
            work.own_products[column] = sum(map(_dot, pairs[::2], pairs[1::2]), work.own_products.vector(column))


def _dot(left: Value, right: Value) -> Value:
    """Each lane's two products, added. Where the processor has VNNI, LLVM joins this to the addition that follows."""
    name = "llvm.x86.avx512.pmaddw.d.512" if left.code.lanes == 16 else "llvm.x86.avx2.pmadd.wd"
    return left.code.intrinsic(name, np.int32, left.view(np.int16), right.view(np.int16))


def _multiply(code: Code, work: _Work, top: Value, left: Value, next_batch: Memory) -> None:
    """Add a run to the tile of the total with this corner. The tile's sums take half of the registers.

    AMD's processors add while they multiply, so they gain a third from Winograd's identity
    a₀b₀ + a₁b₁ = (a₀ + b₁)(a₁ + b₀) - a₀a₁ - b₀b₁, whose last two terms are each column's `own_products`.
    """
    wide, high = 2 * code.lanes, code.lanes // 2
    cells = list(product(range(high), (0, code.lanes)))
    tile = [work.total + (top + i) * work.padded + left for i in range(high)]
    for line, j in product(tile, range(0, wide, 8)):
        line.prefetch(j)

    carried = [*(code.full(0, np.int32) for _ in cells), work.ahead[0]]
    for step in code.range(0, work.rows // 2 * wide, 2 * wide, carried):
        A, B = work.packed_from(top) + step, work.packed_from(left) + step
        for cell, (i, j) in enumerate(cells):
            a0, a1 = (A[i + pair].spread().view(np.int16) for pair in (0, wide))
            b0, b1 = (B.vector(j + pair).view(np.int16) for pair in (0, wide))
            for a, b in [(a0 + b1, a1 + b0)] if work.winograd else [(a0, b0), (a1, b1)]:
                carried[cell] += _dot(a, b)
        # Reading X takes as long as all of this at 200 columns, so fetch the next batch meanwhile.
        item = carried[-1] // 256
        if work.by_columns:
            next_batch.prefetch(item // _BATCH * work.stride + (item & _BATCH - 1))
        else:
            next_batch.prefetch(item)
        carried[-1] += work.pace
    work.ahead[0] = carried.pop()

    for sums, (i, j) in zip(carried, cells, strict=True):
        if work.winograd:
            sums = sums - work.own_products.vector(left + j) - work.own_products[top + i]
        tile[i][j] = tile[i].vector(j) + sums.astype(float) * work.units.vector(left + j) * work.units[top + i]


def _add_runs(code: Code, **arguments: Any) -> None:
    work, wide = _Work(**arguments), 2 * code.lanes
    for first in code.range(0, work.rows, _BATCH):
        stop = (first + _BATCH).at_most(work.rows)
        for start in code.range(first, stop, work.run):
            _measure(code, work.at_run(start, first))
            _pack(code, work.at_run(start, first))
        work.ahead[0] = first * 0
        for panel in code.range(work.group * wide, work.padded, work.groups * wide):
            for left in code.range(panel, work.padded, wide):
                for start in code.range(first, stop, work.run):
                    for top in code.range(panel, panel + wide, code.lanes // 2):
                        _multiply(code, work.at_run(start, first), top, left, work.at_run(stop, stop).X)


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
    """What `gram` reports if the runs are all alike, or None on a processor that gains nothing from it."""
    processor = this_processor()
    if not processor.has("avx512vnni" if processor.lanes == 16 else "avx2"):
        return None
    return float(_rounding(1.2 * _run_for(rows, width) / rows, width))


def _add_rows(
    X: np.ndarray, weights: np.ndarray | None, span: range, means: np.ndarray, **fixed: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Add the scatter within these rows' runs to the total, and return their sums, and those of their units⁴.

    Each run's row of `means` gets its mean times the root of its weight.
    """
    processor, by_columns = this_processor(), is_by_columns(X)
    run, width, padded = fixed["run"], X.shape[1], means.shape[1]
    panels, step = padded // (2 * processor.lanes), max(1, min(_CALL_VALUES // padded, len(span)) // _BATCH) * _BATCH
    fixed |= {
        "by_columns": by_columns,
        "stride": X.strides[by_columns] // X.itemsize,
        "width": width,
        "padded": padded,
        "row_keys": _ROW_KEYS,
        "packed": aligned_zeros((_BATCH // 2, padded), np.int32),
        "winograd": processor.name.startswith("znver") and processor.has("avx512vnni"),
        "pace": min(256 * 64 // X.itemsize, 256 * 2 * width * fixed["groups"] // (panels * (panels + 1))),
        "ahead": np.zeros(1, np.int64),
    }
    columns = {name: aligned_zeros((step // run, padded), dtype) for name, dtype in _PER_COLUMN.items()}
    sums, fourths = np.zeros((2, padded))
    random = np.random.PCG64(0).advance(span.start // run * padded // 2)  # the same keys for any number of threads
    for start in span[::step]:
        rows = min(step, span.stop - start)
        starts = np.arange(0, rows, run)
        if weights is None:
            roots, weight, largest = None, np.minimum(rows - starts, run).astype(float), np.ones(len(starts), "f4")
        else:
            part = weights[start : start + rows]
            roots, weight = np.sqrt(part).astype(np.float32), np.add.reduceat(part, starts).clip(np.finfo(float).tiny)
            largest = np.maximum.reduceat(roots, starts)
        keys = random.random_raw(len(starts) * padded // 2).view(np.uint32)
        for array in columns.values():
            array.fill(0)
        varying = {"X": X[start:], "rows": rows, "roots": roots, "weight": weight, "largest_root": largest}
        call(_add_runs, processor, keys=keys, **varying, **fixed, **columns)
        sums += columns["sums"].sum(axis=0)
        fourths += np.square(np.square(columns["units"])).sum(axis=0)
        means[start // run :][: len(starts)] = columns["sums"][: len(starts)] / np.sqrt(weight)[:, None]
    return sums, fourths


def _joined(totals: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """The symmetric sum of the totals' upper triangles and of the products of more rows, in the first total."""
    result = totals[0]
    blocks = list(combinations_with_replacement([slice(j, j + 128) for j in range(0, len(result), 128)], 2))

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
    """X is float32 or float16, or bytes with no shift or weights.

    It has at least 16 rows and columns, and the values of each row or of each column lie together.
    """
    (n, width), lanes, run = X.shape, this_processor().lanes, _run_for(*X.shape)
    panels, whole = -(-width // (2 * lanes)), n // lanes * lanes
    padded, runs = panels * 2 * lanes, -(-whole // run)
    columns = np.arange(width)
    columns[(width - 1) // lanes * lanes :] += -width % lanes  # where they end up, since the last piece is moved
    shifts = np.zeros(padded, np.float32)
    shifts[columns] = 0 if shift is None else shift

    # These are multiplied in float64: a row for each run's mean, and the few rows that fill no piece.
    rows, roots = (
        np.zeros((runs + n - whole, padded)),
        np.ones(n - whole) if weights is None else weights[whole:] ** 0.5,
    )
    with own_threads(), np.errstate(all="ignore"):
        rows[runs:, columns] = (X[whole:].astype(float) - shifts[columns]) * roots[:, None]

        # Threads take shares of the rows, each with its own total. If that takes too much memory, groups share one.
        shares = min(thread_limit(), max(1, runs // 4), max(2, _TOTALS_BYTES // (8 * padded**2)))
        groups = max(1, min(thread_limit() // shares, panels // 8))
        edges = [min(whole, runs * share // shares * run) for share in range(shares + 1)]
        totals = [aligned_zeros((padded, padded), float) for _ in range(shares)]

        def add(task: int) -> tuple[np.ndarray, np.ndarray]:
            share, group = divmod(task, groups)
            span, total = range(*edges[share : share + 2]), totals[share]
            return _add_rows(X, weights, span, rows, run=run, shift=shifts, total=total, group=group, groups=groups)

        sums, fourths = np.sum(run_tasks(add, shares * groups)[::groups], axis=0)
        sums += roots @ rows[runs:]
        products = _joined(totals, rows[runs:] if X.itemsize == 1 else rows)  # bytes keep their means
        squares = products.diagonal()
        share = np.where(squares > 0, fourths * _LENGTH**4.0 / squares / squares, 0)[columns]
    if padded > width:
        products = products.take(columns, axis=0).take(columns, axis=1)
    return Gram(sums[columns], products, rounding_of(single=False) if X.itemsize == 1 else _rounding(share, width))
