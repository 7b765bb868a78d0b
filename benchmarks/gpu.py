"""The GPU routes beside scikit-learn on CuPy and torch, cuML or its recipe, and plain CuPy."""

from __future__ import annotations

import importlib.util
import os
import time
import traceback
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

from . import data, gpu_data
from .harness import Call, Case, Row, Timer

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn refuses GPU arrays without it

_TOLERANCE = 1e-4  # ours, for each variance of float32 data
_SECONDS = 250  # no case starts later than this

# gigabytes, columns, components, dtype, method
DENSE = [
    (0.001, 32, 8, "f4", "fit"),
    (0.01, 256, 12, "f4", "fit"),
    (0.1, 127, None, "f4", "fit"),
    (0.3, 768, 128, "f4", "fit"),
    *((4, width, 32, "f4", "fit") for width in (64, 256, 1024, 4096)),
    (2, 256, 32, "f4", "fit_transform"),
    *((2, width, 32, "f8", "fit") for width in (64, 256, 1024, 4096)),
    (2, 8192, 16, "f4", "fit"),
]
# rows, words, components, whether a column is constant
SPARSE = [
    (500_000, 100_000, 20, False),
    (500_000, 100_000, 100, False),
    (500_000, 100_000, 20, True),
    (50_000, 1_000_000, 20, False),
]
# words, classes
SELECTION = [(61_188, 20), (1_000_000, 2), (200_000, 200)]


def _pool_peak(call: Call) -> int:
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    call()
    return pool.total_bytes() - before  # the pool keeps what it has once needed


class _WarmTimer(Timer):
    def best(self, call: Call, to_beat: float = float("inf")) -> tuple[float, Any]:
        call()  # every contender compiles its kernels, loads its libraries and fills its pool first
        return super().best(call, to_beat)


TIMER = _WarmTimer(lambda: cupy.cuda.Device().synchronize(), _pool_peak)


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
        suits_randomized = k and X.shape[1] >= 1024
        for solver in ("covariance_eigh", "randomized") if suits_randomized else ("covariance_eigh",):
            peers[f"scikit-learn {solver} on {library}"] = lambda a=array, s=solver: _scikit_learn(a(), k, s, method)
    if importlib.util.find_spec("cuml"):
        import cuml

        peers["cuML"] = lambda: getattr(cuml.PCA(n_components=k), method)(X)
    else:
        peers["stand-in for cuML"] = partial(_recipe, X, k, method)
    return peers


def _dense(size: float, d: int, k: int | None, dtype: str, method: str, seed: int, on_host: bool = False) -> Case:
    size = min(size * 1e9, cupy.cuda.runtime.memGetInfo()[1] / 5)  # the peers copy X several times
    X = gpu_data.measurements(max(2 * d, int(size / d / np.dtype(dtype).itemsize)), d, dtype, seed)
    k = k and min(k, d // 2)
    name = f"{method} {len(X):,} x {d:,} {X.dtype}, k={k or 'all'}"
    error = partial(data.variance_error, truth=gpu_data.dense_variances(X, k))
    allowed = _TOLERANCE if dtype == "f4" else 1e-8
    if not on_host:
        ours = lambda: getattr(PCA(k), method)(X)  # noqa: E731
        return Case(name, ours, _dense_peers(X, k, method), error, X.sum, allowed_error=allowed)
    host, pinned = X.get(), X.get(out=cupyx.empty_pinned(X.shape, X.dtype))
    peers = {"upload, then the stand-in for cuML": lambda: _recipe(cupy.asarray(host), k, method)}
    ours = lambda: PCA(k, device="cuda").fit(host)  # noqa: E731
    return Case(f"{name}, from the host; the floor is a pinned copy", ours, peers, error, partial(X.set, pinned))


def _sparse(rows: int, words: int, k: int, constant: bool, seed: int) -> Case:
    X = gpu_data.corpus(rows, words, 50, seed, constant)[0]
    truth = gpu_data.sparse_variances(X, k)
    return Case(
        f"fit {rows:,} x {words:,} CSR{' with a constant column' * constant}, k={k}",
        lambda: PCA(k).fit(X),
        {"eigsh": partial(gpu_data.eigsh_variances, X, k, _TOLERANCE, truth[-1])},
        partial(data.variance_error, truth=truth),
        X.data.sum,
        allowed_error=_TOLERANCE,
    )


def _selection(rows: int, words: int, classes: int, seed: int) -> Case:
    X, y = gpu_data.corpus(rows, words, classes, seed)

    def ranked(counts: Any) -> Any:
        scores = gpu_data.information_gain(counts, y)
        cupy.argsort(-scores)
        return scores

    def by_bincount() -> Any:
        return ranked(gpu_data.counts_by_class(X, y, classes))

    def by_product() -> Any:
        present = cupyx.scipy.sparse.csr_matrix((cupy.ones_like(X.data), X.indices, X.indptr), shape=X.shape)
        present.has_canonical_format = True
        return ranked((present.T @ (y[:, None] == cupy.arange(classes)).astype(X.dtype)).T)

    return Case(
        f"selection {rows:,} x {words:,}, {classes} classes",
        lambda: FeatureSelector(k=100).fit(X, y),
        {"bincount": by_bincount, "one-hot product": by_product},
        partial(data.score_error, truth=by_bincount().get()),
        lambda: (X.data.sum(), X.indices.sum()),
    )


def builders(seed: int, scale: float) -> Iterator[tuple[str, Callable[[], Case]]]:
    def narrowed(width: int) -> int:
        return max(16, int(width * min(1, scale) ** 0.4))

    random = np.random.default_rng(seed)
    drawn = [(2 ** random.uniform(-3, 1), int(2 ** random.uniform(4, 12)), 8, "f4", "fit") for _ in range(3)]
    for size, width, k, dtype, method in DENSE + drawn:
        key = f"{np.dtype(dtype).name}/{method} {size:.3g} GB, {width} columns, k={k}"
        yield key, partial(_dense, size * scale, narrowed(width), k, dtype, method, seed)
    for words, classes in SELECTION:
        shape = max(2000, int(1e6 * scale)), narrowed(words)
        yield f"selection/{words} words, {classes} classes", partial(_selection, *shape, classes, seed)
    for width in (128, 1024):
        yield f"host/{width} columns", partial(_dense, 2 * scale, narrowed(width), 32, "f4", "fit", seed, on_host=True)
    for rows, words, k, constant in SPARSE:
        shape = max(300, int(rows * scale)), narrowed(words)
        yield f"sparse/{words} words, k={k}{', constant' * constant}", partial(_sparse, *shape, k, constant, seed)


def _row(key: str, build: Callable[[], Case], deadline: float) -> Row:
    if time.monotonic() > deadline:
        return Row("gpu", key, 0, note="Not run: out of time. Pick it with --only.")
    try:
        return TIMER.measure("gpu", build())
    except Exception as error:  # time on a card is scarce, so the other cases still run
        traceback.print_exc()
        return Row("gpu", key, 0, note=f"Failed with {type(error).__name__}.")


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Row]]]:
    """A slow card would pass five minutes, so a run of every case has a time limit."""
    deadline = float("inf") if options.only else time.monotonic() + _SECONDS
    for key, build in builders(options.seed, options.scale):
        yield key, partial(_row, key, build, deadline)


def machine() -> str:
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    return f"{card}, CUDA {cupy.cuda.runtime.runtimeGetVersion()}, CuPy {cupy.__version__}"
