"""The command on files ten times the size of --memory: its resident memory, less that of the same job on a few rows."""

from __future__ import annotations

import io
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.datasets import dump_svmlight_file

from . import data
from .harness import Row
from .processes import run

_LIMIT = 200_000_000
_FEW_ROWS = 100_000  # bytes
# A job may refuse, if it does so within the limit, so the exit code is a result too.
_SCRIPT = "import sys, dimred_gpu._cli as cli; print(cli.main(), *sorted({'numba', 'llvmlite'} & set(sys.modules)))"
_COMMAND = [sys.executable, "-c", _SCRIPT]
# The compilers are among the libraries, but a small job would not load them.
_LOADING = {
    "numba": "import numba; numba.njit(lambda: 0)()",
    "llvmlite": "import numpy, dimred_gpu._backend.cpu.gram16 as g; g.gram(numpy.eye(32, dtype='f4'), None, None)",
}


def _repeat(path: Path, size: int, block: bytes, header: bytes = b"") -> None:
    with path.open("wb") as file:
        file.write(header)
        while file.tell() < size:
            file.write(block)


def _table(path: Path, size: int, seed: int, width: int = 64) -> None:
    X = data.measurements(min(size, 10**7) // (8 * width) + 20, width, float, seed).round(5)
    columns = {f"c{number}": column for number, column in enumerate(X.T)}
    columns |= {"kind": [f"k{number % 50}" for number in range(len(X))], "price": X[:, 0] + X[:, 1]}
    columns["c2"] = pa.array(X[:, 2], mask=np.arange(len(X)) % 100 == 7)
    pyarrow.csv.write_csv(pa.table(columns), text := io.BytesIO())
    header, _, block = text.getvalue().partition(b"\n")
    _repeat(path, size, block, header + b"\n")


def _vectors(path: Path, size: int, seed: int) -> None:
    X = data.measurements(min(size, 10**8) // (4 * 768) + 100, 768, seed=seed)
    block = pa.table({"id": np.arange(len(X)), "embedding": pa.FixedSizeListArray.from_arrays(X.ravel(), 768)})
    with pyarrow.parquet.ParquetWriter(path, block.schema, use_dictionary=False) as writer:
        for _ in range(max(1, size // X.nbytes)):
            writer.write_table(block)


def _svmlight(path: Path, size: int, seed: int) -> None:
    dump_svmlight_file(*data.corpus(min(size, 10**7) // 1000, 50_000, 20, seed=seed), text := io.BytesIO())
    _repeat(path, size, text.getvalue())


def _texts(path: Path, size: int, seed: int) -> None:
    data.write_texts(path, size, seed, words=100_000)
    if size == _FEW_ROWS:
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:100]))


_TEXT = "--text 2 --no-header"
# For each input, its writer and the jobs. `apply` takes the model of the job before it.
_JOBS: dict[str, tuple[Callable[[Path, int, int], None], list[str]]] = {
    "table.csv": (_table, [
        "pca {} -k 8 -o {model}",
        "apply {model} {} -o {out}.parquet --outliers",
        "apply {model} {} -o {out}.csv --keep kind",
        "pca {} -k 8 --missing mean --categorical kind",
        "pca {} --target price",
        "pca {} --target price --pls --groups kind",
        "select {} --label kind",
        "select {} --target price -k cv",
    ]),
    "wide.csv": (partial(_table, width=5000), ["pca {} -k 8"]),
    "vectors.parquet": (_vectors, ["pca {} -k 128 -o {model}", "apply {model} {} -o {out}.parquet --keep id"]),
    "counts.svm": (_svmlight, ["select {} -k 1000 -o {model}", "apply {model} {} -o {out}.npz", "pca {} -k 10"]),
    "posts.tsv": (_texts, [
        f"select {{}} --label 1 {_TEXT} -k 1000 -o {{model}}",
        "apply {model} {} --no-header -o {out}.svm",
        f"select {{}} --label 1 {_TEXT} --ngrams 2",
        f"select {{}} --label 1 {_TEXT} --ngrams 2 --hash 100000",
        f"pca {{}} {_TEXT} -k 10 --max-features 50000",
    ]),
}  # fmt: skip


@lru_cache(maxsize=1)  # so that one input at a time takes room on the disk
def _folder(name: str, size: int, seed: int) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    for prefix, n_bytes in {"small": _FEW_ROWS, "large": size}.items():
        _JOBS[name][0](Path(folder.name, f"{prefix}-{name}"), n_bytes, seed)
    return folder


def _job(name: str, job: str, size: int, seed: int) -> Row:
    folder = Path(_folder(name, size, seed).name)

    def words(job: str, prefix: str) -> list[str]:
        paths = {"model": folder / f"{prefix}.dimred", "out": folder / "out"}
        return [*(word.format(folder / f"{prefix}-{name}", **paths) for word in job.split()), "--quiet"]

    if job.startswith("apply") and not (folder / "large.dimred").exists():
        for prefix in ("small", "large"):
            run(*_COMMAND, *words(_JOBS[name][1][0], prefix))
    large = run(*_COMMAND, *words(job, "large"), "--memory", _LIMIT)
    code, *compilers = large.output.split()
    script = f"{_LOADING[compilers[-1]]}; {_SCRIPT}" if compilers else _SCRIPT
    small = run(sys.executable, "-c", script, *words(job, "small"), "--memory", _LIMIT)
    used = large.peak_bytes - small.peak_bytes
    note = f"{'Refused, with' if int(code) else 'Used'} {used / _LIMIT:.0%} of --memory 200MB."
    title = job.format(f"{size / 1e9:.2g} GB of {name}", model="MODEL", out="out")
    return Row("memory", title, large.seconds, peak_bytes=large.peak_bytes, note=note)


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Row]]]:
    for name, (_, jobs) in _JOBS.items():
        for job in jobs:
            yield f"jobs/{name} {job}", partial(_job, name, job, int(10 * _LIMIT * options.scale), options.seed)
