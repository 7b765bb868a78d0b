"""PCA on the CPU beside scikit-learn, and beside faiss where it is installed."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from sklearn import decomposition
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from dimred_gpu import PCA, PCRegression
from dimred_gpu._backend.threads import share_out

from . import data
from .harness import Call, Case

OUTSIDE_THE_MEAN = ("partial_fit", "one_row")  # their large ratios would flatter it
FORMS: dict[str, Callable[[Any], Any]] = {
    "": lambda X: X,
    "Fortran": np.asfortranarray,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "CSR": lambda X: X,
    "CSC": lambda X: X.tocsc(),
    "int64 unsorted CSR": data.like_count_vectorizer,
}


class Job(NamedTuple):
    rows: int
    width: int
    k: int | float | None
    dtype: str = "f4"
    method: str = "fit"
    form: str = ""

    def __str__(self) -> str:
        kind = self.form if "int64" in self.form else f"{np.dtype(self.dtype)} {self.form}".strip()
        return f"{self.method} {self.rows:,} x {self.width:,} {kind}, k={self.k or 'all'}"


GROUPS = {
    "embeddings": [
        Job(7_680, 256, 64),
        Job(1_000_000, 256, 32),
        Job(204_800, 384, 64),
        Job(15_360, 512, 128),
        Job(102_400, 768, 128),
        Job(200_000, 784, 50),
        Job(30_720, 1_024, 16),
        Job(50_000, 1_536, 256),
        Job(92_160, 3_072, 768),
    ],
    "small": [
        Job(200, 8, 2, "f8"),
        Job(200, 50, None, "f8", "fit_transform"),
        Job(2_000, 64, 10, "f8"),
        Job(20_000, 100, 10, form="pandas"),
        Job(4_872, 405, 2),
        Job(1_000, 5_000, 5, form="CSR"),
    ],
    "one_row": [
        Job(5_000, 384, 64, method="transform one row of"),
        Job(2_000, 12, 2, "f8", "transform one row of"),
        Job(2_000, 12, 2, "f8", "transform one row of", "pandas"),
        Job(1_000, 5_000, 5, "f4", "transform one row of", "CSR"),
        Job(2_000, 100, 10, "f8", "predict one row of"),
    ],
    "float64": [
        Job(8_000, 600, 0.9, "f8"),
        Job(8_000, 600, None, "f8"),
        Job(200_000, 301, None, "f8"),
        Job(2_000_000, 37, None, "f8"),
    ],
    "partial_fit": [Job(1_000_000, 128, 16, method="partial_fit"), Job(100_000, 768, 64, method="partial_fit")],
    "narrow": [
        Job(8_000_000, 8, 2),
        Job(4_000_000, 32, 8),
        Job(2_000_000, 64, 8, form="Fortran"),
        Job(1_000_000, 64, 8, "f8", "fit_transform", "pandas"),
        Job(1_000_000, 64, 8, form="polars"),
        Job(1_000_000, 128, 16),
        Job(1_000_000, 128, 16, method="fit_transform"),
        Job(500_000, 128, 16, "f2"),
        Job(500_000, 128, 16, "i8"),
    ],
    "wide": [
        Job(60_000, 784, 50, "u1"),
        Job(60_000, 784, None, method="fit_transform"),
        Job(40_000, 2_500, 20),
        Job(20_000, 4_000, 20),
        Job(20_000, 4_096, 16, "f8"),
        Job(10_000, 8_192, 16, method="fit_transform"),
        Job(1_000, 8_192, 10),
        Job(300, 8_191, None, "f8"),
    ],
    "transform": [
        Job(2_000, 64, 10, "f8", "transform"),
        Job(4_000_000, 32, 8, method="transform"),
        Job(200_000, 784, 50, method="transform"),
        Job(100_000, 30_000, 20, method="transform", form="CSR"),
    ],
    "sparse": [Job(100_000, 30_000, 20, form=form) for form in ("CSR", "CSC", "int64 unsorted CSR")],
    "any_shape": [],
}


def _drawn(group: str, random: np.random.Generator) -> Iterator[Job]:
    """Shapes that nothing was tuned on."""

    def between(low: float, high: float) -> int:
        return round(low * (high / low) ** random.random())

    for _ in range({"embeddings": 4, "small": 3, "float64": 2, "any_shape": 8}.get(group, 0)):
        dtype, width = random.choice(["f4", "f8"]), between(8, 128 if group == "small" else 4096)
        if group == "embeddings":
            width = between(256, 3072)
            yield Job(between(30 * width, 3e8 / width), width, between(16, width // 4))
        elif group == "small":
            yield Job(between(200, 5e5 / width), width, between(2, width), dtype)
        elif group == "float64":
            width = between(100, 1200)
            yield Job(between(10 * width, 3e7 / width), width, [0.8, 0.95, None][random.integers(3)], "f8")
        else:
            rows = max(200, between(2**15, 2**26.5) // width)
            k = [2, max(2, min(rows, width) // 10), None][random.integers(3 if min(rows, width) < 1000 else 2)]
            yield Job(rows, width, k, dtype, random.choice(["fit", "fit_transform"]), random.choice(["", "Fortran"]))


def read_once(X: Any) -> None:
    """The floor for anything: every thread runs through its share of the bytes."""
    for array in (X.data, X.indices) if scipy.sparse.issparse(X) else (X,):
        flat = array.reshape(-1, order="A").view(np.uint8)
        share_out(lambda start, stop, flat=flat: flat[start:stop].max(), len(flat), len(flat) / 2**20)


def _floor(X: Any, job: Job) -> Call:
    """A bare BLAS product where the job needs one, and otherwise one read."""
    if scipy.sparse.issparse(X) or X.dtype.char not in "fd" or job.width < 128:
        return partial(read_once, X)
    if job.method == "transform":
        return partial(np.matmul, X, np.ones((job.width, job.k), X.dtype))
    if job.width > min(job.rows, 100 * (job.k if isinstance(job.k, int) else job.width)):
        return partial(read_once, X)
    return lambda: share_out(lambda start, stop: X[start:stop].T @ X[start:stop], len(X), np.inf)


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


def _by_faiss(X: np.ndarray, k: int, method: str) -> np.ndarray:
    import faiss

    model = faiss.PCAMatrix(X.shape[1], k)
    model.max_points_per_d = len(X)  # or it would fit only a sample
    model.train(X)
    return faiss.vector_to_array(model.eigenvalues) / (len(X) - 1) if method == "fit" else model.apply(X)


def _peers(X: Any, job: Job) -> dict[str, Call]:
    if job.method == "partial_fit":
        return {"IncrementalPCA": _call(partial(decomposition.IncrementalPCA, job.k), job.method, X)}
    peers = {}
    if job.method != "transform" and not scipy.sparse.issparse(X) and job.width < min(job.rows, 4097):
        exact = partial(decomposition.PCA, job.k, svd_solver="covariance_eigh")
        peers["covariance_eigh"] = _call(exact, job.method, X)
        is_in_reach = job.width <= 800  # beyond that, its eigensolver alone takes longer than scikit-learn's fit
        if job.dtype == "f4" and not job.form and is_in_reach and find_spec("faiss"):
            peers["faiss"] = partial(_by_faiss, X, job.k or job.width, job.method)
    # The default is covariance_eigh for tall data, and far behind it for more than a few components.
    is_tall = job.width <= 1000 and job.rows >= 10 * job.width
    is_behind = job.rows >= 10 * job.width and not (isinstance(job.k, int) and job.k < job.width / 20)
    if not (peers and (is_tall or is_behind)):
        peers["PCA"] = _call(partial(decomposition.PCA, job.k, random_state=0), job.method, X)
    return peers


def _one_row(job: Job, values: Any) -> Case:
    """The error is the largest, relative to the largest value, that scikit-learn's exact solver finds in float64."""
    X, method = FORMS[job.form](values), job.method.split()[0]
    exact = values.toarray().astype(float) if scipy.sparse.issparse(values) else values.astype(float)
    ours, peer, oracle = PCA(job.k), decomposition.PCA(job.k), decomposition.PCA(job.k, svd_solver="full")
    if method == "predict":
        ours, peer, oracle = PCRegression(job.k), *(make_pipeline(pca, LinearRegression()) for pca in (peer, oracle))
    y = exact[:, :5].sum(axis=1)
    truth = abs(getattr(oracle.fit(exact, y), method)(exact[:1]))  # signs are arbitrary
    ours, peer = (partial(getattr(model.fit(X, y), method), X[:1]) for model in (ours, peer))
    name = "PCA + LinearRegression" if method == "predict" else "PCA"
    return Case(str(job), ours, {name: peer}, lambda result: abs(abs(result) - truth).max() / truth.max())


