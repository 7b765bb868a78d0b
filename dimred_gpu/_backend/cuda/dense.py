"""The dense primitives for CuPy: one kernel shifts, casts and sums, and cuBLAS multiplies."""

from __future__ import annotations

from collections.abc import Iterator

import cupy as cp
import cupyx
import numpy as np

from .. import portable
from ..portable import argsort, is_by_columns, take_columns, take_rows
from ..protocol import Gram, rounding_of
from ..standard import Array, DType
from . import blas, kernels
from .devices import tuning, use_device

__all__ = ["argsort", "take_columns", "take_rows"]

_TASKS = 2**18  # about as many threads as the largest cards hold
_TILE_VALUES = 2**28  # keeps every operand of cuBLAS well within 32-bit indexing
_RUN = 512  # rows that cuBLAS adds one after another, before the sum moves to float64
_MANY_ROWS = 2**17  # enough to fill a card in longer runs, which float64 can afford
_MOST_RUNS = 2**15
_MOST_TERM_VALUES = 2**26
_MOST_TERMS_A_THREAD = 256
_PANEL = 256  # columns; a wider Gram matrix is worked out above its diagonal only
_SMALL_GRAM = 2**29  # products that take a few milliseconds in float64 on any card
_WIDE = 128  # columns; a narrower Gram matrix is bound by memory, where float64 costs double


