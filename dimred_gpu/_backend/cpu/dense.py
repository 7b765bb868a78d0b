"""The dense primitives for NumPy: each thread works through tiles of rows that stay in its cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import portable
from ..portable import NotFinite, eigh, is_by_columns, svd
from ..protocol import Gram, rounding_of
from ..threads import add_up, own_threads, share_out
from .compiled import VALUES_PER_THREAD, is_readable, readable_rows, worth_vector_code

__all__ = ["eigh", "svd"]

_TILE_BYTES = 2**21
_NARROW_TILE_BYTES = 2**20
_MOST_ROWS = 4096  # added up in float32 before the sum moves to float64
_BLAS_CHAIN = 512  # BLAS starts a new sum after at most about this many rows
_SUM_CHAIN = 128  # for column sums, whose error adds to that of the products once the mean is taken out
_PANEL = 512  # columns; beyond two of these, threads share one Gram matrix
_INT16_WIDTH = 48  # fewer columns take longer to round than to multiply


def _threads_worth(X: np.ndarray, width: int = 0) -> float:
    return X.size * (1 + width / 32) / VALUES_PER_THREAD


def _tile_rows(X: np.ndarray, dtype: Any, least: int) -> int:
    if is_by_columns(X):
        least = max(least, 512)  # shorter runs down a column defeat the prefetcher
    return min(_MOST_ROWS, max(least, _TILE_BYTES // (X.shape[1] * np.dtype(dtype).itemsize) // 64 * 64))


def _tiles(
    X: np.ndarray, shift: np.ndarray | None, dtype: Any, span: tuple[int, int], rows: int, copy: bool = False
) -> Iterator[tuple[slice, np.ndarray]]:
    """Tiles of X - shift. Each is valid until the next, and may be written to only with `copy`."""
    start, stop = span
    slices = [slice(first, min(first + rows, stop)) for first in range(start, stop, rows)]
    if shift is None and not copy and X.dtype == dtype and X.itemsize in X.strides and min(X.strides) > 0:
        yield from ((part, X[part]) for part in slices)
        return
    buffer = np.empty((min(rows, stop - start), X.shape[1]), dtype, order="F" if is_by_columns(X) else "C")
    subtract = None if shift is None else _subtracter(shift, stop - start)
    for part in slices:
        values, tile = X[part], buffer[: part.stop - part.start]
        if subtract is None or values.dtype != dtype:
            np.copyto(tile, values, casting="unsafe")
            values = tile
        if subtract is not None:
            subtract(values, tile)
        yield part, tile


def _subtracter(row: np.ndarray, rows: int) -> Callable[[np.ndarray, np.ndarray], None]:
    """Writes values - row to out. NumPy's loops restart at every row, so narrow rows are joined into long ones."""
    joined = np.tile(row, 64) if len(row) < 512 and rows >= 512 else None

    def subtract(values: np.ndarray, out: np.ndarray) -> None:
        whole = 0
        if joined is not None and len(out) >= 64 and values.flags.c_contiguous and out.flags.c_contiguous:
            whole = len(out) // 64 * 64
            np.subtract(values[:whole].reshape(whole // 64, -1), joined, out=out[:whole].reshape(whole // 64, -1))
        if whole < len(out):
            np.subtract(values[whole:], row, out=out[whole:])

    return subtract


def _runs(tile: np.ndarray, rows: int) -> Iterator[np.ndarray]:
    """A tile as stacks of short runs. One call then covers them all, and each call has to win the GIL back."""
    whole = len(tile) // rows * rows
    if whole:
        yield tile[:whole].reshape(-1, rows, tile.shape[1])
    if whole < len(tile):
        yield tile[None, whole:]


def _add_products(total: np.ndarray, A: np.ndarray, B: np.ndarray, chain: int = _BLAS_CHAIN) -> None:
    """Add Aᵀ B. For narrow operands BLAS would add all the rows in one chain, which drifts on repeated values."""
    if A.dtype == np.float64 or len(A) <= chain:
        total += A.T @ B
        return
    for left, right in zip(_runs(A, chain), _runs(B, chain), strict=True):
        total += (left.mT @ right).sum(axis=0, dtype=float)


def _add_column_sums(sums: np.ndarray, tile: np.ndarray, weights: np.ndarray | None = None) -> None:
    width = len(sums)
    if weights is None and width < 64 and len(tile) % 16 == 0 and len(tile) > 256 and tile.flags.c_contiguous:
        joined = np.zeros(16 * width)  # BLAS is slow on narrow rows
        _add_column_sums(joined, tile.reshape(-1, 16 * width))
        sums += joined.reshape(16, width).sum(axis=0)
    else:
        factors = np.ones(len(tile), tile.dtype) if weights is None else weights.astype(tile.dtype)
        _add_products(sums[None], factors[:, None], tile, _SUM_CHAIN)


def _weighted_tiles(
    X: np.ndarray,
    shift: np.ndarray | None,
    weights: np.ndarray | None,
    dtype: Any,
    span: tuple[int, int],
    rows: int,
    sums: np.ndarray,
) -> Iterator[np.ndarray]:
    """Tiles of X - shift times the roots of the weights; their weighted sums are added to `sums`."""
    for part, tile in _tiles(X, shift, dtype, span, rows, copy=weights is not None):
        _add_column_sums(sums, tile, None if weights is None else weights[part])
        if weights is not None:
            tile *= np.sqrt(weights[part]).astype(dtype)[:, None]
        yield tile


def _takes_thin(X: np.ndarray, dtype: Any, M: np.ndarray | None, products: float) -> bool:
    """For this many products with M, or with X itself."""
    dtype, k = np.dtype(dtype), X.shape[1] if M is None else M.shape[1]
    if not (worth_vector_code(len(X), X.shape[1], products * k * dtype.itemsize / 4) and is_readable(X)):
        return False
    from . import thin

    return thin.beats_blas(k, dtype, is_gram=M is None)


def _by_thin(
    X: np.ndarray, shift: np.ndarray | None, dtype: Any, span: tuple[int, int], **operands: np.ndarray | None
) -> tuple[tuple[int, int], np.ndarray, np.ndarray]:
    """`thin.products` of the rows that it can read, after the span of the few that are left."""
    from . import thin

    part = slice(span[0], span[0] + readable_rows(span[1] - span[0]))
    operands |= {name: rows[part] for name in ("weights", "out") if (rows := operands.get(name)) is not None}
    return (part.stop, span[1]), *thin.products(X[part], shift, np.dtype(dtype), **operands)


def gram(X: np.ndarray, shift: np.ndarray | None, weights: np.ndarray | None, dtype: Any) -> Gram:
    if X.itemsize == 1 and weights is None and X.size > VALUES_PER_THREAD:
        return Gram(*_gram_of_bytes(X, shift), rounding_of(single=False))
    return Gram(
        *_gram(X, shift, weights, dtype, _MOST_ROWS), rounding_of(dtype == np.float32, min(len(X), _BLAS_CHAIN))
    )


def rough_rounding(rows: int, width: int) -> float | None:
    if width < _INT16_WIDTH or not worth_vector_code(rows, width, width / 2):
        return None
    from . import gram16

    return gram16.expected_rounding(rows, width)


def _takes_int16(X: np.ndarray) -> bool:
    return is_readable(X) and rough_rounding(*X.shape) is not None


def rough_gram(X: np.ndarray, shift: np.ndarray | None, weights: np.ndarray | None, dtype: Any) -> Gram:
    if dtype != np.float32 or X.dtype.char not in "ef" or not _takes_int16(X):
        return gram(X, shift, weights, dtype)
    from . import gram16

    return gram16.gram(X, shift, weights)


def _gram_of_bytes(X: np.ndarray, shift: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Exact in 16-bit integers, and in float32 too for 1,024 products of integers within ±128."""
    middle = np.zeros(X.shape[1], np.float32)
    if _takes_int16(X):
        from . import gram16

        sums, total, _ = gram16.gram(X, None, None)
    else:
        middle += 128 * (X.dtype == np.uint8)
        chain = _MOST_ROWS if X.dtype == bool else 1024
        sums, total = _gram(X, middle if middle.any() else None, None, np.float32, chain)
    rest = middle.astype(float) - (0 if shift is None else shift)
    halfway = sums + len(X) * rest / 2
    total += np.outer(rest, halfway) + np.outer(halfway, rest)
    return sums + len(X) * rest, total


def _gram(
    X: np.ndarray, shift: np.ndarray | None, weights: np.ndarray | None, dtype: Any, most_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    n, width = X.shape
    if dtype == np.float64 and weights is None and n <= most_rows and _threads_worth(X, width) < 5:  # one small tile
        with np.errstate(all="ignore"):
            Z = portable.shifted(X, shift, dtype)
            Z = Z if Z.flags.forc else Z.copy()  # or NumPy would not use syrk, whose result is symmetric
            return np.ones(n) @ Z, Z.T @ Z
    if width > 2 * _PANEL:
        return _gram_by_panels(X, shift, weights, dtype, most_rows)
    row_bytes = width * np.dtype(dtype).itemsize
    run = min(most_rows, _MOST_ROWS if row_bytes <= 4096 else _MOST_ROWS // 2)
    rows = run * max(1, _NARROW_TILE_BYTES // (run * row_bytes) if weights is None and run == _MOST_ROWS else 1)
    is_thin = _takes_thin(X, dtype, None, 0.5)

    def work(*span: Any) -> tuple[np.ndarray, np.ndarray]:
        sums, total = np.zeros(width), np.zeros((width, width))
        if is_thin:
            span, sums, total = _by_thin(X, shift, dtype, span, weights=weights)
        for tile in _weighted_tiles(X, shift, weights, dtype, span, rows, sums):
            for runs in _runs(tile, run):
                products = runs.mT @ runs
                total += products[0] if len(runs) == 1 else products.sum(axis=0, dtype=float)
        return sums, total

    return add_up(share_out(work, n, min(_threads_worth(X, width) / 4, n / width)))


def _gram_by_panels(
    X: np.ndarray, shift: np.ndarray | None, weights: np.ndarray | None, dtype: Any, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Threads take squares of the upper triangle, so memory does not grow with their number."""
    n, width = X.shape
    count = -(-width // _PANEL)
    step = -(-width // count // 16) * 16
    panels = [slice(first, first + step) for first in range(0, width, step)]
    squares = [(a, b) for index, a in enumerate(panels) for b in panels[index + 1 :]]
    squares += [(a, a) for a in panels]  # the cheap ones last, to even out the threads
    sums, total = np.zeros(width), np.zeros((width, width))
    with own_threads() as threads, np.errstate(all="ignore"):
        for tile in _weighted_tiles(X, shift, weights, dtype, (0, n), rows, sums):

            def work(*_: int, tile: np.ndarray = tile, queue: Iterator[Any] = iter(squares)) -> None:  # noqa: B008
                for a, b in queue:
                    total[a, b] += tile[:, a].T @ tile[:, b]

            share_out(work, len(squares), threads)
    for a, b in squares[: -len(panels)]:
        total[b, a] = total[a, b].T
    return sums, total


def column_squares(X: np.ndarray, shift: np.ndarray | None, weights: np.ndarray | None, dtype: Any) -> Gram:
    # einsum adds row after row, so float32 tiles must be short to stay accurate.
    rows = min(_SUM_CHAIN if dtype == np.float32 else _MOST_ROWS, _tile_rows(X, dtype, least=16))

    def work(*span: Any) -> tuple[np.ndarray, np.ndarray]:
        sums, squares = np.zeros((2, X.shape[1]))
        for tile in _weighted_tiles(X, shift, weights, dtype, span, rows, sums):
            squares += np.einsum("ij,ij->j", tile, tile)
        return sums, squares

    sums, squares = add_up(share_out(work, len(X), _threads_worth(X)))
    return Gram(sums, squares, rounding_of(dtype == np.float32, _SUM_CHAIN + 32))  # weights add a few roundings


def times(
    X: np.ndarray, shift: np.ndarray | None, M: np.ndarray, offset: np.ndarray | None, out: np.ndarray | None
) -> np.ndarray:
    result = np.empty((len(X), M.shape[1]), M.dtype) if out is None else out
    rows = _tile_rows(X, M.dtype, least=max(64, min(1024, 4 * M.shape[1])))
    rows = max(rows, _NARROW_TILE_BYTES // (sum(M.shape) * M.itemsize) // 64 * 64)  # no sum runs down these rows
    subtract = None if offset is None else _subtracter(offset, len(X))
    is_thin = result.flags.carray and _takes_thin(X, M.dtype, M, 1)

    def work(*span: Any) -> None:
        if is_thin:
            span = _by_thin(X, shift, M.dtype, span, M=M, offset=offset, out=result)[0]
        for part, tile in _tiles(X, shift, M.dtype, span, rows):
            np.matmul(tile, M, out=result[part])
            if subtract is not None:
                subtract(result[part], result[part])

    share_out(work, len(X), _threads_worth(X, M.shape[1]))
    return result


def transposed_times(X: np.ndarray, shift: np.ndarray | None, U: np.ndarray) -> np.ndarray:
    rows = _tile_rows(X, U.dtype, least=max(min(256, 16 * U.shape[1]), 4 * U.shape[1]))

    def work(*span: Any) -> np.ndarray:
        total = np.zeros((U.shape[1], X.shape[1]))
        for part, tile in _tiles(X, shift, U.dtype, span, rows):
            _add_products(total, U[part], tile)
        return total

    return add_up(share_out(work, len(X), min(_threads_worth(X, U.shape[1]), len(X) / U.shape[1]))).T


def gram_times(
    X: np.ndarray, shift: np.ndarray | None, M: np.ndarray, offset: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    rows = _tile_rows(X, M.dtype, least=min(256, 16 * M.shape[1]))
    is_long_vector = M.shape[1] == 1 and X.shape[1] > 4096  # too little arithmetic to hide a run that leaves the cache
    is_thin = not is_long_vector and _takes_thin(X, M.dtype, M, 16)  # Lanczos repeats it many times

    def work(*span: Any) -> tuple[np.ndarray, np.ndarray]:
        sums, total = np.zeros(M.shape[1]), np.zeros(M.shape[::-1])
        if is_thin:
            span, sums, total = _by_thin(X, shift, M.dtype, span, M=M, offset=offset, weights=weights)
        for part, tile in _tiles(X, shift, M.dtype, span, rows):
            U = tile @ M
            U -= offset
            if weights is not None:
                U *= weights[part, None]
            _add_column_sums(sums, U)
            _add_products(total, U, tile)
        return sums, total

    sums, total = add_up(share_out(work, len(X), _threads_worth(X, M.shape[1])))
    return sums, total.T


def take_rows(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return X[rows]


def take_columns(X: np.ndarray, columns: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    order: Any = "F" if is_by_columns(X) else "C"
    result = np.empty((len(X), len(columns)), X.dtype, order=order) if out is None else out
    rows = max(1, _TILE_BYTES // (X.shape[1] * X.itemsize), 4096 * is_by_columns(X))

    def work(start: int, stop: int) -> None:
        for first in range(start, stop, rows):
            part = slice(first, min(first + rows, stop))
            if not portable.all_finite(X[part]):
                raise NotFinite
            if X.flags.c_contiguous:
                np.take(X[part], columns, axis=1, out=result[part], mode="clip")
            else:
                result[part] = X[part, columns]

    share_out(work, len(X), _threads_worth(X))
    return result


def argsort(values: np.ndarray) -> np.ndarray:
    """Two of NumPy's vectorised, unstable sorts are several times faster than its stable one."""
    if not 2**11 < len(values) < 2**31:
        return portable.argsort(values)
    order = np.argsort(values)
    ascending = values[order]
    order[1:] |= np.cumsum(ascending[1:] != ascending[:-1]) << 32
    order.sort()
    return order & (2**32 - 1)


def triangular_factor(matrix: np.ndarray) -> Any:
    n, width = matrix.shape
    rows = max(8 * width, _TILE_BYTES // (8 * width))
    if n <= 2 * rows:
        return np.linalg.qr(matrix, mode="r")

    def work(*span: Any) -> np.ndarray:
        return np.vstack([np.linalg.qr(tile, mode="r") for _, tile in _tiles(matrix, None, float, span, rows)])

    return triangular_factor(np.vstack(share_out(work, n, n / rows)))
