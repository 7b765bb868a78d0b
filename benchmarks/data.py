"""Seeded inputs, and right answers in float64."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import entr


def measurements(n: int, d: int, dtype: Any = np.float32, seed: int = 0) -> np.ndarray:
    """Correlated columns whose variances fall as 1 / j, with means three deviations from zero."""
    random = np.random.default_rng(seed)
    deviations = (np.arange(1, d + 1) ** -0.5).astype(np.float32)
    deviations /= np.sqrt(np.mean(deviations**2))
    X = np.empty((n, d), dtype)
    step = max(1, 2**20 // d)
    for start in range(0, n, step):
        rows = random.standard_normal((min(step, n - start), d), np.float32) * deviations
        rows = scipy.fft.idct(rows, norm="ortho", overwrite_x=True) + 3
        X[start : start + step] = (30 * rows).clip(0, 255) if X.dtype.kind in "iu" else rows
    return X


def corpus(n: int, words: int, classes: int, length: int = 160, seed: int = 0) -> tuple[Any, np.ndarray]:
    """Float32 CSR counts with Zipf frequencies; a third of each document comes from its class's own words."""
    random = np.random.default_rng(seed)
    y, scatter = random.integers(classes, size=n), random.permutation(words).astype(np.int32)
    blocks = []
    for start in range(0, n, 50_000):
        labels = y[start : start + 50_000]
        ranks = (words ** random.random((len(labels), length), np.float32)).astype(np.int64) - 1
        ranks[:, : length // 3] += 100 + 37 * labels[:, None]
        entries = (
            np.ones(ranks.size, np.float32),
            scatter[ranks.ravel() % words],
            np.arange(0, ranks.size + 1, length),
        )
        block = scipy.sparse.csr_array(entries, shape=(len(labels), words))
        block.indices, block.indptr = block.indices.astype(np.int32), block.indptr.astype(np.int32)
        block.sum_duplicates()
        blocks.append(block)
    return scipy.sparse.vstack(blocks, format="csr"), y


def like_count_vectorizer(X: Any) -> Any:
    """int64 values, with each row's indices out of order."""
    order = np.random.default_rng(0).permutation(X.shape[1]).astype(X.indices.dtype)
    return scipy.sparse.csr_matrix((X.data.astype(np.int64), order[X.indices], X.indptr), shape=X.shape)


def newsgroups(folder: Path) -> tuple[Any, np.ndarray]:
    return scipy.sparse.load_npz(folder / "train.npz").tocsr(), np.load(folder / "train.npz")["labels"]


def write_texts(path: Path, size: int, seed: int = 0, words: int = 300_000, classes: int = 20) -> None:
    """Lines of label, tab and text, of made-up words with Zipf frequencies."""
    random = np.random.default_rng(seed)
    lengths = np.minimum(2 + np.log(np.arange(1, words + 1)) * random.uniform(0.3, 0.9, words), 12).astype(int)
    letters = random.integers(ord("a"), ord("z") + 1, (words, 13), dtype=np.uint8)
    letters[np.arange(13) >= lengths[:, None]] = 0
    letters[np.arange(words), lengths] = ord(" ")
    with path.open("wb") as file:
        while file.tell() < size:
            labels = random.integers(classes, size=5000)
            ranks = (words ** random.random((len(labels), 150))).astype(int) - 1
            ranks[:, :15] = (ranks[:, :15] + 500 + 37 * labels[:, None]) % words
            for label, text in zip(labels, letters[ranks], strict=True):
                file.write(b"topic%d\t%s\n" % (label, text[text > 0].tobytes().capitalize()))


def true_variances(X: Any, k: int | float | None) -> np.ndarray:
    """The k largest, or the fewest that hold the share k, or all that are not zero."""
    n, d = X.shape
    if scipy.sparse.issparse(X):
        X = X.astype(float)
        mean = np.asarray(X.mean(axis=0)).ravel()
        scatter = LinearOperator((d, d), lambda v: X.T @ (X @ v) - n * mean * (mean @ v), dtype=float)
        return np.sort(eigsh(scatter, k, tol=1e-8, return_eigenvectors=False))[::-1] / (n - 1)
    X = np.asarray(X)
    mean = X.mean(axis=0, dtype=float)
    if d > n:
        blocks = [(X - mean).T]
    else:
        step = max(2 * d, 2**22 // d)
        blocks = (X[start : start + step] - mean for start in range(0, n, step))
    scatter = sum(block.T @ block for block in blocks)
    if isinstance(k, int) and 50 * k < len(scatter):
        return np.sort(eigsh(scatter, k, tol=1e-12, return_eigenvectors=False))[::-1] / (n - 1)
    variances = np.linalg.eigvalsh(scatter)[::-1][: n - 1] / (n - 1)
    return variances[: np.searchsorted(variances.cumsum(), k * variances.sum()) + 1 if isinstance(k, float) else k]


def true_gain(X: Any, y: np.ndarray) -> np.ndarray:
    classes = np.unique(y, return_inverse=True)[1]
    members = scipy.sparse.csr_array((np.ones(len(y)), (classes, np.arange(len(y)))))
    present = scipy.sparse.csr_array(X, copy=True)
    present.data = (present.data != 0).astype(float)
    counts, sizes = (members @ present).toarray(), np.bincount(classes)[:, None]

    def disorder(table: np.ndarray) -> np.ndarray:
        return entr(table).sum(axis=0) - entr(table.sum(axis=0))

    return (disorder(sizes) - disorder(counts) - disorder(sizes - counts)) / (len(y) * np.log(2))


def to_numpy(array: Any) -> np.ndarray:
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") and hasattr(array, "device") else np.asarray(array)


def variance_error(result: Any, truth: np.ndarray) -> float:
    """The largest relative error of the variances of a model, of its output, or given outright."""
    found = to_numpy(getattr(result, "explained_variance_", result))
    found = found.var(axis=0, ddof=1, dtype=float) if found.ndim == 2 else found
    return float(np.abs(found[: len(truth)] / truth - 1).max())


def score_error(result: Any, truth: np.ndarray) -> float:
    """Relative to the best score."""
    return float(np.abs(to_numpy(getattr(result, "scores_", result)) - truth).max() / truth.max())
