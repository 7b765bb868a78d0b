"""Regression on principal components, and its cross-validated error for every k at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._backend import Array, beside, namespace, to_host
from .._data.folds import EveryNth, Listed, Split, Subset, in_training_rows, take
from .._data.source import Source
from .._errors import DataError
from .._summaries.block import Block, merge
from .._summaries.measuring import joint_scatter_of, joint_summary_of
from .._summaries.moments import Folds, Moments, Summary
from .centred import Centred
from .decompose import decompose, from_summary
from .request import Request
from .result import Decomposition

_FOLD_BYTES = 2**31  # the most that the folds' summaries take up together


class Line(NamedTuple):
    """y - y_mean = (x - x_mean) @ axes @ slopes, where a null component has no slope."""

    axes: Array
    slopes: Array
    y_mean: Array


def _slopes(model: Decomposition, cross: Array) -> Array:
    """From the scatter between the coordinates and y. Coordinates are uncorrelated, so each stands alone."""
    scatter = model.variances * (model.columns.centre.weight - 1)
    return cross * beside(np.divide(1, scatter, out=np.zeros_like(scatter), where=scatter > 0), cross)[:, None]


def _axes(model: Decomposition) -> Array:
    axes = model.components.T
    return axes if model.columns.scale is None else axes / model.columns.scale[:, None]


def line_from_moments(model: Decomposition, joint: Summary) -> Line:
    axes = _axes(model)
    width, k = axes.shape
    return Line(axes, _slopes(model, joint.scatter_along(axes)[:k, k:]), joint.centre.mean[width:])


def _coordinates(model: Decomposition, source: Source) -> Moments:
    return Centred(source, model.columns, np.float64).projected_moments(model.components, joint_scatter_of)


def line_from_data(model: Decomposition, source: Source) -> Line:
    joint, k = _coordinates(model, source), len(model.variances)
    return Line(_axes(model), _slopes(model, joint.scatter[:k, k:]), joint.centre.mean[k:])


def _errors(slopes: Array, scatter: Array, gap: Array, weight: float) -> np.ndarray:
    """Mean squared error for each k, from test rows' scatter of [coordinates, y] and their mean's gap."""
    xp, k = namespace(scatter), slopes.shape[0]
    pairs = scatter[:k, :k] * (slopes @ slopes.T)
    steps = (
        2 * xp.sum(xp.tril(pairs), axis=1) - xp.linalg.diagonal(pairs) - 2 * xp.sum(slopes * scatter[:k, k:], axis=1)
    )
    spread = (xp.linalg.trace(scatter[k:, k:]) + xp.cumulative_sum(steps)) / weight
    bias = gap[k:] - xp.cumulative_sum(gap[:k, None] * slopes, axis=0)
    return (to_host(spread).clip(0) + to_host(xp.sum(bias * bias, axis=1))) / slopes.shape[1]


def _require_rows(*sides: Summary | None) -> None:
    if any(side is None for side in sides):
        raise DataError("A fold has no training or no test rows with a weight above zero. Use fewer folds.")


def _padded(errors: list[np.ndarray], most: int | None) -> np.ndarray:
    """Only the k that every fold has."""
    k = min(most or len(errors[0]), *map(len, errors))
    return np.array([row[:k] for row in errors])


def errors_from_moments(
    source: Source, splits: list[Split], request: Request, most: int | None
) -> tuple[np.ndarray, Summary]:
    """Folds x k errors, and the moments of all the rows."""
    errors, width = [], source.width
    pairs, is_partition = _fold_moments(source, splits)
    for fold, (train, test) in enumerate(pairs):
        _require_rows(train, test)
        count = most and min(most, width, train.centre.rows)
        with in_training_rows(fold):
            model = from_summary(train.columns(width), request._replace(n_components=count))
        line = line_from_moments(model, train)
        gap = (test.centre.shift - train.centre.shift) + (test.centre.offset - train.centre.offset)
        gap = namespace(gap).concat([gap[:width] @ line.axes, gap[width:]])
        errors.append(_errors(line.slopes, test.scatter_along(line.axes), gap, test.centre.weight))
    return _padded(errors, most), merge(train, test) if is_partition else source.reduce(joint_summary_of, row_bytes=32)


def errors_from_data(source: Source, splits: list[Split], request: Request, most: int | None) -> np.ndarray:
    """The same errors with no covariance matrix, for wide or sparse data: one solve and two passes a fold."""
    errors = []
    for fold, split in enumerate(splits):
        train = Subset(source, split.train, compact=False)
        rows = train.reduce(_weighted_rows)
        with in_training_rows(fold):
            model = decompose(train, request._replace(n_components=most and min(most, rows, source.width)))
        line, k = line_from_data(model, train), len(model.variances)
        test = _coordinates(model, Subset(source, split.test, compact=True))
        _require_rows(test)
        gap = namespace(line.axes).concat([test.centre.mean[:k], test.centre.mean[k:] - line.y_mean])
        errors.append(_errors(line.slopes, test.scatter, gap, test.centre.weight))
    return _padded(errors, most)


def _weighted_rows(block: Block) -> int:
    return int(namespace(block.weights).count_nonzero(block.weights))


def _fold_moments(source: Source, splits: list[Split]) -> tuple[Iterator[tuple[Summary, Summary]], bool]:
    """Each split's training and test moments, and whether the test sets hold every row once."""

    def of(rows: EveryNth | Listed) -> Summary:
        return Subset(source, rows, compact=True).reduce(joint_summary_of)

    tests = [split.test for split in splits]
    if isinstance(tests[0], EveryNth):
        folds = source.reduce(_every_nth, len(tests), row_bytes=32).moments
    else:
        listed = [test.rows for test in tests if isinstance(test, Listed)]
        rows = np.concatenate(listed)
        if not all(split.train.inverted for split in splits) or not np.array_equal(
            np.sort(rows), np.arange(source.rows)
        ):
            return ((of(train), of(test)) for train, test in splits), False
        if 24 * len(tests) * (source.width + 1) ** 2 > min(_FOLD_BYTES, source.settings.memory(source.place)):
            return _leaving_out(
                lambda a, b: of(Listed(np.sort(np.concatenate(listed[a:b])))), 0, len(tests), None
            ), True
        fold_of_row = np.empty(source.rows, np.int64)
        fold_of_row[rows] = np.repeat(np.arange(len(tests)), [len(test) for test in listed])
        folds = source.reduce(_by_fold, fold_of_row, len(tests), row_bytes=32)
    return _leaving_out(lambda a, b: reduce(merge, folds[a:b]), 0, len(folds), None), True