def _case(name: str, job: Job, values: Any) -> Case:
    X, truth = FORMS[job.form](values), data.true_variances(values, job.k)
    error = partial(data.variance_error, truth=truth)
    return Case(name, _call(partial(PCA, job.k), job.method, X), _peers(X, job), error, _floor(values, job))


def _made_up(job: Job, seed: int) -> Case:
    if "CS" in job.form:
        topics, length = (50, 80) if job.rows > 10_000 else (5, 60)
        values = data.corpus(job.rows, job.width, topics, length, seed)[0]
    else:
        values = data.measurements(job.rows, job.width, job.dtype, seed)
    return _one_row(job, values) if "one row" in job.method else _case(str(job), job, values)


def _newsgroups(options: Namespace, dtype: str, k: int) -> Case:
    X = TfidfTransformer().fit_transform(data.newsgroups(options.newsgroups)[0]).astype(dtype)
    return _case(f"fit 20 Newsgroups tf-idf {dtype}, k={k}", Job(*X.shape, k, dtype, form="CSR"), X)


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Case]]]:
    random = np.random.default_rng(options.seed)
    for group, jobs in GROUPS.items():
        for job in [*jobs, *_drawn(group, random)]:
            yield f"{group}/{job}", partial(_made_up, job, options.seed)
        if group == "sparse" and options.newsgroups:
            for dtype, k in [("float32", 20), ("float32", 100), ("float64", 100)]:
                yield f"sparse/newsgroups {dtype} {k}", partial(_newsgroups, options, dtype, k)
