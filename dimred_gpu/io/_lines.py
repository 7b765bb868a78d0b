"""Text files as chunks of whole records in UTF-8."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np

from .._errors import DataError, Message, Option
from . import _limits
from ._files import File
from ._options import Options
from ._quoting import Quoting

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# What cannot be decoded goes on as a byte that is not UTF-8, to be reported with its line like any other.
codecs.register_error("dimred.mark", lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]


def decoded(data: bytes, file: File, encoding: str | None) -> str:
    """A whole document as text."""
    encoding = _encoding(data, file, encoding)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise DataError(f"{file}, line {line}: ", _not_in(encoding)) from None


def _encoding(head: bytes, file: File, asked: str | None) -> str:
    marked = next((name for mark, name in _BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)
    if not (marked or asked) and head.count(b"\0", 0, 4096) * 8 > min(len(head), 4096):  # valid UTF-8, but no text
        problem = f"{file}, line 1: this is not UTF-8 text. Name its encoding, as in "
        raise DataError(problem, Option("encoding", "utf-16-le"), ", or its ", Option("format"), ".")
    return marked or codecs.lookup(asked or "utf-8").name.removesuffix("-sig")


def _not_in(encoding: str) -> Message:
    excel = ("A file from Excel on Windows often needs ", Option("encoding", "cp1252"), ".")
    other = ("Pass another ", Option("encoding"), ".")
    return f"this is not {encoding} text. ", other if encoding == "cp1252" else excel


class Converted:
    """Delimited text that is made from a file of another layout, once in each process that needs it."""

    def __init__(self, make: Callable[[], bytes]) -> None:
        self._make = make

    @cached_property
    def data(self) -> bytes:
        return self._make()

    def __reduce__(self) -> tuple[object, ...]:
        return Converted, (self._make,)


class Chunk(NamedTuple):
    data: bytes
    span: Span
    lines_before: int
    """Counted from the start of the span."""

    def locate(self, offset: int = 0, unit: str = "row") -> str:
        """The file and line of a byte. Earlier parts are read to count lines, so this is for errors."""
        line = self.lines_before + self.data.count(b"\n", 0, offset)
        if self.span.converted:  # a row of a sheet may take several lines
            above = b"\n".join(self.span.converted.data.split(b"\n", line)[:line]) + b"\n" * bool(line)
            line = b"".join(above.split(b'"')[::2]).count(b"\n")
        with self.span.file.open() as stream:
            while (left := self.span.start - stream.tell()) and (block := stream.read(min(left, 1 << 22))):
                line += block.count(b"\n")
        return f"{self.span.file}, {unit} {line + 1}"

    def records(self) -> Iterator[tuple[int, bytes]]:
        """Each record with its offset, slowly."""
        stream, offset = io.BytesIO(self.data), 0
        while record := _whole_records(stream, 1, self.span.quoting):
            yield offset, record
            offset = stream.tell()


@dataclass(frozen=True)
class Span:
    """A whole text file, or the records between two of its bytes."""

    file: File
    chunk_bytes: int
    encoding: str = "utf-8"
    recoded: bool = False
    """Whether lines can only be found after decoding, as in UTF-16 or with old Mac line ends."""
    skip_lines: int = 0
    quoting: Quoting | None = None
    start: int = 0
    stop: int | None = None
    """None for the end of the file."""
    converted: Converted | None = None

    @classmethod
    def of(cls, file: File, options: Options) -> Span:
        with file.open() as stream:
            head = stream.read(_limits.SAMPLE_BYTES)
        encoding = _encoding(head, file, options.encoding)
        recoded = "\n".encode(encoding) != b"\n" or head.count(b"\r") > 2 * head.count(b"\n")
        return cls(file, options.batch_bytes, encoding, recoded, options.skip or 0)

    @property
    def size(self) -> int:
        return (self.file.size if self.stop is None else self.stop) - self.start

    def chunks(self) -> Iterator[Chunk]:
        with self._open() as stream:
            lines = 0
            try:
                while lines < self.skip_lines and _line(stream, b""):
                    lines += 1
                while data := _whole_records(stream, self._next_size(stream), self.quoting):
                    yield Chunk(self._as_utf8(data), self, lines)
                    lines += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # frees the GIL
            except _BadRecord as error:
                where = Chunk(error.before, self, lines).locate(len(error.before), error.unit)
                raise DataError(f"{where}: ", *error.args) from None

    def head(self) -> tuple[Chunk, bool]:
        """A sample of the first records, and whether that is all of them."""
        taken: list[Chunk] = []
        for chunk in replace(self, chunk_bytes=_limits.SAMPLE_BYTES).chunks():
            taken.append(chunk)
            enough = chunk.lines_before - self.skip_lines + chunk.data.count(b"\n") >= 20 or len(taken) == 8
            if enough and len(chunk.data) * 2 >= _limits.SAMPLE_BYTES:
                return taken[0]._replace(data=b"".join(chunk.data for chunk in taken)), False
        return Chunk(b"".join(chunk.data for chunk in taken), self, self.skip_lines), True

    def split(self) -> list[Span]:
        """Spans of some tens of MB, where the file can be entered in the middle."""
        if self.recoded or self.converted or self.file.compressed or (self.quoting and self.quoting.padded):
            return [self]
        size, step = self.size, _limits.PART_BYTES
        with self.file.open() as stream:
            for _ in range(self.skip_lines):
                if not stream.readline(_limits.RECORD_BYTES):
                    break
            found = {self._record_start(stream, at) for at in range(stream.tell() + step, size - step // 2, step)}
        return [
            replace(self, start=start, stop=stop if stop < size else None, skip_lines=0 if start else self.skip_lines)
            for start, stop in pairwise(sorted({0, size} | found) if size else (0, 0))
        ]

    def _record_start(self, stream: IO[bytes], offset: int) -> int:
        """The start of a record after `offset`, or 0 if none can be told from there."""
        stream.seek(offset)
        if self.quoting:
            quoted = False
            while stream.tell() - offset <= _limits.RECORD_BYTES and (block := stream.read(1 << 18)):
                if self.quoting.mark.encode() in block:
                    quoted = True
                    if outside := self.quoting.outside(block):
                        offset, quoted = stream.tell() - len(block) + outside, False
                        break
            if quoted:
                return 0
            stream.seek(offset)  # with no quote in reach, no cell within the limit is open here
        try:
            _whole_records(stream, 1, self.quoting)
        except _BadRecord:
            return 0  # reported, with its row, by the part that holds it
        return stream.tell()

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self.file.open() as stream:
            if self.converted:
                stream = io.BytesIO(self.converted.data)
            elif self.recoded:
                stream = io.BufferedReader(_Recoder(io.TextIOWrapper(stream, self.encoding, "dimred.mark")))
            if self.start:
                stream.seek(self.start)
            elif not self.converted and stream.peek(3).startswith(codecs.BOM_UTF8):  # type: ignore[attr-defined]
                stream.read(3)
            yield stream

    def _next_size(self, stream: IO[bytes]) -> int:
        return self.chunk_bytes if self.stop is None else max(min(self.chunk_bytes, self.stop - stream.tell()), 0)

    def _as_utf8(self, data: bytes) -> bytes:
        if data.isascii():
            return data
        encoding = "utf-8" if self.recoded else self.encoding
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            raise _BadRecord(_not_in(self.encoding), data[: error.start], "line") from None
        return data if encoding == "utf-8" else text.encode()


def first_bad_line(chunk: Chunk, parses: Callable[[bytes], bool]) -> tuple[int, str]:
    """The offset and text of the line that a parser stumbles on, found by halving."""
    lines = list(io.BytesIO(chunk.data))
    start, stop = 0, len(lines)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if parses(b"".join(lines[start:middle])) else (start, middle)
    return sum(map(len, lines[:start])), lines[start].decode().strip()


class _BadRecord(Exception):
    def __init__(self, problem: Message, before: bytes, unit: str = "row") -> None:
        super().__init__(problem)
        self.before, self.unit = before, unit


class _Recoder(io.RawIOBase):
    """A text stream as UTF-8."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._text.read(len(buffer) // 4).encode(errors="surrogateescape")
        buffer[: len(data)] = data
        return len(data)


