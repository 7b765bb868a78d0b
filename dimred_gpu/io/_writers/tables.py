"""Parquet, CSV, TSV and JSONL: the kept columns, the label, then the features."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..._errors import DataError, Option, ParameterError
from .._limits import TABLE_COLUMNS
from .cells import as_lines, is_plain_number, joined_by_row, numbers_as_text, output_text, side_by_side, unwrapped
from .rows import OutputRows, Writing, Written, in_blocks

_NUMBER = r"^\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*$"
_FORMULA = r"^\s*(=|[-+@]\s*\S)"
_FOOTER_BYTES = 1000  # held until the file closes, for each column of each row group
_TEXT_BLOCK_BYTES = 1 << 22
_TOO_WIDE = "Write .npz or .svm, or keep fewer columns with 'dimred merge MODEL -k K'."


def _header(
    batches: Iterator[OutputRows], writing: Writing, packed: bool
) -> tuple[list[str], list[str], Iterator[OutputRows]]:
    """The names of the carried columns, those of the features or of their one column, and all the rows."""
    first = next(batches)
    carried, names = list(first.carried), [str(writing.vector)] if packed else writing.names
    if (width := len(carried) + len(names)) > TABLE_COLUMNS:
        raise ParameterError(f"A table takes up to {TABLE_COLUMNS:,} columns, not {width:,}. {_TOO_WIDE}")
    writing.notify_if_mostly_zeros()
    return carried, writing.apart_from(carried, names), chain([first], batches)


def write_parquet(stream: IO[bytes], batches: Iterator[OutputRows], writing: Writing) -> Written:
    packed = writing.vector is not None
    carried, names, batches = _header(batches, writing, packed)
    width = len(carried) + len(names)
    blocks = in_blocks(batches, min(writing.memory // 8, max(2**24, 2**15 * width), 2**30))
    tables = (pa.table(_arrow_columns(rows, packed), [*carried, *names]) for rows in blocks)
    table = next(tables)
    # The digits of vectors do not compress, and trying would take most of the time.
    options = {"use_dictionary": carried, "write_statistics": carried, "compression": dict.fromkeys(carried, "zstd")}
    with pq.ParquetWriter(stream, table.schema, **(options if packed else {"compression": "zstd"})) as writer:
        writer.write_table(table)
        for number, table in enumerate(tables, 1):
            if number * width * _FOOTER_BYTES > writing.memory // 2:
                problem = f"So many rows of {width:,} columns need more "
                raise ParameterError(problem, Option("max_memory"), f" as Parquet. {_TOO_WIDE}")
            try:
                table = table.cast(writer.schema)
            except pa.ArrowInvalid:
                problem = "The label has whole numbers and fractions. Write it with "
                raise DataError(problem, Option("label_type", "number"), ".") from None
            writer.write_table(table)
    return Written(carried)


def _arrow_columns(rows: OutputRows, packed: bool) -> list[pa.Array]:
    carried = [
        output_text(cells, name) if pa.types.is_interval(cells.type) else cells for name, cells in rows.carried.items()
    ]
    incomplete = rows.incomplete
    if not packed:
        return [*carried, *(pa.array(values, from_pandas=incomplete.any()) for values in rows.dense("F").T)]
    nulls = pa.array(incomplete) if incomplete.any() else None
    return [*carried, pa.FixedSizeListArray.from_arrays(rows.dense().ravel(), rows.X.shape[1], mask=nulls)]


def _write_delimited(separator: str, stream: IO[bytes], batches: Iterator[OutputRows], writing: Writing) -> Written:
    carried, names, batches = _header(batches, writing, packed=False)
    header = [*carried, *names]
    if all(re.match(_NUMBER, name) for name in header):  # such a header would be read as a row
        header = [f"column_{name}" for name in header]
    stream.write((separator.join(_as_cells(pa.array(header), separator).to_pylist()) + "\n").encode())
    for rows in in_blocks(batches, min(writing.memory // 64, _TEXT_BLOCK_BYTES)):
        columns = [_as_cells(output_text(cells, name), separator) for name, cells in rows.carried.items()]
        if names:
            columns.append(joined_by_row(numbers_as_text(rows.dense()), _row_starts(rows), separator))
        # Readers skip a row with nothing in it, which would shift all later ones.
        lines, nothing = side_by_side(*columns, separator=separator), separator * (len(header) - 1)
        stream.write(as_lines(pc.if_else(pc.equal(lines, nothing), nothing + "NaN", lines)))
    return Written(carried)


write_csv = partial(_write_delimited, ",")
write_tsv = partial(_write_delimited, "\t")


def _as_cells(texts: pa.Array, separator: str) -> pa.Array:
    """Quoted where they must be. A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    texts = texts.fill_null("")
    is_formula = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    texts = pc.if_else(is_formula, side_by_side("'", texts), texts)
    quoted = side_by_side('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(texts, f'["\r\n{separator}]'), quoted, texts)


def _row_starts(rows: OutputRows) -> np.ndarray:
    return np.arange(rows.length + 1) * rows.X.shape[1]


def write_jsonl(stream: IO[bytes], batches: Iterator[OutputRows], writing: Writing) -> Written:
    packed = writing.vector is not None
    carried, names, batches = _header(batches, writing, packed)
    keys = pa.array([f"{_json(name)}:" for name in names], pa.string())
    for rows in in_blocks(batches, min(writing.memory // 128, _TEXT_BLOCK_BYTES)):
        members = [side_by_side(f"{_json(name)}:", _as_json(cells, name)) for name, cells in rows.carried.items()]
        values = numbers_as_text(rows.dense(), missing="null")
        if packed:
            vectors = side_by_side("[", joined_by_row(values, _row_starts(rows), ","), "]")
            members.append(side_by_side(keys[0], pc.if_else(rows.incomplete, "null", vectors)))
        elif names:
            pairs = side_by_side(keys.take(np.tile(np.arange(len(keys)), rows.length)), values)
            members.append(joined_by_row(pairs, _row_starts(rows), ","))
        stream.write(as_lines(side_by_side("{", side_by_side(*members, separator=","), "}")))
    return Written(carried)


_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=str).encode


def _as_json(cells: pa.ChunkedArray, name: str) -> pa.Array:
    cells = unwrapped(cells)
    if pa.types.is_floating(cells.type):
        numbers = cells.to_numpy()
        return numbers_as_text(np.where(np.isfinite(numbers), numbers, np.nan), missing="null")
    if is_plain_number(cells.type):
        return output_text(cells, name).fill_null("null")
    values = cells if pa.types.is_nested(cells.type) and "binary" not in str(cells.type) else output_text(cells, name)
    try:
        return pa.array(list(map(_json, values.to_pylist())), pa.string())
    except ValueError:
        raise DataError(f"Column {name!r} holds a number that JSON lacks, such as NaN. Write .parquet.") from None