def _leaving_out(
    moments_of: Callable[[int, int], Summary], first: int, stop: int, outside: Summary | None
) -> Iterator[tuple[Summary, Summary]]:
    """For each fold, all the others merged, and itself. Halving keeps it to n log n merges, with no subtraction."""
    if stop - first == 1:
        yield outside, moments_of(first, stop)  # type: ignore[misc]
        return
    middle = (first + stop) // 2
    yield from _leaving_out(moments_of, first, middle, merge(outside, moments_of(middle, stop)))
    yield from _leaving_out(moments_of, middle, stop, merge(outside, moments_of(first, middle)))


def _grouped(block: Block, folds: np.ndarray, count: int) -> tuple[Summary | None, ...]:
    groups = np.split(np.argsort(folds, kind="stable"), np.cumsum(np.bincount(folds, minlength=count))[:-1])
    return tuple(joint_summary_of(take(block, rows)) if len(rows) else None for rows in groups)


def _by_fold(block: Block, fold_of_row: Array, count: int) -> tuple[Summary | None, ...]:
    return _grouped(block, to_host(fold_of_row[block.start : block.start + block.X.shape[0]]), count)


def _every_nth(block: Block, count: int) -> Folds:
    rows = block.X.shape[0]
    return Folds(rows, _grouped(block, np.arange(rows) % count, count))
