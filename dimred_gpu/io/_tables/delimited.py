"""Parsing delimited text whose dialect is known."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..._errors import DataError, Notice, Option
from .._cells import MISSING_NUMBERS, PLAIN, Notation, mask
from .._lines import Chunk, Span
from .footers import TAIL_BYTES, Footer
from .model import Cells
from .records import FILLER

_NULLS = sorted({spell(mark) for mark in MISSING_NUMBERS for spell in (str.lower, str.upper, str.title)})


@dataclass(frozen=True)
class DelimitedSection:
    span: Span
    sep: str
    names: tuple[str, ...]
    footer: Footer
    notation: Notation = PLAIN
    flags: frozenset[str] = frozenset()
    """Columns of true and false, which the parser of floats does not take."""
    header_line: bytes = b""
    """It comes again where files were joined end to end."""
    announces_footer: bool = False

    @property
    def size(self) -> int:
        return self.span.size

    def blocks(self, names: Sequence[str], numbers: Sequence[str], skip: int) -> Iterator[Cells]:
        numbers = [name for name in numbers if name not in self.flags]
        chunks = map(self._without_headers, self._chunks())
        for chunk in islice((chunk for chunk in chunks if not self._is_blank(chunk.data)), skip, None):
            yield Cells(self._parse(chunk, names, numbers), partial(self._locate, chunk))

    def strings(self, chunk: Chunk) -> pa.Table:
        return self._parse(self._without_headers(chunk), self.names, ())

    def _chunks(self) -> Iterator[Chunk]:
        chunks = self.span.chunks()
        if self.span.stop is not None:
            yield from chunks
            return
        last = next(chunks, Chunk(b"", self.span, 0))
        for chunk in chunks:
            if len(chunk.data) < min(TAIL_BYTES, self.span.chunk_bytes):  # the footer may have begun before it
                last = last._replace(data=last.data + chunk.data)
            else:
                yield last
                last = chunk
        last, notices = self.footer.removed(last, self.sep, len(self.names))
        if notices and self.announces_footer:
            warnings.warn(Notice(*notices), stacklevel=2)
        yield last

    def _without_headers(self, chunk: Chunk) -> Chunk:
        if not self.header_line or self.header_line not in chunk.data:
            return chunk
        repeated = rb"(?m)^(\xef\xbb\xbf)?" + re.escape(self.header_line) + rb"(?=\r?$)"
        return chunk._replace(data=re.sub(repeated, b"", chunk.data))

    def _is_blank(self, data: bytes) -> bool:
        filler = FILLER + self.sep if len(self.names) > 1 else " \r\n" if self.sep == " " else "\r\n"
        return re.search(f"[^{re.escape(filler)}]".encode(), data) is None

    def _parse(self, chunk: Chunk, names: Sequence[str], numbers: Sequence[str]) -> pa.Table:
        """Without the empty rows. If anything in `numbers` is unusual, every cell is a string."""
        data, quoting, ragged = chunk.data, self.span.quoting, []
        if self.sep == " ":
            data = _single_spaced(data)

        def on_ragged(row: csv.InvalidRow) -> str:
            if self._is_blank(row.text.encode()):
                return "skip"
            ragged.append(row)
            return "error"

        # Blocks that stay in cache are quicker. A row longer than one fails, and is read as strings.
        block_size = max(2**20, 1024 * len(self.names)) if numbers else len(data) + 1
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
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()) | dict.fromkeys(numbers, pa.float64()),
                    include_columns=names,
                    null_values=[*_NULLS, *self.notation.na_values],
                    decimal_point=self.notation.decimal,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            if ragged:
                raise self._ragged(chunk, ragged[0]) from None
            if not numbers:
                raise
            return self._parse(chunk, names, ())
        if not (empty := self._empty_rows(table)).any():
            return table
        if numbers or len(names) < len(self.names):  # only the whole row, as written, tells gaps from an empty row
            return self._parse(chunk, self.names, ())
        return table.filter(~empty)

    def _empty_rows(self, table: pa.Table) -> np.ndarray:
        empty = np.full(len(table), len(self.names) > 1)
        for cells in sorted(table.itercolumns(), key=lambda cells: cells.type == "string"):
            if not empty.any():
                break
            is_text = cells.type == "string"
            empty &= mask(pc.equal(pc.ascii_trim(cells, FILLER + self.sep), "") if is_text else cells.is_null())
        return empty

    def _locate(self, chunk: Chunk, row: int) -> str:
        offsets = (offset for offset, record in chunk.records() if not self._is_blank(record))
        return chunk.locate(next(islice(offsets, row, None), 0))

    def _ragged(self, chunk: Chunk, row: csv.InvalidRow) -> DataError:
        offsets = (offset for offset, record in chunk.records() if record.split() == row.text.encode().split())
        offset = next(offsets, max(chunk.data.find(row.text.encode()), 0))
        return DataError(
            f"{chunk.locate(offset)}: {row.actual_columns} cells, not {row.expected_columns}, in {row.text!r:.60}. ",
            ("The file is truncated or ragged, or needs another ", Option("sep"), ", ", Option("quote"), ", "),
            (Option("skip"), " or ", Option("footer"), "."),
        )


def _single_spaced(data: bytes) -> bytes:
    """With no run of spaces, and none at either end of a line."""
    while len(shorter := data.replace(b"  ", b" ")) < len(data):
        data = shorter
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").replace(b" \r", b"\r").strip(b" ")
