"""Second moments about the mean: the scatter matrix, its diagonal, or a triangular root of it."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.linalg

from .. import _backend as backend
from .._backend import Array, beside, namespace
from .._backend.protocol import EPS64, rounding_of
from .block import reindexed_columns
from .centre import Centre

EIGH_ERROR = 8 * EPS64  # relative to the largest eigenvalue
LEAST_VARIANCE = 1e-290  # below this, the squares that make it up may have underflowed
UNDERFLOW = 2.0**-1022  # the least noise of a column that varies, which tells it from a constant one
_COARSE = 1e-8  # float32's rounding is above this, and float64's below


class Moments(NamedTuple):
    """What a covariance matrix is made from."""

    centre: Centre
    scatter: Array
    """Σ w (x - mean)(x - mean)ᵀ, or only its diagonal."""
    noise: Array
    """How far rounding may have moved each entry of the diagonal."""

    @property
    def squares(self) -> Array:
        return namespace(self.scatter).maximum(diagonal_of(self.scatter), 0.0)

    @property
    def is_coarse(self) -> bool:
        """Whether any of the products were worked out in less than float64."""
        return _is_coarse(self)

    def about_zero(self) -> Moments:
        """The second moments about zero, as if that were the mean."""
        origin, gap = self.centre.at_zero()
        return Moments(origin, self.scatter + square(gap, self.scatter.ndim), self.noise + _noise_of_square(gap))

    def as_moments(self) -> Moments:
        return self

    def as_factor(self) -> Factor:
        """By way of the correlation matrix, so that columns in small units keep their digits."""
        xp = namespace(self.scatter)
        lengths = xp.sqrt(self.squares)
        safe = xp.where(lengths > 0, lengths, xp.ones_like(lengths))
        values, vectors = backend.eigh(self.scatter / safe[:, None] / safe)
        errors = (self.noise / (safe * safe)) @ (vectors * vectors) + EIGH_ERROR * values[-1]
        values = xp.where(values > 2 * errors, values, xp.zeros_like(values))
        return Factor(self.centre, xp.sqrt(values)[:, None] * vectors.T * lengths, self.noise)

    def merge(self, other: SecondMoments) -> SecondMoments:
        if isinstance(other, Factor):
            return self.as_factor().merge(other)
        other = beside(other, self.noise)
        centre, gap = self.centre.combine(other.centre)
        scatter = square(gap, self.scatter.ndim)
        scatter += self.scatter
        scatter += other.scatter
        return Moments(centre, scatter, self.noise + other.noise + _noise_of_square(gap))

    def columns(self, stop: int) -> Moments:
        """Of the first columns only."""
        return Moments(self.centre.columns(stop), self.scatter[:stop, :stop], self.noise[:stop])

    def scatter_along(self, axes: Array) -> Array:
        """The scatter matrix once the leading columns are replaced by their coordinates along the axes."""
        return _along(_along(self.scatter, axes).T, axes)

    def reindexed(self, positions: np.ndarray, width: int) -> Moments:
        """On the host, with the columns moved as by `reindexed_columns`. New columns were zero in every row."""
        scatter, noise = (reindexed_columns(array, positions, width) for array in (self.scatter, self.noise))
        return Moments(
            self.centre.reindexed(positions, width),
            reindexed_columns(scatter.T, positions, width) if scatter.ndim == 2 else scatter,
            noise,
        )

    def anonymous(self) -> Moments:
        """The same statistics, with no value of any training row in them."""
        return self._replace(centre=self.centre.anonymous())


class Factor(NamedTuple):
    """The same as `Moments`, with twice the digits, since the data is never squared."""

    centre: Centre
    root: Array
    """R with RᵀR the scatter matrix."""
    noise: Array
    """Inherited from any scatter matrices that were merged in."""

    @property
    def squares(self) -> Array:
        return namespace(self.root).sum(self.root * self.root, axis=0)

    @property
    def is_coarse(self) -> bool:
        return _is_coarse(self)

    def about_zero(self) -> Factor:
        origin, gap = self.centre.at_zero()
        return Factor(origin, backend.stack_rows([gap[None, :], self.root]), self.noise + _underflow_in(gap))

    def as_moments(self) -> Moments:
        return Moments(self.centre, self.root.T @ self.root, self.noise + rounding_of(single=False) * self.squares)

    def as_factor(self) -> Factor:
        return self

    def merge(self, other: SecondMoments) -> Factor:
        other = beside(other, self.noise)
        centre, gap = self.centre.combine(other.centre)
        root = backend.stack_rows([self.root, other.as_factor().root, gap[None, :]])
        return Factor(centre, shortened(root), self.noise + other.noise + _underflow_in(gap))

    def columns(self, stop: int) -> Factor:
        return Factor(self.centre.columns(stop), self.root[:, :stop], self.noise[:stop])

    def scatter_along(self, axes: Array) -> Array:
        root = _along(self.root, axes)
        return root.T @ root

    def reindexed(self, positions: np.ndarray, width: int) -> Factor:
        root, noise = (reindexed_columns(array, positions, width) for array in (self.root, self.noise))
        return Factor(self.centre.reindexed(positions, width), root, noise)

    def anonymous(self) -> Factor:
        """A short root is the centred rows themselves. The pivoted triangular one follows from the scatter alone."""
        triangle, order = scipy.linalg.qr(backend.to_host(self.root), mode="r", pivoting=True)
        triangle = triangle[: min(triangle.shape)]
        root = np.empty_like(triangle)
        root[:, order] = triangle * np.where(np.diagonal(triangle) < 0, -1, 1)[:, None]
        return Factor(self.centre.anonymous(), backend.beside(root, self.root), self.noise)


SecondMoments: TypeAlias = Moments | Factor


def variances_of(summary: SecondMoments) -> Array:
    return summary.squares / (summary.centre.weight - 1)


def _is_coarse(summary: SecondMoments) -> bool:
    return bool(namespace(summary.noise).any(summary.noise > _COARSE * summary.squares + LEAST_VARIANCE))


def _underflow_in(vector: Array) -> Array:
    xp = namespace(vector)
    return UNDERFLOW * xp.astype((vector != 0) & (vector * vector < LEAST_VARIANCE), xp.float64)


def _noise_of_square(vector: Array) -> Array:
    return rounding_of(single=False) * vector * vector + _underflow_in(vector)


def _along(matrix: Array, axes: Array) -> Array:
    width = axes.shape[0]
    return namespace(matrix).concat([matrix[:, :width] @ axes, matrix[:, width:]], axis=1)


def diagonal_of(scatter: Array) -> Array:
    if scatter.ndim == 1:
        return scatter
    return scatter.diagonal() if isinstance(scatter, np.ndarray) else namespace(scatter).linalg.diagonal(scatter)


def square(vector: Array, ndim: int) -> Array:
    return vector * vector if ndim == 1 else vector[:, None] * vector


def shortened(root: Array) -> Array:
    """Letting it grow to twice its width first keeps the cost of adding a row quadratic."""
    return backend.triangular_factor(root) if root.shape[0] > 2 * root.shape[1] else root
