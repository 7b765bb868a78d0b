"""Each feature's sums by class, and its sum of squares: what the F scores are read from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import NotFinite, beside, namespace, place_of, to_host
from .._errors import DataError, Option
from .._settings import Settings
from .block import Block, reads_in_place, reindexed_columns
from .centre import guess_shift, sample_rows
from .outcomes import Outcome, Target, check_table, outcome_of

_UNDERFLOW = 1e-290


class ValueSums(NamedTuple):
    """Of z = X - shift, on the host. The shift is near the mean, so that the sums keep their digits."""

    y: Outcome
    table: np.ndarray
    """For each of y's lines and each feature, the sum of z over the rows."""
    squares: np.ndarray
    shift: np.ndarray
    frequency: np.ndarray
    """The weight of the rows in which a feature is not zero."""

    @property
    def totals(self) -> np.ndarray:
        """Σ w z over all the rows."""
        return self.table[0] if isinstance(self.y, Target) else self.table.sum(axis=0)

    def about(self, shift: np.ndarray) -> ValueSums:
        """The same, with another shift."""
        if not (gap := self.shift - shift).any():
            return self
        squares = self.squares + gap * (2 * self.totals + self.y.weight * gap)
        table = self.table + self.y.sizes[: self.y.lines, None] * gap
        return self._replace(table=table, squares=squares, shift=shift)

    def merge(self, other: ValueSums) -> ValueSums:
        y, shift = self.y.merge(other.y), (self if self.y.weight >= other.y.weight else other).shift
        first, second = self.about(shift), other.about(shift)
        table = first.y.converted(first.table, y) + second.y.converted(second.table, y)  # type: ignore[arg-type]
        return ValueSums(y, table, first.squares + second.squares, shift, self.frequency + other.frequency)

    def reindexed(self, positions: np.ndarray, width: int) -> ValueSums:
        """Column j goes to positions[j], or is dropped where that is -1. New columns were zero in every row."""
        return ValueSums(self.y, *(reindexed_columns(part, positions, width) for part in self[1:]))

    def anonymous(self) -> ValueSums:
        """A shift is made of values from the rows, which a stored model must not hold."""
        return self.about(np.where(self.shift == 0, 0, self.shift + self.totals / (self.y.weight or 1)))


@reads_in_place
def sums_of(block: Block, numeric: bool, settings: Settings) -> ValueSums:
    X, weights = block.X, block.weights
    y, by_row = outcome_of(block, numeric)
    if by_row.ndim == 2:
        raise DataError(
            "F scores need one class a row. For several labels a row, choose another ", Option("criterion"), "."
        )
    check_table(y, X.shape[1], settings, place_of(X))
    xp = namespace(backend.values_of(X))
    shift = guess_shift(sample_rows(X, weights), xp.float64) if y.rows else None
    if numeric:
        summed = backend.sum_by_class(
            X, shift, beside(np.zeros(len(by_row), np.int64), X), 1, weights, beside(by_row, X)
        )
    else:
        summed = backend.sum_by_class(X, shift, beside(by_row, X), y.lines, weights)
    table, sums, squares, frequency = to_host(summed)
    if np.any((squares < _UNDERFLOW) & (sums != 0)):
        raise NotFinite
    table = np.vstack([sums, table]) if numeric else table
    return ValueSums(y, table, squares, np.zeros(X.shape[1]) if shift is None else to_host(shift), frequency)
