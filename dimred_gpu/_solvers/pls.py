"""Partial least squares from products with the scatter matrix (Dayal and MacGregor's kernel algorithm).

The vectors of a step are short, so they stay on the host. Only the product runs where the data or summary is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .. import _backend as backend
from .._backend import Array, beside, move, namespace, to_host
from .._backend.protocol import EPS64
from .._data.source import Source
from .._summaries.block import Block, reads_in_place
from .._summaries.block_moments import scatter_of, spread_of, targets_of
from .._summaries.moments import Factor, Moments, SecondMoments, variances_of
from .centred import Centred
from .regression import Line, Method
from .request import Columns, Request

Product: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, float]]
"""r ↦ S r and rᵀ S r, where S is the scatter matrix of the scaled columns."""

_ROUNDING = 8 * EPS64


def _from_summary(joint: SecondMoments, width: int, request: Request, source: Source | None) -> Line:
    summary = joint.columns(width)
    columns = Columns.of(summary, request)
    scale = 1.0 if columns.scale is None else to_host(columns.scale)

    def product(r: np.ndarray) -> tuple[np.ndarray, float]:
        axis = beside(r / scale, summary.noise)
        if isinstance(summary, Factor):  # a length that is never squared keeps its digits
            scores = summary.root @ axis
            return to_host(scores @ summary.root) / scale, float(scores @ scores)
        image = to_host(summary.scatter @ axis) / scale
        return image, float(image @ r)

    cross = (
        joint.root[:, width:].T @ joint.root[:, :width] if isinstance(joint, Factor) else joint.scatter[width:, :width]
    )
    y_mean, y_variances = joint.centre.mean[width:], variances_of(joint)[width:]
    return _line(product, to_host(cross) / scale, columns, summary.noise, y_mean, y_variances, request)


def _from_data(source: Source, request: Request) -> Line:
    spread, targets = source.reduce(_spreads)
    columns = Columns.of(spread, request)
    centred = Centred(source, columns, np.float64)
    operator = centred.covariance_operator()

    def product(r: np.ndarray) -> tuple[np.ndarray, float]:
        image = to_host(operator(move(r[:, None], source.place)))[:, 0] * centred.divisor
        return image, float(image @ r)

    sums, cross = to_host(source.reduce(_cross, centred.shift, move(targets.centre.mean, source.place)))
    cross = cross.T - sums[:, None] * to_host(centred.offset)
    cross = cross if centred.factors is None else cross * to_host(centred.factors)
    return _line(product, cross, columns, 16 * spread.noise, targets.centre.mean, variances_of(targets), request)


@reads_in_place
def _spreads(block: Block) -> tuple[Moments | None, Moments | None]:
    return spread_of(block), scatter_of(block._replace(X=targets_of(block)))


@reads_in_place
def _cross(block: Block, shift: Array | None, y_mean: Array) -> tuple[Array, Array]:
    U = targets_of(block) - y_mean
    U = U if block.weights is None else U * block.weights[:, None]
    return namespace(U).sum(U, axis=0), backend.transposed_times(block.X, shift, U)


def _line(
    product: Product,
    cross: np.ndarray,
    columns: Columns,
    noise: Array,
    y_mean: Array,
    y_variances: Array,
    request: Request,
) -> Line:
    """`cross` is the scatter between the targets, as rows, and the scaled columns."""
    k, divisor = request.k or columns.most, columns.centre.weight - 1
    floor = to_host(2 * columns.scaled(noise) + divisor * columns.rounding_floor(request.single))
    lengths = np.sqrt(to_host(columns.scaled(columns.variances)) * divisor)
    cross_noise = _ROUNDING * np.sqrt(to_host(y_variances) * divisor)
    cross = cross * (lengths > 0)
    directions, rotations, loadings = np.zeros((3, k, len(lengths)))
    slopes, variances = np.zeros((k, len(cross))), np.zeros(k)
    for j in range(min(k, columns.rank)):
        if (direction := _next_direction(cross, directions[:j])) is None:
            break
        rotation = direction
        for _ in range(2):  # once leaves the scores correlated where the columns nearly are
            rotation = rotation - (loadings[:j] @ rotation) @ rotations[:j]
        image, square = product(rotation)
        covariances = cross @ rotation
        if square <= rotation**2 @ floor or (np.abs(covariances) <= cross_noise * (np.abs(rotation) @ lengths)).all():
            break  # what is left of X, or of its bearing on y, is rounding
        directions[j], rotations[j], loadings[j], slopes[j] = direction, rotation, image / square, covariances / square
        variances[j] = square / divisor
        cross -= slopes[j][:, None] * image
    line = Line(columns, *beside((rotations, slopes, y_mean, y_variances), columns.variances), loadings)
    return line.without_rounding(variances)


def _next_direction(cross: np.ndarray, earlier: np.ndarray) -> np.ndarray | None:
    """The unit vector that covaries most with what is left of the targets, with its largest entry positive."""
    for _ in range(2):
        cross = cross - (cross @ earlier.T) @ earlier
    if not (size := np.abs(cross).max()):
        return None
    cross = cross / size
    direction = cross[0] if len(cross) == 1 else np.linalg.eigh(cross @ cross.T)[1][:, -1] @ cross
    return direction / np.copysign(np.linalg.norm(direction), direction[np.abs(direction).argmax()])


PARTIAL_LEAST_SQUARES = Method(_from_summary, _from_data)
