"""Counts as bare CSR arrays, since making a SciPy matrix takes longer than counting a short document."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from .._backend import Sparse, share_out
from .._backend.cpu.sparse import to_scipy


class CountRows(NamedTuple):
    """Indices are not sorted, and none is repeated within a row."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    @classmethod
    def of(cls, X: csr_array) -> CountRows:
        return cls(X.data, X.indices, X.indptr)

    @classmethod
    def stacked(cls, blocks: list[CountRows], dtype: type) -> CountRows:
        if len(blocks) == 1:
            return blocks[0]._replace(data=blocks[0].data.astype(dtype, copy=False))
        firsts = np.cumsum([0, *(len(block.data) for block in blocks)])
        index = np.int32 if firsts[-1] < 2**31 else np.int64
        ends = [block.indptr[1:] + first for block, first in zip(blocks, firsts, strict=False)]
        return cls(
            np.concatenate([block.data for block in blocks], dtype=dtype),
            np.concatenate([block.indices for block in blocks], dtype=index),
            np.concatenate([[0], *ends], dtype=index),
        )

    def moved(self, targets: np.ndarray) -> CountRows:
        """With column j moved to targets[j], or dropped where that is -1."""
        indices = targets.take(self.indices).astype(self.indices.dtype, copy=False)
        if indices.min(initial=0) >= 0:
            return self._replace(indices=indices)
        kept = np.flatnonzero(indices >= 0)
        return CountRows(self.data[kept], indices[kept], np.searchsorted(kept, self.indptr).astype(self.indptr.dtype))

    def as_tfidf(self, idf: np.ndarray, sublinear: bool) -> CountRows:
        """Weighted by column, with each row scaled to a length of one."""
        values = idf.take(self.indices)
        values *= np.log(self.data) + 1 if sublinear else self.data
        lengths = self.indptr[1:] - self.indptr[:-1]
        is_filled = lengths > 0
        values /= np.sqrt(np.add.reduceat(values * values, self.indptr[:-1][is_filled])).repeat(lengths[is_filled])
        return self._replace(data=values)

    def matrix(self, width: int, kind: type = csr_array) -> csr_array:
        return to_scipy(Sparse(*self, (len(self.indptr) - 1, int(width))), kind)


Placed: TypeAlias = list[tuple[CountRows, np.ndarray | None]]
"""Blocks of counts, each with where its columns go, or None if they stay."""


def assembled(placed: Placed, weighted: Callable[[CountRows], CountRows] | None, dtype: type) -> CountRows:
    """All the blocks as one. It frees them as it goes."""

    def finish(start: int, stop: int) -> None:
        for block in range(start, stop):
            rows, targets = placed[block]
            rows = rows if targets is None else rows.moved(targets)
            placed[block] = rows if weighted is None else weighted(rows), None

    if weighted is not None or placed[-1][1] is not None:
        share_out(finish, len(placed), len(placed) / 8)
    return CountRows.stacked([rows for rows, _ in placed], dtype)
