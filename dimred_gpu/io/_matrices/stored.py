"""Dense and compressed sparse matrices that are stored as arrays, in whatever container, a few rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ..._errors import DataError, listed
from .. import _limits
from .._files import File
from .._options import Options
from .entries import UnorderedEntries, as_entries
from .model import MatrixFile, MatrixSection, oriented

Slicer: TypeAlias = "Callable[[slice | tuple[slice, slice]], np.ndarray]"

_MATRIX_NAMES = ("X", "x", "embeddings")
_LABEL_NAMES = ("label", "labels", "y", "target")


class StoredArray(Protocol):
    """An array in a file. It pickles."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def most_sections(self) -> int:
        """1 if it can only be read from its start."""

    @property
    def slices_columns(self) -> bool:
        """Whether some columns can be had without holding all of them."""

    @property
    def chunk_shape(self) -> tuple[int, ...] | None:
        """That of the pieces which are each decompressed whole, if there are any."""

    def open(self) -> AbstractContextManager[Slicer]:
        """A function from a slice of the rows, or of the columns, to their values."""


def whole(array: StoredArray) -> np.ndarray:
    with array.open() as sliced:
        return sliced(slice(None))


def require_numbers(file: File, array: StoredArray, kinds: str = "biuf") -> None:
    if array.dtype.kind not in kinds:
        pickled = ", which are pickled and never loaded" if array.dtype.hasobject else ""
        raise DataError(f"{file} holds {array.dtype} values{pickled}. Save a plain matrix of real numbers.")


def the_matrix(file: File, arrays: Mapping[str, StoredArray], options: Options) -> str:
    """The name of the array to read, among several in one file."""
    names = [name for name, array in arrays.items() if len(array.shape) == 2 and name != options.label]
    names = [name for name in names if name in _MATRIX_NAMES] or names
    if len(names) != 1:
        raise DataError(f"{file} should have one matrix, or one named 'X', among {listed(list(arrays), 20)}.")
    return names[0]


def with_row_values(matrix: MatrixFile, arrays: Mapping[str, StoredArray]) -> MatrixFile:
    """Any other array with a value for each row can be the label, or be kept."""
    n_rows = matrix.shape[0]
    values = {
        name: partial(_column, array) for name, array in arrays.items() if array.shape in ((n_rows,), (n_rows, 1))
    }
    return matrix._replace(row_values=values, own_label=next((name for name in _LABEL_NAMES if name in values), None))


def _column(array: StoredArray) -> pa.Array:
    return as_arrow(whole(array).ravel())


def as_arrow(values: np.ndarray, absent: np.ndarray | None = None) -> pa.Array:
    if values.dtype.kind in "SUOT":
        return pa.array(values.tolist(), mask=absent).cast(pa.string())
    return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=absent)


