"""From paths and options to a `Dataset`."""

from __future__ import annotations

import copy
import hashlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias, cast

import numpy as np

from .._data.dataset import Dataset
from .._data.texts import with_counts
from .._errors import DataError, Notice, Option, ParameterError
from .._memory import parse_size
from .._text.bag_of_words import BagOfWords
from .._text.learning import with_words
from .._text.storing import fingerprint_of
from . import _limits
from ._files import File, PathName, find_files, reading
from ._formats import BY_NAME, TABLE, format_by_name, format_of, imported
from ._options import Options, column_name, column_names, missing_marks
from ._plan import Plan

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrame

ColumnName: TypeAlias = str | int
_MOST_NOTICES = 8


def read(
    paths: PathName | Iterable[PathName] | IntoDataFrame,
    *,
    label: ColumnName | Iterable[ColumnName] | PathName | None = None,
    text: ColumnName | None = None,
    columns: ColumnName | Iterable[ColumnName] | None = None,
    exclude: ColumnName | Iterable[ColumnName] | None = None,
    categorical: ColumnName | Iterable[ColumnName] | None = None,
    vectorizer: BagOfWords | None = None,
    keep: ColumnName | Iterable[ColumnName] | None = None,
    groups: ColumnName | None = None,
    shuffle: bool = False,
    missing: Literal["drop", "mean", "error"] = "drop",
    na_values: str | float | Iterable[str | float] | None = None,
    label_type: Literal["number", "text"] | None = None,
    format: str | None = None,
    sheet: str | int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    header_rows: int | None = None,
    footer: int | None = None,
    transpose: bool = False,
    max_memory: int | str | None = None,
) -> Dataset:
    """Open files, or a data frame, as blocks of rows with named columns, which are parsed when they are used.

    A column is a name or, in a file with no header, a position from 1. Where several can be given, a range such as
    "first:last" or "3-7", or a pattern such as "nm*", stands for all that it covers.

    Parameters
    ----------
    paths : path, iterable of paths, or data frame
        Files, patterns, folders or URLs, plain or compressed; "-" for standard input.
    label : column, columns or path, optional
        The classes, or one or more targets. For a matrix, an array of the npz or a file with one label a line.
    text : column, optional
        Documents, whose words become the features.
    columns : columns, optional
        The features, in order. By default the only column of vectors, or else every column of numbers that is no
        identifier and has no other use.
    exclude : columns, optional
        Columns that are not features.
    categorical : columns or "all", optional
        Columns that give a feature for each of their values, named like "make=audi". "all" takes those of text.
    vectorizer : BagOfWords, optional
        How to count the words of `text`.
    keep : columns, optional
        Columns that travel with the rows, unchanged. "file" is the name of each row's file.
    groups : column, optional
        Rows that share a value here stay in one fold of a cross-validation.
    shuffle : bool, default=False
        Whether cross-validation deals the rows into folds at random, not in order.
    missing : {"drop", "mean", "error"}, default="drop"
        Whether a fit leaves out a row with a missing cell, fills in the column's mean, or stops.
    na_values : str, number or iterable of them, optional
        More marks for a missing cell, such as ".." or -200.
    label_type : {"number", "text"}, optional
        Overrules what the first rows suggest.
    format : str, optional
        One of `FORMATS`. By default it is told from the file's name and first bytes.
    sheet : str or int, optional
        The name of a workbook's sheet, or its position from 1. By default the first that holds a table.
    sep, decimal, quote : str, optional
        Overrule the separator, decimal mark and quote ("" for none) that were found.
    encoding : str, optional
        For text that is not UTF-8 and has no byte-order mark, such as "cp1252".
    skip, footer : int, optional
        Overrule the number of lines that were found above and below the table.
    header : bool, optional
        Overrules whether the table's first row holds names.
    header_rows : int, optional
        The height of a header that has units or descriptions under its names.
    transpose : bool, default=False
        Whether the observations are the file's columns.
    max_memory : int or str, optional
        Bytes, or a size such as "1GB". Reading a batch takes about a third of it at most.

    Returns
    -------
    Dataset
        Every estimator takes it in place of X and y.

    Raises
    ------
    ParameterError
        For a missing file, an unknown column or an invalid option.
    DataError
        For a file that cannot be read as it is, here or when its bad part is reached.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from dimred_gpu.io import read
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "cars.csv")
    ...     _ = path.write_text("make;weight;price\\naudi;1,2;30\\nfiat;0,9;12\\n")
    ...     cars = read(path, label="price", categorical="make")
    ...     ((X, y),) = cars
    >>> cars.get_feature_names_out().tolist()
    ['make=audi', 'make=fiat', 'weight']
    >>> X.tolist(), y.tolist()
    ([[1.0, 0.0, 1.2], [0.0, 1.0, 0.9]], [30, 12])
    """
    options = Options(
        labels=column_names(os.fspath(label) if isinstance(label, os.PathLike) else label, "label"),
        text=None if text is None else column_name(text, "text"),
        groups=None if groups is None else column_name(groups, "groups"),
        columns=None if columns is None else column_names(columns, "columns"),
        exclude=column_names(exclude, "exclude"),
        categorical=column_names(categorical, "categorical"),
        keep=column_names(keep, "keep"),
        vectorizer=vectorizer,
        missing=missing,
        na_values=missing_marks(na_values),
        label_type=label_type,
        shuffle=shuffle,
        format=format,
        sheet=None if sheet is None else str(sheet),
        sep="\t" if sep in ("\\t", "tab") else sep,
        decimal=decimal,
        quote=quote,
        encoding=encoding,
        skip=skip,
        header=header,
        header_rows=header_rows,
        footer=footer,
        transpose=transpose,
        max_memory=parse_size(max_memory),
    )
    if hasattr(type(paths), "columns"):
        planner = partial(_plan_frame, paths)
    else:
        planner = partial(_plan, find_files(cast("PathName | Iterable[PathName]", paths)))
    if (plan := planner(options)).notices:
        more = len(plan.notices) - _MOST_NOTICES
        parts = [part for notice in plan.notices[-_MOST_NOTICES:] for part in (" ", notice)][1:]
        warnings.warn(Notice(*parts, f" ({more} more like this.)" if more > 0 else ""), stacklevel=2)
    is_table = not (plan.sparse or plan.roles.get("text"))
    return replace(_dataset(plan, options), reopen=partial(_reopened, planner, options) if is_table else None)


