"""npy and npz, read some rows at a time. Nothing is ever unpickled."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from tokenize import TokenError
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import polars as pl
from numpy.lib import format as npy
from scipy.sparse import csr_array, load_npz

from .._errors import DataError
from . import _limits
from ._files import decompressor, open_bytes
from ._matrix import Matrix, Source, check_shape
from ._names import listed
from ._options import Options

_LABEL_ARRAYS = ("label", "labels", "y", "target")
_SPARSE_ARRAYS = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets")


@dataclass(frozen=True)
class StoredArray:
    """An npy file, or one member of an npz."""

    path: str
    member: str | None
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool
    offset: int

    @classmethod
    def of(cls, path: str, member: str | None = None) -> StoredArray:
        with _opened(path, member) as stream:
            old = npy.read_magic(stream) == (1, 0)
            try:
                shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
            except (SyntaxError, TokenError, TypeError) as error:
                raise ValueError("the array's header is unreadable.") from error
            return cls(path, member, shape, dtype, fortran, stream.tell())

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def mappable(self) -> bool:
        return self.member is None and decompressor(self.path) is None

    def require(self, kinds: str, what: str) -> None:
        if self.dtype.kind not in kinds:
            pickled = ", which are pickled and never loaded" if self.dtype.hasobject else ""
            raise DataError(
                f"{self.path}: {self.member or 'the array'} holds {self.dtype} values{pickled}. Save {what}."
            )

    @contextmanager
    def at(self, item: int) -> Iterator[IO[bytes]]:
        with _opened(self.path, self.member) as stream:
            stream.seek(self.offset + item * self.dtype.itemsize)
            yield stream

    def take(self, stream: IO[bytes], count: int) -> np.ndarray:
        data, n_bytes = bytearray(), count * self.dtype.itemsize
        while len(data) < n_bytes:  # in steps, so that a false header cannot claim the memory
            if not (block := stream.read(min(n_bytes - len(data), 1 << 24))):
                raise EOFError("the array ends early.")
            data += block
        return np.frombuffer(data, self.dtype).astype(self.dtype.newbyteorder("="), copy=False)

    def whole(self) -> np.ndarray:
        self.require("biufSU", "numbers or fixed-width strings")
        with self.at(0) as stream:
            return self.take(stream, math.prod(self.shape)).reshape(self.shape, order="F" if self.fortran else "C")

    def load(self) -> pl.Series:
        values = self.whole().ravel()
        return pl.Series(np.char.decode(values) if values.dtype.kind == "S" else values)


@contextmanager
def _opened(path: str, member: str | None) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        stream = stack.enter_context(open_bytes(path))
        if member is not None:
            try:
                stream = stack.enter_context(stack.enter_context(ZipFile(stream)).open(f"{member}.npy"))
            except (KeyError, RuntimeError) as error:
                raise ValueError(error) from error
        yield stream


def open_npy(path: str, options: Options) -> Matrix:
    return _dense(StoredArray.of(path), options)


def open_npz(path: str, options: Options) -> Matrix:
    with open_bytes(path) as stream, ZipFile(stream) as archive:
        members = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if not members:
        raise DataError(f"{path} is a zip file with no arrays. Unpack it, or save a spreadsheet as CSV.")
    arrays = {name: StoredArray.of(path, name) for name in members}
    if {"format", "shape", "data"} <= arrays.keys():
        matrix = _sparse(path, arrays, options)
        arrays = {name: array for name, array in arrays.items() if name not in _SPARSE_ARRAYS}
    else:
        tables = [name for name, array in arrays.items() if len(array.shape) == 2 and name != options.label]
        tables = [name for name in tables if name in ("X", "x")] or tables
        if len(tables) != 1:
            raise DataError(f"{path} should have one matrix, or one named 'X', among {listed(members)}.")
        matrix = _dense(arrays.pop(tables[0]), options)
    n_rows = matrix.shape[0]
    row_values = {name: array for name, array in arrays.items() if array.shape in ((n_rows,), (n_rows, 1))}
    own_label = next((name for name in _LABEL_ARRAYS if name in row_values), None)
    return matrix._replace(row_values=row_values, own_label=own_label)


def _dense(array: StoredArray, options: Options) -> Matrix:
    path = array.path
    array.require("biuf", "a plain matrix of real numbers")
    if len(array.shape) != 2:
        raise DataError(f"{path} has shape {array.shape}. Save a matrix, with a row for each observation.")
    n_rows, width = array.shape[::-1] if options.transpose else array.shape
    check_shape(path, (n_rows, width))
    if array.mappable and os.path.getsize(path) < array.offset + array.nbytes:
        raise EOFError("the array ends early.")
    if array.fortran != options.transpose and not array.mappable:
        options.check_fits_whole(path, array.nbytes, "it is packed column by column")
    step = max(1, options.batch_bytes // (width * array.dtype.itemsize))
    part_rows = step * max(1, _limits.PART_BYTES // options.batch_bytes) if array.mappable else max(n_rows, 1)
    sources = []
    for start in range(0, n_rows, part_rows):
        starts = range(start, min(start + part_rows, n_rows), step)
        size = os.path.getsize(path) * (starts.stop - start) // n_rows
        sources.append(DenseSource(path, size, array, options.transpose, starts))
    return Matrix(path, (n_rows, width), array.dtype.newbyteorder("="), False, sources)


@dataclass(frozen=True)
class DenseSource:
    path: str
    size: int
    array: StoredArray
    transpose: bool
    starts: range

    def blocks(self, skip: int) -> Iterator[tuple[int, Any]]:
        array, starts = self.array, self.starts[skip:]
        bounds = [(start, min(start + starts.step, self.starts.stop)) for start in starts]
        n_rows, width = array.shape[::-1] if self.transpose else array.shape
        if array.fortran == self.transpose:
            with array.at(min(starts.start, n_rows) * width) as stream:
                for start, stop in bounds:
                    yield start, array.take(stream, (stop - start) * width).reshape(-1, width)
            return
        whole = None if array.mappable else array.whole().ravel(order="K").reshape(width, n_rows)
        for start, stop in bounds:
            # A fresh map for each block lets go of the pages that the last one touched.
            columns = np.memmap(self.path, array.dtype, "r", array.offset, (width, n_rows)) if whole is None else whole
            yield start, np.array(columns[:, start:stop].T, order="C")


def _sparse(path: str, arrays: dict[str, StoredArray], options: Options) -> Matrix:
    data, stored_shape = arrays["data"], arrays["shape"].whole().ravel().astype(np.int64).tolist()
    data.require("biuf", "real numbers")
    if len(stored_shape) != 2:
        raise DataError(f"{path} has shape {stored_shape}. Save a matrix, with a row for each observation.")
    n_rows, width = stored_shape[::-1] if options.transpose else stored_shape
    check_shape(path, (n_rows, width))
    layout = arrays["format"].whole().astype(str).item()
    entries, size = max(1, options.batch_bytes // 12), os.path.getsize(path)
    source: Source
    if layout == ("csc" if options.transpose else "csr"):
        if not {"indices", "indptr"} <= arrays.keys() or arrays["indptr"].shape != (n_rows + 1,):
            raise ValueError("its index arrays do not fit its shape.")
        for name in ("indices", "indptr"):
            arrays[name].require("iu", "it with scipy.sparse.save_npz")
        source = RowMajorSource(path, size, data, arrays["indices"], arrays["indptr"], width, entries)
    else:
        n_bytes = 8 * n_rows + sum(array.nbytes for name, array in arrays.items() if name in _SPARSE_ARRAYS)
        options.check_fits_whole(path, n_bytes, f"its layout is {layout!r}")
        source = WholeSparseSource(path, size, options.transpose, entries)
    return Matrix(path, (n_rows, width), data.dtype.newbyteorder("="), True, [source])


def _bounds(indptr: np.ndarray, entries: int) -> list[tuple[int, int]]:
    """Runs of rows with about this many entries, a row counting as one."""
    cuts = np.flatnonzero(np.diff((indptr[1:] + np.arange(len(indptr) - 1)) // entries)) + 1
    return list(pairwise([0, *cuts.tolist(), len(indptr) - 1])) if len(indptr) > 1 else []


@dataclass(frozen=True)
class RowMajorSource:
    path: str
    size: int
    data: StoredArray
    indices: StoredArray
    indptr: StoredArray
    width: int
    batch_entries: int

    def blocks(self, skip: int) -> Iterator[tuple[int, Any]]:
        indptr = self.indptr.whole().astype(np.int64)
        if indptr[0] or (np.diff(indptr) < 0).any():
            raise ValueError("its row pointers do not rise from 0.")
        if not (bounds := _bounds(indptr, self.batch_entries)[skip:]):
            return
        first = int(indptr[bounds[0][0]])
        with self.data.at(first) as data, self.indices.at(first) as indices:
            for start, stop in bounds:
                starts = (indptr[start : stop + 1] - indptr[start]).astype(np.int32)
                count = int(starts[-1])
                arrays = self.data.take(data, count), self.indices.take(indices, count), starts
                X = csr_array(arrays, shape=(stop - start, self.width))
                X.check_format(full_check=True)
                yield start, X


@dataclass(frozen=True)
class WholeSparseSource:
    path: str
    size: int
    transpose: bool
    batch_entries: int

    def blocks(self, skip: int) -> Iterator[tuple[int, Any]]:
        with open_bytes(self.path) as stream:
            try:
                stored = load_npz(stream)
            except (KeyError, NotImplementedError) as error:
                raise ValueError(error) from error
        if hasattr(stored, "check_format"):
            stored.check_format(full_check=True)
        X = csr_array(stored.T if self.transpose else stored)
        for start, stop in _bounds(X.indptr, self.batch_entries)[skip:]:
            yield start, X[start:stop]
