"""Incomplete rows in files: left out or filled, counted wherever the work runs, and reported once."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from .._errors import DataError, Notice, listed
from .._summaries.block import merge
from .dataset import Batch


class Tally(NamedTuple):
    rows: int = 0
    """Those that were used."""
    stored: int = 0
    incomplete: int = 0
    gaps: np.ndarray | None = None
    """Missing cells in each column."""
    unlabelled: int = 0
    sparse: bool = False
    device: str = "cpu"

    def merge(self, other: Tally) -> Tally:
        counts = merge(tuple(self[:5]), tuple(other[:5]))
        return Tally(*counts, self.sparse or other.sparse, max(self.device, other.device))  # type: ignore[call-arg,arg-type]

    def report(self, names: Any, filled: bool) -> None:
        gaps = np.zeros(0, int) if self.gaps is None else self.gaps
        worst = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
        columns = f"column{'s' * (len(worst) > 1)} {listed(names[worst])}" if len(worst) else ""
        if filled and columns:
            warnings.warn(f"Filled {gaps.sum():,} missing cells with the mean in {columns}.", Notice, stacklevel=2)
        cause = " and ".join(filter(None, ["" if filled else columns, "the label" * bool(self.unlabelled)]))
        counted = f"{self.incomplete:,} of {self.incomplete + self.rows:,} rows"
        if self.incomplete > self.rows:
            raise DataError(
                f"{counted} are incomplete, with values missing in {cause}. Fill the gaps with missing='mean' "
                "(--missing mean), or choose other columns with columns= (--columns)."
            )
        if self.rows == 0:
            raise DataError("The input holds no rows.")
        if self.incomplete:
            warnings.warn(f"Left out {counted}, which have values missing in {cause}.", Notice, stacklevel=2)


class Gaps(NamedTuple):
    """What to do about missing values."""

    scan: bool
    means: np.ndarray | None
    needs_label: bool

    def usable(self, batch: Batch) -> tuple[Batch, Tally]:
        """The batch's complete rows, of which there may be none."""
        X, left_out = batch.X, np.zeros(batch.X.shape[0], bool)
        tally = Tally()
        if self.scan and (missing := missing_cells(X)) is not None:
            tally = tally._replace(gaps=missing.sum(axis=0))
            if self.means is None:
                left_out |= missing.any(axis=1)
            else:
                X = np.where(missing, self.means, X)
        if self.needs_label and batch.unlabelled is not None:
            left_out |= batch.unlabelled
            tally = tally._replace(unlabelled=int(batch.unlabelled.sum()))
        if not left_out.any():
            return batch._replace(X=X), tally._replace(rows=len(left_out))
        used = np.flatnonzero(~left_out)
        batch = Batch(X[used], None if batch.y is None else batch.y[used], words=batch.words)
        return batch, tally._replace(rows=len(used), incomplete=len(left_out) - len(used))

    def tidy(self, batch: Batch) -> Batch:
        return self.usable(batch)[0]


def missing_cells(X: Any) -> np.ndarray | None:
    if not isinstance(X, np.ndarray) or X.dtype.kind != "f":
        return None
    missing = np.isnan(X)
    return missing if missing.any() else None


def column_totals(batch: Batch, start: int | None) -> tuple[Any, Tally]:
    """The sums and numbers of the cells that are there."""
    X = batch.X
    return (np.nansum(X, axis=0, dtype=float), np.count_nonzero(X == X, axis=0)), Tally()
