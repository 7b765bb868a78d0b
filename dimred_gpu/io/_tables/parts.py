"""Rows with named columns, from any format, as batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from ..._data import vectors
from ..._data.batches import Batch
from ..._errors import DataError, Message, Option
from .._cells import (
    Locate,
    Notation,
    as_text,
    check_numbers,
    is_text,
    missing_cell,
    parse,
    stacked_by_type,
    unpacked,
    written_vectors,
)
from .._files import File, reading
from .._labels import LabelType, labels
from .categories import fill_indicators
from .model import Cells, Section

_EXCLUDE = (" If the column is no feature, name it in ", Option("exclude"), ".")


@dataclass(frozen=True)
class ColumnUses:
    """What each column is for."""

    inputs: tuple[str, ...] = ()
    """The columns that make the features, in order."""
    widths: Mapping[str, int] = field(default_factory=dict)
    """For the inputs that hold vectors."""
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    presumed_empty: tuple[str, ...] = ()
    text: str | None = None
    labels: tuple[str, ...] = ()
    label_type: LabelType = "text"
    groups: str | None = None
    group_type: LabelType = "text"
    kept: Mapping[str, pa.DataType] = field(default_factory=dict)
    float32: bool = False
    strict: bool = False
    batch_bytes: int = 0

    @property
    def scalars(self) -> list[str]:
        return [name for name in self.inputs if name not in self.widths and name not in self.categories]

    @property
    def as_written(self) -> list[str]:
        """The columns that are needed as more than numbers."""
        names = [*self.widths, *self.categories, *self.presumed_empty, self.text, *self.labels, self.groups, *self.kept]
        return [name for name in dict.fromkeys(names) if name is not None]

    def features_of(self, name: str) -> list[str]:
        if name in self.widths:
            return [f"{name}[{position}]" for position in range(self.widths[name])]
        return [f"{name}={value}" for value in self.categories[name]] if name in self.categories else [name]


@dataclass(frozen=True)
class TablePart:
    file: File
    section: Section
    uses: ColumnUses
    notation: Notation
    spellings: Mapping[str, str]
    """The file's own names for the columns that it has in another letter case than earlier files."""
    constants: Mapping[str, str | None]
    """Columns that come from the file's path."""
    advice: Message

    @property
    def size(self) -> int:
        return self.section.size

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        uses, as_written = self.uses, self.uses.as_written
        numbers = [name for name in uses.scalars if name not in as_written]
        with reading(self.file):
            if uses.categories:
                blocks = (some for cells in self.blocks(as_written, numbers) for some in self._shorter(cells))
                yield from map(self._batch, islice(blocks, skip, None))
            else:
                yield from map(self._batch, self.blocks(as_written, numbers, skip))

    def blocks(self, as_written: Sequence[str], numbers: Sequence[str] = (), skip: int = 0) -> Iterator[Cells]:
        def own(names: Sequence[str]) -> list[str]:
            return [self.spellings.get(name, name) for name in names if name not in self.constants]

        for cells in self.section.blocks(own([*numbers, *as_written]), own(numbers), skip):
            table = cells.table
            if self.spellings:
                common = {own: name for name, own in self.spellings.items()}
                table = table.rename_columns([common.get(name, name) for name in table.column_names])
            for name in self.constants.keys() & {*numbers, *as_written}:
                table = table.append_column(name, pa.repeat(pa.scalar(self.constants[name], pa.string()), len(table)))
            yield cells._replace(table=table)

    def _shorter(self, cells: Cells) -> Iterator[Cells]:
        """One short cell of a category becomes many floats."""
        step = max(1, self.uses.batch_bytes // (1 + 2 * sum(map(len, self.uses.categories.values()))))
        for start in range(0, len(cells.table), step):
            yield Cells(cells.table.slice(start, step), partial(lambda start, row: cells.locate(start + row), start))

    def _batch(self, cells: Cells) -> Batch:
        uses, table = self.uses, cells.table
        if uses.text is not None:
            X = as_text(table[uses.text])
        else:
            X = self._features(cells)
            self._check_still_empty(cells)
        y, unlabelled = self._labels(cells)
        kept = {name: _converted(table[name], kind) for name, kind in uses.kept.items()}
        groups, file = self._groups(cells), self.file.name if self.file.path else None
        return Batch(X, y, unlabelled, None, pa.table(kept) if kept else None, groups=groups, file=file)

    def _features(self, cells: Cells) -> np.ndarray:
        uses = self.uses
        dtype = np.float32 if uses.float32 else np.float64
        if len(uses.inputs) == 1 and uses.widths:
            return self._vectors(cells, uses.inputs[0]).astype(dtype, copy=False)
        numbers = self._numbers(cells, uses.scalars, dtype)
        if not (uses.widths or uses.categories):
            return numbers
        widths = [uses.widths.get(name) or len(uses.categories.get(name, [name])) for name in uses.inputs]
        X, scalars = np.empty((len(cells.table), sum(widths)), dtype, order="F"), iter(numbers.T)
        for name, out in zip(uses.inputs, np.split(X, np.cumsum(widths)[:-1], axis=1), strict=True):
            if name in uses.categories:
                column, locate = cells.table[name], _in_columns(cells, [name])
                fill_indicators(out, column, uses.categories[name], self.notation, locate, strict=uses.strict)
            else:
                out[:] = self._vectors(cells, name) if name in uses.widths else next(scalars)[:, None]
        return X

    def _numbers(self, cells: Cells, names: list[str], dtype: type) -> np.ndarray:
        X: np.ndarray = np.empty((len(cells.table), len(names)), dtype, order="F")
        for positions, stacked in stacked_by_type(cells.table, names):
            values, bad = parse(stacked, self.notation, flags=True)
            locate = _in_columns(cells, [names[position] for position in positions])
            check_numbers(stacked, values, bad, locate, width=len(positions), advice=self.advice, last_resort=_EXCLUDE)
            X[:, positions if len(positions) < len(names) else slice(None)] = values.reshape(-1, len(X)).T
        if self.uses.strict and (absent := np.isnan(X)).any():
            row, column = divmod(int(absent.argmax()), len(names))
            raise missing_cell(_in_columns(cells, [names[column]])(row))
        return X

    def _vectors(self, cells: Cells, name: str) -> np.ndarray:
        column, locate, width = cells.table[name], _in_columns(cells, [name]), self.uses.widths[name]
        column = written_vectors(column, locate) if is_text(unpacked(column).type) else column
        X = self.notation.without_marks(vectors.matrix_of(column, width, locate))
        if not np.isfinite(X).all():
            if (infinite := np.isinf(X).any(axis=1)).any():
                raise DataError(f"{locate(int(infinite.argmax()))}: the vector holds an infinity.")
            if self.uses.strict:
                raise missing_cell(locate(int(np.isnan(X).any(axis=1).argmax())))
        return X

    def _labels(self, cells: Cells) -> tuple[np.ndarray | None, np.ndarray | None]:
        read = partial(labels, kind=self.uses.label_type, strict=self.uses.strict, notation=self.notation)
        found = [read(cells.table[name], locate=_in_columns(cells, [name])) for name in self.uses.labels]
        if len(found) < 2:
            return found[0] if found else (None, None)
        absent = [mask for _, mask in found if mask is not None]
        targets = [y if mask is None else np.where(mask, np.nan, y) for y, mask in found]  # a row may have some
        return np.column_stack(targets), np.any(absent, axis=0) if absent else None

    def _groups(self, cells: Cells) -> np.ndarray | None:
        if (name := self.uses.groups) is None:
            return None
        locate = _in_columns(cells, [name])
        groups, absent = labels(cells.table[name], self.uses.group_type, locate, strict=False, notation=self.notation)
        if absent is not None:
            raise DataError(f"{locate(int(absent.argmax()))}: the group is missing. Give every row one.")
        return groups

    def _check_still_empty(self, cells: Cells) -> None:
        for name in self.uses.presumed_empty:
            if len(filled := np.flatnonzero(~np.isnan(parse(cells.table[name], self.notation)[0]))):
                raise late_column(cells.locate(int(filled[0])), name)


def late_column(where: str, name: str) -> DataError:
    return DataError(
        f"{where}, column {name!r}: a number, in a column that was left out because the start of the file has none. ",
        ("Name the features with ", Option("columns"), ", or leave this one out with ", Option("exclude", name), "."),
    )


def _converted(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    return cells if cells.type == kind else (cells if cells.type == pa.null() else as_text(cells)).cast(kind)


def _in_columns(cells: Cells, names: Sequence[str]) -> Locate:
    """For these columns laid end to end."""

    def locate(cell: int) -> str:
        column, row = divmod(cell, len(cells.table))
        return f"{cells.locate(row)}, column {names[column]!r}"

    return locate