def _reopened(planner: Callable[[Options], Plan], options: Options, model: Mapping[str, Sequence[str]]) -> Dataset:
    """With what a model remembers of reading its own files. Columns that the user named still hold."""
    options = replace(options, na_values=(*options.na_values, *model["na_values"]))
    if "columns" in model:
        options = replace(
            options, columns=options.columns or tuple(model["columns"]), categorical=tuple(model["categorical"])
        )
    return _dataset(planner(options), options)


def _plan_frame(frame: object, options: Options) -> Plan:
    return imported(TABLE)([imported("_tables.frames.open_frame")(frame, options)], options)


def _plan(files: Sequence[File], options: Options) -> Plan:
    formats = [format_of(file) if options.format is None else BY_NAME[options.format] for file in files]
    if len({format.planner for format in formats}) > 1:
        examples = {format.name: file.plain_name for file, format in zip(files, formats, strict=True)}
        found = ", ".join(f"{name} ({format})" for format, name in examples.items())
        raise ParameterError(
            f"These cannot be read together: {found}. Narrow the pattern, or pass ", Option("format"), "."
        )

    def opened() -> Iterator[object]:
        for file, format in zip(files, formats, strict=True):
            with reading(file):
                found = imported(format.reader)(file, options)
            yield found

    # One at a time, since each table comes with a sample.
    try:
        with reading(files[0] if len(files) == 1 else f"One of {len(files)} files"):
            return imported(formats[0].planner)(opened() if formats[0].planner == TABLE else list(opened()), options)
    except DataError as error:
        if options.format is None and formats[0].name == "csv" and not format_by_name(files[0].plain_name):
            error.args += (" If each line is a document, pass ", Option("format", "lines"), ".")
        raise


def _dataset(plan: Plan, options: Options) -> Dataset:
    vectorizer, columns = _vectorizer(options) if plan.roles.get("text") else None, plan.columns
    files = list(dict.fromkeys(plan.files))
    # What is found in a file follows from its bytes, so the options as given are enough.
    stamps = [(file.name, file.size, file.stamp) for file in files]
    settings = replace(options, vectorizer=None, max_memory=None), options.batch_bytes, _limits.PART_BYTES
    counting = vectorizer and fingerprint_of(vectorizer)
    dataset = Dataset(
        parts=tuple(plan.parts),
        columns=columns if columns is None or isinstance(columns, range) else np.array(columns, dtype=object),
        sparse=plan.sparse,
        single=plan.single,
        absent_is_zero=plan.absent_is_zero,
        roles=plan.roles,
        missing=options.missing,
        shuffle=options.shuffle,
        readers=max(options.readers, int("vector" in plan.roles and options.batch_bytes >= 2**22)),  # lean to parse
        files=tuple(file.name for file in files if file.path),
        fingerprint=hashlib.sha256(ascii((stamps, settings, counting, columns)).encode()).hexdigest(),
    )
    return dataset if vectorizer is None else with_counts(replace(dataset, texts=dataset.parts), vectorizer)


def _vectorizer(options: Options) -> BagOfWords:
    """A copy, so that fitting the caller's own later does not change this dataset."""
    vectorizer = BagOfWords() if options.vectorizer is None else copy.copy(options.vectorizer)
    return vectorizer if options.columns is None else with_words(vectorizer, options.columns)
