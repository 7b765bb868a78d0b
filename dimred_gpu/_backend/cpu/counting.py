"""Counting by class for NumPy."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .. import counting
from ..portable import NotFinite, all_finite, is_by_columns
from ..sparse import Sparse
from ..threads import share_out
from .compiled import VALUES_PER_THREAD, worth_loading
from .sparse import by_row, canonical, share_by_values


def _kernels(values: int) -> ModuleType | None:
    if not worth_loading(values):
        return None
    from . import counting_kernels

    return counting_kernels


def share_by_class(
    kernel: Callable[..., int], arguments: tuple[Any, ...], codes: np.ndarray, table: np.ndarray, values: int
) -> list[int]:
    """Run a counting kernel over the rows in class order, and return each thread's faults.

    A thread then works in one row of the table at a time, which stays in cache, and needs no table of
    its own: only its first class can also be another thread's, and that is counted apart.
    """
    # NumPy's stable sort is a radix sort up to 16 bits.
    order = np.argsort(codes.astype(np.uint16) if len(table) <= 2**16 else codes, kind="stable")

    def work(start: int, stop: int) -> tuple[int, int, np.ndarray]:
        first_class = np.zeros_like(table[0])
        return (
            kernel(*arguments, order[start:stop], codes, first_class, table),
            codes[order[start]],
            first_class,
        )

    results = share_out(work, len(order), values / VALUES_PER_THREAD)
    for _, code, counts in results:
        table[code] += counts
    return [faults for faults, _, _ in results]


def count_dense(
    X: np.ndarray, codes: np.ndarray, n_classes: int, weights: np.ndarray | None, threshold: np.ndarray | None
) -> np.ndarray:
    kernels = _kernels(X.size // 4)
    if kernels is None:
        return counting.count_dense(X, codes, n_classes, weights, threshold)
    table = np.zeros((n_classes, X.shape[1]), np.int64 if weights is None else np.float64)
    X = X.astype(np.float32) if X.dtype == np.float16 else X  # Numba has no float16
    if is_by_columns(X):
        faults = share_out(
            lambda *span: kernels.count_dense_columns(X.T, *span, codes, weights, threshold, table),
            X.shape[1],
            X.size / VALUES_PER_THREAD,
        )
    else:
        faults = share_by_class(kernels.count_dense_rows, (X, weights, threshold), codes, table, X.size)
    if any(faults):
        raise NotFinite
    return table


def count_sparse(
    X: Sparse, codes: np.ndarray, n_classes: int, weights: np.ndarray | None, threshold: np.ndarray | None
) -> np.ndarray:
    dtype = np.int64 if weights is None else np.float64
    compiled = _kernels(X.stored)
    if compiled is None:
        if not all_finite(X.data):
            raise NotFinite
        X = canonical(by_row(X) if X.by_column else X)
        limits = None if threshold is None else threshold[X.indices]
        counted = X.data != 0 if limits is None else (X.data > limits) != (limits < 0)
        return counting.sum_sparse(X._replace(data=counted), codes, n_classes, weights).astype(dtype, copy=False)

    table = np.zeros((n_classes, X.shape[1]), dtype)
    if X.by_column:
        kernel = compiled.count_sparse_columns
        faults = share_by_values(X, lambda *span: kernel(*X[:3], *span, codes, weights, threshold, table))
    else:
        faults = share_by_class(compiled.count_sparse_rows, (*X[:3], weights, threshold), codes, table, X.stored)
    if any(fault & compiled.NOT_FINITE for fault in faults):
        raise NotFinite
    return count_sparse(canonical(X), codes, n_classes, weights, threshold) if any(faults) else table
