"""Incomplete rows in files: left out or filled, counted wherever the work runs, and reported once."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np

from .._backend import Matrix
from .._errors import DataError, Message, Notice, Option
from .._summaries.block import merge
from .batches import Batch
from .schema import Schema

_COLUMNS_SHOWN = 8
_WORTH_EXCLUDING = 0.05  # the share of the rows that one column must cost


class Tally(NamedTuple):
    """What a pass has met."""

    rows: int = 0
    """Those that were used."""
    stored: int = 0
    incomplete: int = 0
    gaps: np.ndarray | None = None
    """Missing cells in each column."""
    sole_gaps: np.ndarray | None = None
    """For each column, the rows that were left out because of it alone."""
    unlabelled: int = 0
    sparse: bool = False
    device: str = "cpu"

    def merge(self, other: Tally) -> Tally:
        counts = merge(tuple(self[:6]), tuple(other[:6]))
        return Tally._make([*counts, self.sparse or other.sparse, max(self.device, other.device)])

    def report(self, schema: Schema, filled: bool) -> None:
        by_column = self._by_column(schema, self.gaps)
        if filled and by_column:
            message = f"Filled {sum(by_column.values()):,} missing cells with their column's mean: {_shown(by_column)}."
            warnings.warn(message, Notice, stacklevel=2)
            by_column = {}
        total = self.incomplete + self.rows
        if total == 0:
            raise DataError("The input holds no rows.")
        if self.incomplete == 0:
            return
        places = filter(None, [_shown(by_column), f"{self.unlabelled:,} in the label" * bool(self.unlabelled)])
        counted = f"{self.incomplete:,} of {total:,} rows, which have gaps: {', '.join(places)}."
        if self.incomplete > self.rows:
            raise DataError(f"A fit would leave out {counted} ", self._choices(by_column, schema.width))
        advice: Message = ()
        name, rows = next(iter(self._by_column(schema, self.sole_gaps).items()), ("", 0))
        if rows >= _WORTH_EXCLUDING * total and schema.width > 1:
            advice = (f" To keep {rows:,} of them, leave that column out with ", Option("exclude", name), ".")
        warnings.warn(Notice(f"Left out {counted}", advice), stacklevel=2)

    def _choices(self, by_column: dict[str, int], width: int) -> Message:
        if 2 * self.unlabelled > self.incomplete + self.rows:
            return "Most rows have no label: check that it is the right column, or remove those rows."
        # Once these are gone, the gaps that are left cannot touch more than half of the rows.
        left = sum(by_column.values()) + self.unlabelled - np.cumsum([0, *by_column.values()])
        worst = list(by_column)[: int(np.argmax(2 * left <= self.incomplete + self.rows))]
        fill = ("Fill the gaps with ", Option("missing", "mean"))
        if len(worst) >= min(width, 4 * _COLUMNS_SHOWN):
            return (fill, ", or choose other columns with ", Option("columns"), ".")
        return (fill, ", or leave the worst columns out with ", Option("exclude", worst), ".")

    @staticmethod
    def _by_column(schema: Schema, counts: np.ndarray | None) -> dict[str, int]:
        """Largest first, under the names that the files have: the entries of a vector or category count once."""
        if counts is None:
            return {}
        worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        vector = schema.roles.get("vector") or ""
        found: dict[str, int] = {}
        for name, count in zip(schema.names_at(worst), counts[worst].tolist(), strict=True):
            column = vector if vector and name.startswith(f"{vector}[") else schema.category_of(name) or name
            found.setdefault(column, count)
        return found


def _shown(by_column: dict[str, int]) -> str:
    shown = [f"{count:,} in {name!r}" for name, count in list(by_column.items())[:_COLUMNS_SHOWN]]
    more = len(by_column) - len(shown)
    return ", ".join(shown) + f", and some in {more:,} more columns" * (more > 0)


class Gaps(NamedTuple):
    """What to do about missing values."""

    scan: bool
    means: np.ndarray | None = None
    """To fill gaps with; without them, an incomplete row is left out."""
    needs_label: bool = False

    def filled(self, X: Matrix) -> Matrix:
        if self.means is None or (missing := missing_cells(X)) is None:
            return X
        return np.where(missing, self.means.astype(np.promote_types(X.dtype, np.float32)), X)

    def usable(self, batch: Batch) -> tuple[Batch, Tally]:
        """The batch's complete rows, of which there may be none."""
        X, tally = batch.X, Tally()
        left_out = batch.unlabelled if self.needs_label else None
        if left_out is not None:
            tally = tally._replace(unlabelled=int(left_out.sum()))
        if self.scan and (missing := missing_cells(X)) is not None:
            tally, X = tally._replace(gaps=missing.sum(axis=0)), self.filled(X)
            if self.means is None:
                causes = missing.sum(axis=1) + (0 if left_out is None else left_out)
                tally, left_out = tally._replace(sole_gaps=missing[causes == 1].sum(axis=0)), causes > 0
        if left_out is None or not left_out.any():
            return batch._replace(X=X), tally._replace(rows=X.shape[0])
        used = np.flatnonzero(~left_out)
        y, groups = (None if values is None else values[used] for values in (batch.y, batch.groups))
        batch = Batch(X[used], y, words=batch.words, groups=groups)
        return batch, tally._replace(rows=len(used), incomplete=len(left_out) - len(used))

    def tidy(self, batch: Batch) -> Batch:
        return self.usable(batch)[0]


def missing_cells(X: Matrix) -> np.ndarray | None:
    if not isinstance(X, np.ndarray) or X.dtype.kind != "f" or not X.size or not np.isnan(X.min()):
        return None
    return np.isnan(X)


def column_totals(batch: Batch, start: int | None) -> tuple[tuple[np.ndarray, np.ndarray], Tally]:
    """The sums and numbers of the cells that are there."""
    X = batch.X
    return (np.nansum(X, axis=0, dtype=float), np.count_nonzero(X == X, axis=0)), Tally(rows=len(X))
