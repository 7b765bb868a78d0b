"""In how many rows of each class each feature is present: the table that most criteria read."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import HOST, Array, DType, Matrix, Sparse, beside, namespace, place_of, to_host
from .._errors import Option, ParameterError
from .._settings import Settings
from .block import Block, reads_in_place, reindexed_columns
from .outcomes import Outcome, Target, check_table, outcome_of

MEANS_NEED_ALL_ROWS = (
    Option("threshold", "mean"), " needs all the rows at once, so its counts cannot be added to. Fit them together, "
    "or give the column means themselves as the threshold.",
)  # fmt: skip


class Splits(NamedTuple):
    """The counts of some columns at the thresholds that suit these very rows best."""

    columns: np.ndarray
    counts: PresenceCounts


class PresenceCounts(NamedTuple):
    """Only `table` may be on a device."""

    y: Outcome
    table: Array
    """For each of y's lines and each feature, the sum over the rows in which the feature is present."""
    frequency: np.ndarray
    """The weight of those rows."""
    kinds: np.ndarray
    """The kinds of value in each column, as in `_backend.protocol`; all zero if thresholds were given."""
    thresholds: np.ndarray | None = None
    """Present means above these, or with None, not zero. NaN stands for a column of zeros that was never counted."""
    at_means: bool = False
    """Whether the thresholds are the rows' means, so that more rows would move them."""
    splits: Splits | None = None
    """More rows would move these too, so merging drops them."""

    def at_splits(self) -> PresenceCounts:
        """With the counts and thresholds of the splits in their columns."""
        if self.splits is None:
            return self
        (columns, split), width, xp = self.splits, len(self.frequency), namespace(self.table)
        origins, thresholds = np.arange(width), np.zeros(width)
        origins[columns], thresholds[columns] = width + np.arange(len(columns)), split.thresholds
        table = xp.concat([self.table, beside(split.table, self.table)], axis=1)
        frequency = np.concatenate([self.frequency, split.frequency])[origins]
        return PresenceCounts(self.y, xp.take(table, beside(origins, table), axis=1), frequency, self.kinds, thresholds)

    def merge(self, other: PresenceCounts) -> PresenceCounts:
        other = to_host(other._replace(table=None))._replace(table=beside(other.table, self.table))
        y, thresholds = self._merged_terms(other)
        ours, theirs = (side.y.converted(side.table, y) for side in (self, other))  # type: ignore[arg-type]
        xp, dtype = namespace(ours), _common_dtype(y, ours, theirs)
        ours, theirs = xp.astype(ours, dtype, copy=False), xp.astype(theirs, dtype, copy=False)
        return PresenceCounts(y, ours + theirs, self.frequency + other.frequency, self.kinds | other.kinds, thresholds)

    def merge_at(self, other: PresenceCounts, positions: np.ndarray, width: int) -> PresenceCounts:
        """On the host, merge with a table whose columns go to the given positions, without widening that first."""
        y = self._merged_terms(other)[0]
        check_table(y, width, Settings(), HOST)
        ours, theirs = (side.y.converted(side.table, y) for side in (self, other))  # type: ignore[arg-type]
        table = np.zeros((y.lines, width), _common_dtype(y, ours, theirs))
        for line, earlier, values in zip(table, ours, theirs, strict=True):  # a line at a time, so in the cache
            line[: len(earlier)] = earlier
            np.add.at(line, positions, values.astype(line.dtype, copy=False))
        frequency, kinds = (np.pad(values, (0, width - len(values))) for values in (self.frequency, self.kinds))
        frequency[positions] += other.frequency
        kinds[positions] |= other.kinds
        return PresenceCounts(y, table, frequency, kinds)

    def _merged_terms(self, other: PresenceCounts) -> tuple[Outcome, np.ndarray | None]:
        if self.at_means or other.at_means:
            raise ParameterError(MEANS_NEED_ALL_ROWS)
        ours, theirs = self.thresholds, other.thresholds
        if ours is not None and theirs is not None:
            common = np.fmax(ours, theirs)
            # A column that one side never had counts as absent there, which it is not under a negative threshold.
            if np.all((ours == theirs) | ((np.isnan(ours) | np.isnan(theirs)) & ~(common < 0))):
                return self.y.merge(other.y), common
        elif ours is theirs:
            return self.y.merge(other.y), None
        raise ParameterError(
            "These counts were made with different thresholds, so they cannot be added. Give all the same ",
            *(Option("threshold"), ", and the same columns if it is negative."),
        )

    def reindexed(self, positions: np.ndarray, width: int) -> PresenceCounts:
        """Column j goes to positions[j], or is dropped where that is -1. New columns were zero in every row."""
        table, frequency, kinds = (reindexed_columns(part, positions, width) for part in self[1:4])
        thresholds = None if self.thresholds is None else reindexed_columns(self.thresholds, positions, width, np.nan)
        table = beside(table, self.table)
        return self._replace(table=table, frequency=frequency, kinds=kinds, thresholds=thresholds, splits=None)


