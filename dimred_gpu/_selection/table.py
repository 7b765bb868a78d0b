"""Counting a source into a table, and scoring the table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._backend import Array, beside, map_columns, namespace, to_host
from .._data.matrix import as_numbers
from .._data.source import Source
from .._data.targets import check_total_weight
from .._errors import DataError, ParameterError
from .._parameters import is_among, is_number, require
from .._summaries.counts import ClassCounts, counts_of
from .._summaries.measuring import spread_of
from .._summaries.moments import variances_of
from . import criteria

Criterion: TypeAlias = Callable[[Array, Array], Array]

_NEARLY_ALWAYS = 0.95
_WEIGHT_ROUNDING = 1e-11  # sums of the same weights in another order may differ by this much


def is_mean(threshold: Any) -> bool:
    return is_among(threshold, ["mean"])


def count(source: Source, threshold: Any) -> Any:
    """The source's `ClassCounts`, in one pass unless the threshold is the mean."""
    if threshold is None:
        return source.reduce(counts_of, None, source.settings.max_memory)
    if is_mean(threshold):
        spread = source.reduce(spread_of)
        check_total_weight(*(spread.centre[:2] if spread else (0, 0)))
        # A value that equals the mean must not come out above it through the mean's rounding.
        limits = spread.centre.mean + 2.0**-40 * namespace(spread.scatter).sqrt(variances_of(spread))
    else:
        expected = f"None, 'mean', a number, or a number for each of the {source.width} columns"
        require(not isinstance(threshold, str | bool), "threshold", threshold, expected)
        labels = list(map(str, threshold.index)) if hasattr(threshold, "iloc") else []
        names = list(map(str, source.schema.names)) if labels and source.schema.names is not None else []
        if set(labels) == set(names) and labels != names:
            raise ParameterError("threshold names X's columns in another order. Pass threshold[X.columns].")
        limits = to_host(as_numbers(threshold, "threshold")).astype(float)
        require(
            limits.shape in ((), (source.width,)) and not np.isnan(limits).any(),
            "threshold",
            threshold,
            expected,
        )
        limits = np.full(source.width, limits)
    return source.reduce(counts_of, limits, source.settings.max_memory)


