"""From matrix files to the parts of a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ..._data.batches import Batch
from ..._errors import DataError, Option, ParameterError, listed
from ..._memory import format_size
from .. import _labels
from .._cells import missing_cell, unpacked
from .._files import File, reading
from .._names import ColumnNames, no_such_column
from .._options import Options
from .._plan import Plan
from .._tables.paths import short_names
from .._urls import shown
from .model import MatrixFile, MatrixSection, Numbers, lines_of

_COLUMN_BYTES = 256  # a column's name, its statistics and their copies during a fit


def plan_matrices(matrices: list[MatrixFile], options: Options) -> Plan:
    options.allow_only("a matrix", "transpose", "encoding", "groups", "exclude")
    first, files = matrices[0], [file for matrix in matrices for file in (matrix.file, *matrix.other_files)]
    if not any(matrix.shape[0] for matrix in matrices):
        raise DataError(f"No rows in {listed(files)}.")
    if any(matrix.sparse != first.sparse for matrix in matrices):
        raise DataError("Some of the files are sparse and some are dense. Read each kind by itself.")
    absent_is_zero = all(matrix.absent_is_zero for matrix in matrices)
    names = [matrix.names or range(1, matrix.shape[1] + 1) for matrix in matrices]
    if all(isinstance(own, range) for own in names):
        every = max(names, key=len)
    else:
        every = list(dict.fromkeys(str(name) for own in names for name in own))
    columns = chosen_columns(every, first.file, options, absent_is_zero)

    named = zip(matrices, short_names([matrix.file for matrix in matrices]), strict=True)
    values = [_row_values(matrix, name, options, files, alone=len(matrices) == 1) for matrix, name in named]
    labelled = [some.label is not None for some in values]
    if any(labelled) and not all(labelled):
        raise DataError(f"{matrices[labelled.index(False)].file} has no labels, and other files have.")
    label_types = [
        _labels.label_type(some.label, asked=options.label_type) for some in values if some.label is not None
    ]
    label_type, strict = _labels.common_label_type(label_types), options.missing == "error"
    for name in options.keep:
        if len({some.kept[name].type for some in values}) > 1:
            for some in values:
                some.kept[name] = some.kept[name].cast(pa.string())

    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    if dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    parts = []
    for matrix, own, some in zip(matrices, names, values, strict=True):
        picks = positions_of(columns, own)
        if picks is not None and picks.min() < 0 and not absent_is_zero:
            if options.columns:
                raise no_such_column(matrix.file, str(columns[int(picks.argmin())]), list(map(str, own[:10_000])))
            shared = np.count_nonzero(picks >= 0)
            raise DataError(f"{matrix.file} has {shared:,} of the {len(columns):,} columns in these files.")
        for section in matrix.sections:
            size = matrix.file.size * len(section.rows) // max(matrix.shape[0], 1)
            parts.append(
                MatrixPart(matrix.file, size, section, dtype, picks, some.of(section.rows), label_type, strict)
            )
    roles = {"label": "label"} if any(labelled) else {}
    roles |= {} if options.groups is None else {"groups": "groups"}
    notices = [notice for matrix in matrices for notice in matrix.notices]
    return Plan(parts, files, columns, first.sparse, absent_is_zero, roles, notices, dtype == np.float32)


def chosen_columns(
    every: Sequence[str] | range, file: File, options: Options, absent_is_zero: bool
) -> Sequence[str] | range:
    """Columns that are known by number stay a range where they can, as there may be millions of them."""

    def expanded(patterns: Sequence[str]) -> Sequence[str]:
        if all(name.isdecimal() for name in patterns) if isinstance(every, range) else absent_is_zero:
            return patterns  # these need not be in the file, and a word is never a pattern
        _check_room(len(every), file, options)
        return ColumnNames(list(map(str, every)), file).matching(patterns)

    columns = every if options.columns is None else expanded(options.columns)
    _check_room(len(columns), file, options)
    if options.exclude:
        excluded = set(expanded(options.exclude))
        if not (columns := [name for name in map(str, columns) if name not in excluded]):
            raise ParameterError(Option("exclude"), f" leaves no column of {file}.")
    return columns


def _check_room(width: int, file: File, options: Options) -> None:
    """A sparse file of three lines can have millions of columns, and each has its place in a model."""
    if options.max_memory is not None and (needed := width * _COLUMN_BYTES) > max(options.max_memory, 2**24):
        raise ParameterError(
            f"The {width:,} columns of {file} need about {format_size(needed)}, even where they are empty. Pass ",
            *(
                Option("max_memory", f"{-(-needed // 10**6)}MB"),
                ", or list the ones to use in ",
                Option("columns"),
                ".",
            ),
        )


def positions_of(wanted: Sequence[str] | range, own: Sequence[str] | range) -> np.ndarray | None:
    """Where each wanted column is in the file, or -1; None if they are the file's own, in order."""
    if isinstance(own, range):
        if wanted == own:
            return None
        numbers = (
            wanted if isinstance(wanted, range) else [int(n) if n.isdecimal() and len(n) < 19 else -1 for n in wanted]
        )
        found = np.asarray(numbers) - own.start
        found[(found < 0) | (found >= len(own))] = -1
    else:
        places = {name: place for place, name in enumerate(own)}
        found = np.array([places.get(str(name), -1) for name in wanted])
    return None if len(found) == len(own) and np.array_equal(found, np.arange(len(own))) else found