def task_grid(X: Array) -> dict[str, int]:
    n, width = X.shape
    groups = max(1, min(n // 16, max(_TASKS // width, 32 * is_by_columns(X))))
    return {"n": n, "width": width, "groups": groups, "by_columns": is_by_columns(X)}


def _partial_sums(X: Array, powers: int, **given: Array | None) -> list[Array]:
    """Run the kernel. For each of the first `powers` powers (none to two) of Z, rows that add up to its column sums."""
    grid = task_grid(X)
    groups, width = grid["groups"], grid["width"]
    partial = {name: cp.empty((groups, width)) for name in ("sums", "squares")[:powers]}
    absent = dict.fromkeys(["shift", "weights", "scales", "Z", "sums", "squares"])
    kernels.shift_and_sum(groups * width, X=X, **grid, **(absent | given | partial))
    return list(partial.values())


def _shift_and_sum(X: Array, powers: int, **given: Array | None) -> list[Array]:
    return [rows[0] if len(rows) == 1 else rows.sum(axis=0) for rows in _partial_sums(X, powers, **given)]


def _shifted(
    X: Array, shift: Array | None, dtype: DType, scales: Array | None = None, powers: int = 0, **given: Array | None
) -> list[Array]:
    """Z in a layout that cuBLAS reads, its rows scaled; then the sums of `_shift_and_sum`, unscaled."""
    if shift is None and scales is None and X.dtype == dtype and blas.layout(X):
        return [X, *(_shift_and_sum(X, powers, **given) if powers else [])]
    Z = cp.empty(X.shape, dtype, order="F" if is_by_columns(X) else "C")
    return [Z, *_shift_and_sum(X, powers, shift=shift, scales=scales, Z=Z, **given)]


def less_shift(X: Array, shift: Array | None, dtype: DType) -> Array:
    if X.ndim != 2 or X.size == 0 or dtype not in (np.float32, np.float64):
        return portable.shifted(X, shift, dtype)
    return _shifted(X, shift, dtype)[0]


def as_float32(x: Array) -> Array:
    """A bfloat16 is the upper half of a float32."""
    if x.dtype.name != "bfloat16":
        return x.astype(np.float32)
    with use_device(x.device.id):
        bits = x.view(np.uint16).astype(np.uint32)
        bits <<= 16
    return bits.view(np.float32)


def from_float32(x: Array, dtype: DType) -> Array:
    """Undo `as_float32`."""
    if dtype.name != "bfloat16":
        return x.astype(dtype)
    with use_device(x.device.id):
        return (x.view(np.uint32) >> 16).astype(np.uint16).view(dtype)


def _tiles(X: Array, weights: Array | None = None) -> Iterator[tuple[slice, Array | None]]:
    rows = max(1, _TILE_VALUES // X.shape[1] // _RUN) * _RUN
    for start in range(0, len(X), rows):
        part = slice(start, start + rows)
        yield part, None if weights is None else weights[part]


def _run_length(rows: int, dtype: DType) -> int:
    """Each run's product is written out and read again, so longer runs move less memory."""
    return 8 * _RUN if dtype == np.float64 and rows >= _MANY_ROWS else _RUN


def _add_transposed_times(total: Array, A: Array, B: Array) -> None:
    """Add Aᵀ @ B to a float64 total. Runs of rows go in one batch, which also fills the card."""
    if total.size == 0:
        return
    most = max(1, min(_MOST_RUNS, min(_MOST_TERM_VALUES, (A.size + B.size) // 4) // total.size))
    run = _run_length(len(A), A.dtype)
    for start in range(0, len(A), most * run):
        rows = slice(start, start + most * run)
        terms = blas.partial_products(A[rows].T, B[rows], run).reshape(-1, total.size)
        if len(terms) > _MOST_TERMS_A_THREAD:
            terms = _partial_sums(terms, 1)[0]
        kernels.add_terms(total.size, total=total, terms=terms, count=len(terms), width=total.shape[1])


def _gram_dtype(X: Array, dtype: DType) -> DType:
    """Float64 wherever it costs about the same."""
    width = X.shape[1]
    cheap = X.size * width <= _SMALL_GRAM or (width >= _WIDE and tuning(X.device.id).float32_gain == 1)
    return np.float64 if cheap else dtype


def mirrored(matrix: Array) -> Array:
    """The matrix, with its upper triangle copied over the lower."""
    kernels.mirror_upper(matrix.size, matrix=matrix, width=len(matrix))
    return matrix


def gram(X: Array, shift: Array | None, weights: Array | None, dtype: DType) -> Gram:
    width, dtype = X.shape[1], _gram_dtype(X, dtype)
    panel = _PANEL * max(1, width // (8 * _PANEL))
    sums, total = cp.zeros(width), cp.zeros((width, width))
    for part, factors in _tiles(X, weights):
        roots = None if factors is None else cp.sqrt(factors)
        Z, tile_sums = _shifted(X[part], shift, dtype, roots, powers=1, weights=factors)
        sums += tile_sums
        for first in range(0, width, panel):
            columns = slice(first, first + panel)
            _add_transposed_times(total[columns, first:], Z[:, columns], Z[:, first:])
        del Z  # before the next one is allocated
    run = _run_length(len(X), dtype)
    chain = min(len(X), run) + (len(X) // run if dtype == np.float64 else 0)  # runs are added in float64
    return Gram(sums, mirrored(total), rounding_of(dtype == np.float32, chain))


def column_squares(X: Array, shift: Array | None, weights: Array | None, dtype: DType) -> Gram:
    sums, squares = _shift_and_sum(X, 2, shift=shift, weights=weights)
    groups = task_grid(X)["groups"]
    return Gram(sums, squares, rounding_of(False, len(X) // groups + groups))


def times(X: Array, shift: Array | None, M: Array, offset: Array | None, out: Array | None) -> Array:
    out = cp.empty((len(X), M.shape[1]), M.dtype) if out is None else out
    for part, _ in _tiles(X):
        blas.product(_shifted(X[part], shift, M.dtype)[0], M, offset, out[part])
    return out


def transposed_times(X: Array, shift: Array | None, U: Array) -> Array:
    total = cp.zeros((X.shape[1], U.shape[1]))
    for part, _ in _tiles(X):
        _add_transposed_times(total, _shifted(X[part], shift, U.dtype)[0], U[part])
    return total


def weigh(U: Array, offset: Array | None, weights: Array | None) -> list[Array]:
    """w (U - offset) and its column sums."""
    return _shifted(U, offset, U.dtype, weights, powers=1, weights=weights)


def gram_times(X: Array, shift: Array | None, M: Array, offset: Array, weights: Array | None) -> tuple[Array, Array]:
    sums, total = cp.zeros(M.shape[1]), cp.zeros(M.shape)
    for part, factors in _tiles(X, weights):
        Z = _shifted(X[part], shift, M.dtype)[0]
        U, tile_sums = weigh(blas.product(Z, M), offset, factors)
        sums += tile_sums
        _add_transposed_times(total, Z, U)
        del Z, U
    return sums, total


def eigh(matrix: Array) -> tuple[Array, Array]:
    with cupyx.errstate(linalg="raise"):  # CuPy otherwise ignores the solver's status
        return portable.eigh(matrix)


def svd(matrix: Array) -> tuple[Array, Array]:
    with cupyx.errstate(linalg="raise"):
        return portable.svd(matrix)


def triangular_factor(matrix: Array) -> Array:
    with cupyx.errstate(linalg="raise"):
        return cp.linalg.qr(matrix, mode="r")
