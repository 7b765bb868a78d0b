"""The table of formats. A new format is one file, with its reader or writer, and one line here."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from ._files import File

# Each turns what the readers have found in some files into a `Plan`. Files that share one can be read together.
TABLE = "_tables.planning.plan_tables"
MATRIX = "_matrices.planning.plan_matrices"
SVMLIGHT = "_matrices.svmlight.plan_svmlight"


class Writer(NamedTuple):
    function: str
    """See `_writers`."""
    keeps: bool = True
    """Whether the format has a place for kept columns."""
    is_text: bool = False
    """If so, it is written front to back, and so can be compressed."""


class Format(NamedTuple):
    """Functions are given as "module.function" within this package, so that only those in use are imported."""

    name: str
    suffixes: tuple[str, ...]
    planner: str
    reader: str
    """`reader(file, options)` looks at one file, and returns what the planner takes a list of."""
    writer: Writer | None = None
    signature: bytes | None = None
    """A pattern for the first bytes that overrules the file's name."""
    first_line: bytes | None = None
    """A pattern for the first bytes that counts only if the name says nothing."""


_BOM = rb"(\xef\xbb\xbf)?"
_SVMLIGHT_LINE = (
    _BOM + rb"(#.*\n|[-+.\deE]*[ \t\r]*\n)*"  # comments, and rows of zeros
    rb"[-+.,\deE]+([ \t]+(qid|\d+):[-+.\deE]+)+[ \t]*([#\r\n]|.{0,30}\Z)"
)
_TABLE_OF_FORMATS = (
    Format("csv", (".csv",), TABLE, "_tables.dialect.open_csv", Writer("_writers.tables.write_csv", is_text=True)),
    Format("tsv", (".tsv", ".tab"), TABLE, "_tables.dialect.open_tsv",
           Writer("_writers.tables.write_tsv", is_text=True)),
    Format("jsonl", (".jsonl", ".ndjson", ".json"), TABLE, "_tables.jsonl.open_jsonl",
           Writer("_writers.tables.write_jsonl", is_text=True), first_line=_BOM + rb'\s*\{\s*"'),
    Format("parquet", (".parquet", ".pq"), TABLE, "_tables.parquet.open_parquet",
           Writer("_writers.tables.write_parquet"), signature=rb"PAR1[\x00-\x1f]"),
    Format("arrow", (".arrow", ".feather", ".ipc", ".arrows"), TABLE, "_tables.arrow.open_arrow",
           signature=rb"ARROW1\0"),
    Format("svmlight", (".svm", ".svmlight", ".libsvm"), SVMLIGHT, "_matrices.svmlight.open_svmlight",
           Writer("_writers.svmlight.write_svmlight", keeps=False, is_text=True), first_line=_SVMLIGHT_LINE),
    Format("mtx", (".mtx",), MATRIX, "_matrices.triples.open_mtx",
           signature=rb"(?i)" + _BOM + rb"%%MatrixMarket"),
    Format("uci", (), MATRIX, "_matrices.triples.open_uci"),
    Format("npy", (".npy",), MATRIX, "_matrices.numpy_files.open_npy",
           Writer("_writers.arrays.write_npy", keeps=False), signature=rb"\x93NUMPY"),
    Format("npz", (".npz",), MATRIX, "_matrices.numpy_files.open_npz",
           Writer("_writers.arrays.write_npz"), signature=rb"PK\x03\x04"),
    Format("safetensors", (".safetensors",), MATRIX, "_matrices.vectors.open_safetensors",
           signature=rb'(?s).{4}\0{4}\{"'),
    Format("fvecs", (".fvecs",), MATRIX, "_matrices.vectors.open_fvecs"),
    Format("h5ad", (".h5ad", ".h5", ".hdf5"), MATRIX, "_matrices.hierarchies.open_h5ad", signature=rb"\x89HDF\r\n"),
    Format("zarr", (".zarr",), MATRIX, "_matrices.hierarchies.open_zarr"),
    Format("excel", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), TABLE, "_tables.excel.open_excel",
           signature=rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    Format("lines", (), TABLE, "_documents.open_lines"),
    Format("folders", (), TABLE, "_documents.open_folders"),
)  # fmt: skip
BY_NAME = {format.name: format for format in _TABLE_OF_FORMATS}
FORMATS = tuple(BY_NAME)
WRITERS = {format.name: format.writer for format in _TABLE_OF_FORMATS if format.writer}


def imported(reference: str) -> Callable[..., Any]:
    """The planner, reader or writer that the table names."""
    module, _, function = reference.rpartition(".")
    return getattr(import_module(f".{module}", __package__), function)


def format_by_name(plain_name: str) -> Format | None:
    name = plain_name.lower()
    by_suffix = (format for format in _TABLE_OF_FORMATS if name.endswith(format.suffixes))
    return next(by_suffix, BY_NAME["uci"] if name.startswith("docword.") else None)


def format_of(file: File) -> Format:
    if file.is_folder:
        return BY_NAME["zarr" if file.is_zarr else "folders"]
    named = format_by_name(file.plain_name)
    with file.open() as stream:
        head = stream.read(1 << 16)
    likeliest_first = sorted(_TABLE_OF_FORMATS, key=lambda format: format is not named)  # several are zip files
    signed = (format for format in likeliest_first if format.signature and re.match(format.signature, head))
    guessed = (format for format in _TABLE_OF_FORMATS if format.first_line and re.match(format.first_line, head))
    return next(signed, None) or named or next(guessed, BY_NAME["csv"])