class Table:
    """A summary that is fit to be scored, with its classes weighted."""

    def __init__(self, summary: ClassCounts, class_weight: Any = None) -> None:
        self.xp = xp = namespace(summary.counts)
        self.is_multilabel = summary.frequency is not None
        self._class_weight = class_weight
        sizes = to_host(summary.sizes).astype(float)
        if not self.is_multilabel and 0 < np.count_nonzero(sizes) < len(sizes):  # no weight, so no rows
            kept = beside(np.flatnonzero(sizes), summary.counts)
            summary = summary._replace(
                classes=to_host(summary.classes)[sizes > 0],
                sizes=xp.take(summary.sizes, kept),
                counts=xp.take(summary.counts, kept, axis=0),
            )
            sizes = sizes[sizes > 0]
        self.summary, self._sizes = summary, sizes
        self._varies = (sizes > 0) & (sizes < summary.weight * (1 - _WEIGHT_ROUNDING))
        if summary.weight > 0 and (not self._varies.any() if self.is_multilabel else len(sizes) < 2):
            raise DataError("y has only one class, so no feature can tell classes apart. Add rows of another class.")
        check_total_weight(summary.rows, summary.weight)
        self.frequency: Array = (
            summary.frequency if self.is_multilabel else xp.astype(xp.sum(summary.counts, axis=0), xp.float64)
        )
        if summary.measured:
            self._refuse_measurements()
        self._factors = self._class_factors()

    def _refuse_measurements(self) -> None:
        common = int(self.xp.count_nonzero(self.frequency > _NEARLY_ALWAYS * self.summary.weight))
        if 2 * common > self.frequency.shape[0]:
            raise DataError(
                f"{common} of {self.frequency.shape[0]} features are non-zero in over 95% of the rows, so these look "
                "like measurements, and ranking them by presence would be an accident. Set threshold='mean' to "
                "split each at its mean, or threshold=0 if any value above zero really means present."
            )

    def _class_factors(self) -> np.ndarray | None:
        weights = self._class_weight
        if weights is None or (self.is_multilabel and weights == "balanced"):
            return None
        if weights == "balanced":
            return self._sizes.sum() / (len(self._sizes) * self._sizes)
        classes = to_host(self.summary.classes).tolist()
        if self.is_multilabel:
            raise ParameterError("With multi-label y, class_weight must be None or 'balanced'.")
        if (unknown := [label for label in weights if label not in classes]) and set(classes) - set(weights):
            raise ParameterError(f"class_weight names {unknown[0]!r}, but the classes are {classes!r:.200}.")
        return np.array([weights.get(label, 1.0) for label in classes], dtype=float)

    def _prepared(self, counts: Array, sizes: np.ndarray, factors: np.ndarray | None) -> tuple[Array, Array]:
        xp = self.xp
        counts, column = xp.astype(counts, xp.float64), beside(sizes[:, None], counts)
        if self.summary.counts.dtype == xp.float64 or self._factors is not None:
            counts = xp.where(counts >= column * (1 - _WEIGHT_ROUNDING), column, counts)
            counts = xp.maximum(counts, xp.zeros_like(column))
        if factors is None:
            return counts, column
        scale = beside(factors[:, None], counts)
        return counts * scale, column * scale

    def _score(self, criterion: Criterion, counts: Array, sizes: np.ndarray, factors: np.ndarray | None) -> Array:
        if isinstance(criterion, UsersCriterion):  # it may compare features, so it sees them all at once
            return criterion(*self._prepared(counts, sizes, factors))
        return map_columns(lambda some: criterion(*self._prepared(some, sizes, factors)), counts)

    def scores(self, criterion: Criterion) -> Array:
        if self.is_multilabel:
            return self.xp.max(self.class_scores(criterion), axis=0)
        return self._score(criterion, self.summary.counts, self._sizes, self._factors)

    def class_scores(self, criterion: Criterion) -> Array:
        """Each class against the rest. A label that every row has, or none has, scores zero."""
        xp = self.xp
        counts, sizes, frequency, total = (
            self.summary.counts,
            self._sizes,
            self.frequency,
            self.summary.weight,
        )
        if self._factors is not None:
            counts, sizes = self._prepared(counts, sizes, self._factors)[0], sizes * self._factors
            frequency, total = xp.sum(counts, axis=0), sizes.sum()
        rows = []
        for index, size in enumerate(sizes):
            if not self._varies[index]:
                rows.append(xp.zeros_like(frequency))
                continue
            own, pair = xp.astype(counts[index, :], xp.float64), np.array([size, total - size])
            factors = total / (2 * pair) if self.is_multilabel and self._class_weight else None
            rows.append(self._score(criterion, xp.stack([own, frequency - own]), pair, factors))
        return xp.stack(rows)

    def impurity(self, gain: Array | None = None) -> Array:
        """With several labels a row, that of the label which the feature says most about."""
        xp, sizes = self.xp, self._sizes
        if self.is_multilabel:
            gains = self.class_scores(criteria.information_gain)
            pairs = np.stack([sizes, self.summary.weight - sizes]).clip(0)
            entropies = criteria.entropy(pairs) if self._class_weight is None else self._varies * 1.0
            before, gain = xp.take(beside(entropies, gains), xp.argmax(gains, axis=0)), xp.max(gains, axis=0)
        else:
            before = float(criteria.entropy(sizes if self._factors is None else sizes * self._factors))
            gain = self.scores(criteria.information_gain) if gain is None else gain
        return xp.maximum(before - gain, xp.zeros_like(gain))


class UsersCriterion:
    def __init__(self, function: Criterion) -> None:
        self._function = function

    def __call__(self, counts: Array, sizes: Array) -> Array:
        xp = namespace(counts)
        with np.errstate(all="ignore"):
            scores = beside(as_numbers(self._function(counts, sizes[:, 0]), "The criterion's result"), counts)
        if tuple(scores.shape) != (counts.shape[1],):
            raise ParameterError(
                f"criterion must return one score for each of the {counts.shape[1]} features, not an array of "
                f"shape {tuple(scores.shape)}."
            )
        scores = xp.astype(scores, xp.float64)
        finite = xp.isfinite(scores)
        if bool(xp.any(~finite & (xp.sum(counts, axis=0) > 0))):
            raise ParameterError("criterion returned NaN or infinity for a feature that occurs. Return finite scores.")
        return xp.where(finite, scores, xp.zeros_like(scores))


def check_class_weight(class_weight: Any) -> None:
    is_table = isinstance(class_weight, Mapping) and all(is_number(w) and w > 0 for w in class_weight.values())
    expected = "None, 'balanced', or a dict from classes to positive numbers"
    require(is_table or is_among(class_weight, [None, "balanced"]), "class_weight", class_weight, expected)
