"""Rows with named columns, from any format, as batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from .._data.dataset import Batch
from .._errors import DataError
from .._text.bag_of_words import BagOfWords
from . import _cells
from ._files import reading


class Rows(NamedTuple):
    table: pa.Table
    place: _cells.Place


class Source(Protocol):
    """A stretch of one file."""

    @property
    def path(self) -> str: ...

    @property
    def size(self) -> int: ...

    def rows(self, names: Sequence[str], skip: int) -> Iterator[Rows]:
        """Blocks of one or more rows with at least these columns, less the first `skip` blocks."""


class Table(NamedTuple):
    """A file that has been looked at."""

    path: str
    sample: pa.Table
    complete: bool
    """Whether a column that is empty in the sample is known to be empty throughout."""
    sources: Sequence[Source]
    decimal: str = "."
    encoding: str = "utf-8"
    typed: bool = False
    """Whether strings are text even if they look like numbers."""
    optional_columns: bool = False
    """Whether a column that the file lacks is just missing in every row."""
    notices: Sequence[str] = ()


@dataclass(frozen=True)
class Layout:
    """What each column is for."""

    features: tuple[str, ...]
    presumed_empty: tuple[str, ...]
    label: str | None
    label_type: _cells.LabelType
    text: str | None
    vectorizer: BagOfWords | None
    kept: tuple[tuple[str, pl.DataType], ...]
    float32: bool
    strict: bool


@dataclass(frozen=True)
class TablePart:
    source: Source
    layout: Layout
    decimal: str = "."

    @property
    def size(self) -> int:
        return self.source.size

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        layout = self.layout
        names = [*layout.features, *layout.presumed_empty, layout.label, layout.text, *dict(layout.kept)]
        with reading(self.source.path):
            for rows in self.source.rows([name for name in dict.fromkeys(names) if name is not None], skip):
                yield self._batch(rows)

    def _batch(self, rows: Rows) -> Batch:
        layout = self.layout
        words = y = unlabelled = kept = None
        if layout.text is not None and layout.vectorizer is not None:
            X, words = layout.vectorizer.count_block(series(rows.table, layout.text).cast(pl.String))
        else:
            X = self._numbers(rows)
            self._check_still_empty(rows)
        if layout.label is not None:
            cells, place = series(rows.table, layout.label), _cell_place(rows, [layout.label])
            y, unlabelled = _cells.labels(cells, layout.label_type, self.decimal, place, strict=layout.strict)
        if layout.kept:
            kept = pl.DataFrame([series(rows.table, name).cast(dtype) for name, dtype in layout.kept])
        return Batch(X, y, unlabelled, words, kept)

    def _numbers(self, rows: Rows) -> np.ndarray:
        names = self.layout.features
        X = np.empty((len(rows.table), len(names)), np.float32 if self.layout.float32 else np.float64, order="F")
        for positions, cells in stacked_by_type(rows.table, names):
            place = _cell_place(rows, [names[position] for position in positions])
            values = _cells.numbers(cells, self.decimal, place, len(positions))
            X[:, positions if len(positions) < len(names) else slice(None)] = values.reshape(-1, len(X)).T
        if self.layout.strict and (absent := np.isnan(X)).any():
            row, column = divmod(int(absent.argmax()), len(names))
            raise _cells.missing_cell(_cell_place(rows, [names[column]])(row))
        return X

    def _check_still_empty(self, rows: Rows) -> None:
        for name in self.layout.presumed_empty:
            values, _ = _cells.parse(series(rows.table, name).cast(pl.String), self.decimal)
            if len(filled := np.flatnonzero(~np.isnan(values))):
                raise late_column(rows.place(int(filled[0])), name)


def late_column(place: str, name: str) -> DataError:
    return DataError(
        f"{place}, column {name!r}: a number, in a column that was left out because the start of the "
        "file has none in it. Pass columns, with or without this one."
    )


def series(table: pa.Table, name: str) -> pl.Series:
    return pl.Series(name, table[name])


def stacked_by_type(table: pa.Table, names: Sequence[str]) -> Iterator[tuple[list[int], pl.Series]]:
    """Columns of one type laid end to end, so that a wide table costs no more calls than a narrow one."""
    columns = table.select(list(names)).columns
    groups: dict[pa.DataType, list[int]] = {}
    for position, column in enumerate(columns):
        groups.setdefault(column.type, []).append(position)
    for positions in groups.values():
        cells = pl.Series(pa.concat_arrays([chunk for at in positions for chunk in columns[at].chunks]))
        yield positions, cells if is_number(cells.dtype) else cells.cast(pl.String)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def _cell_place(rows: Rows, names: Sequence[str]) -> _cells.Place:
    def place(cell: int) -> str:
        column, row = divmod(cell, len(rows.table))
        return f"{rows.place(row)}, column {names[column]!r}"

    return place
