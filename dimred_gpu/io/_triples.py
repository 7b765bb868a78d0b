"""Matrix Market and UCI bag of words: a size, then (row, column, value) in any order."""

from __future__ import annotations

import io
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._errors import DataError
from ._files import beside, plain_name
from ._lines import Chunk, Span, first_bad_line
from ._matrix import LinesFile, Matrix, check_shape
from ._names import listed, made_distinct
from ._options import Options

_BANNER = re.compile(
    rb"(?i)%%MatrixMarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|unsigned-integer|pattern)"
    rb"\s+(general|symmetric|skew-symmetric)\s*?\n(?:\s*%.*\n)*"
    rb"\s*(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?[ \t\r]*(?:\n|\Z)"
)
_HAS_ENTRY = re.compile(rb"(?m)^[ \t]*[^%\s]")
_MIRROR_SIGNS = {b"general": 0, b"symmetric": 1, b"skew-symmetric": -1}
_ENTRY = np.dtype([("row", np.int32), ("column", np.int32), ("value", np.float64)])


def open_mtx(path: str, options: Options) -> Matrix:
    span = Span.of(path, options)
    banner = _BANNER.match(span.head()[0].data)
    if not banner or (banner[1].lower() == b"array") != (banner[6] is None):
        raise DataError(f"{path} does not start as a Matrix Market file of real numbers, with a banner and a size.")
    shape, mirror = (int(banner[4]), int(banner[5])), _MIRROR_SIGNS[banner[3].lower()]
    if mirror and shape[0] != shape[1]:
        raise DataError(f"{path} declares a symmetric matrix that is not square.")
    if banner[6] is None:
        fields, count = 1, shape[0] * (shape[0] + mirror) // 2 if mirror else shape[0] * shape[1]
    else:
        fields, count = 2 if banner[2].lower() == b"pattern" else 3, int(banner[6])
    span = replace(span, skip_lines=banner[0].rstrip().count(b"\n") + 1)
    matrix = _matrix(TripleSource(span, shape, count, fields, options.transpose, mirror))

    prefix = plain_name(path).removesuffix("matrix.mtx")
    if not (genes := beside(path, f"{prefix}features.tsv", f"{prefix}genes.tsv")):
        return matrix
    symbols = [line.split("\t")[:2][-1] for line in LinesFile.of(genes, options).load() if line]
    if len(symbols) != shape[0]:
        return matrix
    if not options.transpose:
        return matrix._replace(notices=[f"The rows of {path} are genes. For cells as rows, pass transpose."])
    matrix = matrix._replace(names=made_distinct(symbols), side_files=[genes])
    if barcodes := beside(path, f"{prefix}barcodes.tsv"):
        return matrix._replace(row_values={"barcode": LinesFile.of(barcodes, options)}, side_files=[genes, barcodes])
    return matrix


def open_uci(path: str, options: Options) -> Matrix:
    span = Span.of(path, options)
    sizes = re.match(rb"\s*(\d+)\s*\n\s*(\d+)\s*\n\s*(\d+)\s*?(?:\n|\Z)", span.head()[0].data)
    if not sizes:
        raise DataError(f"{path} does not start with its numbers of documents, words and entries, one a line.")
    span = replace(span, skip_lines=sizes[0].rstrip().count(b"\n") + 1)
    matrix = _matrix(TripleSource(span, (int(sizes[1]), int(sizes[2])), int(sizes[3]), 3, options.transpose))

    name = plain_name(path)
    vocabulary = beside(path, name.replace("docword", "vocab", 1)) if "docword" in name else None
    if vocabulary is None or options.transpose:
        return matrix
    words = [word for line in LinesFile.of(vocabulary, options).load() if (word := line.strip())]
    width = matrix.shape[1]
    if len(words) < width:
        raise DataError(f"{vocabulary} has {len(words):,} words for the {width:,} columns of {path}.")
    notices = [f"Left out of {vocabulary}, as past the last column: {listed(words[width:])}."]
    return matrix._replace(
        names=made_distinct(words[:width]),
        absent_is_zero=True,
        side_files=[vocabulary],
        notices=notices if words[width:] else [],
    )


def _matrix(source: TripleSource) -> Matrix:
    check_shape(source.path, source.shape)
    if source.count > source.shape[0] * source.shape[1] and source.count > source.size * 1000:
        raise DataError(f"{source.path} declares {source.count:,} entries, more than it can hold.")
    return Matrix(source.path, source.shape, np.dtype(np.float64), source.fields > 1, [source])


