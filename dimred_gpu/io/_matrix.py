"""Matrices of numbers, from any format, as batches."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl
from scipy.sparse import csr_array, issparse

from .._data.dataset import Batch
from .._errors import DataError, ParameterError
from .._text.vocabulary import positions
from . import _cells, _limits
from ._files import reading
from ._lines import Span
from ._names import listed, no_such_column, numbered
from ._options import Options
from ._plan import Plan


class Source(Protocol):
    """Some rows of one file."""

    @property
    def path(self) -> str: ...

    @property
    def size(self) -> int: ...

    def blocks(self, skip: int) -> Iterator[tuple[int, Any]]:
        """Each block of one or more rows, after the number of its first row."""


class RowValues(Protocol):
    """One value for each row of a matrix, stored apart from it."""

    @property
    def path(self) -> str: ...

    def load(self) -> pl.Series: ...


class Matrix(NamedTuple):
    """A file that has been looked at."""

    path: str
    shape: tuple[int, int]
    dtype: np.dtype
    sparse: bool
    sources: Sequence[Source]
    names: Sequence[str] | None = None
    absent_is_zero: bool = False
    row_values: Mapping[str, RowValues] = {}
    own_label: str | None = None
    side_files: Sequence[str] = ()
    notices: Sequence[str] = ()


@dataclass(frozen=True)
class LinesFile:
    span: Span

    @property
    def path(self) -> str:
        return self.span.path

    @classmethod
    def of(cls, path: str, options: Options) -> LinesFile:
        return cls(Span.of(path, options))

    def load(self) -> pl.Series:
        chunks = (chunk.data.decode().removesuffix("\n").split("\n") for chunk in self.span.chunks())
        lines = pl.concat([pl.Series(dtype=pl.String), *map(pl.Series, chunks)])
        return lines.str.strip_suffix("\r")


@dataclass(frozen=True)
class MatrixPart:
    source: Source
    dtype: np.dtype
    picks: np.ndarray | None
    label: RowValues | None
    label_type: _cells.LabelType
    kept: tuple[tuple[str, RowValues, pl.DataType], ...]
    strict: bool

    @property
    def size(self) -> int:
        return self.source.size

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        with reading(self.source.path):
            labels = None if self.label is None else self.label.load()
            kept = pl.DataFrame({name: values.load().cast(dtype) for name, values, dtype in self.kept})
            for start, block in self.source.blocks(skip):
                X = picked(block, self.picks).astype(self.dtype, copy=False)
                self._check_finite(X, start)
                y, unlabelled = self._labels(labels, start, X.shape[0])
                yield Batch(X, y, unlabelled, kept=kept.slice(start, X.shape[0]) if self.kept else None)

    def _labels(self, labels: pl.Series | None, start: int, count: int) -> tuple[Any, Any]:
        if labels is None or (label := self.label) is None:
            return None, None
        return _cells.labels(
            labels.slice(start, count),
            self.label_type,
            ".",
            lambda row: f"{label.path}, label of row {start + row + 1}",
            strict=self.strict,
        )

    def _check_finite(self, X: Any, start: int) -> None:
        if X.dtype.kind != "f":
            return
        values = X.data if issparse(X) else X
        bad = ~np.isfinite(values) if issparse(X) or self.strict else np.isinf(values)
        if bad.any():
            first = int(bad.argmax())
            row, column = entry_of(X, first) if issparse(X) else divmod(first, X.shape[1])
            column = column if self.picks is None else self.picks[column]
            place = f"{self.source.path}, row {start + row + 1}, column {column + 1}"
            if np.isnan(values.flat[first]) and not issparse(X):
                raise _cells.missing_cell(place)
            raise DataError(f"{place}: {values.flat[first]} is not a finite number.")


def entry_of(X: csr_array, stored: int) -> tuple[int, int]:
    return int(np.searchsorted(X.indptr, stored, side="right")) - 1, int(X.indices[stored])


def picked(X: Any, picks: np.ndarray | None) -> Any:
    """These columns of X. Of a sparse X, -1 picks a column of zeros."""
    if picks is None:
        return X
    if not issparse(X):
        return X.take(picks, axis=1)
    return csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], X.shape[1] + 1))[:, picks]


def check_shape(path: str, shape: Sequence[int]) -> None:
    _limits.check(path, shape[0], _limits.MATRIX_ROWS, "rows")
    _limits.check(path, shape[1], _limits.MATRIX_COLUMNS, "columns")
    if min(shape) < 0 or not shape[1]:
        raise DataError(f"{path} declares a matrix of {shape[0]} x {shape[1]}.")


def plan_matrices(matrices: list[Matrix], options: Options) -> Plan:
    options.refuse("a matrix", "text", "vectorizer", "sep", "decimal", "quote", "header", "skip")
    first, files = matrices[0], [file for matrix in matrices for file in (matrix.path, *matrix.side_files)]
    if not any(matrix.shape[0] for matrix in matrices):
        raise DataError(f"No rows in {listed(files)}.")
    if any(matrix.sparse != first.sparse for matrix in matrices):
        raise DataError("Some of the files are sparse and some are dense. Read each kind by itself.")
    absent_is_zero = all(matrix.absent_is_zero for matrix in matrices)
    names = [matrix.names or numbered(matrix.shape[1]) for matrix in matrices]
    columns = list(options.columns or dict.fromkeys(name for some in names for name in some))

    labels = [_label(matrix, options, len(matrices)) for matrix in matrices]
    if any(labels) and not all(labels):
        raise DataError(f"{matrices[labels.index(None)].path} has no labels, and other files have.")
    label_types = []
    for matrix, label in zip(matrices, labels, strict=True):
        if label is not None:
            files.append(label.path)
            label_types.append(_cells.label_type(_loaded(matrix, label), asked=options.label_type))
    kept = [
        {name: _kept(matrix, label, name, options) for name in options.keep}
        for matrix, label in zip(matrices, labels, strict=True)
    ]
    kept_types = {}
    for name in options.keep:
        dtypes = {_loaded(matrix, some[name]).dtype for matrix, some in zip(matrices, kept, strict=True)}
        kept_types[name] = dtypes.pop() if len(dtypes) == 1 else pl.String()

    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    if dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    label_type, strict = _cells.common_label_type(label_types), options.missing == "error"
    parts = []
    for matrix, own, label, some in zip(matrices, names, labels, kept, strict=True):
        picks = None if own == columns else positions(pl.Series(columns), pl.Series(own))
        if picks is not None and picks.min() < 0 and not absent_is_zero:
            if options.columns:
                raise no_such_column(matrix.path, columns[picks.argmin()], own)
            raise DataError(f"{matrix.path} has {len(own):,} of the {len(columns):,} columns in these files.")
        travelling = tuple((name, values, kept_types[name]) for name, values in some.items())
        parts += [MatrixPart(source, dtype, picks, label, label_type, travelling, strict) for source in matrix.sources]
    roles = {"label": "label"} if any(labels) else {}
    notices = [notice for matrix in matrices for notice in matrix.notices]
    return Plan(parts, files, columns, first.sparse, absent_is_zero, roles, notices, dtype == np.float32)


def _label(matrix: Matrix, options: Options, n_files: int) -> RowValues | None:
    name = options.label
    if name is not None and name in matrix.row_values:
        return matrix.row_values[name]
    if name is None or (name == "label" and matrix.own_label):
        return matrix.row_values.get(matrix.own_label or "")
    path = os.path.abspath(os.path.expanduser(name))
    if not os.path.isfile(path):
        arrays = f", or one of {listed(list(matrix.row_values))}" if matrix.row_values else ""
        raise ParameterError(f"label must be a file with a line for each row of {matrix.path}{arrays}; not {name!r}.")
    if n_files > 1:
        raise ParameterError("A file of labels goes with one matrix, not several.")
    return LinesFile.of(path, options)


def _kept(matrix: Matrix, label: RowValues | None, name: str, options: Options) -> RowValues:
    if label is not None and name in ("label", options.label):
        return label
    if name not in matrix.row_values:
        offered = [*(["label"] if label else []), *matrix.row_values]
        raise ParameterError(f"{matrix.path} has no {name!r} to keep. It has {listed(offered) or 'only numbers'}.")
    return matrix.row_values[name]


def _loaded(matrix: Matrix, values: RowValues) -> pl.Series:
    with reading(values.path):
        loaded = values.load()
    extra = loaded[matrix.shape[0] :]
    if len(loaded) < matrix.shape[0] or (extra.cast(pl.String).str.strip_chars() != "").any():
        raise DataError(f"{values.path} has {len(loaded):,} values for the {matrix.shape[0]:,} rows of {matrix.path}.")
    return loaded
