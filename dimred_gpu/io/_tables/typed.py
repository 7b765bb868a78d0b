"""What the formats that come with Arrow's types have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa

from .. import _limits
from .._files import File
from .._names import made_distinct
from .model import Cells, Section, TableFile, with_nested


def typed_file(file: File, sample: pa.Table, sections: Sequence[Section], schema: pa.Schema) -> TableFile:
    index = []
    with suppress(ValueError):  # a note that another program wrote badly is no reason to refuse the numbers
        index = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
    flat = _named(sample.slice(0, _limits.SAMPLE_ROWS))
    return TableFile(
        file, flat, sections, typed=True, named_only=flat.column_names[sample.num_columns :], index_columns=index
    )


def numbered_rows(batches: Iterable[pa.RecordBatch | pa.Table], file: File, start: int = 0) -> Iterator[Cells]:
    for batch in filter(len, batches):
        # After `pa.table(batch)`, one kept column would hold all the others in memory.
        table = batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch])
        yield Cells(_named(table), partial(_locate, file, start))
        start += len(batch)


def sliced(table: pa.RecordBatch | pa.Table, n_bytes: int) -> Iterator[pa.RecordBatch | pa.Table]:
    """Views of about this size, as they are stored or as float64."""
    step = max(1, n_bytes // max(table.nbytes // max(len(table), 1), 8 * table.num_columns, 1))
    return (table.slice(start, step) for start in range(0, len(table), step))


def joined(batches: Iterable[pa.RecordBatch], share: Callable[[pa.RecordBatch], float]) -> Iterator[pa.Table]:
    """Small batches in runs that make at least half of a full one, of which each is this share."""
    held, total = [], 0.0
    for batch in batches:
        held.append(batch)
        if (total := total + share(batch)) >= 0.5:
            yield pa.Table.from_batches(held)
            held, total = [], 0.0
    if held:
        yield pa.Table.from_batches(held)


def _named(table: pa.Table) -> pa.Table:
    names = table.column_names
    return with_nested(table if len(set(names)) == len(names) else table.rename_columns(made_distinct(names)))


def _locate(file: File, start: int, row: int) -> str:
    return f"{file}, row {start + row + 1}"
