"""Parquet, in runs of row groups."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from ..._errors import listed
from .. import _limits
from .._files import File
from .._options import FOR_TABLES, Options
from .model import Cells, TableFile, no_rows
from .typed import joined, numbered_rows, typed_file

_PAGE_BYTES = 1 << 20
_MOST_BANDS = 200  # each is an open file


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
        bands = _bands(names, max(groups, key=lambda group: group.num_rows), options.max_memory)
        firsts = [next(filter(len, parquet.iter_batches(sample_rows, columns=band))) for band in bands]
        sample = pa.table(_side_by_side([first[: min(map(len, firsts))] for first in firsts]))
        schema = parquet.schema_arrow

    row_bytes = max(row_bytes, sample.nbytes // len(sample))  # dictionaries make the stored size too small a guide
    batch_rows = max(1, options.batch_bytes // row_bytes)
    sections, start, first_row, rows = [], 0, 0, 0
    for stop, group in enumerate(groups, 1):
        rows += group.num_rows
        if rows * row_bytes >= _limits.part_bytes(row_bytes, options.max_memory) or stop == len(groups):
            size = file.size * rows // n_rows
            sections.append(ParquetSection(file, size, range(start, stop), first_row, batch_rows, options.max_memory))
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
    max_memory: int | None

    def blocks(self, names: Sequence[str], numbers: Sequence[str], skip: int) -> Iterator[Cells]:
        with self.file.open() as stream:
            parquet = _streaming(stream)
            batches = (batch for group in self.row_groups for batch in self._batches(parquet, group, list(names)))
            tables = joined(batches, lambda batch: len(batch) / self.batch_rows)
            yield from islice(numbered_rows(tables, self.file, self.first_row), skip, None)

    def _batches(self, parquet: pq.ParquetFile, group: int, names: list[str]) -> Iterator[pa.RecordBatch]:
        """If the columns cannot all be open at once, bands of them wait on disk."""
        bands = _bands(names, parquet.metadata.row_group(group), self.max_memory)
        if len(bands) == 1:
            yield from parquet.iter_batches(self.batch_rows, [group], names)
            return
        with ExitStack() as stack:
            spilled = []
            for band in bands:
                spilled.append(scratch := stack.enter_context(TemporaryFile(prefix="dimred-")))
                for batch in parquet.iter_batches(self.batch_rows, [group], band):
                    pickle.dump(batch, scratch)
                scratch.seek(0)
            while spilled[0].peek(1):  # type: ignore[attr-defined]
                yield _side_by_side([pickle.load(scratch) for scratch in spilled])


def _bands(names: list[str], group: pq.RowGroupMetaData, max_memory: int | None) -> list[list[str]]:
    """Runs of columns that can be read together. An open one holds a page and a dictionary, in about three copies."""
    held = 3 * len(names) * min(group.total_byte_size // group.num_columns, _PAGE_BYTES)
    count = 1 if max_memory is None else min(_MOST_BANDS, 1 + 6 * held // max_memory)
    width = max(1, -(-len(names) // count))
    return [names[start : start + width] for start in range(0, len(names), width)] or [[]]


def _side_by_side(pieces: list[pa.RecordBatch]) -> pa.RecordBatch:
    if len(pieces) == 1:
        return pieces[0]
    fields = [field for piece in pieces for field in piece.schema]
    return pa.record_batch([column for piece in pieces for column in piece.columns], pa.schema(fields))


def _streaming(stream: IO[bytes]) -> pq.ParquetFile:
    """Read page by page, so that a huge row group is never held whole."""
    return pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)


def _empty_columns(groups: list[pq.RowGroupMetaData]) -> set[str]:
    def all_null(group: pq.RowGroupMetaData, column: int) -> bool:
        statistics = group.column(column).statistics
        return not group.num_rows or (statistics is not None and statistics.null_count == group.num_rows)

    columns = range(groups[0].num_columns)
    return {groups[0].column(at).path_in_schema for at in columns if all(all_null(group, at) for group in groups)}
