"""The training and test rows of cross-validation, as views of a source."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import Array, Matrix, beside, namespace, to_host
from .._errors import DataError, Option, ParameterError
from .._parameters import is_count, require
from .._summaries.block import Block, Summary, merge, reads_in_place
from .source import Job, Source
from .targets import count_groups

_FOLD_BYTES = 2**31  # the most that the folds' summaries take up together
_DEALING_BYTES = 100  # for each row: its label and group, and the indices that scikit-learn's splitters make
_SHUFFLE_SEED = 0


@dataclass(frozen=True)
class RowSet:
    listed: np.ndarray | range
    """Sorted; a row that is listed twice counts twice."""
    inverted: bool = False

    def listed_within(self, start: int, stop: int) -> np.ndarray:
        """Counted from `start`."""
        if isinstance(self.listed, range):
            return np.arange(max(start, self.listed.start), min(stop, self.listed.stop)) - start
        first, last = self.listed.searchsorted([start, stop])
        return self.listed[first:last] - start

    def multiplicity(self, start: int, stop: int) -> np.ndarray:
        counts = np.bincount(self.listed_within(start, stop), minlength=stop - start)
        return counts == 0 if self.inverted else counts


class Split(NamedTuple):
    train: RowSet
    test: RowSet


def check_folds(cv: Any) -> None:
    is_valid = is_count(cv, 2) or (not isinstance(cv, str) and (hasattr(cv, "split") or hasattr(cv, "__iter__")))
    if isinstance(cv, list | tuple | np.ndarray):
        is_valid = all(hasattr(pair, "__len__") and len(pair) == 2 for pair in cv)
    require(is_valid, "cv", cv, "a number of folds from 2, a splitter, or a list of (train, test) indices")


def splits_of(cv: Any, source: Source, groups: Any, stratify: bool = False) -> list[Split]:
    """Of a held source. They depend on its rows alone, never on the kind of input that these came from."""
    if groups is not None and source.groups is not None:
        raise ParameterError("The Dataset brings its own groups, so fit takes none.")
    groups = source.groups if groups is None else to_host(groups.compute() if hasattr(groups, "compute") else groups)
    if is_count(cv):
        units, count = ("rows", source.rows) if groups is None else ("groups", count_groups(groups, source.rows))
        if cv > count:
            found = f"n_samples={count}" if groups is None else f"there are {count}"
            raise DataError(Option("cv", cv), f" needs at least {cv} {units}, but {found}. Use fewer folds.")
        if groups is None and not (stratify or source.shuffle):  # KFold, with no memory for each row
            size, longer = divmod(source.rows, cv)
            tests = [range(*span) for span in pairwise(fold * size + min(fold, longer) for fold in range(cv + 1))]
            return [Split(RowSet(test, inverted=True), RowSet(test)) for test in tests]
        cv = _splitter(cv, groups is not None, stratify, source.shuffle)
    elif source.shuffle or (groups is not None and not hasattr(cv, "split")):
        raise ParameterError(
            "The given splits take no notice of ", Option("groups" if groups is not None else "shuffle"), ". Give ",
            Option("cv"), " a number of folds.",
        )  # fmt: skip
    if not source.in_memory:
        purpose, remedy = f"Dealing {source.rows:,} rows into folds", "Allow that much, or use fewer rows."
        source.settings.require_memory(_DEALING_BYTES * source.rows, backend.HOST, purpose, remedy)
    pairs = cv.split(np.empty((source.rows, 0)), source.labels(), groups) if hasattr(cv, "split") else cv
    splits = [_split(train, test, source.rows) for train, test in pairs]
    if not splits:
        raise ParameterError("cv gave no splits. If it is a generator that was used up, pass a list.")
    return splits


def _splitter(folds: int, grouped: bool, stratify: bool, shuffle: bool) -> Any:
    from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

    kind = [[KFold, StratifiedKFold], [GroupKFold, StratifiedGroupKFold]][grouped][stratify]
    return kind(folds, shuffle=shuffle, random_state=_SHUFFLE_SEED if shuffle else None)


def _split(train: Any, test: Any, rows: int) -> Split:
    train, test = _row_numbers(train, rows), _row_numbers(test, rows)
    # Keeping only the test rows of a complement holds leave-one-out to linear memory.
    if len(train) + len(test) == rows and np.bincount(np.concatenate([train, test]), minlength=rows).all():
        return Split(RowSet(test, inverted=True), RowSet(test))
    return Split(RowSet(train), RowSet(test))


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
        raise DataError(f"In the training rows of fold {fold}: ", *error.args) from error


def take(block: Block, rows: np.ndarray) -> Block:
    """The given rows of a block, ascending; a view where they are consecutive."""
    X = backend.by_row(block.X)
    if rows[-1] - rows[0] + 1 == len(rows):
        start, stop = int(rows[0]), int(rows[-1]) + 1
        parts = [None if part is None else backend.slice_rows(part, start, stop) for part in (X, *block[1:3])]
    else:
        parts = [None if part is None else backend.take_rows(part, beside(rows, part)) for part in (X, *block[1:3])]
    return Block(parts[0], parts[1], parts[2], block.start)


def _on_copied_rows(block: Block, rows: RowSet, job: Job, *arguments: Any) -> Any:
    counts = rows.multiplicity(block.start, block.start + block.X.shape[0])
    if not counts.any():
        return None
    block, counts = take(block, np.flatnonzero(counts)), counts[counts > 0]
    return job(block if counts.max() == 1 else _weighted(block, counts), *arguments)


def _on_weighted_rows(block: Block, rows: RowSet, job: Job, *arguments: Any) -> Any:
    return job(_weighted(block, rows.multiplicity(block.start, block.start + block.X.shape[0])), *arguments)


@reads_in_place
def _on_weighted_rows_in_place(block: Block, *arguments: Any) -> Any:
    return _on_weighted_rows(block, *arguments)


def _weighted(block: Block, counts: np.ndarray) -> Block:
    factors = beside(counts.astype(np.float64), block.X)
    if block.weights is not None:
        factors = namespace(factors).multiply(beside(block.weights, block.X), factors)
    return block._replace(weights=factors)


class Subset(Source):
    """Some rows of a held source: copied out block by block if `compact`, or else the rest given no weight."""

    def __init__(self, source: Source, rows: RowSet, compact: bool) -> None:
        for name in ("rows", "width", "stored", "sparse", "single", "place", "device", "settings", "schema"):
            setattr(self, name, getattr(source, name))
        self.in_memory = source.in_memory
        self._source, self._subset, self._compact = source, rows, compact

    def reduce(self, job: Job, *arguments: Any) -> Any:
        weighting = _on_weighted_rows_in_place if hasattr(job, "reads_in_place") else _on_weighted_rows
        return self._source.reduce(_on_copied_rows if self._compact else weighting, self._subset, job, *arguments)

    def gathered(self) -> tuple[Matrix, Array | None]:
        if self._compact:
            return super().gathered()
        X, weights = self._source.gathered()
        return X, _weighted(Block(X, weights=weights), self._subset.multiplicity(0, self.rows)).weights


def fold_summaries(
    source: Source, splits: list[Split], job: Job, summary_bytes: int
) -> tuple[Iterator[tuple[Any, Any]], bool]:
    """Each split's training and test summaries, and whether the test sets hold every row once.

    If they do, one pass summarises them all, and the training summaries are merged from those.
    """
    tests = [split.test for split in splits]
    if not all(split.train.inverted for split in splits) or not _is_partition(tests, source.rows):
        return (tuple(Subset(source, rows, compact=True).reduce(job) for rows in split) for split in splits), False  # type: ignore[return-value]
    if len(tests) * summary_bytes > min(_FOLD_BYTES, source.settings.memory(source.place)):

        def summary_of(first: int, stop: int) -> Summary | None:
            rows = np.sort(np.concatenate([test.listed for test in tests[first:stop]]))
            return Subset(source, RowSet(rows), compact=True).reduce(job)

        return _leaving_out(summary_of, 0, len(tests), None), True
    folds = source.reduce(_by_stretch if isinstance(tests[0].listed, range) else _by_fold, tuple(tests), job)
    return _leaving_out(lambda first, stop: reduce(merge, folds[first:stop]), 0, len(folds), None), True


def _is_partition(tests: list[RowSet], rows: int) -> bool:
    if isinstance(tests[0].listed, range):
        return True
    return np.array_equal(np.sort(np.concatenate([test.listed for test in tests])), np.arange(rows))


def _by_fold(block: Block, tests: tuple[RowSet, ...], job: Job) -> tuple[Summary | None, ...]:
    members = (test.listed_within(block.start, block.start + block.X.shape[0]) for test in tests)
    return tuple(job(take(block, rows)) if len(rows) else None for rows in members)


@reads_in_place
def _by_stretch(block: Block, tests: tuple[RowSet, ...], job: Job) -> tuple[Summary | None, ...]:
    """Folds of consecutive rows are views."""
    return _by_fold(block, tests, job)


def _leaving_out(
    summary_of: Callable[[int, int], Summary | None], first: int, stop: int, outside: Summary | None
) -> Iterator[tuple[Summary | None, Summary | None]]:
    """For each fold, all the others merged, and itself. Halving keeps it to n log n merges, with no subtraction."""
    if stop - first == 1:
        yield outside, summary_of(first, stop)
        return
    middle = (first + stop) // 2
    yield from _leaving_out(summary_of, first, middle, merge(outside, summary_of(middle, stop)))
    yield from _leaving_out(summary_of, middle, stop, merge(outside, summary_of(first, middle)))
