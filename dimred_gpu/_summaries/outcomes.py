"""What is known of y, which also says what the lines of a selector's table stand for."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import Array, Place, beside, namespace, to_host
from .._errors import DataError, Option
from .._settings import Settings
from .block import Block
from .classes import encode, union

_MOST_CELLS = 2**31
_CELL_BYTES = 24  # the table so far, a block's, and their sum
_COLUMN_BYTES = 96  # scores, ranks and the sort


class Classes(NamedTuple):
    """The table has a line for each class. These arrays stay on the host."""

    labels: np.ndarray
    sizes: np.ndarray
    rows: int
    """Those whose weight is above zero."""
    weight: float
    multilabel: bool

    @property
    def lines(self) -> int:
        return len(self.labels)

    def merge(self, other: Outcome) -> Classes:
        assert isinstance(other, Classes)
        if (self.multilabel or other.multilabel) and (self.multilabel, self.lines) != (other.multilabel, other.lines):
            raise DataError("Every batch of multi-label y must be an indicator matrix with the same columns.")
        labels, ours, theirs = union(self.labels, other.labels)
        sizes = np.zeros(len(labels), np.result_type(self.sizes, other.sizes))
        sizes[ours] = self.sizes
        sizes[theirs] += other.sizes
        return Classes(labels, sizes, self.rows + other.rows, self.weight + other.weight, self.multilabel)

    def converted(self, table: Array, merged: Classes) -> Array:
        """A table with these lines, as one with the lines of the merged classes."""
        if self.lines == merged.lines:
            return table
        old = to_host(table)
        new = np.zeros((merged.lines, old.shape[1]), old.dtype)
        new[union(merged.labels, self.labels)[2]] = old
        return beside(new, table)


class Target(NamedTuple):
    """A numeric y. With d = y - shift, the table's first line sums the rows' weights w, and its second w d."""

    shift: float
    """Near the mean, so that the sums keep their digits."""
    sum: float
    squares: float
    rows: int
    weight: float

    @property
    def lines(self) -> int:
        return 2

    @property
    def sizes(self) -> np.ndarray:
        """Σ w, Σ w d and Σ w d²."""
        return np.array([self.weight, self.sum, self.squares], float)

    @property
    def variance(self) -> float:
        return self.squares / self.weight - (self.sum / self.weight) ** 2

    def merge(self, other: Outcome) -> Target:
        assert isinstance(other, Target)
        larger, smaller = (self, other) if self.weight >= other.weight else (other, self)
        gap = smaller.shift - larger.shift
        return Target(
            larger.shift,
            larger.sum + smaller.sum + smaller.weight * gap,
            larger.squares + smaller.squares + gap * (2 * smaller.sum + smaller.weight * gap),
            self.rows + other.rows,
            self.weight + other.weight,
        )

    def converted(self, table: Array, merged: Target) -> Array:
        """A table about this shift, as one about the merged target's."""
        if self.shift == merged.shift:
            return table
        return namespace(table).stack([table[0, :], table[1, :] + table[0, :] * (self.shift - merged.shift)])


Outcome: TypeAlias = Classes | Target


def _weighted(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return values if weights is None else values * weights


def outcome_of(block: Block, numeric: bool) -> tuple[Outcome, Array]:
    """And on the host, for each row: its class's line, its labels, or its target less the shift."""
    y: Array = block.y
    weights, count = to_host(block.weights), block.X.shape[0]
    rows, weight = (count, count) if weights is None else (int(np.count_nonzero(weights)), float(weights.sum()))
    if numeric:
        # Not BLAS's products, whose threads would go on spinning while ours work.
        first = y[0 if weights is None else weights.argmax()]  # so that a constant's mean is that constant exactly
        shift = float(first + _weighted(y - first, weights).sum() / (weight or 1))
        deviations = y - shift
        weighted = _weighted(deviations, weights)
        squares = float(np.einsum("i,i", weighted, deviations))
        if not np.isfinite(squares) or (squares < 1e-290 and weighted.any()):
            raise DataError("The values of y are so large, or so small, that their squares are lost. Rescale y.")
        return Target(shift, float(weighted.sum()), squares, rows, weight), deviations
    if y.ndim == 2:
        members, codes = y.nonzero()
        sizes = np.bincount(codes, None if weights is None else weights[members], minlength=y.shape[1])
        return Classes(np.arange(y.shape[1]), sizes, rows, weight, True), y
    labels, codes = encode(y)
    return Classes(labels, np.bincount(codes, weights), rows, weight, False), codes


def check_table(y: Outcome, width: int, settings: Settings, place: Place) -> None:
    """Refuse a table that cannot be made and ranked, before it is allocated."""
    purpose = f"A table of {y.lines:,} classes by {width:,} features" if y.lines > 2 else f"Ranking {width:,} features"
    numeric = Option("criterion", "variance_reduction")
    doubt = ("Check that the labels are classes, not identifiers; for a numeric target, use ", numeric, ". ")
    remedy = (doubt if y.lines > 2 else (), "Renumber the columns if most are never used, or use fewer")
    if y.lines * width > _MOST_CELLS:
        raise DataError(f"{purpose} is past the limit of {_MOST_CELLS:,} cells. ", remedy, ".")
    if settings.has_memory(width * (each := _CELL_BYTES * y.lines + _COLUMN_BYTES), place):
        return
    hashing = " (for text, ", Option("n_features", 2 ** int(np.log2(max(1, settings.memory(place) / each)))), ")"
    more = (", or raise ", Option("max_memory")) if settings.max_memory else ()
    settings.require_memory(width * each, place, purpose, (remedy, hashing, more, "."))