def dense_matrix(file: File, array: StoredArray, options: Options, flipped: bool = False) -> MatrixFile:
    """`flipped` is for Fortran order, where the stored array is the transpose of the one that was saved."""
    require_numbers(file, array)
    n_rows, width = oriented(file, array.shape[:: -1 if flipped else 1], options)
    by_columns = flipped != options.transpose
    most_sections = array.most_sections
    if by_columns and not array.slices_columns:
        most_sections = 1
        options.check_fits_whole(file, n_rows * width * array.dtype.itemsize, "it is packed column by column")
    row_bytes = width * array.dtype.itemsize
    step = max(1, options.batch_bytes // row_bytes)
    if array.chunk_shape and (height := array.chunk_shape[by_columns]) <= 8 * step:
        step = max(height, step - step % height)
    blocks = range(0, n_rows, step)
    sections = [
        DenseSection(array, by_columns, range(blocks[first], min(blocks[first] + count * step, n_rows)), step)
        for first, count in _runs(len(blocks), most_sections, options, row_bytes)
    ]
    return MatrixFile(file, (n_rows, width), array.dtype.newbyteorder("="), False, sections)


def _runs(n_blocks: int, most_sections: int, options: Options, row_bytes: int = 0) -> list[tuple[int, int]]:
    """The first block of each section, and how many follow at most."""
    part_bytes = _limits.part_bytes(row_bytes, options.max_memory)
    count = max(1, -(-part_bytes // options.batch_bytes), -(-n_blocks // most_sections))
    return [(first, count) for first in range(0, n_blocks, count)]


@dataclass(frozen=True)
class DenseSection:
    array: StoredArray
    by_columns: bool
    rows: range
    step: int

    def blocks(self, skip: int) -> Iterator[tuple[int, np.ndarray]]:
        with self.array.open() as sliced:
            for start in self.rows[:: self.step][skip:]:
                rows = slice(start, min(start + self.step, self.rows.stop))
                yield start, np.array(sliced((slice(None), rows)).T, order="C") if self.by_columns else sliced(rows)


def sparse_matrix(
    file: File, layout: str, shape: tuple[int, ...], arrays: Mapping[str, StoredArray], options: Options
) -> MatrixFile:
    """`layout` is "csr" or "csc", and `arrays` has SciPy's three."""
    n_rows, width = oriented(file, shape, options)
    by_rows = (layout == "csr") != options.transpose
    if not {"data", "indices", "indptr"} <= arrays.keys() or arrays["indptr"].shape != (
        (n_rows if by_rows else width) + 1,
    ):
        raise ValueError("its index arrays do not fit its shape.")
    for name, kinds in (("data", "biuf"), ("indices", "iu"), ("indptr", "iu")):
        require_numbers(file, arrays[name], kinds)
    data, indices, starts = arrays["data"], arrays["indices"], whole(arrays["indptr"]).astype(np.int64)
    if starts[0] or (np.diff(starts) < 0).any() or starts[-1] > min(*data.shape, *indices.shape):
        raise ValueError("its row pointers do not rise from 0 to the number of its entries.")
    cuts = row_cuts(starts, options)
    sections: list[MatrixSection] = []
    if by_rows:
        for first, count in _runs(len(cuts) - 1, data.most_sections, options):
            some = cuts[first : first + count + 1]
            sections.append(SparseSection(data, indices, starts[some[0] : some[-1] + 1].copy(), some, width))
    else:
        entries = partial(_transposed_entries, SparseSection(data, indices, starts, cuts, n_rows))
        sections.append(UnorderedEntries(entries, int(starts[-1]), range(n_rows), width, options.batch_bytes))
    return MatrixFile(file, (n_rows, width), data.dtype.newbyteorder("="), True, sections)


def row_cuts(starts: np.ndarray, options: Options) -> list[int]:
    """Between blocks of about one batch of entries, a row counting as one."""
    n_rows, entries = len(starts) - 1, max(1, options.batch_bytes // 12)
    return sorted({0, n_rows, *(np.flatnonzero(np.diff((starts[1:] + np.arange(n_rows)) // entries)) + 1).tolist()})


@dataclass(frozen=True)
class SparseSection:
    data: StoredArray
    indices: StoredArray
    starts: np.ndarray
    cuts: list[int]
    width: int

    @property
    def rows(self) -> range:
        return range(self.cuts[0], self.cuts[-1])

    def blocks(self, skip: int) -> Iterator[tuple[int, csr_array]]:
        with self.data.open() as data, self.indices.open() as indices:
            for start, stop in pairwise(self.cuts[skip:]):
                starts = self.starts[start - self.cuts[0] : stop - self.cuts[0] + 1]
                entries = slice(int(starts[0]), int(starts[-1]))
                values = data(entries)
                values = values.astype(
                    np.float32 if values.dtype.char == "e" else values.dtype.newbyteorder("="), copy=False
                )
                X = csr_array(
                    (values, indices(entries), (starts - starts[0]).astype(np.int32)), (stop - start, self.width)
                )
                X.check_format(full_check=True)
                yield start, X


def _transposed_entries(columns: SparseSection) -> Iterator[np.ndarray]:
    for start, block in columns.blocks(0):
        stored = block.tocoo()
        yield as_entries(stored.col, stored.row + start, stored.data)
