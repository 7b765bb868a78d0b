"""PCA on the CPU beside scikit-learn."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from sklearn import decomposition
from sklearn.feature_extraction.text import TfidfTransformer

from dimred_gpu import PCA
from dimred_gpu._backend.threads import share_out

from . import data
from .harness import Call, Case

FORMS: dict[str, Callable[[Any], Any]] = {
    "": lambda X: X,
    "Fortran": np.asfortranarray,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}

# rows, columns, components, dtype, form, method
DENSE = [
    (200, 8, 2, "f8", "", "fit"),
    (200, 50, None, "f8", "", "fit_transform"),
    (2_000, 64, 10, "f8", "", "fit"),
    (2_000, 64, 10, "f8", "", "transform"),
    (20_000, 100, 10, "f4", "pandas", "fit"),
    (8_000_000, 8, 2, "f4", "", "fit"),
    (4_000_000, 32, 8, "f4", "", "fit"),
    (4_000_000, 32, 8, "f4", "", "transform"),
    (2_000_000, 37, None, "f8", "", "fit"),
    (2_000_000, 64, 8, "f4", "Fortran", "fit"),
    (1_000_000, 64, 8, "f8", "pandas", "fit_transform"),
    (1_000_000, 64, 8, "f4", "polars", "fit"),
    (1_000_000, 128, 16, "f4", "", "fit"),
    (1_000_000, 128, 16, "f4", "", "fit_transform"),
    (1_000_000, 128, 16, "f4", "", "partial_fit"),
    (500_000, 128, 16, "f2", "", "fit"),
    (500_000, 128, 16, "i8", "", "fit"),
    (2_000_000, 256, 32, "f4", "", "fit"),
    (200_000, 301, None, "f8", "", "fit"),
    (200_000, 784, 50, "f4", "", "fit"),
    (200_000, 784, 50, "f4", "", "transform"),
    (60_000, 784, 50, "u1", "", "fit"),
    (60_000, 784, None, "f4", "", "fit_transform"),
    (50_000, 1_536, 256, "f4", "", "fit"),
    (40_000, 2_500, 20, "f4", "", "fit"),
    (20_000, 4_000, 20, "f4", "", "fit"),
    (20_000, 4_096, 16, "f8", "", "fit"),
    (10_000, 8_192, 16, "f4", "", "fit_transform"),
    (1_000, 8_192, 10, "f4", "", "fit"),
    (300, 8_191, None, "f8", "", "fit"),
]


def read_once(X: Any) -> None:
    """The floor for anything: every thread runs through its share of the bytes."""
    for array in (X.data, X.indices) if scipy.sparse.issparse(X) else (X,):
        flat = array.reshape(-1, order="A").view(np.uint8)
        share_out(lambda start, stop, flat=flat: flat[start:stop].max(), len(flat), len(flat) / 2**20)


def _floor(X: np.ndarray, model: PCA, method: str) -> Call:
    """A bare Gram matrix where the fit needs one, and otherwise one read."""
    if method != "transform" and model.solver_ == "covariance_eigh" and X.shape[1] >= 128 and X.dtype.char in "fd":
        return lambda: share_out(lambda start, stop: X[start:stop].T @ X[start:stop], len(X), np.inf)
    return partial(read_once, X)


def _streamed(model: Any, X: np.ndarray) -> Any:
    for start in range(0, len(X), 10_000):
        model.partial_fit(X[start : start + 10_000])
    return model.explained_variance_


def _call(make: Callable[[], Any], method: str, X: Any) -> Call:
    if method == "transform":
        return partial(make().fit(X).transform, X)
    if method == "partial_fit":
        return lambda: _streamed(make(), X)
    return lambda: getattr(make(), method)(X)


def _case(name: str, X: Any, values: Any, k: int | None, method: str) -> Case:
    n, d = X.shape
    peers: dict[str, Callable[[], Any]] = {"PCA": partial(decomposition.PCA, k, random_state=0)}
    if method == "partial_fit":
        peers = {"IncrementalPCA": partial(decomposition.IncrementalPCA, k)}
    elif method != "transform" and not scipy.sparse.issparse(X) and d < n and d <= 2500 and (d > 1000 or n < 10 * d):
        peers["PCA(covariance_eigh)"] = partial(decomposition.PCA, k, svd_solver="covariance_eigh")
    floor = partial(read_once, X) if scipy.sparse.issparse(X) else _floor(values, PCA(k).fit(X), method)
    return Case(
        f"{method} {name}, k={k or 'all'}",
        _call(partial(PCA, k), method, X),
        {peer: _call(make, method, X) for peer, make in peers.items()},
        partial(data.variance_error, truth=data.true_variances(values, k)),
        floor,
    )


def _dense(n: int, d: int, k: int | None, dtype: str, form: str, method: str, seed: int) -> Case:
    X = data.measurements(n, d, dtype, seed)
    return _case(f"{n:,} x {d:,} {np.dtype(dtype)} {form}".strip(), FORMS[form](X), X, k, method)


def _drawn(seed: int) -> Iterator[tuple[Any, ...]]:
    random = np.random.default_rng(seed)
    for _ in range(8):
        d = int(2 ** random.uniform(3, 12))
        n = max(200, int(2 ** random.uniform(15, 26.5) / d))
        k = [2, max(2, min(n, d) // 10), None][random.integers(3 if min(n, d) < 1000 else 2)]
        yield (
            n,
            d,
            k,
            random.choice(["f4", "f8"]),
            random.choice(["", "Fortran"]),
            random.choice(["fit", "fit_transform"]),
        )


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Case]]]:
    for shape in [*DENSE, *_drawn(options.seed)]:
        yield " ".join(map(str, shape)), partial(_dense, *shape, options.seed)

    def sparse(name: str, make: Callable[[], Any], k: int, method: str = "fit") -> tuple[str, Callable[[], Case]]:
        return f"sparse {name} {k} {method}", lambda: _case(name, make(), make(), k, method)

    counts = cache(lambda: data.corpus(100_000, 30_000, 50, 80, options.seed)[0])
    yield sparse("100,000 x 30,000 CSR", counts, 20)
    yield sparse("100,000 x 30,000 CSR", counts, 20, "transform")
    yield sparse("100,000 x 30,000 CSC", cache(lambda: counts().tocsc()), 20)
    yield sparse("100,000 x 30,000 int64 unsorted", cache(lambda: data.like_count_vectorizer(counts())), 20)
    yield sparse("1,000 x 5,000 CSR", cache(lambda: data.corpus(1000, 5000, 5, 60, options.seed)[0]), 5)
    if options.newsgroups:
        tfidf = cache(lambda: TfidfTransformer().fit_transform(data.newsgroups(options.newsgroups)[0]))
        for dtype, k in [("float32", 20), ("float32", 100), ("float64", 100)]:
            yield sparse(f"20 Newsgroups tf-idf {dtype}", cache(lambda dtype=dtype: tfidf().astype(dtype)), k)