@dataclass(frozen=True)
class TripleSource:
    span: Span
    stored_shape: tuple[int, int]
    count: int
    fields: int
    """On a line: 3, or 2 where every value is one, or 1 for a dense matrix in column order."""
    transpose: bool
    mirror: int = 0
    """The sign of the unstored upper triangle."""

    @property
    def path(self) -> str:
        return self.span.path

    @property
    def size(self) -> int:
        return self.span.size

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored_shape[::-1] if self.transpose else self.stored_shape

    def blocks(self, skip: int) -> Iterator[tuple[int, Any]]:
        """Entries are sorted into blocks through a temporary file, so their order costs no memory."""
        n_rows, width = self.shape
        entries = self.count * (2 if self.mirror else 1)
        step = max(1, self.span.chunk_bytes // _ENTRY.itemsize * n_rows // (entries + n_rows + 1))
        runs: dict[int, list[tuple[int, int]]] = {}
        with tempfile.TemporaryFile() as spill:
            for some in self._entries():
                some = some[np.argsort(some["row"] // step, kind="stable")]
                for run in np.split(some, np.flatnonzero(np.diff(some["row"] // step)) + 1):
                    runs.setdefault(int(run["row"][0]) // step, []).append((spill.tell(), run.nbytes))
                    spill.write(run.tobytes())
            for start in range(skip * step, n_rows, step):
                data = bytearray()
                for offset, n_bytes in runs.get(start // step, []):
                    spill.seek(offset)
                    data += spill.read(n_bytes)
                block = np.frombuffer(data, _ENTRY)
                places = block["row"] - start, block["column"]
                X = csr_array((block["value"], places), shape=(min(step, n_rows - start), width))
                yield start, X if self.fields > 1 else X.toarray()

    def _entries(self) -> Iterator[np.ndarray]:
        seen = 0
        for chunk in self.span.chunks():
            if not _HAS_ENTRY.search(chunk.data):
                continue
            numbers = self._parse(chunk)
            if seen + len(numbers) > self.count:
                raise DataError(f"{self.path} has more than the {self.count:,} entries that it declares.")
            rows, columns = self._dense_places(seen, len(numbers)) if self.fields == 1 else numbers.T[:2] - 1
            some = np.empty(len(numbers), _ENTRY)
            some["row"], some["column"] = (columns, rows) if self.transpose else (rows, columns)
            some["value"] = 1 if self.fields == 2 else numbers[:, -1]
            seen += len(numbers)
            yield some
            if self.mirror and len(upper := some[some["row"] != some["column"]]):
                upper["row"], upper["column"] = upper["column"].copy(), upper["row"].copy()
                upper["value"] *= self.mirror
                yield upper
        if seen < self.count:
            raise DataError(f"{self.path} is truncated: it has {seen:,} of the {self.count:,} entries it declares.")

    def _dense_places(self, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        n_rows, stored = self.stored_shape[0], np.arange(first, first + count)
        if not self.mirror:
            return stored % n_rows, stored // n_rows
        column_ends = np.cumsum(np.arange(n_rows - (self.mirror < 0), 0, -1))
        columns = np.searchsorted(column_ends, stored, side="right")
        return n_rows - (column_ends[columns] - stored), columns

    def _parse(self, chunk: Chunk) -> np.ndarray:
        if (numbers := self._numbers(chunk.data)) is not None:
            return numbers
        offset, line = first_bad_line(
            chunk, lambda data: not _HAS_ENTRY.search(data) or self._numbers(data) is not None
        )
        raise DataError(
            f"{chunk.place(offset)}: {line!r:.60} is not an entry of a {self.stored_shape[0]} x "
            f"{self.stored_shape[1]} matrix. The file is truncated or damaged."
        )

    def _numbers(self, data: bytes) -> np.ndarray | None:
        try:
            numbers = np.loadtxt(io.BytesIO(data), comments="%", ndmin=2)
        except ValueError:
            return None
        if numbers.shape[1] != self.fields:
            return None
        places = numbers[:, :2]
        valid = self.fields == 1 or ((places >= 1) & (places <= self.stored_shape) & (places == np.floor(places))).all()
        return numbers if valid else None
