"""Shards of 768-wide Parquet vectors cut to 128 dimensions, beside the scripts that do it, as whole processes."""

from __future__ import annotations

import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .harness import Row
from .processes import DIMRED, Finished, run

WIDTH, K, SHARDS = 768, 128, 8

# It streams into one matrix, which takes a quarter of the memory of `read_table`.
_SCRIPT = """
import pathlib, sys
import numpy as np, pyarrow as pa, pyarrow.parquet as pq
paths = sorted(pathlib.Path(sys.argv[1]).iterdir())
ends = np.cumsum([pq.read_metadata(path).num_rows for path in paths])
X, ids, done = np.empty((ends[-1], {width}), np.float32), np.empty(ends[-1], np.int64), 0
for path in paths:
    for batch in pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16).iter_batches(2048):
        X[done : (done := done + len(batch))] = batch["embedding"].flatten().to_numpy().reshape(len(batch), -1)
        ids[done - len(batch) : done] = batch["id"].to_numpy()
{fit}
for path, rows, ids in zip(paths, np.split(X, ends), np.split(ids, ends)):
    vectors = pa.FixedSizeListArray.from_arrays(reduced(rows).ravel(), {k})
    pq.write_table(pa.table({{"id": ids, "embedding": vectors}}), pathlib.Path(sys.argv[2], path.name))
"""
PEERS = {
    "pyarrow + scikit-learn": f"from sklearn.decomposition import PCA; reduced = PCA({K}).fit(X).transform",
    "pyarrow + faiss": f"import faiss; pca = faiss.PCAMatrix({WIDTH}, {K}); pca.train(X); reduced = pca.apply",
}


def write_shards(folder: Path, n_bytes: int, seed: int) -> np.ndarray:
    """Unit vectors with a falling spectrum and a common direction, saved with pyarrow's defaults; their variances."""
    rng, rows = np.random.default_rng(seed), max(n_bytes // (4 * WIDTH * SHARDS), WIDTH)
    basis = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0] / np.arange(1, WIDTH + 1)[:, None] ** 0.5
    mean, scatter, total = rng.normal(size=WIDTH) * 0.05, np.zeros((WIDTH, WIDTH)), np.zeros(WIDTH)
    folder.mkdir()
    for number in range(SHARDS):
        X = rng.standard_normal((rows, WIDTH), np.float32) @ basis.astype(np.float32) + mean.astype(np.float32)
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), WIDTH)
        table = pa.table({"id": np.arange(rows) + number * rows, "embedding": vectors})
        pq.write_table(table, folder / f"part-{number}.parquet")
        X = X.astype(np.float64)
        scatter, total = scatter + X.T @ X, total + X.sum(axis=0)
    n = rows * SHARDS
    return np.linalg.eigvalsh((scatter - np.outer(total, total) / n) / (n - 1))[::-1][:K]


def _error(folder: Path, truth: np.ndarray) -> float:
    """Of the variances of the vectors that were written."""
    table = pq.read_table(sorted(folder.iterdir()))
    if not np.array_equal(table["id"], np.arange(len(table))):
        raise RuntimeError("the rows are out of order")
    Z = np.concatenate([chunk.flatten().to_numpy() for chunk in table["embedding"].chunks]).reshape(-1, K)
    return float(np.abs(Z.var(axis=0, ddof=1, dtype=np.float64) / truth - 1).max())


class _Corpus:
    """The shards, and the best peer's result on them. Both are made once for all cases."""

    def __init__(self, n_bytes: int, seed: int) -> None:
        self._temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self._temporary.name)
        self.shards, self.out = self.folder / "shards", self.folder / "out"
        self.truth = write_shards(self.shards, n_bytes, seed)
        self.out.mkdir()
        self.peer, self.name, self.error = min(map(self._peer, filter(_is_installed, PEERS)))

    def clear_output(self) -> None:
        for path in self.out.iterdir():
            path.unlink()

    def _peer(self, name: str) -> tuple[Finished, str, float]:
        self.clear_output()
        finished = run(sys.executable, "-c", _SCRIPT.format(fit=PEERS[name], width=WIDTH, k=K), self.shards, self.out)
        return finished, name, _error(self.out, self.truth)


def _is_installed(peer: str) -> bool:
    return "faiss" not in peer or find_spec("faiss") is not None


def _row(corpus: Callable[[], _Corpus], commands: int, memory: str | None) -> Row:
    data, limit = corpus(), ["--memory", memory] if memory else []
    fit = [*DIMRED, "pca", data.shards, "-k", K, "-o", data.folder / "pca.dimred", "--quiet", *limit]
    data.clear_output()
    if commands == 1:
        runs = [run(*fit, "--keep", "id", "--reduced", data.out)]
    else:
        apply = [*DIMRED, "apply", data.folder / "pca.dimred", data.shards, "--keep", "id", "-o", data.out]
        runs = [run(*fit), run(*apply, "--quiet", *limit)]
    size = sum(path.stat().st_size for path in data.shards.iterdir())
    how = "dimred pca --reduced" if commands == 1 else "dimred pca, then apply"
    return Row(
        "embeddings",
        " ".join([how, *limit]) + f", {size / 1e6:,.0f} MB",
        sum(finished.seconds for finished in runs),
        data.name,
        data.peer.seconds,
        _error(data.out, data.truth),
        data.error,
        max(finished.peak_bytes for finished in runs),
        note=f"The peer peaks at {data.peer.peak_bytes / 1e6:,.0f} MB.",
    )


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Row]]]:
    corpus = cache(partial(_Corpus, int(2e9 * options.scale), options.seed))
    yield "one command", partial(_row, corpus, 1, None)
    yield "one command, bounded", partial(_row, corpus, 1, "500MB")
    yield "two commands, bounded", partial(_row, corpus, 2, "500MB")
