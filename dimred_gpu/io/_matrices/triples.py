"""Matrix Market, 10x folders and UCI bags of words: a size, then (row, column, value) in any order."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..._errors import DataError, Option, ParameterError, listed
from .._files import File
from .._lines import Chunk, Span, first_bad_line
from .._names import made_distinct
from .._options import Options
from .entries import UnorderedEntries, as_entries
from .model import MatrixFile, lines_of, oriented

_BANNER = re.compile(
    rb"(?i)\s*%%?MatrixMarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|unsigned-integer|pattern)"
    rb"\s+(general|symmetric|skew-symmetric)\s*?\n(?:\s*%.*\n)*"
    rb"\s*(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?[ \t\r]*(?:\n|\Z)"
)
_HAS_ENTRY = re.compile(rb"(?m)^[ \t]*[^%\s]")
_MIRROR_SIGNS = {b"general": 0, b"symmetric": 1, b"skew-symmetric": -1}
_HEADER_10X = re.compile(r'(?i)["\s]*(gene|feature|barcode|cell|symbol|name|id|index|x)s?(\b|_)')


def open_mtx(file: File, options: Options) -> MatrixFile:
    span = Span.of(file, options)
    banner = _BANNER.match(span.head()[0].data)
    if not banner or (banner[1].lower() == b"array") != (banner[6] is None):
        raise DataError(f"{file} does not start as a Matrix Market file of real numbers, with a banner and a size.")
    shape, mirror = (int(banner[4]), int(banner[5])), _MIRROR_SIGNS[banner[3].lower()]
    if mirror and shape[0] != shape[1]:
        raise DataError(f"{file} declares a symmetric matrix that is not square.")
    if banner[6] is None:
        fields, count = 1, shape[0] * (shape[0] + mirror) // 2 if mirror else shape[0] * shape[1]
    else:
        fields, count = 2 if banner[2].lower() == b"pattern" else 3, int(banner[6])
    matrix = _matrix(_Triples(_after(banner, span), shape, count, fields, options.transpose, mirror), options)
    prefix = file.plain_name.removesuffix("matrix.mtx")
    genes = file.beside(f"{prefix}features.tsv", f"{prefix}genes.tsv")
    return matrix if genes is None else _with_10x_names(matrix, genes, file.beside(f"{prefix}barcodes.tsv"), options)


def _with_10x_names(matrix: MatrixFile, genes: File, barcodes: File | None, options: Options) -> MatrixFile:
    def lines(file: File, count: int) -> list[str]:
        found = list(filter(None, lines_of(file, options)))
        return found[1:] if len(found) == count + 1 and _HEADER_10X.match(found[0]) else found

    n_genes = matrix.shape[options.transpose]
    symbols = made_distinct([line.split("\t")[:2][-1] for line in lines(genes, n_genes)])
    if not options.transpose:
        advice = f"The rows of {matrix.file} are genes. For cells as rows, pass ", Option("transpose", True), "."
        if any(not name.isdecimal() for name in set(options.columns or ()).intersection(symbols)):
            raise ParameterError(*advice)
        return matrix._replace(notices=[advice] if len(symbols) == n_genes else [])
    if len(symbols) != n_genes:
        raise DataError(f"{genes} has {len(symbols):,} names for the {n_genes:,} genes of {matrix.file}.")
    matrix = matrix._replace(names=symbols, other_files=[genes])
    if barcodes is None:
        return matrix
    row_values = {"barcode": lambda: pa.array(lines(barcodes, matrix.shape[0]), pa.string())}
    return matrix._replace(row_values=row_values, other_files=[genes, barcodes])


def open_uci(file: File, options: Options) -> MatrixFile:
    span, name = Span.of(file, options), file.plain_name
    sizes = re.match(rb"\s*(\d+)\s*\n\s*(\d+)\s*\n\s*(\d+)\s*?(?:\n|\Z)", span.head()[0].data)
    if not sizes:
        raise DataError(f"{file} does not start with its numbers of documents, words and entries, one a line.")
    n_documents, n_words, count = map(int, sizes.groups())
    matrix = _matrix(_Triples(_after(sizes, span), (n_documents, n_words), count, 3, options.transpose), options)
    vocabulary = file.beside(name.replace("docword", "vocab", 1)) if "docword" in name else None
    if vocabulary is None or options.transpose:
        return matrix
    words = [word for line in lines_of(vocabulary, options) if (word := line.strip())]
    if len(words) < n_words:
        raise DataError(f"{vocabulary} has {len(words):,} words for the {n_words:,} columns of {file}.")
    notices = (
        [f"Left out of {vocabulary}, as past the last column: {listed(words[n_words:])}."] if words[n_words:] else []
    )
    names = made_distinct(words[:n_words])
    return matrix._replace(names=names, absent_is_zero=True, other_files=[vocabulary], notices=notices)


def _after(header: re.Match[bytes], span: Span) -> Span:
    return replace(span, skip_lines=header[0].rstrip().count(b"\n") + 1)


def _matrix(triples: _Triples, options: Options) -> MatrixFile:
    file, count, dense = triples.span.file, triples.count, triples.fields == 1
    n_rows, width = oriented(file, triples.shape, options)
    if count > n_rows * width and count > file.size * 1000:
        raise DataError(f"{file} declares {count:,} entries, more than it can hold.")
    count *= 2 if triples.mirror else 1
    section = UnorderedEntries(triples.entries, count, range(n_rows), width, options.batch_bytes, dense)
    return MatrixFile(file, (n_rows, width), np.dtype(np.float64), not dense, [section])


@dataclass(frozen=True)
class _Triples:
    span: Span
    shape: tuple[int, int]
    """As stored."""
    count: int
    fields: int
    """On a line: 3, or 2 where every value is one, or 1 for a dense matrix in column order."""
    transpose: bool
    mirror: int = 0
    """The sign of the unstored upper triangle."""

    def entries(self) -> Iterator[np.ndarray]:
        seen, file = 0, self.span.file
        for chunk in self.span.chunks():
            if not _HAS_ENTRY.search(chunk.data):
                continue
            numbers = self._parsed(chunk)
            if seen + len(numbers) > self.count:
                raise DataError(f"{file} has more than the {self.count:,} entries that it declares.")
            places = self._dense_places(seen, len(numbers)) if self.fields == 1 else numbers.T[:2] - 1
            rows, columns = places[::-1] if self.transpose else places
            values = np.ones(len(numbers)) if self.fields == 2 else numbers[:, -1]
            seen += len(numbers)
            yield as_entries(rows, columns, values)
            if self.mirror:
                yield as_entries(columns, rows, values * self.mirror)[rows != columns]
        if seen < self.count:
            raise DataError(f"{file} is truncated: it has {seen:,} of the {self.count:,} entries it declares.")

    def _dense_places(self, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        n_rows, stored = self.shape[0], np.arange(first, first + count)
        if not self.mirror:
            return stored % n_rows, stored // n_rows
        column_ends = np.cumsum(np.arange(n_rows - (self.mirror < 0), 0, -1))
        columns = np.searchsorted(column_ends, stored, side="right")
        return n_rows - (column_ends[columns] - stored), columns

    def _parsed(self, chunk: Chunk) -> np.ndarray:
        if (numbers := self._numbers(chunk.data)) is not None:
            return numbers
        offset, line = first_bad_line(
            chunk, lambda data: not _HAS_ENTRY.search(data) or self._numbers(data) is not None
        )
        raise DataError(
            f"{chunk.locate(offset)}: {line!r:.60} is not an entry of a {self.shape[0]} x {self.shape[1]} matrix. "
            "The file is truncated or damaged."
        )

    def _numbers(self, data: bytes) -> np.ndarray | None:
        try:
            numbers = np.loadtxt(io.BytesIO(data), comments="%", ndmin=2)
        except ValueError:
            return None
        if numbers.shape[1] != self.fields:
            return None
        places = numbers[:, :2]
        valid = self.fields == 1 or ((places >= 1) & (places <= self.shape) & (places == np.floor(places))).all()
        return numbers if valid else None
