"""A summary as a table that criteria can score."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from .._backend import Array, beside, map_columns, namespace, place_of
from .._data.matrix import as_numbers
from .._data.targets import check_total_weight
from .._errors import DataError, Option, ParameterError
from .._summaries import Classes, PresenceCounts, Target, ValueSums
from .._summaries.outcomes import Outcome
from .criteria import CRITERIA, WEIGHT_ROUNDING, Criterion, entropy

Statistics: TypeAlias = PresenceCounts | ValueSums
ClassWeight: TypeAlias = Mapping[object, float] | str | None

_ALWAYS_CLASSES = 20
_HOST_CELLS, _GPU_CELLS = 2**14, 2**23  # of class_scores, worked out at a time


def check_varies(y: Outcome) -> None:
    if y.weight > 0 and isinstance(y, Classes) and not _varying(y).any():
        raise DataError("y has only one class, so no feature can tell classes apart. Add rows of another class.")
    check_total_weight(y.rows, y.weight)
    if isinstance(y, Target) and not y.variance > 0:
        raise DataError("y has only one value, so no feature can explain it. Add rows with other values.")


def check_repeats(y: Outcome) -> None:
    """Prices and identifiers would pass for classes, and any rare feature would seem to predict them."""
    if isinstance(y, Target) or y.multilabel:
        return
    count, rows, are_numbers = np.count_nonzero(y.sizes), max(y.rows, y.weight), y.labels.dtype.kind in "iuf"
    if count > max(_ALWAYS_CLASSES, rows * (0.5 if are_numbers else 0.9)):
        raise DataError(
            f"y has {count:,} different values in {y.rows:,} rows, so they are not classes. For a numeric target, "
            "use ", Option("criterion", "variance_reduction"), ".",
        )  # fmt: skip


def _varying(y: Classes) -> np.ndarray:
    if y.multilabel:
        return (y.sizes > 0) & (y.sizes < y.weight * (1 - WEIGHT_ROUNDING))
    return (y.sizes > 0) & (np.count_nonzero(y.sizes) > 1)


def without_empty_classes(summary: Statistics) -> Statistics:
    """A class whose rows all have a weight of zero does not exist."""
    y = summary.y
    if isinstance(y, Target) or y.multilabel or y.sizes.all():
        return summary
    kept = np.flatnonzero(y.sizes)
    table = namespace(summary.table).take(summary.table, beside(kept, summary.table), axis=0)
    return summary._replace(y=y._replace(labels=y.labels[kept], sizes=y.sizes[kept]), table=table)


class Table:
    def __init__(self, summary: Statistics, class_weight: ClassWeight = None) -> None:
        self.frequency = summary.frequency
        """The weight of the rows in which a feature is present; for a measurement, in which it is not zero."""
        self.summary = without_empty_classes(summary.at_splits() if isinstance(summary, PresenceCounts) else summary)
        self.y, self.xp = self.summary.y, namespace(summary.table)
        self.is_multilabel = isinstance(self.y, Classes) and self.y.multilabel
        self._is_counts = isinstance(self.y, Classes) and isinstance(summary, PresenceCounts)
        self._lines, self._sizes = self.summary.table, self.y.sizes.astype(float)
        if isinstance(summary, ValueSums):
            self._lines = np.vstack([self._lines, summary.squares])
        self._balances_labels = self.is_multilabel and class_weight == "balanced"
        if class_weight is not None and not self._balances_labels:
            factors = self._class_factors(class_weight)
            self._lines = self.xp.astype(self._lines, self.xp.float64) * beside(factors[:, None], self._lines)
            self._sizes = self._sizes * factors

    def _class_factors(self, weights: ClassWeight) -> np.ndarray:
        name = Option("class_weight")
        if not (self._is_counts and isinstance(self.y, Classes)):
            raise ParameterError(name, " applies to neither F scores nor numeric targets. Weight the rows instead.")
        if self.is_multilabel:
            raise ParameterError("With several labels a row, ", name, " can only be 'balanced'.")
        if not isinstance(weights, Mapping):
            return self._sizes.sum() / (len(self._sizes) * self._sizes)
        classes = self.y.labels.tolist()
        if (unknown := [label for label in weights if label not in classes]) and set(classes) - set(weights):
            raise ParameterError(name, f" names {unknown[0]!r}, but the classes are {classes!r:.200}.")
        return np.array([weights.get(label, 1.0) for label in classes], dtype=float)

    def _score(self, criterion: Criterion, lines: Array, sizes: Array) -> Array:
        """`sizes` is one column for all of those in `lines`, or has one for each."""
        xp, height = self.xp, lines.shape[0]
        if self._is_counts and lines.dtype == xp.float64:  # rounding must not leave a sliver of absence
            lines = xp.where(lines >= sizes * (1 - WEIGHT_ROUNDING), sizes, xp.maximum(lines, 0.0))
        if criterion.takes_all:
            return criterion.score(lines, sizes)
        if sizes.shape[1] == 1:
            return map_columns(lambda some: criterion.score(xp.astype(some, xp.float64), sizes), lines)
        return map_columns(lambda some: criterion.score(some[:height, :], some[height:, :]), xp.concat([lines, sizes]))

    def scores(self, criterion: Criterion) -> Array:
        if self.is_multilabel:
            return self.xp.max(self.class_scores(criterion), axis=0)
        return self._score(criterion, self._lines, beside(self._sizes[:, None], self._lines))

    def class_scores(self, criterion: Criterion) -> Array:
        """Each class against the rest. A label that every row has, or none has, scores zero."""
        if not isinstance(self.y, Classes):
            raise ParameterError("A numeric target has no classes. Leave out ", Option("per_class"), ".")
        xp, count = self.xp, len(self._sizes)
        if self.is_multilabel:
            everywhere, total = beside(self.summary.frequency, self._lines), self.y.weight
        else:
            everywhere, total = xp.sum(self._lines[:count, :], axis=0), self._sizes.sum()
        varies, width = _varying(self.y), everywhere.shape[0]
        sizes = np.where(varies, [self._sizes, total - self._sizes], 1)
        factors = total / (2 * sizes) if self._balances_labels else np.ones_like(sizes)
        sizes, factors, is_scored = beside((sizes * factors, factors, varies), everywhere)
        cells = _GPU_CELLS if place_of(everywhere).on_gpu else _HOST_CELLS
        step, parts = 1 if criterion.compares_features else max(1, cells // width), []
        for start in range(0, count, step):  # a few classes' tables, side by side
            some = slice(start, min(start + step, count))
            own = xp.astype(self._lines[some, :], xp.float64)
            if not varies[some].any():
                parts.append(xp.zeros_like(own))
                continue
            lines = xp.stack([own, xp.astype(everywhere, xp.float64) - own]) * factors[:, some, None]
            if not self._is_counts:
                lines = xp.concat([lines, xp.broadcast_to(self._lines[-1, :], (1, *own.shape))])
            pairs = xp.broadcast_to(sizes[:, some, None], (2, own.shape[0], 1 if step == 1 else width))
            scores = self._score(criterion, xp.reshape(lines, (lines.shape[0], -1)), xp.reshape(pairs, (2, -1)))
            parts.append(xp.where(is_scored[some, None], xp.reshape(scores, own.shape), 0.0))
        return xp.concat(parts)

    @property
    def gain(self) -> Criterion:
        """The criterion that is the fall in a decision tree's impurity."""
        return CRITERIA["variance_reduction" if isinstance(self.y, Target) else "impurity"]

    def impurity(self, gain: Array | None = None) -> Array:
        """With several labels a row, that of the label which the feature says most about."""
        xp, y, sizes = self.xp, self.y, self._sizes
        if isinstance(y, Classes) and y.multilabel:
            gains, pairs = self.class_scores(self.gain), np.stack([sizes, y.weight - sizes]).clip(0)
            entropies = _varying(y) * 1.0 if self._balances_labels else entropy(pairs)
            before, gain = xp.take(beside(entropies, gains), xp.argmax(gains, axis=0)), xp.max(gains, axis=0)
        else:
            before = y.variance if isinstance(y, Target) else float(entropy(sizes))
            gain = self.scores(self.gain) if gain is None else gain
        return xp.maximum(before - gain, 0.0)


def users_criterion(function: Callable[[Array, Array], Array]) -> Criterion:
    def score(counts: Array, sizes: Array) -> Array:
        xp, name = namespace(counts), Option("criterion")
        with np.errstate(all="ignore"):
            result = function(xp.astype(counts, xp.float64), xp.astype(sizes[:, 0], xp.float64))
        scores = beside(as_numbers(result, "The criterion's result"), counts)
        if tuple(scores.shape) != (counts.shape[1],):
            raise ParameterError(
                name, f" must return one score for each of the {counts.shape[1]} features, not an array of shape "
                f"{tuple(scores.shape)}.",
            )  # fmt: skip
        scores = xp.astype(scores, xp.float64)
        finite = xp.isfinite(scores)
        if bool(xp.any(~finite & (xp.sum(counts, axis=0) > 0))):
            raise ParameterError(name, " returned NaN or infinity for a feature that occurs. Return finite scores.")
        return xp.where(finite, scores, 0.0)

    return Criterion(score, takes_all=True, compares_features=True)
