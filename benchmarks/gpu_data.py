"""Seeded inputs and right answers that are made on the card, since the host would take minutes over them."""

from __future__ import annotations

from typing import Any

import cupy
import cupyx.scipy.sparse
import numpy as np
import scipy.fft

from . import data

_BLOCK_VALUES = 2**25
_HOST_VALUES = 2**21  # up to here, SciPy finds a sparse matrix's variances in seconds


def uniform(shape: tuple[int, ...], seed: int, start: int = 0) -> Any:
    """Float32 in [0, 1): the SplitMix64 hash of a counter, so that every card draws the same numbers."""
    x = cupy.arange(start, start + int(np.prod(shape)), dtype=np.uint64) + np.uint64((seed + 1) << 40)
    for factor, shift in [(0x9E3779B97F4A7C15, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)]:
        x *= np.uint64(factor)
        x ^= x >> np.uint64(shift)
    return (x >> np.uint64(40)).astype(np.float32).reshape(shape) / 2**24


def measurements(n: int, d: int, dtype: Any, seed: int) -> Any:
    """Correlated columns whose variances fall as 1 / j, with means three deviations from zero."""
    variances = 1 / np.arange(1, d + 1, dtype=np.float32)
    mixing = cupy.asarray(scipy.fft.idct(np.diag(np.sqrt(12 * variances / variances.mean())), norm="ortho"))
    X, step = cupy.empty((n, d), dtype), max(1, _BLOCK_VALUES // d)
    for start in range(0, n, step):
        X[start : start + step] = (uniform((min(step, n - start), d), seed, start * d) - 0.5) @ mixing + 3
    return X


def corpus(n: int, words: int, classes: int, seed: int, constant: bool = False, length: int = 160) -> tuple[Any, Any]:
    """Float32 CSR counts with Zipf frequencies, and labels. With `constant`, the last column is all ones."""
    y = (uniform((n,), seed + 1) * classes).astype(np.int64) % classes
    scatter = cupy.asarray(np.random.default_rng(seed).permutation(words - 1))
    cells, counts, step = [], [], _BLOCK_VALUES // length
    for start in range(0, n, step):
        rows = cupy.arange(start, min(start + step, n))[:, None]
        ranks = (words ** uniform((len(rows), length), seed, start * length)).astype(np.int64) - 1
        ranks[:, : length // 3] += 100 + 37 * y[rows]  # a third of each document is in its class's own words
        columns = scatter[ranks % (words - 1)]
        if constant:
            columns[:, 0] = words - 1
        drawn = cupy.sort((rows * words + columns).ravel())
        ends = cupy.flatnonzero(cupy.diff(drawn, append=drawn[:1] - 1))
        cells.append(drawn[ends])
        counts.append(cupy.diff(ends, prepend=ends[:1] * 0 - 1).astype(np.float32))
    cell = cupy.concatenate(cells)
    indptr = cupy.searchsorted(cell, cupy.arange(n + 1) * words)
    parts = cupy.concatenate(counts), (cell % words).astype(np.int32), indptr.astype(np.int32)
    return cupyx.scipy.sparse.csr_matrix(parts, shape=(n, words)), y


def dense_variances(X: Any, k: int | None) -> np.ndarray:
    mean, step = X.mean(axis=0, dtype=float), max(1, _BLOCK_VALUES // X.shape[1])
    blocks = (X[start : start + step] - mean for start in range(0, len(X), step))
    return cupy.linalg.eigvalsh(sum(block.T @ block for block in blocks)).get()[::-1][:k] / (len(X) - 1)


def eigsh_variances(X: Any, k: int, tol: float, least: float = 1.0) -> Any:
    """By CuPy's Lanczos, on the shorter side of the centred matrix.

    Before CuPy 14.3 `tol` bounded the length of all the residuals together, and was not relative. So the matrix is
    scaled by the `least` of the variances.
    """
    from cupyx.scipy.sparse.linalg import LinearOperator, eigsh

    def centred(u: Any) -> Any:
        return u - u.mean()

    def product(v: Any) -> Any:
        return (centred(X @ (X.T @ centred(v))) if n < d else X.T @ centred(X @ v)) / (unit * (n - 1))

    n, d = X.shape
    side, unit = min(n, d), float(least) * k**0.5
    start = (uniform((side,), seed=0) - 0.5).astype(X.dtype)
    operator = LinearOperator((side, side), matvec=product, dtype=X.dtype)
    return cupy.sort(eigsh(operator, k, v0=start, tol=tol, maxiter=3000)[0])[::-1] * unit


def sparse_variances(X: Any, k: int) -> np.ndarray:
    if X.data.size <= _HOST_VALUES:
        return data.true_variances(X.get(), k)
    return eigsh_variances(X.astype(np.float64), k, tol=1e-7).get()


def counts_by_class(X: Any, y: Any, classes: int) -> Any:
    words = X.shape[1]
    cells = cupy.repeat(y * words, cupy.diff(X.indptr)) + X.indices
    return cupy.bincount(cells, minlength=classes * words).reshape(classes, words)


def information_gain(counts: Any, y: Any) -> Any:
    def n_log_n(table: Any) -> Any:
        return table * cupy.log2(cupy.maximum(table, 1.0))

    def disorder(table: Any) -> Any:
        return n_log_n(table.sum(axis=0)) - n_log_n(table).sum(axis=0)

    counts, sizes = counts.astype(float), cupy.bincount(y, minlength=len(counts))[:, None].astype(float)
    return (disorder(sizes) - disorder(counts) - disorder(sizes - counts)) / len(y)
