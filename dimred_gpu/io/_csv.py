"""Parsing delimited text whose dialect is known."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv

from .._errors import DataError
from ._lines import Chunk, Span
from ._table import Rows, series

_FILLER = " \t\r\n,;\"'"  # spreadsheets save an empty row as some of these
_TOTAL = re.compile(r"(?i)\s*(grand )?totals?:?\s*")


@dataclass(frozen=True)
class CsvSource:
    span: Span
    sep: str
    names: tuple[str, ...]
    refuse_totals: bool = False
    numbers: tuple[str, ...] = ()
    """Columns to try as floats first, which is twice as fast as by way of strings."""

    @property
    def path(self) -> str:
        return self.span.path

    @property
    def size(self) -> int:
        return self.span.size

    def rows(self, names: Sequence[str], skip: int) -> Iterator[Rows]:
        for chunk in islice((chunk for chunk in self.span.chunks() if not self.is_blank(chunk.data)), skip, None):
            yield Rows(self.parse(chunk), partial(self._place, chunk))

    def is_blank(self, data: bytes) -> bool:
        filler = _FILLER + self.sep if len(self.names) > 1 else " \r\n" if self.sep == " " else "\r\n"
        return re.search(f"[^{re.escape(filler)}]".encode(), data) is None

    def parse(self, chunk: Chunk) -> pa.Table:
        """Without the empty rows. If anything in `numbers` is unusual, every cell is a string."""
        data, quoting, ragged = chunk.data, self.span.quoting, []
        if self.sep == " ":
            data = re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", data)

        def on_ragged(row: csv.InvalidRow) -> str:
            if self.is_blank(row.text.encode()):
                return "skip"
            ragged.append(row)
            return "error"

        # Blocks that stay in cache are quicker. A row longer than one fails, and is read as strings.
        block_size = max(2**20, 1024 * len(self.names)) if self.numbers else len(data) + 1
        types = dict.fromkeys(self.names, pa.string()) | dict.fromkeys(self.numbers, pa.float64())
        try:
            table = csv.read_csv(
                pa.py_buffer(data or b"\n"),
                csv.ReadOptions(column_names=self.names, use_threads=False, block_size=block_size),
                csv.ParseOptions(
                    delimiter=self.sep,
                    quote_char=quoting.mark if quoting else False,
                    newlines_in_values=quoting is not None,
                    invalid_row_handler=on_ragged,
                ),
                csv.ConvertOptions(column_types=types, null_values=["", "?", "NA"], check_utf8=False),
            )
        except pa.ArrowInvalid:
            if self.numbers:
                return replace(self, numbers=()).parse(chunk)
            if not ragged:
                raise
            raise self._ragged(chunk, ragged[0]) from None
        if not self.numbers:
            table = self._without_empty_rows(table)
        elif self._has_row_without_numbers(table):
            return replace(self, numbers=()).parse(chunk)
        if self.refuse_totals and len(table) > 1:
            self._check_last_row(chunk, table)
        return table

    def _has_row_without_numbers(self, table: pa.Table) -> bool:
        if not all(table[name].null_count for name in self.numbers):
            return False
        return bool(np.logical_and.reduce([table[name].is_null().to_numpy() for name in self.numbers]).any())

    def _without_empty_rows(self, table: pa.Table) -> pa.Table:
        empty = np.full(len(table), len(self.names) > 1)
        for name in self.names:
            if not empty.any():
                return table
            empty &= (series(table, name).str.strip_chars(_FILLER + self.sep) == "").to_numpy()
        return table.filter(pl.Series(~empty).to_arrow())

    def _check_last_row(self, chunk: Chunk, table: pa.Table) -> None:
        for name in self.names[:2]:
            last = table[name][-1].as_py()
            if isinstance(last, str) and _TOTAL.fullmatch(last) and (series(table, name) == last).sum() == 1:
                raise DataError(
                    f"{self._place(chunk, len(table) - 1)}: this is a row of totals, not an observation. "
                    f"Delete it, or rename {last!r} if it is one."
                )

    def _place(self, chunk: Chunk, row: int) -> str:
        offsets = (offset for offset, record in chunk.records() if not self.is_blank(record))
        return chunk.place(next(islice(offsets, row, None), 0))

    def _ragged(self, chunk: Chunk, row: csv.InvalidRow) -> DataError:
        offsets = (offset for offset, record in chunk.records() if record.split() == row.text.encode().split())
        offset = next(offsets, max(chunk.data.find(row.text.encode()), 0))
        return DataError(
            f"{chunk.place(offset)}: {row.actual_columns} cells, not {row.expected_columns}, in "
            f"{row.text!r:.60}. The file is truncated or ragged, or needs another sep, quote or skip."
        )
