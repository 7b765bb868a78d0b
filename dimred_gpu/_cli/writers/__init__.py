"""Output files, which appear whole or not at all. The format is told from the name."""

from __future__ import annotations

import gzip
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import polars as pl

from ..._atomic import replacing
from ..._errors import ParameterError
from ..failures import naming_failures
from ..paths import suffix_among
from . import arrays, svmlight, tables
from .rows import Layout, Rows

TABLES = {
    ".parquet": tables.PARQUET,
    ".pq": tables.PARQUET,
    ".csv": tables.CSV,
    ".tsv": tables.TSV,
    ".csv.gz": tables.CSV,
    ".tsv.gz": tables.TSV,
}
_WRITERS: dict[str, Callable[[IO[bytes], Layout, Iterator[Rows]], dict[str, Any]]] = {
    **{suffix: table.write_rows for suffix, table in TABLES.items()},
    ".npy": arrays.write_npy,
    ".npz": arrays.write_npz,
    **dict.fromkeys((".svm", ".svmlight", ".libsvm", ".svm.gz"), svmlight.write),
}


def check(path: str, keep: Sequence[str] | None) -> None:
    suffix = suffix_among(path, _WRITERS, "-o")
    if keep and suffix not in (*TABLES, ".npz"):
        raise ParameterError(f"A {suffix} file has no place for --keep columns. Write .parquet, .csv or .npz.")


@contextmanager
def creating(path: str) -> Iterator[IO[bytes]]:
    with naming_failures(path), replacing(path) as draft, draft.open("wb") as file:
        if not path.lower().endswith(".gz"):
            yield file
            return
        packed: Any
        with gzip.GzipFile("", "wb", 4, file, mtime=0) as packed:
            yield packed


def write_rows(path: str, layout: Layout, rows: Iterator[Rows]) -> dict[str, Any]:
    """Returns what the report should say of the file: the columns `carried`, and any `classes`."""
    with creating(path) as file:
        return _WRITERS[suffix_among(path, _WRITERS, "-o")](file, layout, rows)


def write_table(path: str, frame: pl.DataFrame) -> None:
    with creating(path) as file:
        TABLES[suffix_among(path, TABLES, "--scores")].write_frames(file, iter([frame]))
