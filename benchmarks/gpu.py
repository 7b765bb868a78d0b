"""The GPU routes beside scikit-learn on CuPy and torch, cuML or its recipe, and plain CuPy."""

from __future__ import annotations

import importlib.util
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import cupyx
import cupyx.scipy.sparse
import numpy as np
import sklearn
from sklearn import decomposition

from dimred_gpu import PCA, FeatureSelector
from dimred_gpu._selection.criteria import information_gain

from . import data
from .harness import Call, Case, Timer

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn refuses GPU arrays without it

# gigabytes, columns, components, dtype, method
DENSE = [
    (0.001, 32, 8, "f4", "fit"),
    (0.1, 127, None, "f4", "fit"),
    *((4, width, 32, "f4", "fit") for width in (64, 256, 1024, 4096)),
    (2, 8192, 16, "f4", "fit"),
    (2, 256, 32, "f4", "fit_transform"),
    *((2, width, 32, "f8", "fit") for width in (64, 256, 1024, 4096)),
]


def _pool_peak(call: Call) -> int:
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    call()
    return pool.total_bytes() - before  # the pool keeps what it has once needed


TIMER = Timer(lambda: cupy.cuda.get_current_stream().synchronize(), _pool_peak)


def _recipe(X: Any, k: int | None, method: str) -> Any:
    """cuML's steps in CuPy: centre in place, one GEMM, a full eigh, and put the means back."""
    mean = X.mean(axis=0)
    X -= mean
    values, vectors = cupy.linalg.eigh(X.T @ X / (len(X) - 1))
    result = values[::-1][:k] if method == "fit" else X @ vectors[:, ::-1][:, :k]
    X += mean
    return result


def _scikit_learn(X: Any, k: int | None, solver: str, method: str) -> Any:
    with sklearn.config_context(array_api_dispatch=True):
        return getattr(decomposition.PCA(k, svd_solver=solver, power_iteration_normalizer="QR"), method)(X)


def _dense_peers(X: Any, k: int | None, method: str) -> dict[str, Call]:
    peers: dict[str, Call] = {}
    arrays = {"CuPy": lambda: X}
    if importlib.util.find_spec("torch"):
        import torch

        arrays["torch"] = partial(torch.from_dlpack, X)
        if k and method == "fit":
            peers["torch.pca_lowrank"] = lambda: torch.pca_lowrank(arrays["torch"](), q=k + 10)[1] ** 2 / (len(X) - 1)
    for library, array in arrays.items():
        for solver in ("covariance_eigh", "randomized")[: 1 + bool(k)]:
            peers[f"scikit-learn {solver} on {library}"] = lambda a=array, s=solver: _scikit_learn(a(), k, s, method)
    if importlib.util.find_spec("cuml"):
        import cuml

        peers["cuML"] = lambda: getattr(cuml.PCA(n_components=k), method)(X)
    else:
        peers["stand-in for cuML"] = partial(_recipe, X.copy(), k, method)
    return peers


def _dense_truth(X: Any, k: int | None) -> np.ndarray:
    mean, step = X.mean(axis=0, dtype=float), max(1, 2**26 // X.shape[1])
    blocks = (X[start : start + step] - mean for start in range(0, len(X), step))
    return cupy.linalg.eigvalsh(sum(block.T @ block for block in blocks)).get()[::-1][:k] / (len(X) - 1)


def _dense(size: float, d: int, k: int | None, dtype: str, method: str, seed: int, on_host: bool = False) -> Case:
    host = data.measurements(max(200, int(size * 1e9 / d / np.dtype(dtype).itemsize)), d, dtype, seed)
    X = cupy.asarray(host)
    name = f"{method} {len(X):,} x {d:,} {X.dtype}, k={k or 'all'}"
    error = partial(data.variance_error, truth=_dense_truth(X, k))
    allowed = 1e-4 if dtype == "f4" else 1e-8
    if not on_host:
        ours = lambda: getattr(PCA(k), method)(X)  # noqa: E731
        return Case(name, ours, _dense_peers(X, k, method), error, X.sum, allowed_error=allowed)
    pinned = cupyx.empty_pinned(host.shape, host.dtype)
    peers = {"upload, then the stand-in for cuML": lambda: _recipe(cupy.asarray(host), k, method)}
    ours = lambda: PCA(k, device="cuda").fit(host)  # noqa: E731
    return Case(f"{name}, from the host; the floor is a pinned copy", ours, peers, error, partial(X.set, pinned))


def _eigsh(X: Any, k: int) -> Any:
    from cupyx.scipy.sparse.linalg import LinearOperator, eigsh

    n, d = X.shape
    mean = X.T @ cupy.ones(n, X.dtype) / n
    operator = LinearOperator((d, d), matvec=lambda v: X.T @ (X @ v) - n * mean * (mean @ v), dtype=X.dtype)
    return cupy.sort(eigsh(operator, k, return_eigenvectors=False))[::-1] / (n - 1)


def _sparse(rows: int, words: int, k: int, seed: int) -> Case:
    host = data.corpus(rows, words, 50, seed=seed)[0]
    X, error = cupyx.scipy.sparse.csr_matrix(host), partial(data.variance_error, truth=data.true_variances(host, k))
    name = f"fit {rows:,} x {words:,} CSR, k={k}"
    return Case(name, lambda: PCA(k).fit(X), {"eigsh": partial(_eigsh, X, k)}, error, X.data.sum)


def _selection(rows: int, words: int, classes: int, seed: int) -> Case:
    host, labels = data.corpus(rows, words, classes, seed=seed)
    X, y = cupyx.scipy.sparse.csr_matrix(host), cupy.asarray(labels)

    def scored(counts: Any) -> Any:
        scores = information_gain(counts.astype(float), cupy.bincount(y)[:, None].astype(float))
        cupy.argsort(-scores)
        return scores

    def by_bincount() -> Any:
        cells = cupy.repeat(y * words, cupy.diff(X.indptr)) + X.indices
        return scored(cupy.bincount(cells, minlength=classes * words).reshape(classes, words))

    def by_product() -> Any:
        present = cupyx.scipy.sparse.csr_matrix((cupy.ones_like(X.data), X.indices, X.indptr), shape=X.shape)
        present.has_canonical_format = True
        return scored((present.T @ (y[:, None] == cupy.arange(classes)).astype(X.dtype)).T)

    return Case(
        f"selection {rows:,} x {words:,}, {classes} classes",
        lambda: FeatureSelector(k=100).fit(X, y),
        {"bincount": by_bincount, "one-hot product": by_product},
        partial(data.score_error, truth=data.true_gain(host, labels)),
        lambda: (X.data.sum(), X.indices.sum()),
    )


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Case]]]:
    seed, scale, random = options.seed, options.scale, np.random.default_rng(options.seed)
    drawn = [(2 ** random.uniform(-3, 1), int(2 ** random.uniform(4, 12)), 8, "f4", "fit") for _ in range(3)]
    for size, *shape in DENSE + drawn:
        yield f"dense {size} {' '.join(map(str, shape))}", partial(_dense, size * scale, *shape, seed)
    for width in (128, 1024):
        yield f"host {width}", partial(_dense, 4 * scale, width, 32, "f4", "fit", seed, on_host=True)
    for k in (20, 100):
        yield f"sparse {k}", partial(_sparse, max(500, int(500_000 * scale)), 100_000, k, seed)
    for words, classes in [(61_188, 20), (1_000_000, 2), (200_000, 500)]:
        yield f"selection {words} {classes}", partial(_selection, max(5000, int(2e6 * scale)), words, classes, seed)
