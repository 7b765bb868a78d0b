"""Column means that lose nothing however far the data lies from zero."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import Array, DType, Matrix, Sparse, beside, namespace
from .block import reindexed_columns

# How far, in squared deviations, a mean may be from zero and still be subtracted after the products.
_SPARSE_REACH = 16.0
_DENSE_REACH = 4.0


class Centre(NamedTuple):
    """The mean is shift + offset. Rounding their sum would cost the variance digits when merging."""

    rows: int
    """Those whose weight is above zero."""
    weight: float
    shift: Array
    offset: Array

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    @property
    def rounding(self) -> Array:
        """What `mean` lacks."""
        return (self.shift - self.mean) + self.offset

    def columns(self, stop: int) -> Centre:
        return self._replace(shift=self.shift[:stop], offset=self.offset[:stop])

    def reindexed(self, positions: np.ndarray, width: int) -> Centre:
        shift, offset = (reindexed_columns(array, positions, width) for array in (self.shift, self.offset))
        return self._replace(shift=shift, offset=offset)

    def anonymous(self) -> Centre:
        """The same mean, without the values from the data that `shift` holds."""
        return self._replace(shift=self.mean, offset=self.rounding)

    def at_zero(self) -> tuple[Centre, Array]:
        """The same rows with zero for a mean, and the vector whose outer product their scatter gains by that."""
        zeros = namespace(self.shift).zeros_like(self.shift)
        return self._replace(shift=zeros, offset=zeros), self.mean * self.weight**0.5

    def combine(self, other: Centre) -> tuple[Centre, Array]:
        """The centre of both, and the vector whose outer product their scatter gains (Chan et al.)."""
        weight = self.weight + other.weight
        more, less = (self, other) if self.weight >= other.weight else (other, self)
        gap = (less.shift - more.shift) + (less.offset - more.offset)
        centre = Centre(self.rows + other.rows, weight, more.shift, more.offset + gap * (less.weight / weight))
        return centre, gap * (self.weight * (other.weight / weight)) ** 0.5


def size_of(X: Matrix, weights: Array | None) -> tuple[int, float]:
    """The rows that count, and their total weight."""
    if weights is None:
        return X.shape[0], X.shape[0]
    xp = namespace(weights)
    return int(xp.count_nonzero(weights)), float(xp.sum(weights))


@lru_cache(maxsize=16)
def sample_shares(count: int) -> np.ndarray:
    """How far through the rows each of a sample lies. Jittered, since rows may repeat with some period."""
    return (np.arange(count) + np.arange(1, count + 1) * 0.618034 % 1) / count


def sample_rows(X: Matrix, weights: Array | None, count: int = 64) -> Matrix:
    """Up to so many rows from all through X, drawn in proportion to their weights."""
    if weights is None:
        if X.shape[0] <= count:
            return X
        return backend.take_rows(X, beside((sample_shares(count) * X.shape[0]).astype(np.int64), X))
    xp = namespace(weights)
    running = xp.cumulative_sum(weights)
    return backend.take_rows(X, xp.searchsorted(running, beside(sample_shares(count), X) * running[-1], side="right"))


def guess_shift(sample: Matrix, dtype: DType) -> Array | None:
    """A shift near the mean, or None where the data is centred well enough.

    Each entry is a value from its column, so constants cancel exactly and integers stay integers.
    """
    xp = namespace(backend.values_of(sample))
    if not isinstance(sample, Sparse):
        values = xp.astype(sample, xp.float64, copy=False)
        sums = xp.sum(values, axis=0)
        distances = xp.abs(values - sums / values.shape[0])
        reach = 8 if sample.dtype == xp.float32 and dtype == xp.float64 else 0.6  # float64 has digits to spare
        if bool(xp.all(xp.abs(sums) <= reach * xp.sum(distances, axis=0))):
            return None
        return xp.astype(_nearest(values, distances), dtype)
    sums, squares, _ = backend.column_squares(sample, None, None, xp.float64)
    far = xp.nonzero(sums**2 * (1 + 1 / _SPARSE_REACH) > squares * sample.shape[0])[0]
    if far.shape[0] == 0:
        return None
    values = backend.to_dense(backend.take_columns(sample, far), xp.float64)
    shift = xp.zeros_like(sums)
    shift[far] = _nearest(values, xp.abs(values - xp.mean(values, axis=0)))
    return shift


def median_shift(X: np.ndarray) -> np.ndarray:
    """A shift for so few values that subtracting it is quicker than asking whether to."""
    rows = np.sort(X[:: max(1, len(X) // 9)], axis=0)
    return rows[len(rows) // 2].astype(float)


def _nearest(values: Array, distances: Array) -> Array:
    xp = namespace(values)
    return xp.take_along_axis(values, xp.argmin(distances, axis=0, keepdims=True), axis=0)[0, :]


def shift_for(mean: Array, variances: Array, sparse: bool, dtype: DType) -> Array | None:
    """The part of a known mean to subtract before multiplying; the rest can be allowed for afterwards.

    A column can only be far from zero, for its spread, if it is mostly filled, so sparse data stays sparse.
    """
    xp = namespace(mean)
    far = xp.abs(mean) > xp.sqrt((_SPARSE_REACH if sparse else _DENSE_REACH) * variances)
    if not bool(xp.any(far)):
        return None
    return xp.astype(xp.where(far, mean, xp.zeros_like(mean)) if sparse else mean, dtype)
