"""From paths and options to a `Dataset`."""

from __future__ import annotations

import copy
import hashlib
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from .._data.dataset import Dataset
from .._errors import Notice, ParameterError
from .._memory import parse_size
from .._text.bag_of_words import BagOfWords
from . import _limits
from ._csv_dialect import open_csv
from ._files import find, format_of, reading
from ._folders import plan_folders
from ._jsonl import open_jsonl
from ._matrix import plan_matrices
from ._numpy import open_npy, open_npz
from ._options import Options, column_name, column_names
from ._parquet import open_parquet
from ._plan import Plan
from ._svmlight import plan_svmlight
from ._table_plan import plan_tables
from ._triples import open_mtx, open_uci

Column = str | int
Path = str | os.PathLike[str]

_TABLES = {"csv": open_csv, "tsv": partial(open_csv, tabs=True), "jsonl": open_jsonl, "parquet": open_parquet}
_MATRICES = {"npy": open_npy, "npz": open_npz, "mtx": open_mtx, "uci": open_uci}


def read(
    paths: Path | Iterable[Path],
    *,
    label: Column | Path | None = None,
    text: Column | None = None,
    columns: Column | Iterable[Column] | None = None,
    vectorizer: BagOfWords | None = None,
    keep: Column | Iterable[Column] | None = None,
    missing: Literal["drop", "mean", "error"] = "drop",
    label_type: Literal["number", "text"] | None = None,
    format: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    transpose: bool = False,
    max_memory: int | str | None = None,
) -> Dataset:
    """Open files as blocks of rows with named columns, which are parsed when they are used.

    A column is a name or, in a file with no header, a position from 1.

    Parameters
    ----------
    paths : path or iterable of paths
        Files, patterns or folders. Files may be compressed with gzip, bzip2 or xz.
    label : column or path, optional
        The classes or the target. For a matrix, an array of the npz or a file with one label a line.
    text : column, optional
        Documents, whose words become the features.
    columns : iterable of columns, optional
        The features, in order. By default every column of numbers that is not the label or kept.
    vectorizer : BagOfWords, optional
        How to count the words of `text`.
    keep : iterable of columns, optional
        Columns that travel with the rows, unchanged.
    missing : {"drop", "mean", "error"}, default="drop"
        Whether a fit leaves out a row with a missing cell, fills in the column's mean, or stops.
    label_type : {"number", "text"}, optional
        Overrules what the first rows suggest.
    format : str, optional
        One of `FORMATS`. By default it is told from the file's name and first bytes.
    sep, decimal, quote, encoding, skip, header : optional
        Overrule what was found: the separator, the decimal mark, the quote ("" for none), the
        encoding, the number of lines above the table, and whether its first row holds names.
    transpose : bool, default=False
        Whether the observations are the file's columns.
    max_memory : int or str, optional
        Bytes, or a size such as "1GB". Reading a batch takes about a third of it at most.

    Raises
    ------
    ParameterError
        For a missing file, an unknown column or an invalid option.
    DataError
        For a file that cannot be read as it is, here or when its bad part is reached.
    """
    label = os.fspath(label) if isinstance(label, os.PathLike) else label
    options = Options(
        label=None if label is None else column_name(label, "label"),
        text=None if text is None else column_name(text, "text"),
        columns=None if columns is None else column_names(columns, "columns"),
        keep=() if keep is None else column_names(keep, "keep"),
        vectorizer=vectorizer,
        missing=missing,
        label_type=label_type,
        format=format,
        sep="\t" if sep in ("\\t", "tab") else sep,
        decimal=decimal,
        quote=quote,
        encoding=encoding,
        skip=skip,
        header=header,
        transpose=transpose,
        max_memory=parse_size(max_memory),
    )
    files = find(paths)
    formats = [format or format_of(file) for file in files]
    is_text = text is not None or "folders" in formats
    if is_text:
        options = replace(options, vectorizer=_vectorizer(options))
    elif vectorizer is not None:
        raise ParameterError("vectorizer needs text, the name of the column that holds the documents.")

    plan = _plan(files, formats, options)
    if plan.notices:
        more = f" ({len(plan.notices) - 8} more like this.)" if len(plan.notices) > 8 else ""
        warnings.warn(" ".join(plan.notices[-8:]) + more, Notice, stacklevel=2)
    names = None if plan.columns is None else np.array(plan.columns, dtype=object)
    if options.vectorizer is not None and options.vectorizer.__sklearn_is_fitted__():
        names = options.vectorizer.get_feature_names_out()
    every_file = tuple(dict.fromkeys(plan.files))
    return Dataset(
        parts=tuple(plan.parts),
        columns=names,
        sparse=plan.sparse or is_text,
        single=plan.single,
        absent_is_zero=plan.absent_is_zero or is_text,
        vectorizer=options.vectorizer,
        roles=plan.roles,
        missing=missing,
        readers=options.readers,
        files=every_file,
        fingerprint=_fingerprint(every_file, options, names),
    )


def _vectorizer(options: Options) -> BagOfWords:
    """A copy, so that fitting the caller's own later does not change this dataset."""
    vectorizer = BagOfWords() if options.vectorizer is None else copy.copy(options.vectorizer)
    return vectorizer if options.columns is None else vectorizer.fitted_to(options.columns)


def _plan(files: Sequence[str], formats: Sequence[str], options: Options) -> Plan:
    def opened(openers: dict[str, Callable[..., Any]]) -> Iterable[Any]:
        for file, format in zip(files, formats, strict=True):
            with reading(file):
                yield openers[format](file, options)

    kinds = set(formats)
    with reading(files[0] if len(files) == 1 else f"One of {len(files)} files"):
        if kinds <= _TABLES.keys():
            return plan_tables(opened(_TABLES), options)  # type: ignore[arg-type]
        if kinds <= _MATRICES.keys():
            return plan_matrices(list(opened(_MATRICES)), options)  # type: ignore[arg-type]
        if kinds == {"svmlight"}:
            return plan_svmlight(files, options)
        if kinds == {"folders"}:
            return plan_folders(files, options)
    examples = {format: os.path.basename(file) for file, format in zip(files, formats, strict=True)}
    found = ", ".join(f"{name} ({format})" for format, name in examples.items())
    raise ParameterError(f"These cannot be read together: {found}. Narrow the pattern, or pass format.")


def _fingerprint(files: Sequence[str], options: Options, columns: np.ndarray | None) -> str:
    """What is found in a file follows from its bytes, so the options as given are enough."""
    stamps = [(file, (status := os.stat(file)).st_size, status.st_mtime_ns) for file in files]
    counting = None
    if (vectorizer := options.vectorizer) is not None:
        stop_words = sorted(vectorizer.get_stop_words() or ())
        counting = {**vectorizer.get_params(), "vocabulary": None, "stop_words": stop_words}
    settings = replace(options, vectorizer=None, max_memory=None), options.batch_bytes, _limits.PART_BYTES
    names = None if columns is None else columns.tolist()
    return hashlib.sha256(ascii((stamps, settings, counting, names)).encode()).hexdigest()
