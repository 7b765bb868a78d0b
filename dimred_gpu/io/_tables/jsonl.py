"""JSON Lines: one object a line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.json

from ..._errors import DataError
from .._cells import is_number
from .._files import File
from .._lines import Chunk, Span
from .._options import FOR_TABLES, Options
from .model import Cells, TableFile, with_nested
from .parts import late_column

_VECTOR = pa.list_(pa.float64())
_TYPES = {(): pa.string(), (str,): pa.string(), (int,): pa.int64(), (bool,): pa.bool_(), (float,): pa.float64()}
_DEEPEST = 8


class _Key(NamedTuple):
    path: tuple[str, ...]
    kind: pa.DataType | None
    """What the sample holds there; None for a mixture, which only Python's parser takes."""


def open_jsonl(file: File, options: Options) -> TableFile:
    options.allow_only("JSON Lines", *FOR_TABLES, "encoding", "skip")
    span = Span.of(file, options)
    head, complete = span.head()
    found: dict[tuple[str, ...], list[object]] = {}
    for _, record in _records(head):
        _collect(record, (), found)
    keys = {".".join(path): _Key(path, _kind(found[path])) for path in sorted(found, key=lambda path: len(path) > 1)}
    takes_every_number = options.text is None and options.columns is None
    sections = [JsonSection(part, keys, takes_every_number) for part in span.split() if keys]
    nested = [name for name, key in keys.items() if len(key.path) > 1]
    sample = _table(head, keys, lenient=True)
    return TableFile(file, sample, sections, complete, optional_columns=True, named_only=nested)


def _collect(record: dict[str, object], path: tuple[str, ...], found: dict[tuple[str, ...], list[object]]) -> None:
    for name, value in record.items():
        found.setdefault((*path, name), []).extend([] if value is None else [value])
        if isinstance(value, dict) and len(path) < _DEEPEST:
            _collect(value, (*path, name), found)


def _kind(values: list[object]) -> pa.DataType | None:
    if 2 * sum(map(_is_vector, values)) >= len(values) and any(_is_vector(value) and value for value in values):
        return _VECTOR
    kinds = set(map(type, values))
    return _TYPES.get(tuple(kinds - {int} if float in kinds else kinds))


def _is_vector(value: object) -> bool:
    return isinstance(value, list) and {*map(type, value)} <= {float, int, type(None)}


@dataclass(frozen=True)
class JsonSection:
    span: Span
    keys: Mapping[str, _Key]
    takes_every_number: bool
    """If so, a number under a key that the sample lacks would be lost."""

    @property
    def size(self) -> int:
        return self.span.size

    def blocks(self, names: Sequence[str], numbers: Sequence[str], skip: int) -> Iterator[Cells]:
        keys = {name: self.keys.get(name, _Key((name,), pa.string())) for name in names}
        for name in numbers:
            if keys[name].kind == "int64":  # fractions may come later
                keys[name] = keys[name]._replace(kind=pa.float64())
        for chunk in islice((chunk for chunk in self.span.chunks() if not chunk.data.isspace()), skip, None):
            table = self._parse(chunk, keys)
            if table is None:  # Python's parser names the line at fault, and takes mixed types and NaN
                table = _table(chunk, keys)
                self._check_no_new_numbers(chunk, keys)
            yield Cells(table, partial(_locate, chunk))

    def _parse(self, chunk: Chunk, keys: Mapping[str, _Key]) -> pa.Table | None:
        if any(key.kind is None for key in keys.values()):
            return None
        data, others = chunk.data, "infer" if self.takes_every_number else "ignore"
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            table = pyarrow.json.read_json(
                pa.py_buffer(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(pa.schema(_fields(list(keys.values()))), unexpected_field_behavior=others),
            )
            new = (field for field in table.schema if field.name not in self.keys and field.name not in keys)
            lines = data.count(b"\n") + (not data.endswith(b"\n"))
            one_a_line = len(table) == lines or len(table) == len(re.findall(rb"(?m)^[ \t]*\S", data))
            if one_a_line and not any(is_number(field.type) for field in new):
                return with_nested(table)
        return None

    def _check_no_new_numbers(self, chunk: Chunk, keys: Mapping[str, _Key]) -> None:
        for offset, record in _records(chunk) if self.takes_every_number else ():
            for name, value in record.items():
                if type(value) in (int, float) and name not in self.keys and name not in keys:
                    raise late_column(chunk.locate(offset), name)


def _fields(keys: list[_Key]) -> list[pa.Field]:
    inner: dict[str, list[_Key]] = {}
    for key in keys:
        if len(key.path) > 1:
            inner.setdefault(key.path[0], []).append(key._replace(path=key.path[1:]))
    leaves = [pa.field(key.path[0], key.kind) for key in keys if len(key.path) == 1]
    return leaves + [pa.field(name, pa.struct(_fields(some))) for name, some in inner.items()]


def _records(chunk: Chunk) -> Iterator[tuple[int, dict[str, object]]]:
    for offset, line in chunk.records():
        if line.isspace():
            continue
        try:
            record = json.loads(line.decode(), strict=False)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise DataError(
                f"{chunk.locate(offset)}: {line.decode().strip()!r:.60} is not one whole JSON object. "
                "The file is truncated, or is not JSON Lines, which has an object on each line. "
                "To convert one JSON array of objects: jq -c '.[]' FILE > FILE.jsonl"
            )
        yield offset, record


def _table(chunk: Chunk, keys: Mapping[str, _Key], *, lenient: bool = False) -> pa.Table:
    """Vectors as lists, and all else as strings."""
    records, columns = [record for _, record in _records(chunk)], {}
    for name, key in keys.items():
        values: list[object] = list(records)
        for step in key.path:
            values = [value.get(step) if isinstance(value, dict) else None for value in values]
        if key.kind != _VECTOR:
            columns[name] = pa.array(map(_string, values), pa.string())
            continue
        for row, value in enumerate(values):
            if not (lenient or value is None or _is_vector(value)):
                raise DataError(f"{_locate(chunk, row)}, column {name!r}: {value!r:.60} is not a list of numbers.")
        columns[name] = pa.array([_floats(value) if _is_vector(value) else None for value in values], _VECTOR)
    return pa.table(columns)


def _floats(vector: object) -> list[float | None]:
    return [None if entry is None else float(entry) for entry in vector]  # type: ignore[attr-defined]


def _string(value: object) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # an escape may be half of a surrogate pair
    return None if value is None else json.dumps(value)


def _locate(chunk: Chunk, row: int) -> str:
    offsets = (offset for offset, line in chunk.records() if not line.isspace())
    return chunk.locate(next(islice(offsets, row, None), 0))
