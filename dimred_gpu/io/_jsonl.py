"""JSON Lines: one object a line."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import polars as pl
from polars.exceptions import PolarsError

from .._errors import DataError
from ._lines import Chunk, Span
from ._options import Options
from ._table import Rows, Table, late_column


def open_jsonl(path: str, options: Options) -> Table:
    options.refuse("JSON Lines", "sep", "decimal", "quote", "header", "transpose")
    span = Span.of(path, options)
    head, complete = span.head()
    records = [record for _, record in _records(head)]
    names = tuple(dict.fromkeys(name for record in records for name in record))
    takes_every_number = options.text is None and options.columns is None
    sources = [JsonSource(part, names if takes_every_number else None) for part in span.split() if records]
    sample = _strings(records, names).to_arrow()
    return Table(path, sample, complete, sources, encoding=span.encoding, optional_columns=True)


@dataclass(frozen=True)
class JsonSource:
    span: Span
    sampled_keys: tuple[str, ...] | None
    """Given when a number under any other key would be lost."""

    @property
    def path(self) -> str:
        return self.span.path

    @property
    def size(self) -> int:
        return self.span.size

    def rows(self, names: Sequence[str], skip: int) -> Iterator[Rows]:
        for chunk in islice((chunk for chunk in self.span.chunks() if not chunk.data.isspace()), skip, None):
            if self.sampled_keys is not None:
                _check_no_new_numbers(chunk, {*self.sampled_keys, *names})
            try:
                frame = pl.read_ndjson(chunk.data, schema=dict.fromkeys(names, pl.String))
            except PolarsError:
                # Python's parser names the line at fault, and takes the NaN that Python writes.
                frame = _strings([record for _, record in _records(chunk)], names)
            yield Rows(frame.to_arrow(), partial(_place, chunk))


def _check_no_new_numbers(chunk: Chunk, known: set[str]) -> None:
    try:
        schema = pl.scan_ndjson(chunk.data, infer_schema_length=None).collect_schema()
        if not any(dtype.is_numeric() and name not in known for name, dtype in schema.items()):
            return
    except PolarsError:
        pass
    for offset, record in _records(chunk):
        for name in record.keys() - known:
            if type(record[name]) in (int, float):
                raise late_column(chunk.place(offset), name)


def _records(chunk: Chunk) -> Iterator[tuple[int, dict[str, Any]]]:
    for offset, line in chunk.records():
        if line.isspace():
            continue
        try:
            record = json.loads(line.decode(), strict=False)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise DataError(
                f"{chunk.place(offset)}: {line.decode().strip()!r:.60} is not one whole JSON object. "
                "The file is truncated, or is not JSON Lines, which has an object on each line."
            )
        yield offset, record


def _strings(records: list[dict[str, Any]], names: Sequence[str]) -> pl.DataFrame:
    columns = {name: [_string(record.get(name)) for record in records] for name in names}
    return pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String))


def _string(value: Any) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # an escape may be half of a surrogate pair
    return None if value is None else json.dumps(value)


def _place(chunk: Chunk, row: int) -> str:
    offsets = (offset for offset, line in chunk.records() if not line.isspace())
    return chunk.place(next(islice(offsets, row, None), 0))