def _line(stream: IO[bytes], before: bytes) -> bytes:
    line = stream.readline(_limits.RECORD_BYTES + 1)
    if len(line) > _limits.RECORD_BYTES:
        raise _BadRecord(f"the line is longer than the limit of {_limits.RECORD_BYTES:,} bytes.", before)
    return line


def _whole_records(stream: IO[bytes], size: int, quoting: Quoting | None) -> bytes:
    """`size` bytes and the rest of the record that they end in."""
    data = stream.read(size)
    if data and not data.endswith(b"\n"):
        data += _line(stream, data)
    if quoting is None:
        return data
    data, opened = quoting.unpadded(data), 0
    while (opened := quoting.unclosed(data, opened)) >= 0:
        rest = b"" if quoting.closes(data, opened + 1) else _rest_of_cell(stream, quoting)
        if not rest:
            problem = "a quote opens a cell and does not close it. The file is truncated, or its quotes are plain text"
            raise _BadRecord((problem, ": for that, pass ", Option("quote", ""), "."), data[:opened])
        data += quoting.unpadded(rest)
    return data


def _rest_of_cell(stream: IO[bytes], quoting: Quoting) -> bytes:
    """Lines up to the one that closes an open cell; nothing if none does within the limit."""
    rest = bytearray()
    while len(rest) < _limits.RECORD_BYTES and (line := stream.readline(_limits.RECORD_BYTES)):
        rest += line
        if quoting.closes(line):
            return bytes(rest) if len(rest) < _limits.RECORD_BYTES else b""
    return b""