def _common_dtype(y: Outcome, ours: Array, theirs: Array) -> DType:
    """Counts stay whole until weights join them, and short while even a column's sum cannot overflow."""
    xp = namespace(ours)
    if xp.float64 in (ours.dtype, theirs.dtype):
        return xp.float64
    return xp.int64 if y.rows >= 2**31 else xp.result_type(ours.dtype, theirs.dtype)


@reads_in_place
def presence_of(block: Block, thresholds: Array | None, numeric: bool, settings: Settings) -> PresenceCounts:
    """If `thresholds` has a row of edges for each column, the table has a column for each edge."""
    X, weights = block.X, block.weights
    y, by_row = outcome_of(block, numeric)
    limits = to_host(thresholds)
    check_table(y, X.shape[1] if limits is None else limits.size, settings, place_of(X))
    count = _sum_targets if isinstance(y, Target) else _count_labels if y.multilabel else _count_classes
    table, frequency, kinds = count(X, y, by_row if by_row.ndim == 2 else beside(by_row, X), weights, thresholds)
    return PresenceCounts(y, table, to_host(frequency).astype(float), kinds, None if limits is None else limits.ravel())


def _count(
    X: Matrix, codes: Array, sizes: np.ndarray, weights: Array | None, threshold: Array | None
) -> tuple[Array, np.ndarray]:
    xp = namespace(codes)
    if threshold is None or threshold.ndim == 1:
        table, kinds = backend.count_by_class(X, codes, len(sizes), weights, threshold)
        absences = table  # that is what sparse X gives under a negative threshold
    else:
        running = xp.cumulative_sum(backend.count_by_bin(X, codes, len(sizes), weights, threshold), axis=2)
        below = running[:, :, :-1]
        table, absences = (xp.reshape(part, (len(sizes), -1)) for part in (running[:, :, -1:] - below, below))
        threshold, kinds = xp.reshape(threshold, (-1,)), np.zeros(table.shape[1], np.uint8)
    if isinstance(X, Sparse) and threshold is not None:
        table = xp.where(threshold < 0, beside(sizes[:, None], table) - absences, table)
    return table, kinds


def _one_class(X: Matrix) -> Array:
    values = backend.values_of(X)
    return namespace(values).zeros(X.shape[0], dtype=namespace(values).int64, device=values.device)


def _count_classes(
    X: Matrix, y: Outcome, codes: Array, weights: Array | None, threshold: Array | None
) -> tuple[Array, Array, np.ndarray]:
    table, kinds = _count(X, codes, y.sizes, weights, threshold)
    return table, namespace(table).sum(table, axis=0, dtype=table.dtype), kinds


def _sum_targets(
    X: Matrix, y: Outcome, deviations: Array, weights: Array | None, threshold: Array | None
) -> tuple[Array, Array, np.ndarray]:
    xp, codes = namespace(deviations), _one_class(X)
    counts, kinds = _count(X, codes, y.sizes[:1], weights, threshold)
    sums = _count(X, codes, y.sizes[1:2], deviations if weights is None else deviations * weights, threshold)[0]
    return xp.concat([xp.astype(counts, xp.float64), sums]), counts[0, :], kinds


def _count_labels(
    X: Matrix, y: Outcome, indicators: Array, weights: Array | None, threshold: Array | None
) -> tuple[Array, Array, np.ndarray]:
    """Count each row once for every label that it has, copying a part of X at a time."""
    anywhere, kinds = _count(X, _one_class(X), np.array([y.weight]), weights, threshold)
    xp, X = namespace(anywhere), backend.by_row(X)
    members, labels = (side.astype(np.int64) for side in indicators.nonzero())
    table = xp.zeros((y.lines, anywhere.shape[1]), dtype=anywhere.dtype, device=anywhere.device)
    stored = X.stored if isinstance(X, Sparse) else X.shape[0] * X.shape[1]
    step = max(1, min(X.shape[0], X.shape[0] * max(2**22, y.lines * X.shape[1]) // max(stored, 1)))
    for start in range(0, len(members), step):
        some, codes = members[start : start + step], labels[start : start + step]
        part = None if weights is None else xp.take(weights, beside(some, X))
        sizes = np.bincount(codes, to_host(part), minlength=y.lines)
        table += _count(backend.take_rows(X, beside(some, X)), beside(codes, X), sizes, part, threshold)[0]
    return table, anywhere[0, :], kinds
