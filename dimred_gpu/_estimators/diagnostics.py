"""How well rows fit a PCA: their likelihood."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._backend import Array, beside, move, namespace, working_on
from .._data.inputs import input_of
from .._data.schema import Schema
from .._solvers.eigen import orthonormal_rows
from .._solvers.likelihood import Gaussian
from .base import Model
from .mappings import Centring, LogDensity


class Diagnostics(Model):
    """The part of `PCA` that describes rows and does not reduce them. All of it is in the original units."""

    components_: Any
    explained_variance_: Any
    noise_variance_: Any
    scale_: Any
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
        model = self._gaussian()
        with working_on(self._seen.place):
            model.check_invertible()
        return self._map(LogDensity(model, self._centring.data_mean), X, lambda: _plain_columns("log_likelihood"))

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


def _plain_columns(*names: str) -> Schema:
    return Schema.of_labels(names, roles={"vector": None})
