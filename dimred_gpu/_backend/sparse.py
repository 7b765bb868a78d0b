"""A compressed sparse matrix over NumPy or CuPy arrays.

SciPy's and CuPy's own classes copy when sliced, may sort the caller's arrays in place, and (CuPy)
cannot hold integers. The array API has no sparse matrices and no scatter, so the functions here use
the wider interface that NumPy and CuPy share.
"""

from __future__ import annotations

from typing import NamedTuple

from .standard import Array, DType, namespace


class Sparse(NamedTuple):
    """Indices are in range and share indptr's dtype; they may be unsorted or repeated."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]
    by_column: bool = False

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def stored(self) -> int:
        return int(self.data.shape[0])

    @property
    def T(self) -> Sparse:
        return self._replace(shape=self.shape[::-1], by_column=not self.by_column)

    def rows(self, start: int, stop: int) -> Sparse:
        """A view of consecutive rows."""
        if (start, stop) == (0, self.shape[0]):
            return self
        first, last = int(self.indptr[start]), int(self.indptr[stop])
        indptr = self.indptr[start : stop + 1] - first
        return Sparse(self.data[first:last], self.indices[first:last], indptr, (stop - start, self.shape[1]))

    def row_of_each_value(self) -> Array:
        xp = namespace(self.data)
        return xp.repeat(xp.arange(self.shape[0]), xp.diff(self.indptr))


def entries_less_shift(X: Sparse, shift: Array) -> tuple[Array, Array, Array]:
    """Values, rows and columns that add up to X - shift; only shifted columns fill in."""
    xp = namespace(X.data)
    n = X.shape[0]
    shifted = xp.flatnonzero(shift)
    values = xp.concatenate([X.data.astype(shift.dtype), xp.tile(-shift[shifted], n)])
    rows = xp.concatenate([X.row_of_each_value(), xp.repeat(xp.arange(n), shifted.size)])
    return values, rows, xp.concatenate([X.indices, xp.tile(shifted, n)])


def stack_rows(blocks: list[Sparse]) -> Sparse:
    xp = namespace(blocks[0].data)
    lengths = [xp.zeros(1, dtype=xp.int64), *(xp.diff(block.indptr) for block in blocks)]
    indptr = xp.cumsum(xp.concatenate(lengths))
    shape = (sum(block.shape[0] for block in blocks), blocks[0].shape[1])
    index = xp.int32 if max(int(indptr[-1]), *shape) < 2**31 else xp.int64
    indices = xp.concatenate([block.indices.astype(index, copy=False) for block in blocks])
    return Sparse(xp.concatenate([block.data for block in blocks]), indices, indptr.astype(index), shape)
