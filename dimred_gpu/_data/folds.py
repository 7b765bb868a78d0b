"""The training and test rows of cross-validation, as views of a source."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from .. import _backend as backend
from .._backend import Array, Matrix, beside, namespace, to_host
from .._errors import DataError, ParameterError
from .._parameters import is_count, require
from .._summaries.block import Block
from .source import Job, Source


@dataclass(frozen=True)
class EveryNth:
    """Row i belongs to fold i mod `folds`."""

    fold: int
    folds: int
    inverted: bool = False

    def multiplicity(self, start: int, stop: int) -> np.ndarray:
        return (np.arange(start, stop) % self.folds == self.fold) != self.inverted


@dataclass(frozen=True)
class Listed:
    rows: np.ndarray
    """Sorted; a row that is listed twice counts twice."""
    inverted: bool = False

    def multiplicity(self, start: int, stop: int) -> np.ndarray:
        first, last = self.rows.searchsorted([start, stop])
        counts = np.bincount(self.rows[first:last] - start, minlength=stop - start)
        return counts == 0 if self.inverted else counts


class Split(NamedTuple):
    train: EveryNth | Listed
    test: EveryNth | Listed


def check_folds(cv: Any) -> None:
    is_valid = is_count(cv, 2) or (not isinstance(cv, str) and (hasattr(cv, "split") or hasattr(cv, "__iter__")))
    if isinstance(cv, list | tuple | np.ndarray):
        is_valid = all(hasattr(pair, "__len__") and len(pair) == 2 for pair in cv)
    require(is_valid, "cv", cv, "a number of folds from 2, a splitter, or a list of (train, test) indices")


def splits_of(cv: Any, source: Source, groups: Any, strided: bool, stratify: bool = False) -> list[Split]:
    """With `strided`, a number of folds takes every nth row; any other way needs the rows counted."""
    if groups is not None and not hasattr(cv, "split"):
        raise ParameterError("groups is only used by a splitter that knows about them. Pass cv=GroupKFold().")
    if strided and is_count(cv):
        return [Split(EveryNth(fold, cv, inverted=True), EveryNth(fold, cv)) for fold in range(cv)]
    if is_count(cv) and cv > source.rows:
        raise DataError(f"cv={cv} needs at least {cv} rows, but n_samples={source.rows}. Use fewer folds.")
    y, groups = source.labels(), groups.compute() if hasattr(groups, "compute") else groups
    pairs = check_cv(cv, y, classifier=stratify).split(np.empty((source.rows, 0)), y, to_host(groups))
    splits = [_split(train, test, source.rows) for train, test in pairs]
    if not splits:
        raise ParameterError("cv gave no splits. If it is a generator that was used up, pass a list.")
    return splits


def _split(train: Any, test: Any, rows: int) -> Split:
    train, test = _row_numbers(train, rows), _row_numbers(test, rows)
    # Keeping only the test rows of a complement holds leave-one-out to linear memory.
    if len(train) + len(test) == rows and np.bincount(np.concatenate([train, test]), minlength=rows).all():
        return Split(Listed(test, inverted=True), Listed(test))
    return Split(Listed(train), Listed(test))


def _row_numbers(indices: Any, rows: int) -> np.ndarray:
    indices = np.asarray(to_host(indices))
    if indices.dtype == bool and indices.shape == (rows,):
        indices = np.flatnonzero(indices)
    if (
        indices.ndim != 1
        or indices.dtype.kind not in "iu"
        or not indices.size
        or indices.min() < 0
        or indices.max() >= rows
    ):
        raise ParameterError(f"Each side of a split in cv must list at least one row, from 0 to {rows - 1}.")
    return np.sort(indices.astype(np.int64), kind="stable")


@contextmanager
def in_training_rows(fold: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"In the training rows of fold {fold}: {error}") from error


def take(block: Block, rows: np.ndarray) -> Block:
    """The given rows of a block, ascending; a view where they are consecutive."""
    X = backend.by_row(block.X)
    if rows[-1] - rows[0] + 1 == len(rows):
        start, stop = int(rows[0]), int(rows[-1]) + 1
        parts = [None if part is None else backend.slice_rows(part, start, stop) for part in (X, *block[1:3])]
    else:
        parts = [None if part is None else backend.take_rows(part, beside(rows, part)) for part in (X, *block[1:3])]
    return Block(parts[0], parts[1], parts[2], block.start)


def _on_subset(block: Block, rows: EveryNth | Listed, compact: bool, job: Job, *arguments: Any) -> Any:
    counts = rows.multiplicity(block.start, block.start + block.X.shape[0])
    if compact:
        if not counts.any():
            return None
        block, counts = take(block, np.flatnonzero(counts)), counts[counts > 0]
        if counts.max() == 1:
            return job(block, *arguments)
    return job(block._replace(weights=_times(block.weights, counts, block.X)), *arguments)


def _times(weights: Array | None, counts: np.ndarray, X: Matrix) -> Array:
    factors = beside(counts.astype(np.float64), X)
    return factors if weights is None else namespace(factors).multiply(beside(weights, X), factors)


class Subset(Source):
    """Some rows of a settled source: copied out block by block, or else the rest given no weight."""

    def __init__(self, source: Source, rows: EveryNth | Listed, compact: bool) -> None:
        for name in ("rows", "width", "stored", "sparse", "single", "place", "device", "settings", "names"):
            setattr(self, name, getattr(source, name))
        self.in_memory = source.in_memory
        self._source, self._subset, self._compact = source, rows, compact

    def reduce(self, job: Job, *arguments: Any, row_bytes: int = 0) -> Any:
        row_bytes += 8 * self._compact  # any cost makes the source allow for a copy
        return self._source.reduce(_on_subset, self._subset, self._compact, job, *arguments, row_bytes=row_bytes)

    def settled(self) -> Source:
        return self

    def gathered(self) -> tuple[Matrix, Array | None]:
        if self._compact:
            return super().gathered()
        X, weights = self._source.gathered()
        return X, _times(weights, self._subset.multiplicity(0, self.rows), X)
