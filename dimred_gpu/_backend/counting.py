"""Counts and sums by class, in forms that serve every array library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .places import Array, beside, namespace, to_host
from .portable import NotFinite, all_finite, take_rows
from .sparse import Sparse


def _by_class(
    X: Array,
    codes: Array,
    n_classes: int,
    weights: Array | None,
    values: Callable[[Array], Array],
    dtype: Any,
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


def count_dense(X: Array, codes: Array, n_classes: int, weights: Array | None, threshold: Array | None) -> Array:
    xp = namespace(X)
    if not all_finite(X):
        raise NotFinite

    def present(rows: Array) -> Array:
        return xp.astype(rows, xp.bool) if threshold is None else xp.astype(rows, xp.float64) > threshold

    return _by_class(X, codes, n_classes, weights, present, xp.int64 if weights is None else xp.float64)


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
