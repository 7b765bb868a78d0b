"""The Gaussian model behind probabilistic PCA (Tipping and Bishop), and how far rows lie from it."""

from __future__ import annotations

from math import log, pi
from typing import NamedTuple

from .. import _backend as backend
from .._backend import Array, Matrix, NotFinite, Sparse, all_finite, namespace
from .._errors import DataError
from .._summaries.centre import shift_for


class Gaussian(NamedTuple):
    """In scaled units, variances along orthonormal components and the noise in every other direction."""

    mean: Array
    column_variances: Array
    scale: Array
    components: Array
    variances: Array
    noise: float

    def _matrix(self, along: Array, elsewhere: float, scale: Array) -> Array:
        xp, (k, width) = namespace(along), self.components.shape
        elsewhere = elsewhere if k < width else 0.0
        matrix = (self.components.T * (along - elsewhere)) @ self.components
        matrix += elsewhere * xp.eye(width, dtype=matrix.dtype, device=matrix.device)
        return matrix * scale * scale[:, None]

    def covariance(self) -> Array:
        return self._matrix(self.variances, self.noise, self.scale)

    def precision(self) -> Array:
        self.check_invertible()
        return self._matrix(1 / self.variances, 1 / (self.noise or 1), 1 / self.scale)

    def check_invertible(self) -> None:
        k, width = self.components.shape
        if bool(namespace(self.variances).any(self.variances == 0)) or (k < width and self.noise == 0):
            raise DataError(
                "The model's covariance is singular, because the components hold all of the variance in fewer "
                "directions than there are columns. Keep fewer components than the rank of the data."
            )

    def distances(self, X: Matrix) -> Array:
        """Two columns: Hotelling's T² along the components that are not null, and the squared distance Q from them."""
        xp, (k, width) = namespace(self.mean), self.components.shape
        shift = shift_for(self.mean, self.column_variances, isinstance(X, Sparse), xp.float64)
        Z = backend.less_shift(X, shift, xp.float64)
        offset = (self.mean if shift is None else self.mean - shift) / self.scale
        # The last column gives each row's product with the offset, for its squared length below.
        directions = xp.concat([self.components, offset[None, :]]).T
        products = backend.times(Z, None, directions / self.scale[:, None], offset @ directions)
        squares, is_real = products[:, :k] ** 2, self.variances > 0
        within = squares @ (1 / xp.where(is_real, self.variances, xp.inf))
        beyond = squares @ xp.astype(~is_real, xp.float64)
        if k < width:
            lengths = backend.column_squares(Z.T, None, self.scale**-2, xp.float64)[1]
            beyond += lengths - 2 * products[:, k] - offset @ offset - xp.sum(squares, axis=1)
        if not all_finite(within + beyond):
            raise NotFinite
        return xp.stack([within, xp.clip(beyond, 0.0, None)], axis=1)

    def hotelling_t2(self, X: Matrix) -> Array:
        return self.distances(X)[:, 0]

    def q_residuals(self, X: Matrix) -> Array:
        return self.distances(X)[:, 1]

    def log_density(self, X: Matrix) -> Array:
        xp, (k, width), distances = namespace(self.mean), self.components.shape, self.distances(X)
        volume = float(xp.sum(xp.log(self.variances)) + 2 * xp.sum(xp.log(self.scale))) + width * log(2 * pi)
        if k == width:
            return -0.5 * (distances[:, 0] + volume)
        return -0.5 * (distances[:, 0] + distances[:, 1] / self.noise + volume + (width - k) * log(self.noise))
