"""Counts and sums by class, in forms that serve every array library."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from .places import beside, to_host
from .portable import NotFinite, all_finite, take_rows
from .protocol import EDGES, FRACTIONAL, LARGE, LARGE_FROM, NEGATIVE, SMALL, Counted
from .sparse import Sparse
from .standard import Array, DType, namespace


def kinds_among(values: Array) -> Iterator[tuple[int, Array]]:
    """Each kind, and where the floating values are of that kind."""
    xp = namespace(values)
    sizes = xp.abs(values)
    yield NEGATIVE, values < 0
    yield FRACTIONAL, values != xp.floor(values)
    yield SMALL, (sizes > 1) & (sizes < LARGE_FROM)
    yield LARGE, sizes >= LARGE_FROM


def _by_class(
    X: Array, codes: Array, n_classes: int, weights: Array | None, values: Callable[[Array], Array], dtype: DType
) -> Array:
    xp = namespace(X)
    host_codes = to_host(codes)
    order = beside(np.argsort(host_codes, kind="stable"), X)
    sizes = np.bincount(host_codes, minlength=n_classes)
    ends = np.cumsum(sizes)
    table = xp.zeros((n_classes, X.shape[1]), dtype=dtype, device=X.device)
    for code in np.flatnonzero(sizes).tolist():
        rows = order[int(ends[code] - sizes[code]) : int(ends[code])]
        members = xp.astype(values(take_rows(X, rows)), dtype, copy=False)
        table[code, :] = xp.sum(members, axis=0) if weights is None else xp.take(weights, rows) @ members
    return table


def sum_dense(X: Array, codes: Array, n_classes: int, weights: Array | None) -> Array:
    return _by_class(X, codes, n_classes, weights, lambda rows: rows, namespace(X).float64)


def count_dense(X: Array, codes: Array, n_classes: int, weights: Array | None, threshold: Array | None) -> Counted:
    xp = namespace(X)
    if not all_finite(X):
        raise NotFinite

    def present(rows: Array) -> Array:
        return xp.astype(rows, xp.bool) if threshold is None else xp.astype(rows, xp.float64) > threshold

    kinds = np.zeros(X.shape[1], np.uint8)
    if threshold is None:
        values = X if weights is None else take_rows(X, xp.nonzero(weights)[0])
        for kind, found in kinds_among(xp.astype(values, X.dtype if X.dtype == xp.float32 else xp.float64, copy=False)):
            kinds[to_host(xp.any(found, axis=0))] |= kind
    return Counted(_by_class(X, codes, n_classes, weights, present, xp.int64 if weights is None else xp.float64), kinds)


def sum_sparse(X: Sparse, codes: Array, n_classes: int, weights: Array | None) -> Array:
    xp = namespace(X.data)
    width = X.shape[1]
    if X.stored == 0:
        return xp.zeros((n_classes, width))
    lengths = xp.diff(X.indptr)
    cells = xp.repeat(codes.astype(xp.int64) * width, lengths) + X.indices
    values = X.data.astype(xp.float64)
    if weights is not None:
        values *= xp.repeat(weights, lengths)
    return xp.bincount(cells, weights=values, minlength=n_classes * width).reshape(n_classes, width)


def count_by_bin(
    X: np.ndarray | Sparse, codes: np.ndarray, n_classes: int, weights: np.ndarray | None, edges: np.ndarray
) -> np.ndarray:
    """On the host. Sparse X is stored by row, with no repeated entries."""
    if isinstance(X, Sparse):
        values, rows, columns = (part[X.data != 0] for part in (X.data, X.row_of_each_value(), X.indices))
    else:
        values, rows, columns = X, np.arange(len(X))[:, None], np.arange(X.shape[1])
    ends = np.pad(edges, [(0, 0), (0, 1)]).ravel()
    cells = np.broadcast_to(columns.astype(np.int64) * (EDGES + 1), values.shape).copy()
    for step in (16, 8, 4, 2, 1):
        cells += step * (values > ends[step - 1 :].take(cells))
    cells += codes[rows] * len(ends)
    amounts = None if weights is None else np.broadcast_to(weights[rows], cells.shape).ravel()
    table = np.bincount(cells.ravel(), amounts, n_classes * len(ends))
    return table.reshape(n_classes, len(edges), -1).astype(np.int64 if weights is None else float, copy=False)


def entropies(counts: Array, sizes: Array) -> Array:
    """size x H(count / size) in nats, cell by cell. Working from the smaller side keeps its digits."""
    xp = namespace(counts)
    fewer = xp.minimum(counts, sizes - counts)
    share = fewer / sizes
    return -(fewer * xp.log(xp.where(share > 0, share, xp.ones_like(share))) + (sizes - fewer) * xp.log1p(-share))


def sum_entropies(table: Array, sizes: Array) -> Array:
    xp = namespace(table)
    return xp.sum(entropies(xp.astype(table, xp.float64, copy=False), sizes), axis=0)
