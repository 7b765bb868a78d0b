"""Products with a thin matrix, in one pass over X.

BLAS spends more time on copying such operands than on multiplying them, and NumPy as much again on the shift. Here a
run of rows is shifted into a buffer Z, and all else is done while that is in the cache. U is Z @ M - offset, or Z if
there is no M. It is either written out, or weighted and then summed and multiplied by Z.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from . import vector_code
from .compiled import aligned_zeros, padded_to
from .pieces import Rows, in_pairs, rows_of
from .vector_code import Code, Memory, Value

_RUN = 128  # rows, which is also the most that are added up in float32
_CHAIN = 512  # columns that are added up before a new sum starts
_HIGH = 8  # sums that are formed at once, each a vector
_CALL_ROWS, _CALL_VALUES = 2**15, 2**24  # so that sums stay short, and Ctrl-C is soon noticed


class _Operands(NamedTuple):
    """The arguments of the compiled code. The rows of all its arrays but X and `out` are padded to whole vectors."""

    rows: Rows
    weights: Memory | None
    M: Memory | None
    offset: Memory
    k: Value
    """The columns of U."""
    Z: Memory
    z_stride: Value
    U: Memory
    u_stride: Value
    out: Memory | None
    sums: Memory
    total: Memory
    is_wide: bool
    """Whether to form the sums for two vectors at once, which saves loads where there are the registers for it."""


def _lefts(work: _Operands, stop: Value) -> Iterator[list[Value]]:
    """The first columns of the vectors that are worked on together."""
    code, count = stop.code, 1 + work.is_wide
    for left in code.range(0, stop, count * code.lanes):
        yield [left + j * code.lanes for j in range(count)]


def _products(
    A: list[Memory], a_step: Value | int, B: list[Memory], b_step: Value, steps: Value, coming: Rows
) -> list[Value]:
    """For each array of A and each of B, the sum of the first's numbers times the second's vectors."""
    totals = [steps.code.full(0, A[0].dtype)] * len(A) * len(B)
    for step in coming.fetched_during(steps, 1, totals, _RUN):
        factors = product([numbers[step * a_step] for numbers in A], [vectors.vector(step * b_step) for vectors in B])
        for cell, (number, vector) in enumerate(factors):
            totals[cell] += vector * number
    return totals


def _multiply(code: Code, work: _Operands, M: Memory, count: Value, coming: Rows) -> None:
    for lefts in _lefts(work, work.k):
        for row in code.range(0, count, 1):
            for left in lefts:
                work.U[row * work.u_stride + left] = work.offset.vector(left) * -1
        for first in code.range(0, work.rows.width, _CHAIN):
            steps, B = (work.rows.width - first).at_most(_CHAIN), [M + first * work.u_stride + left for left in lefts]
            for top in code.range(0, count, _HIGH):
                A = [work.Z + (top + i) * work.z_stride + first for i in range(_HIGH)]
                totals = _products(A, 1, B, work.u_stride, steps, coming)
                for (i, left), total in zip(product(range(_HIGH), lefts), totals, strict=True):
                    work.U.add((top + i) * work.u_stride + left, total)


def _add_up(code: Code, work: _Operands, U: Memory, count: Value, coming: Rows) -> None:
    for left in code.range(0, work.k, code.lanes):
        sums = [code.full(0, float)]
        for top in code.range(0, count, _HIGH, sums):
            vectors = [U.vector((top + i) * work.u_stride + left) for i in range(_HIGH)]
            sums[0] += in_pairs(Value.__add__, vectors).astype(float)
        work.sums.add(left, sums[0])
    for lefts in _lefts(work, work.rows.width):
        height = work.k if work.M else (lefts[-1] + code.lanes).at_most(work.k)  # one triangle of a Gram matrix
        for top in code.range(0, height, _HIGH):
            cells = [(top + i) * work.z_stride + left for i, left in product(range(_HIGH), lefts)]
            for cell in cells:
                work.total.prefetch(cell)
            A, B = [U + top + i for i in range(_HIGH)], [work.Z + left for left in lefts]
            for cell, total in zip(cells, _products(A, work.u_stride, B, work.z_stride, count, coming), strict=True):
                work.total.add(cell, total.astype(float))


def _pass(code: Code, work: _Operands) -> None:
    for start in code.range(0, work.rows.height, _RUN):
        run, coming, U = work.rows.part(start, _RUN), work.rows.coming(start + _RUN), work.U if work.M else work.Z
        for row, column, vectors in run.pieces():
            for i, vector in enumerate(vectors):
                work.Z[(row + i) * work.z_stride + column] = vector
        if work.M:
            _multiply(code, work, work.M, run.height, coming)
        if work.out or work.weights:
            for row in code.range(0, run.height, 1):
                for left in code.range(0, work.k, code.lanes):
                    cell = row * work.u_stride + left
                    if work.weights:
                        work.U[cell] = U.vector(cell) * work.weights[start + row].astype(U.dtype)
                    if work.out:  # what spills into the next rows is overwritten in their turn
                        work.out[(start + row) * work.k + left] = U.vector(cell)
        if not work.out:
            _add_up(code, work, work.U if work.weights else U, run.height, coming)


def beats_blas(k: int, dtype: np.dtype, is_gram: bool) -> bool:
    """For a U of this many columns. Beyond these, BLAS multiplies for long enough to repay its copies."""
    processor = vector_code.this_processor()
    if processor.lanes == 16:
        return k <= (128 * dtype.itemsize if is_gram else 64)
    return processor.has("avx2") and processor.has("fma") and k <= (128 if is_gram else 32)


def products(
    X: np.ndarray,
    shift: np.ndarray | None,
    dtype: np.dtype,
    *,
    M: np.ndarray | None = None,
    offset: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    out: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of w U, and (w U)ᵀ Z; or U in `out`. X and `out` are the `readable_rows` of larger arrays."""
    processor, width = vector_code.this_processor(), X.shape[1]
    lanes, k = processor.lanes * 4 // dtype.itemsize, width if M is None else M.shape[1]
    vectors = -(-k // lanes)
    is_wide = processor.lanes == 16 and (vectors % 2 == 0 or vectors > 5)
    line, unit = max(lanes, _HIGH), max(lanes << is_wide, _HIGH)
    z_stride = -(-width // unit) * unit | line  # an odd number of vectors, or the rows would share the cache's sets
    u_stride = z_stride if M is None else -(-k // unit) * unit
    steps_a_row = width * vectors / (_HIGH << is_wide) * (0.5 if M is None else 2 if out is None else 1)
    fixed: dict[str, Any] = {
        "is_wide": is_wide,
        "k": k,
        "z_stride": z_stride,
        "u_stride": u_stride,
        "offset": padded_to(offset, u_stride, dtype),
    }
    fixed |= {"Z": aligned_zeros((_RUN, z_stride), dtype), "U": aligned_zeros((_RUN, u_stride), dtype)}
    fixed["M"], shift = None if M is None else padded_to(M, u_stride, dtype), padded_to(shift, z_stride, dtype)
    sums, total = np.zeros(k), np.zeros((k * (out is None), width))
    step = min(_CALL_ROWS, max(1, _CALL_VALUES // width // _RUN) * _RUN)
    for part in (slice(start, start + step) for start in range(0, len(X), step)):
        varying: dict[str, Any] = {
            "weights": None if weights is None else np.ascontiguousarray(weights[part], float),
            "out": None if out is None else out[part],
            "sums": np.zeros(u_stride),
            "total": aligned_zeros((u_stride * (out is None), z_stride), float),
        }
        vector_code.call(_pass, lanes, _Operands(rows_of(X[part], shift, steps_a_row), **fixed, **varying))
        sums += varying["sums"][:k]
        total += varying["total"][:k, :width]
    return sums, np.where(np.tri(k, dtype=bool), total.T, total) if M is None else total
