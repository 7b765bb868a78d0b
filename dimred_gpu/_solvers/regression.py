"""Regression on a few components, and its form for the principal ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import Array, beside, to_host
from .._data.source import Source
from .._summaries.block_moments import joint_scatter_of
from .._summaries.moments import Moments, SecondMoments, variances_of
from .centred import Centred
from .decompose import decompose, from_summary
from .request import Columns, Request, along
from .result import Decomposition

_COLLINEAR = 1e-12  # of the variance of a component's own columns; scikit-learn's least squares drops all below this
_BEYOND_CHANCE = 25  # a t statistic of 5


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

    def without_rounding(self, variances: np.ndarray) -> Line:
        """Given the coordinates' variances, with no slope for what a column that was derived and rounded leaves.

        That slope is huge and means nothing. A component as small that does explain a target is kept, as the gap
        between two timestamps may.
        """
        columns = self.columns
        if not (is_tiny := (variances > 0) & (variances < _COLLINEAR * columns.total)).any():
            return self
        is_tiny &= variances < _COLLINEAR * along(self.components, columns.scaled(columns.variances))
        explained, totals = to_host(self.slopes) ** 2 * variances[:, None], to_host(self.y_variances)
        left = np.maximum(totals - explained.sum(axis=0), _COLLINEAR * totals)
        chance = left / max(columns.centre.weight - 1 - np.count_nonzero(variances), 1)
        kept = ~is_tiny[:, None] | (explained >= _BEYOND_CHANCE * chance)
        return self._replace(slopes=self.slopes * beside(kept.astype(float), self.slopes))


class Method(NamedTuple):
    """A way to choose the components."""

    from_summary: Callable[[SecondMoments, int, Request, Source | None], Line]
    """Given the summary of [X, y], X's width, and X's source if it can still be read."""
    from_data: Callable[[Source, Request], Line]
    """With no covariance matrix, for wide data."""


def _axes(components: Array, columns: Columns) -> Array:
    return components.T if columns.scale is None else components.T / beside(columns.scale, components)[:, None]


def coordinates(source: Source, columns: Columns, components: Array) -> Moments:
    """The moments of [X's coordinates along the components, y]."""
    return Centred(source, columns, np.float64).projected_moments(components, joint_scatter_of)


def _principal_line(model: Decomposition, cross: Array, joint: SecondMoments, first_target: int) -> Line:
    """`cross` is the scatter between the coordinates and y. Coordinates are uncorrelated, so each stands alone."""
    scatter = model.variances * (model.columns.centre.weight - 1)
    slopes = cross * beside(np.divide(1, scatter, out=np.zeros_like(scatter), where=scatter > 0), cross)[:, None]
    components, targets = beside(model.components, cross), slice(first_target, None)
    line = Line(model.columns, components, slopes, joint.centre.mean[targets], variances_of(joint)[targets], model)
    return line.without_rounding(model.variances)


def _principal_from_summary(joint: SecondMoments, width: int, request: Request, source: Source | None) -> Line:
    model = from_summary(joint.columns(width), request, source)
    k = len(model.variances)
    return _principal_line(model, joint.scatter_along(_axes(model.components, model.columns))[:k, k:], joint, width)


def _principal_from_data(source: Source, request: Request) -> Line:
    model = decompose(source, request)
    joint, k = coordinates(source, model.columns, model.components), len(model.variances)
    return _principal_line(model, joint.scatter[:k, k:], joint, k)


PRINCIPAL_COMPONENTS = Method(_principal_from_summary, _principal_from_data)
