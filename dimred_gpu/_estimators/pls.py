"""Partial least squares regression."""

from __future__ import annotations

from .._backend import Array, to_host
from .._data.source import Source
from .._parameters import is_among, is_count, require
from .._solvers.pls import PARTIAL_LEAST_SQUARES
from .._solvers.regression import Line
from .fitted import Result, Results, Seen
from .linear import LinearModel

_DEFAULT_COMPONENTS = 100
_COLUMNS_A_PASS = 64  # a covariance matrix costs about one more read of the data for each so many columns


class PLSRegression(LinearModel):
    """Least squares on the directions that covary most with the targets, with their number cross-validated.

    The predictions are those of scikit-learn's `PLSRegression(scale=False)`.

    Parameters
    ----------
    n_components : int, "cv" or None, default="cv"
        "cv" tries every k from 1 up. None is all, which is ordinary least squares.
    max_components : int, default=None
        The largest k that "cv" tries. By default 100.
    cv, rule, standardize, cross_validate, device, verbose, max_memory
        As in `PCRegression`. `standardize` leaves the targets in their units.

    Attributes
    ----------
    n_components_, coef_, intercept_, cv_errors_, cv_target_errors_, cv_baseline_errors_
        As in `PCRegression`.
    mean_, var_, y_var_, n_samples_
        Likewise.
    x_rotations_ : array of shape (n_features_in_, n_components_)
        The rows' scores are `(X - mean_) @ x_rotations_`. A component that has nothing left to explain is zero.
    x_loadings_ : array of shape (n_features_in_, n_components_)
        The regression of each centred, and perhaps standardised, column on the scores.
    y_loadings_ : array of shape (n_targets, n_components_)
        The same for the targets.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from dimred_gpu import PLSRegression
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = PLSRegression(rule="one_se").fit(X, y)
    >>> model.n_components_, round(model.score(X, y), 2)
    (2, 0.51)
    """

    _method = PARTIAL_LEAST_SQUARES

    x_rotations_ = Result("x_rotations", "d k")
    x_loadings_ = Result("x_loadings", "d k")
    y_loadings_ = Result("y_loadings", "t k")

    def _check_options(self) -> None:
        k = self.n_components
        require(is_count(k, 1) or is_among(k, [None, "cv"]), "n_components", k, "'cv', a count from 1, or None")
        super()._check_options()

    def _most_components(self, source: Source) -> int | None:
        return _DEFAULT_COMPONENTS

    def _most_covariance(self, source: Source, is_validated: bool) -> int:
        most, k = super()._most_covariance(source, is_validated), self.n_components
        return min(most, _COLUMNS_A_PASS * (k + 2)) if is_count(k) and source.in_memory and not is_validated else most

    def _details(self, line: Line, seen: Seen) -> Results:
        loadings: Array = line.detail
        return {"x_rotations_": line.axes, "x_loadings_": to_host(loadings).T, "y_loadings_": line.slopes.T}
