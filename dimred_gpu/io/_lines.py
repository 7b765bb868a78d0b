"""Text files as chunks of whole records in UTF-8."""

from __future__ import annotations

import codecs
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np

from .._errors import DataError
from . import _limits
from ._files import decompressor, open_bytes, reading
from ._options import Options
from ._quoting import Quoting

# What Windows writes. Given every code page, the detector takes Western text for Baltic or DOS.
_ENCODINGS = [
    "utf_8",
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
    "cp1252",
    "cp1251",
    "cp932",
    "gb18030",
    "cp949",
]


def encoding_of(path: str, sample: bytes) -> str:
    """UTF-8 if the bytes are valid as that; otherwise the detector's choice."""
    if sample.count(b"\0") * 8 <= len(sample):
        try:
            codecs.getincrementaldecoder("utf-8")().decode(sample, final=len(sample) < _limits.SAMPLE_BYTES)
            return "utf-8"
        except UnicodeDecodeError:
            pass
    from charset_normalizer import from_bytes

    if len(sample) == _limits.SAMPLE_BYTES and b"\0" not in sample:
        sample = sample.rpartition(b"\n")[0] or sample  # not in mid-character
    match = from_bytes(sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise DataError(f"{path} is not text in a known encoding. Pass encoding, or format.")
    return codecs.lookup(match.encoding).name


class Chunk(NamedTuple):
    data: bytes
    span: Span
    lines_before: int
    """Counted from the start of the span."""

    def place(self, offset: int = 0) -> str:
        """The file and line of a byte. Earlier parts are read to count lines, so this is for errors."""
        line = self.lines_before + self.data.count(b"\n", 0, offset) + 1
        with open(self.span.path, "rb") as stream:
            while (left := self.span.start - stream.tell()) and (block := stream.read(min(left, 1 << 22))):
                line += block.count(b"\n")
        return f"{self.span.path}, row {line}"

    def records(self) -> Iterator[tuple[int, bytes]]:
        """Each record with its offset, slowly."""
        stream, offset = io.BytesIO(self.data), 0
        while record := _whole_records(stream, 1, self.span.quoting):
            yield offset, record
            offset = stream.tell()


@dataclass(frozen=True)
class Span:
    """A whole text file, or the records between two of its bytes."""

    path: str
    encoding: str
    chunk_bytes: int
    recoded: bool
    """Whether lines can only be found after decoding, as in UTF-16 or with old Mac line ends."""
    skip_lines: int = 0
    quoting: Quoting | None = None
    start: int = 0
    stop: int | None = None

    @classmethod
    def of(cls, path: str, options: Options) -> Span:
        with reading(path), open_bytes(path) as stream:
            sample = stream.read(_limits.SAMPLE_BYTES)
        encoding = codecs.lookup(options.encoding or encoding_of(path, sample)).name.removesuffix("-sig")
        recoded = "\n".encode(encoding) != b"\n" or sample.count(b"\r") > 2 * sample.count(b"\n")
        return cls(path, encoding, options.batch_bytes, recoded, options.skip or 0)

    @property
    def size(self) -> int:
        return (os.path.getsize(self.path) if self.stop is None else self.stop) - self.start

    def chunks(self) -> Iterator[Chunk]:
        with reading(self.path), self._open() as stream:
            lines = 0
            try:
                while lines < self.skip_lines and _line(stream, b""):
                    lines += 1
                while data := _whole_records(stream, self._next_size(stream), self.quoting):
                    yield Chunk(self._as_utf8(data), self, lines)
                    lines += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # frees the GIL
            except _BadRecord as error:
                raise DataError(f"{Chunk(error.before, self, lines).place(len(error.before))}: {error}") from None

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
        if self.recoded or decompressor(self.path) or (self.quoting and self.quoting.padded):
            return [self]
        size, step = self.size, _limits.PART_BYTES
        with open(self.path, "rb") as stream:
            for _ in range(self.skip_lines):
                if not stream.readline(_limits.RECORD_BYTES):
                    break
            found = {self._record_start(stream, at) for at in range(stream.tell() + step, size - step // 2, step)}
        return [
            replace(self, start=start, stop=stop, skip_lines=0 if start else self.skip_lines)
            for start, stop in pairwise(sorted({0, size} | found))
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

    def _open(self) -> IO[bytes]:
        stream = open_bytes(self.path)
        if self.recoded:
            stream = io.BufferedReader(_Recoder(io.TextIOWrapper(stream, self.encoding)))
        if self.start:
            stream.seek(self.start)
        elif stream.peek(3).startswith(codecs.BOM_UTF8):  # type: ignore[attr-defined]
            stream.read(3)
        return stream

    def _next_size(self, stream: IO[bytes]) -> int:
        if self.stop is None:
            return self.chunk_bytes
        if os.fstat(stream.fileno()).st_size < self.stop or stream.tell() > self.stop:
            raise DataError(f"{self.path} has changed since it was opened. Read it again.")
        return min(self.chunk_bytes, self.stop - stream.tell())

    def _as_utf8(self, data: bytes) -> bytes:
        if self.recoded or data.isascii():
            return data
        try:
            text = data.decode(self.encoding)
        except UnicodeDecodeError as error:
            problem = f"this is not {self.encoding}. Pass encoding, such as 'cp1252' or 'latin-1'."
            raise _BadRecord(problem, data[: error.start]) from None
        return data if self.encoding == "utf-8" else text.encode()


def first_bad_line(chunk: Chunk, parses: Callable[[bytes], bool]) -> tuple[int, str]:
    """The offset and text of the line that a parser stumbles on, found by halving."""
    lines = list(io.BytesIO(chunk.data))
    start, stop = 0, len(lines)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if parses(b"".join(lines[start:middle])) else (start, middle)
    return sum(map(len, lines[:start])), lines[start].decode().strip()


class _BadRecord(Exception):
    def __init__(self, problem: str, before: bytes) -> None:
        super().__init__(problem)
        self.before = before


class _Recoder(io.RawIOBase):
    """A text stream as UTF-8."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._text.read(len(buffer) // 4).encode()
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._text.close()
        super().close()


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
            problem = (
                "a quote opens a cell and does not close it. The file is truncated, or its quotes "
                "are plain text: for that, pass quote=''."
            )
            raise _BadRecord(problem, data[:opened])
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
