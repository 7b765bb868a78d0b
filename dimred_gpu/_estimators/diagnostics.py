"""How well rows fit a PCA: their likelihood, and the two distances by which outliers are found."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import chdtri, fdtri

from .._backend import Array, Matrix, beside, move, namespace, to_host, working_on
from .._data.inputs import input_of
from .._data.schema import Schema
from .._errors import DataError, Option
from .._parameters import is_share, require
from .._solvers.eigen import orthonormal_rows
from .._solvers.likelihood import Gaussian
from .base import Model
from .mappings import Centring, RowStatistic


class Diagnostics(Model):
    """The part of `PCA` that describes rows and does not reduce them."""

    components_: Any
    explained_variance_: Any
    noise_variance_: Any
    scale_: Any
    n_samples_: Any
    _remainder: Any
    _precise_components: Any
    _centring: Any

    def get_covariance(self) -> Array:
        """The covariance of the probabilistic PCA model.

        Returns
        -------
        array of shape (n_features_in_, n_features_in_)
        """
        return self._square_matrix(Gaussian.covariance)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`.

        Returns
        -------
        array of shape (n_features_in_, n_features_in_)
        """
        return self._square_matrix(Gaussian.precision)

    def score_samples(self, X: Any) -> Any:
        """The log-likelihood of each row under the probabilistic PCA model.

        Parameters
        ----------
        X : as in `transform`

        Returns
        -------
        array of shape (n_samples,)
        """
        statistic = self._statistic(Gaussian.log_density)
        with working_on(self._seen.place):
            statistic.model.check_invertible()
        return self._map(statistic, X, lambda: plain_columns("log_likelihood"))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows.

        Parameters
        ----------
        X : as in `transform`
        y : ignored

        Returns
        -------
        float
        """
        return float(input_of(self.score_samples(X)).collected(None)[0].mean())

    def hotelling_t2(self, X: Any) -> Any:
        """How extreme each row is along the components: the sum of its squared coordinates over their variances.

        Parameters
        ----------
        X : as in `transform`

        Returns
        -------
        array of shape (n_samples,)
        """
        return self._map(self._statistic(Gaussian.hotelling_t2), X, lambda: plain_columns("hotelling_t2"))

    def q_residuals(self, X: Any) -> Any:
        """How much of each row the components miss: its squared distance from them, after any standardising.

        Parameters
        ----------
        X : as in `transform`

        Returns
        -------
        array of shape (n_samples,)
        """
        return self._map(self._statistic(Gaussian.q_residuals), X, lambda: plain_columns("q_residual"))

    def hotelling_t2_limit(self, confidence: float = 0.95) -> float:
        """The T² that a new row from the same normal distribution stays within, by the F distribution.

        Parameters
        ----------
        confidence : float, default=0.95
            The share of such rows.

        Returns
        -------
        float
        """
        self._check_confidence(confidence)
        k, n = np.count_nonzero(to_host(self.explained_variance_)), float(self.n_samples_)
        if n <= k:
            raise DataError(
                f"The limit for {k} components needs more than {n:g} rows. Lower ", Option("n_components"), "."
            )
        return float(k * (n * n - 1) / (n * (n - k)) * fdtri(k, n - k, confidence)) if k else 0.0

    def q_residuals_limit(self, confidence: float = 0.95) -> float:
        """The Q that rows like the training rows stay within, by Box's approximation for normal data.

        Parameters
        ----------
        confidence : float, default=0.95
            The share of such rows.

        Returns
        -------
        float
        """
        self._check_confidence(confidence)
        if self.noise_variance_ == 0:  # the training rows' residuals are only rounding
            return float(to_host(self.explained_variance_).sum()) * (1e-6 if self._seen.single else 1e-12)
        if self._remainder is None:
            raise DataError(
                "This model was saved by release 0.1.0, which kept nothing to find the limit from. Fit it again."
            )
        total, level = self._remainder
        return float(level * chdtri(total / level, 1 - confidence))

    def _check_confidence(self, confidence: float) -> None:
        self._require_fitted()
        require(is_share(confidence), "confidence", confidence, "a number between 0 and 1")

    def _statistic(self, method: Callable[[Gaussian, Matrix], Array], *shape: int) -> RowStatistic:
        return RowStatistic(method, self._gaussian(), self._centring.data_mean, shape)

    def _computable_components(self) -> Array:
        components = self.components_ if self._precise_components is None else self._precise_components
        return move(components, self._seen.place.for_computing)

    def _gaussian(self) -> Gaussian:
        self._require_fitted()
        with working_on(self._seen.place):
            components = self._computable_components()
            xp, centring = namespace(components), Centring._make(self._centring)
            # Distances from the components' span are differences, which need orthonormality in float64.
            components = orthonormal_rows(xp.astype(components, xp.float64), components.shape[0], 0)
            mean, spread, scale, variances = beside(
                (centring.mean, centring.variances, self.scale_, self.explained_variance_), components
            )
        return Gaussian(mean, spread, scale, components, variances, self.noise_variance_)

    def _square_matrix(self, build: Callable[[Gaussian], Array]) -> Array:
        model, width, place = self._gaussian(), self.n_features_in_, self._seen.place
        purpose = f"A matrix of {width:,} x {width:,}"
        self._settings._replace(max_memory=None).require_memory(
            24 * width**2, place.for_computing, purpose, "Use components_."
        )
        with working_on(place):
            return move(build(model), place)


def plain_columns(*names: str) -> Schema:
    return Schema.of_labels(names, roles={"vector": None})
