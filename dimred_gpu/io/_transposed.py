"""A delimited file whose observations are its columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ._csv import CsvSource
from ._table import Rows


@dataclass(frozen=True)
class TransposedSource:
    source: CsvSource
    names: tuple[str, ...]
    header_columns: int
    batch_bytes: int

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def size(self) -> int:
        return self.source.size

    def first_rows(self, count: int) -> list[list[str]]:
        return [[cell.strip() for cell in column.to_pylist()] for column in self._whole().columns[:count]]

    def rows(self, names: Sequence[str], skip: int) -> Iterator[Rows]:
        whole = self._whole()
        step = max(1, self.batch_bytes * whole.num_columns // whole.nbytes)
        for start in range(self.header_columns + skip * step, whole.num_columns, step):
            columns = whole.columns[start : start + step]
            cells = pa.concat_arrays([chunk for column in columns for chunk in column.chunks])
            turned = [cells[row :: len(whole)] for row in range(len(whole))]
            yield Rows(pa.table(turned, names=self.names), partial(self._place, start))

    def _whole(self) -> pa.Table:
        return pa.concat_tables(rows.table for rows in self.source.rows((), 0))

    def _place(self, start: int, row: int) -> str:
        return f"{self.path} once transposed, row {start + row + 1}"
