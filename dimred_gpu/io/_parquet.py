"""Parquet, in runs of row groups."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from .._errors import DataError
from . import _limits
from ._files import open_bytes
from ._options import Options
from ._table import Rows, Table


def open_parquet(path: str, options: Options) -> Table:
    options.refuse("Parquet", "sep", "decimal", "quote", "encoding", "skip", "header", "transpose")
    with open_bytes(path) as stream:
        file = _streaming(stream)
        names = file.schema_arrow.names
        _limits.check(path, len(names), _limits.TABLE_COLUMNS, "columns")
        if len(set(names)) < len(names):
            raise DataError(f"{path} has two columns of one name.")
        first = next(file.iter_batches(max(1, min(256, 100_000 // max(len(names), 1)))), None)
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
    if first is None or not len(first):
        return Table(path, pa.table({}), True, [])

    stored = sum(group.total_byte_size for group in groups)
    n_rows = sum(group.num_rows for group in groups)
    # Dictionary encoding makes the stored size too small a guide, so the sample has a say.
    row_bytes = max(stored // n_rows, first.nbytes // len(first), 8 * len(names))
    sources, start, first_row = [], 0, 0
    rows = 0
    for stop, group in enumerate(groups, 1):
        rows += group.num_rows
        if rows * row_bytes >= _limits.PART_BYTES or stop == len(groups):
            size = os.path.getsize(path) * rows // n_rows
            batch_rows = max(1, options.batch_bytes // row_bytes)
            sources.append(ParquetSource(path, size, range(start, stop), first_row, batch_rows))
            start, first_row, rows = stop, first_row + rows, 0

    empty = _empty_columns(groups)
    columns = {name: pa.nulls(len(first)) if name in empty else first[name] for name in names}
    return Table(path, pa.table(columns), True, sources, typed=True)


@dataclass(frozen=True)
class ParquetSource:
    path: str
    size: int
    row_groups: range
    first_row: int
    batch_rows: int

    def rows(self, names: Sequence[str], skip: int) -> Iterator[Rows]:
        with open_bytes(self.path) as stream:
            batches = _streaming(stream).iter_batches(self.batch_rows, list(self.row_groups), list(names))
            start = self.first_row
            for number, batch in enumerate(filter(len, batches)):
                if number >= skip:
                    yield Rows(pa.Table.from_batches([batch]), partial(self._place, start))
                start += len(batch)

    def _place(self, start: int, row: int) -> str:
        return f"{self.path}, row {start + row + 1}"


def _streaming(stream: object) -> pq.ParquetFile:
    """Read page by page, so that a huge row group is never held whole."""
    return pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)


def _empty_columns(groups: list[pq.RowGroupMetaData]) -> set[str]:
    def all_null(group: pq.RowGroupMetaData, column: int) -> bool:
        statistics = group.column(column).statistics
        return not group.num_rows or (statistics is not None and statistics.null_count == group.num_rows)

    columns = range(groups[0].num_columns)
    return {groups[0].column(at).path_in_schema for at in columns if all(all_null(group, at) for group in groups)}
