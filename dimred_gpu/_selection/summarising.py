"""The passes that turn a source into the summary that a criterion reads."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import Array, namespace, to_host
from .._backend.protocol import FRACTIONAL, LARGE, NEGATIVE, SMALL
from .._data.matrix import as_numbers
from .._data.schema import Schema
from .._data.source import Source, Work
from .._data.targets import as_labels, as_target, check_total_weight
from .._errors import DataError, Option, ParameterError, listed
from .._parameters import is_among, require
from .._summaries import PresenceCounts, Target, ValueSums
from .._summaries.block_moments import spread_of
from .._summaries.moments import variances_of
from .._summaries.presence import presence_of
from .._summaries.sums import sums_of
from .criteria import Criterion
from .splits import best_splits, measurements
from .table import ClassWeight, Statistics, Table, check_repeats, check_varies

Threshold: TypeAlias = "Array | float | str | None"

_ENOUGH_TO_TELL = 100  # rows; in fewer, words can look like measurements


class Scoring(NamedTuple):
    """The options that decide what is summarised, and how it is scored."""

    criterion: Criterion
    threshold: Threshold = None
    class_weight: ClassWeight = None

    @property
    def work(self) -> Work:
        return Work(as_target if self.criterion.numeric else as_labels)

    def summarised(self, source: Source, may_split: bool = True) -> tuple[Source, Statistics]:
        """And the source, held if it had to be. One pass is enough but for means and measurements."""
        numeric, settings = self.criterion.numeric, source.settings.quiet
        if self.criterion.reads_values:
            require(self.threshold is None, "threshold", self.threshold, "left out with F scores")
            return source, source.reduce(sums_of, numeric, settings)
        if source.width is None and not is_among(self.threshold, [None, "nonzero"]):
            source = source.held()  # so that the words are known
        if not is_among(self.threshold, [None, "nonzero", "best"]):
            counts = source.reduce(presence_of, self._thresholds(source), numeric, settings)
            return source, counts._replace(at_means=is_among(self.threshold, ["mean"]))
        if may_split and not source.sparse and source.rows is None and self.threshold != "nonzero":
            source = source.held()  # a table nearly always has measurements, and is then parsed only once
        counts = source.reduce(presence_of, None, numeric, settings)
        if may_split and len(columns := self._to_split(counts, source.schema)):
            source = source.held()
            counts = counts._replace(splits=best_splits(source, counts, columns, self.class_weight))
        return source, counts

    def _thresholds(self, source: Source) -> Array:
        threshold = self.threshold
        if is_among(threshold, ["mean"]):
            spread = source.reduce(spread_of)
            check_total_weight(*(spread.centre[:2] if spread else (0, 0)))
            # A value that equals the mean must not come out above it through the mean's rounding.
            return spread.centre.mean + 2.0**-40 * namespace(spread.scatter).sqrt(variances_of(spread))
        expected = f"'best', 'nonzero', 'mean', a number, or a number for each of the {source.width} columns"
        require(not isinstance(threshold, str | bool), "threshold", threshold, expected)
        labels = list(map(str, getattr(threshold, "index", ()))) if hasattr(threshold, "iloc") else []
        names = list(map(str, source.schema.names)) if labels and source.schema.names is not None else []
        if set(labels) == set(names) and labels != names:
            raise ParameterError(Option("threshold"), " names X's columns in another order. Index it by X.columns.")
        limits = to_host(as_numbers(threshold, "threshold")).astype(float)
        require(limits.shape in ((), (source.width,)) and not np.isnan(limits).any(), "threshold", threshold, expected)
        return np.full(source.width, limits)

    def _to_split(self, summary: Statistics, schema: Schema) -> np.ndarray:
        """The measurements that have no threshold yet."""
        if isinstance(summary, PresenceCounts) and summary.thresholds is None and summary.splits is None:
            if is_among(self.threshold, ["best"]):
                return np.flatnonzero(summary.kinds)
            if self.threshold is None and schema.vectorizer is None:
                return measurements(summary)
        return np.zeros(0, np.int64)

    def check_kind(self, summary: Statistics) -> None:
        kind = isinstance(summary.y, Target), isinstance(summary, ValueSums)
        if kind != (self.criterion.numeric, self.criterion.reads_values):
            raise ParameterError(
                "The data was summarised for another kind of ", Option("criterion"), ": classes and numeric targets "
                "need different statistics, and so do the F scores. Fit again with this one.",
            )  # fmt: skip

    def check_splits(self, summary: Statistics, schema: Schema, may_grow: bool = False) -> None:
        """Refuse measurements that came in batches; if more rows may come, only once that is certain."""
        if not len(columns := self._to_split(summary, schema)):
            return
        assert isinstance(summary, PresenceCounts)
        kinds = summary.kinds[columns]
        is_plain = np.any((kinds & (NEGATIVE | FRACTIONAL) > 0) & (kinds & (SMALL | LARGE) > 0))
        if not may_grow or is_plain or summary.y.rows >= _ENOUGH_TO_TELL:
            names = listed(schema.names_at(columns[:3]).tolist())
            raise ParameterError(
                f"The best splits of measurements such as {names} are found from all "
                "the rows at once, so batches cannot be added. Fit them together, as files or a Dask collection if "
                "they are large. To stream, use an F score, or give ", Option("threshold"), " a number for each "
                "column. If the values count or weigh words, use ", Option("threshold", "nonzero"), ".",
            )  # fmt: skip

    def table(self, summary: Statistics, schema: Schema) -> Table:
        """Of all the rows, if they can be scored."""
        self.check_kind(summary)
        check_varies(summary.y)
        check_repeats(summary.y)
        self.check_splits(summary, schema)
        if self.criterion.reads_values and summary.y.weight <= (groups := summary.y.lines):
            raise DataError(f"This F score needs more than {groups} rows, or weights that add up to more. Add some.")
        return Table(summary, self.class_weight)