def picked(X: Numbers, picks: np.ndarray | None) -> Numbers:
    """These columns of X. Of a sparse X, -1 picks a column of zeros, and the work does not grow with its width."""
    if picks is None:
        return X
    if isinstance(X, np.ndarray):
        return X.take(picks, axis=1)
    present, compact = np.unique(X.indices, return_inverse=True)
    found = np.searchsorted(present, picks)
    found[np.append(present, -2)[found] != picks] = len(present)
    return csr_array((X.data, compact.astype(X.indptr.dtype), X.indptr), (X.shape[0], len(present) + 1))[:, found]


@dataclass(frozen=True)
class RowValues:
    """What goes with the rows of a matrix."""

    label: pa.Array | None
    groups: pa.Array | None
    kept: dict[str, pa.Array]

    def of(self, rows: range) -> RowValues:
        def copied(values: pa.Array | None) -> pa.Array | None:  # a slice would be pickled with all of its buffer
            return None if values is None else pa.concat_arrays([values[rows.start : rows.stop]])

        return RowValues(copied(self.label), copied(self.groups), {name: copied(v) for name, v in self.kept.items()})

    def batch(
        self, X: Numbers, file: File, label_type: _labels.LabelType, locate: Callable[[int], str], strict: bool
    ) -> Batch:
        y, unlabelled = (
            (None, None) if self.label is None else _labels.labels(self.label, label_type, locate, strict=strict)
        )
        groups = None if self.groups is None else _labels.labels(self.groups, "literal", locate, strict=False)[0]
        kept = {name: unpacked(cells) for name, cells in self.kept.items()}
        return Batch(X, y, unlabelled, kept=pa.table(kept) if kept else None, groups=groups, file=file.name)


def file_column(name: str, length: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(length, np.int8), [name])


def _row_values(matrix: MatrixFile, short_name: str, options: Options, files: list[File], alone: bool) -> RowValues:
    """Adds any file of labels or groups to `files`."""
    n_rows = matrix.shape[0]
    offered: Mapping[str, Callable[[], pa.Array]] = {
        "file": partial(file_column, short_name, n_rows),
        **matrix.row_values,
    }
    if matrix.own_label:
        offered = {"label": offered[matrix.own_label], **offered}

    def loaded(name: str | None, option: str) -> pa.Array | None:
        if name is None:
            return None
        if name in offered:
            with reading(matrix.file):
                values, source = offered[name](), f"{name!r} of {matrix.file}"
        elif option == "keep":
            raise ParameterError(f"{matrix.file} has no {name!r} to keep. It has {listed(list(offered), 20)}.")
        else:
            files.append(file := _file_of_values(name, option, matrix, alone))
            values, source = pa.array(lines_of(file, options), pa.string()), file.name
        if len(values) != n_rows:
            header = " If its first line is a header, remove it." if len(values) == n_rows + 1 else ""
            raise DataError(f"{source} has {len(values):,} values for the {n_rows:,} rows of {matrix.file}.{header}")
        return values

    label = loaded(options.label or matrix.own_label, "label")
    own_names = () if label is None else ("label", options.label)
    kept = {name: label if name in own_names else loaded(name, "keep") for name in options.keep}
    if (groups := loaded(options.groups, "groups")) is not None and groups.null_count:
        raise DataError(f"Some rows of {matrix.file} have no {options.groups!r}. Give every row a group.")
    return RowValues(label, groups, kept)


def _file_of_values(path: str, option: str, matrix: MatrixFile, alone: bool) -> File:
    try:
        file = File.at(path)
    except OSError:
        arrays = f", or one of {listed(list(matrix.row_values), 20)}" if matrix.row_values else ""
        problem = f" must be a file with a line for each row of {matrix.file}{arrays}; not {shown(path)!r}."
        raise ParameterError(Option(option), problem) from None
    if not alone:
        raise ParameterError("A file as ", Option(option), " goes with one matrix, not several.")
    return file


@dataclass(frozen=True)
class MatrixPart:
    file: File
    size: int
    section: MatrixSection
    dtype: np.dtype
    picks: np.ndarray | None
    values: RowValues
    label_type: _labels.LabelType
    strict: bool

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        with reading(self.file):
            for start, block in self.section.blocks(skip):
                X = picked(block, self.picks).astype(self.dtype, copy=False)
                self._check_finite(X, start)
                offset = start - self.section.rows.start
                values = self.values.of(range(offset, offset + X.shape[0]))
                yield values.batch(X, self.file, self.label_type, partial(self._locate_label, start), self.strict)

    def _locate_label(self, start: int, row: int) -> str:
        return f"The label of {self.file}, row {start + row + 1}"

    def _check_finite(self, X: Numbers, start: int) -> None:
        if X.dtype.kind != "f":
            return
        dense = isinstance(X, np.ndarray)
        values = np.asarray(X if dense else X.data)
        bad = np.isinf(values) if dense and not self.strict else ~np.isfinite(values)
        if bad.any():
            first = int(bad.argmax())
            row, column = divmod(first, X.shape[1]) if dense else entry_of(X, first)
            column = column if self.picks is None else self.picks[column]
            where = f"{self.file}, row {start + row + 1}, column {column + 1}"
            if dense and np.isnan(values.flat[first]):
                raise missing_cell(where)
            raise DataError(f"{where}: {values.flat[first]} is not a finite number.")


def entry_of(X: csr_array, stored: int) -> tuple[int, int]:
    return int(np.searchsorted(X.indptr, stored, side="right")) - 1, int(X.indices[stored])
