"""The table that every feature score is read from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import HOST, Array, Matrix, Sparse, beside, move, namespace, place_of, to_host
from .._errors import DataError
from .._settings import Settings
from .block import Block, merge, reads_in_place
from .centre import size_of
from .classes import encode

MOST_CELLS = 2**31


class ClassCounts(NamedTuple):
    classes: Array
    sizes: Array
    counts: Array
    """For each class and feature, the rows (or their weight) in which the feature is present."""
    rows: int
    weight: float
    frequency: Array | None
    """With several labels a row, the rows that have each feature; otherwise the column sums say it."""
    measured: bool
    """Whether presence meant "not zero" in dense numbers, where it may mean nothing."""

    def merge(self, other: ClassCounts) -> ClassCounts:
        return self.merge_at(other, None, self.counts.shape[1])

    def reindexed(self, positions: np.ndarray, width: int) -> ClassCounts:
        """Column j goes to positions[j], or is dropped where that is -1. New columns are all zero."""
        kept = np.flatnonzero(positions >= 0)

        def moved(table: Array) -> Array:
            old = to_host(table)
            new = np.zeros((*old.shape[:-1], width), old.dtype)
            new[..., positions[kept]] = old if len(kept) == len(positions) else old[..., kept]
            return beside(new, table)

        frequency = None if self.frequency is None else moved(self.frequency)
        return self._replace(counts=moved(self.counts), frequency=frequency)

    def merge_at(self, other: ClassCounts, positions: np.ndarray | None, width: int) -> ClassCounts:
        """Merge with a table whose columns go to the given positions of a wider one."""
        ours, theirs = to_host((self.classes, other.classes))
        aligned = np.array_equal(ours, theirs)
        multilabel = {self.frequency is not None, other.frequency is not None}
        if True in multilabel and not (aligned and len(multilabel) == 1):
            raise DataError("Every batch of multi-label y must be an indicator matrix with the same columns.")
        if (ours.dtype.kind in "biuf") != (theirs.dtype.kind in "biuf"):
            raise DataError("Some labels are text and others are numbers. Use one kind throughout.")
        merged = self._replace(
            rows=self.rows + other.rows,
            weight=self.weight + other.weight,
            frequency=merge(self.frequency, other.frequency),
            measured=self.measured and other.measured,
        )
        if aligned and positions is None:
            return merged._replace(sizes=_add(self.sizes, other.sizes), counts=_add(self.counts, other.counts))

        classes = np.union1d(ours, theirs)
        check_table(len(classes), width, Settings(), HOST)
        first, second = to_host((self, other))
        dtype = np.result_type(first.counts, second.counts)
        sizes, counts = np.zeros(len(classes), dtype), np.zeros((len(classes), width), dtype)
        for table, columns in ((first, None), (second, positions)):
            rows: Any = np.searchsorted(classes, table.classes)
            sizes[rows] += table.sizes
            for row, values in zip(rows, table.counts, strict=True):
                counts[row, slice(len(values)) if columns is None else columns] += values
        return merged._replace(classes=classes, sizes=beside(sizes, self.counts), counts=beside(counts, self.counts))


def _add(first: Array, second: Array) -> Array:
    """Counts stay whole until weights join them."""
    xp = namespace(first)
    if first.dtype == second.dtype:
        return first + second
    return xp.astype(first, xp.float64) + xp.astype(second, xp.float64)


def check_table(n_classes: int, width: int, settings: Settings, place: backend.Place) -> None:
    purpose = f"A table of {n_classes:,} classes by {width:,} features"
    remedy = "Check that the labels are classes and not identifiers, or use fewer features."
    if n_classes * width > MOST_CELLS:
        raise DataError(f"{purpose} is past the limit of {MOST_CELLS:,} cells. {remedy}")
    settings.require_memory(2 * 8 * n_classes * width, place, purpose, remedy)


def class_sizes(codes: Array, n_classes: int, weights: Array | None) -> Array:
    if isinstance(codes, np.ndarray):
        return np.bincount(codes, weights, minlength=n_classes)
    xp = namespace(codes)
    everywhere = xp.ones((codes.shape[0], 1), dtype=xp.bool, device=codes.device)
    return backend.count_by_class(everywhere, codes, n_classes, weights, None).table[:, 0]


def _count(
    X: Matrix, codes: Array, n_classes: int, weights: Array | None, threshold: Array | None
) -> tuple[Array, Array]:
    xp = namespace(codes)
    sizes = class_sizes(codes, n_classes, weights)
    counts = backend.count_by_class(X, codes, n_classes, weights, threshold).table
    if isinstance(X, Sparse) and threshold is not None and bool(xp.any(threshold < 0)):
        counts = xp.where(threshold < 0, sizes[:, None] - counts, counts)  # there, absences were counted
    return sizes, counts


@reads_in_place
def counts_of(block: Block, threshold: Array | None, max_memory: int | None) -> ClassCounts:
    X, weights = block.X, block.weights
    labels: Array = block.y
    place, xp = place_of(X), namespace(backend.values_of(X))
    frequency = None
    if labels.ndim == 1:
        classes, codes = encode(labels)
        check_table(len(classes), X.shape[1], Settings(max_memory=max_memory), place)
        sizes, counts = _count(X, move(codes, place), len(classes), weights, threshold)
    else:
        classes = np.arange(labels.shape[1])
        check_table(len(classes), X.shape[1], Settings(max_memory=max_memory), place)
        frequency = _count(X, move(np.zeros(X.shape[0], np.int64), place), 1, weights, threshold)[1][0, :]
        frequency = xp.astype(frequency, xp.float64)
        sizes, counts = _count_labels(X, labels, weights, threshold)
    measured = threshold is None and not isinstance(X, Sparse) and X.dtype != xp.bool
    return ClassCounts(classes, sizes, counts, *size_of(X, weights), frequency, measured)


def _count_labels(
    X: Matrix, indicators: np.ndarray, weights: Array | None, threshold: Array | None
) -> tuple[Array, Array]:
    """Count each row once for every label that it has, copying no more than X at a time."""
    xp = namespace(backend.values_of(X))
    rows, labels = np.nonzero(indicators)
    empty = np.zeros((indicators.shape[1], X.shape[1]), np.int64 if weights is None else np.float64)
    total = beside((empty[:, 0], empty), X)
    for start in range(0, len(rows), X.shape[0]):
        some, codes = beside((rows[start : start + X.shape[0]], labels[start : start + X.shape[0]]), X)
        part = None if weights is None else xp.take(weights, some)
        total = merge(total, _count(backend.take_rows(X, some), codes, len(empty), part, threshold))
    return total
