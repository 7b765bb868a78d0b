"""Regression on a few components, and its cross-validated error for every k at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import Array, beside, namespace, to_host
from .._data.folds import Split, Subset, fold_summaries, in_training_rows
from .._data.source import Source
from .._errors import DataError
from .._summaries.block import Block, merge, reads_in_place
from .._summaries.measuring import joint_scatter_of, joint_summary_of
from .._summaries.moments import Moments, Summary, variances_of
from .centred import Centred
from .decompose import decompose, from_summary
from .request import Columns, Request
from .result import Decomposition


class Line(NamedTuple):
    """y - y_mean = (x - x_mean) @ axes @ slopes. The first k components are the model for k."""

    columns: Columns
    components: Array
    """As rows, in the units of the scaled columns. The coordinates along them are uncorrelated."""
    slopes: Array
    """Zero for a null component."""
    y_mean: Array
    y_variances: Array
    detail: Decomposition | Array
    """The PCA, or the loadings of partial least squares."""

    @property
    def axes(self) -> Array:
        return _axes(self.components, self.columns)


class Method(NamedTuple):
    """A way to choose the components."""

    from_summary: Callable[[Summary, int, Request, Source | None], Line]
    """Given the summary of [X, y], X's width, and X's source if it can still be read."""
    from_data: Callable[[Source, Request], Line]
    """With no covariance matrix, for wide data."""


def _axes(components: Array, columns: Columns) -> Array:
    return components.T if columns.scale is None else components.T / beside(columns.scale, components)[:, None]


def coordinates(source: Source, columns: Columns, components: Array) -> Moments:
    """The moments of [X's coordinates along the components, y]."""
    return Centred(source, columns, np.float64).projected_moments(components, joint_scatter_of)


def _principal_line(model: Decomposition, cross: Array, joint: Summary, first_target: int) -> Line:
    """`cross` is the scatter between the coordinates and y. Coordinates are uncorrelated, so each stands alone."""
    scatter = model.variances * (model.columns.centre.weight - 1)
    slopes = cross * beside(np.divide(1, scatter, out=np.zeros_like(scatter), where=scatter > 0), cross)[:, None]
    components, targets = beside(model.components, cross), slice(first_target, None)
    return Line(model.columns, components, slopes, joint.centre.mean[targets], variances_of(joint)[targets], model)


def _principal_from_summary(joint: Summary, width: int, request: Request, source: Source | None) -> Line:
    model = from_summary(joint.columns(width), request, source)
    k = len(model.variances)
    return _principal_line(model, joint.scatter_along(_axes(model.components, model.columns))[:k, k:], joint, width)


def _principal_from_data(source: Source, request: Request) -> Line:
    model = decompose(source, request)
    joint, k = coordinates(source, model.columns, model.components), len(model.variances)
    return _principal_line(model, joint.scatter[:k, k:], joint, k)


PRINCIPAL_COMPONENTS = Method(_principal_from_summary, _principal_from_data)


def _errors(slopes: Array, scatter: Array, gap: Array, weight: float) -> np.ndarray:
    """Mean squared errors, k from 0 by targets, from test rows' scatter of [coordinates, y] and their mean's gap."""
    (slopes, scatter, gap), k = to_host((slopes, scatter, gap)), slopes.shape[0]
    among, squares = scatter[:k, :k], np.diagonal(scatter)
    steps = slopes * (2 * np.tril(among, -1) @ slopes + squares[:k, None] * slopes - 2 * scatter[:k, k:])
    spread = np.cumsum(np.vstack([squares[k:], steps]), axis=0) / weight
    bias = np.cumsum(np.vstack([gap[k:], -gap[:k, None] * slopes]), axis=0)
    return spread.clip(0) + bias * bias


def _require_rows(*sides: Summary | None) -> None:
    if any(side is None for side in sides):
        raise DataError("A fold has no training or no test rows with a weight above zero. Use fewer folds.")


def _stacked(errors: list[np.ndarray]) -> np.ndarray:
    """Only the k that every fold has."""
    return np.array([table[: min(map(len, errors))] for table in errors])


def errors_from_summaries(
    method: Method, source: Source, splits: list[Split], request: Request, most: int | None
) -> tuple[np.ndarray, Summary]:
    """Errors by fold, k from 0, and target; and the summary of all the rows."""
    errors, width = [], source.width
    pairs, is_partition = fold_summaries(source, splits, joint_summary_of, 24 * (width + 1) ** 2)
    for fold, (train, test) in enumerate(pairs):
        _require_rows(train, test)
        count = most and min(most, width, train.centre.rows)
        with in_training_rows(fold):
            line = method.from_summary(train, width, request._replace(n_components=count), None)
        gap = to_host((test.centre.shift - train.centre.shift) + (test.centre.offset - train.centre.offset))
        gap = np.concatenate([gap[:width] @ to_host(line.axes), gap[width:]])
        errors.append(_errors(line.slopes, test.scatter_along(line.axes), gap, test.centre.weight))
    return _stacked(errors), merge(train, test) if is_partition else source.reduce(joint_summary_of)


def errors_from_data(
    method: Method, source: Source, splits: list[Split], request: Request, most: int | None
) -> np.ndarray:
    """The same errors with no covariance matrix: for each fold, one solve and a pass over its test rows."""
    errors = []
    for fold, split in enumerate(splits):
        train = Subset(source, split.train, compact=False)
        count = most and min(most, train.reduce(_weighted_rows), source.width)
        with in_training_rows(fold):
            line = method.from_data(train, request._replace(n_components=count))
        test = coordinates(Subset(source, split.test, compact=True), line.columns, line.components)
        _require_rows(test)
        gap = to_host(test.centre.mean) - np.pad(to_host(line.y_mean), (line.slopes.shape[0], 0))
        errors.append(_errors(line.slopes, test.scatter, gap, test.centre.weight))
    return _stacked(errors)


@reads_in_place
def _weighted_rows(block: Block) -> int:
    return int(namespace(block.weights).count_nonzero(block.weights))
