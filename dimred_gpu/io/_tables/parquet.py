"""Parquet, in runs of row groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from ..._errors import listed
from .. import _limits
from .._files import File
from .._options import FOR_TABLES, Options
from .model import Cells, TableFile, no_rows
from .typed import numbered_rows, typed_file


def open_parquet(file: File, options: Options) -> TableFile:
    options.allow_only("Parquet", *FOR_TABLES)
    with file.open() as stream:
        parquet = _streaming(stream)
        counts = Counter(parquet.schema_arrow.names)
        _limits.check(file, len(counts), _limits.TABLE_COLUMNS, "columns")
        groups = [parquet.metadata.row_group(at) for at in range(parquet.num_row_groups)]
        if not (n_rows := sum(group.num_rows for group in groups)):
            return no_rows(file)
        row_bytes = max(sum(group.total_byte_size for group in groups) // n_rows, 8 * len(counts))
        names = [name for name, count in counts.items() if count == 1]
        sample_rows = min(max(20, 4 * _limits.SAMPLE_BYTES // row_bytes), _limits.SAMPLE_ROWS)
        sample = pa.table(next(filter(len, parquet.iter_batches(sample_rows, columns=names))))
        schema = parquet.schema_arrow

    row_bytes = max(row_bytes, sample.nbytes // len(sample))  # dictionaries make the stored size too small a guide
    batch_rows = max(1, options.batch_bytes // row_bytes)
    sections, start, first_row, rows = [], 0, 0, 0
    for stop, group in enumerate(groups, 1):
        rows += group.num_rows
        if rows * row_bytes >= _limits.PART_BYTES or stop == len(groups):
            sections.append(ParquetSection(file, file.size * rows // n_rows, range(start, stop), first_row, batch_rows))
            start, first_row, rows = stop, first_row + rows, 0
    repeated = [name for name, count in counts.items() if count > 1]
    notices = [f"Left out, as several columns of {file} have the name: {listed(repeated)}."] if repeated else []
    return typed_file(file, sample, sections, schema)._replace(empty=_empty_columns(groups), notices=notices)


@dataclass(frozen=True)
class ParquetSection:
    file: File
    size: int
    row_groups: range
    first_row: int
    batch_rows: int

    def blocks(self, names: Sequence[str], numbers: Sequence[str], skip: int) -> Iterator[Cells]:
        with self.file.open() as stream:
            batches = _streaming(stream).iter_batches(self.batch_rows, list(self.row_groups), list(names))
            yield from islice(numbered_rows(batches, self.file, self.first_row), skip, None)


def _streaming(stream: IO[bytes]) -> pq.ParquetFile:
    """Read page by page, so that a huge row group is never held whole."""
    return pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)


def _empty_columns(groups: list[pq.RowGroupMetaData]) -> set[str]:
    def all_null(group: pq.RowGroupMetaData, column: int) -> bool:
        statistics = group.column(column).statistics
        return not group.num_rows or (statistics is not None and statistics.null_count == group.num_rows)

    columns = range(groups[0].num_columns)
    return {groups[0].column(at).path_in_schema for at in columns if all(all_null(group, at) for group in groups)}
