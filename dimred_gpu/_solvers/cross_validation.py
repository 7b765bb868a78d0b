"""A regression's cross-validated error, for every k at once."""

from __future__ import annotations

from itertools import chain

import numpy as np

from .._backend import Array, move, namespace, to_host
from .._data.folds import Split, Subset, fold_summaries, in_training_rows
from .._data.source import Source
from .._errors import DataError
from .._summaries.block import Block, merge, reads_in_place
from .._summaries.block_moments import joint_moments_of, joint_summary_of, lacks_digits, spread_of
from .._summaries.moments import SecondMoments
from .centred import Centred
from .gram import row_products
from .regression import Method, coordinates
from .request import Columns, Request

_MOST_NARROWED = 4096  # rows
_ROWS_A_PRODUCT = 30  # the rows' inner products cost about one product with a vector for each so many of them
_LEAST_NARROWED = 1e-9  # of the total variance


def _errors(slopes: Array, scatter: Array, gap: Array, weight: float) -> np.ndarray:
    """Mean squared errors, k from 0 by targets, from test rows' scatter of [coordinates, y] and their mean's gap."""
    (slopes, scatter, gap), k = to_host((slopes, scatter, gap)), slopes.shape[0]
    among, squares = scatter[:k, :k], np.diagonal(scatter)
    steps = slopes * (2 * np.tril(among, -1) @ slopes + squares[:k, None] * slopes - 2 * scatter[:k, k:])
    spread = np.cumsum(np.vstack([squares[k:], steps]), axis=0) / weight
    bias = np.cumsum(np.vstack([gap[k:], -gap[:k, None] * slopes]), axis=0)
    return spread.clip(0) + bias * bias


def _require_rows(*sides: SecondMoments | None) -> None:
    if any(side is None for side in sides):
        raise DataError("A fold has no training or no test rows with a weight above zero. Use fewer folds.")


def _stacked(errors: list[np.ndarray]) -> np.ndarray:
    """Only the k that every fold has."""
    return np.array([table[: min(map(len, errors))] for table in errors])


def errors_from_summaries(
    method: Method, source: Source, splits: list[Split], request: Request, most: int | None
) -> tuple[np.ndarray, SecondMoments]:
    """Errors by fold, k from 0, and target; and the summary of all the rows."""
    errors, width = [], source.width
    # One fold's rows may be too few to span the columns, so the training rows have to show whether digits are lost.
    for job in (joint_summary_of,) if source.rows <= width else (joint_moments_of, joint_summary_of):
        pairs, is_partition = fold_summaries(source, splits, job, 24 * (width + 1) ** 2)
        _require_rows(*(first := next(pairs)))
        if job is joint_summary_of or source.sparse or not lacks_digits(first[0], width, width):
            break
    for fold, (train, test) in enumerate(chain([first], pairs)):
        _require_rows(train, test)
        count = most and min(most, width, train.centre.rows)
        with in_training_rows(fold):
            line = method.from_summary(train, width, request._replace(n_components=count), None)
        gap = to_host((test.centre.shift - train.centre.shift) + (test.centre.offset - train.centre.offset))
        gap = np.concatenate([gap[:width] @ to_host(line.axes), gap[width:]])
        errors.append(_errors(line.slopes, test.scatter_along(line.axes), gap, test.centre.weight))
    return _stacked(errors), merge(train, test) if is_partition else source.reduce(job)


def narrowed(source: Source, request: Request, products: int) -> Source:
    """Wide rows turned into as many columns as there are rows, where that is quicker than so many products with them.

    Distances between rows stay the same, and so do a regression's errors, unless it standardises.
    """
    n = source.rows
    repays = 2 * n <= source.width and n <= min(_MOST_NARROWED, _ROWS_A_PRODUCT * products)
    if not repays or request.standardize or source.sparse or not source.in_memory or source.gathered()[1] is not None:
        return source
    if not source.settings.has_memory(48 * n * n, source.place):
        return source
    inner = to_host(row_products(Centred(source, Columns.of(source.reduce(spread_of), request), np.float64))[0])
    inner += 1 / n**2  # a constant column, in place of the direction that centring took
    try:
        np.linalg.cholesky(inner - _LEAST_NARROWED * np.eye(n))
    except np.linalg.LinAlgError:  # some variances are too small to survive squaring
        return source
    return source.with_matrix(move(np.linalg.cholesky(inner), source.place))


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
