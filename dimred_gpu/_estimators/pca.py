"""Principal component analysis."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._backend import Array, beside, move, namespace, place_of, to_host, working_on
from .._data.dataset import Dataset
from .._data.opening import is_dask
from .._data.source import Source
from .._parameters import is_among, is_count, is_share, require, require_choice, require_flag
from .._solvers.decompose import decompose, from_summary
from .._solvers.lanczos import orthonormal_rows
from .._solvers.likelihood import Gaussian
from .._solvers.request import Accuracy, Request
from .._solvers.result import Decomposition
from .._solvers.routes import require_covariance
from .._summaries.measuring import factor_of, summary_of
from .base import Model
from .frames import ready_for_frame, with_frames
from .mappings import LogDensity, Projection

_SOLVERS = ("auto", "covariance_eigh", "gram_eigh", "lanczos", "full", "arpack", "randomized")
_FLOAT32_SPREAD = 1e-5  # smaller variances than this share of the largest drown in float32 products


@with_frames
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Model):
    """Principal component analysis of dense or sparse data, of any shape and size.

    Parameters
    ----------
    n_components : int, float, "knee", "mle" or None, default=None
        A count; a share of the variance in (0, 1); the knee of the variances; Minka's estimate; or all.
    standardize : bool, default=False
        Divide each column by its sample standard deviation. A constant column is left at zero.
    whiten : bool, default=False
        Give every output unit variance. Null components give zero.
    svd_solver : {"auto", "covariance_eigh", "gram_eigh", "lanczos", "full"}, default="auto"
        "auto" takes the cheapest that is accurate. "arpack" and "randomized" mean "lanczos".
    tol : float, default=None
        The relative residual at which "lanczos" stops: by default 1e-4 for float32 and 1e-8 otherwise.
    random_state : int, RandomState or None, default=0
        Seeds the start of "lanczos", and the arbitrary directions of null components.
    device : {None, "cpu", "cuda", "cuda:N", "auto"}, default=None
        Where to compute. None is where the data is.
    verbose : bool, default=False
        Show a progress bar for each pass over the data.
    max_memory : int or str, default=None
        Working memory beyond input and output, as bytes or as text such as "2GB".

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features_in_)
    loadings_ : array of shape (n_components_, n_features_in_)
        The components times their standard deviations.
    explained_variance_, explained_variance_ratio_, singular_values_ : arrays of shape (n_components_,)
    mean_, var_, scale_ : arrays of shape (n_features_in_,)
        `scale_` is what the columns are divided by: all ones unless `standardize`.
    noise_variance_ : float
        The mean of the variances that were left out.
    n_components_, n_samples_, n_features_in_, feature_names_in_
        With weights, `n_samples_` is their sum.
    solver_, device_ : str
        What ran, and where.
    """

    _k_parameter = "n_components"
    _results = (
        "components_", "explained_variance_", "explained_variance_ratio_", "singular_values_", "mean_", "var_",
        "scale_", "noise_variance_", "n_components_", "n_samples_", "solver_", "_precise_components", "_mean_rounding",
    )  # fmt: skip

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        standardize: bool = False,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float | None = None,
        random_state: Any = 0,
        device: str | None = None,
        verbose: bool = False,
        max_memory: int | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.max_memory = max_memory

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components of X. A weight counts how often its row occurs; y is ignored."""
        with self._all_or_nothing():
            source = self._start(X, None, sample_weight)
            self._adopt(decompose(source, self._request()))
            self.device_ = source.device
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of any size. The model is that of one `fit`, and is solved when it is next read."""
        return self._partial_fit(X, None, sample_weight)

    def transform(self, X: Any, *, out: Any = None) -> Any:
        """The coordinates of X's rows along the components, written to `out` if it is given."""
        check_is_fitted(self)
        with working_on(self._origin.place):
            components, variances, scale, mean, spread = self._computable()
            xp = namespace(components)
            matrix = components.T if bool(xp.all(scale == 1)) else components.T / scale[:, None]
            if self.whiten:
                matrix = matrix * beside(_inverse_roots(to_host(variances)), matrix)
        projection = Projection(
            matrix, mean, spread, self._mean_rounding, works_in_float64=self._precise_components is not None
        )
        coordinates = self._apply(projection, X, self.get_feature_names_out, out)
        return ready_for_frame(self, coordinates)

    def inverse_transform(self, X: Any) -> Any:
        """The points, in the original units, that have these coordinates."""
        check_is_fitted(self)
        with working_on(self._origin.place):
            components, variances, scale, mean, _ = self._computable()
            xp = namespace(components)
            matrix = components * scale * xp.sqrt(variances)[:, None] if self.whiten else components * scale
        return self._apply_inverse(Projection(matrix, bias=mean), X, self._settings)

    @property
    def loadings_(self) -> Array:
        check_is_fitted(self)
        with working_on(self._origin.place):
            components, variances = move((self.components_, self.explained_variance_), self._origin.place.for_computing)
            xp = namespace(components)
            return move(components * xp.astype(xp.sqrt(variances), components.dtype)[:, None], self._origin.place)

    def top_features(self, n: int = 10) -> np.ndarray:
        """For each component, a row of the n names that weigh most in it, by magnitude."""
        check_is_fitted(self)
        require(is_count(n), "n", n, "a count")
        return self._names_in()[np.argsort(-np.abs(to_host(self.components_)), axis=1, kind="stable")[:, :n]]

    def get_covariance(self) -> Array:
        """The covariance of the probabilistic PCA model, in the original units."""
        return self._square_matrix(Gaussian.covariance)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        return self._square_matrix(Gaussian.precision)

    def score_samples(self, X: Any) -> Any:
        """The log-likelihood of each row under the probabilistic PCA model."""
        check_is_fitted(self)
        with working_on(self._origin.place):
            model = self._gaussian()
            model.check_invertible()
        return self._apply(LogDensity(model), X, lambda: np.array(["log_likelihood"], dtype=object))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        scores = self.score_samples(X)
        if isinstance(scores, Dataset):
            scores = np.concatenate([block for block, _ in scores])
        return float(scores.mean() if is_dask(scores) else to_host(scores).mean())

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _computable(self) -> tuple[Array, ...]:
        components = self.components_ if self._precise_components is None else self._precise_components
        arrays = (components, self.explained_variance_, self.scale_, self.mean_, self.var_)
        return move(arrays, place_of(components).for_computing)

    def _gaussian(self) -> Gaussian:
        components, variances, scale, mean, spread = self._computable()
        xp = namespace(components)
        # Distances from the components' span are differences, which need orthonormality in float64.
        components = orthonormal_rows(xp.astype(components, xp.float64), components.shape[0], 0)
        return Gaussian(mean, spread, scale, components, variances, self.noise_variance_)

    def _square_matrix(self, build: Any) -> Array:
        check_is_fitted(self)
        width, place = self.n_features_in_, self._origin.place
        purpose = f"A matrix of {width:,} x {width:,}"
        self._settings._replace(max_memory=None).require_memory(
            24 * width**2, place.for_computing, purpose, "Use components_."
        )
        with working_on(place):
            return move(build(self._gaussian()), place)

    def _check_parameters(self) -> None:
        k = self.n_components
        is_valid = is_count(k) or is_share(k) or is_among(k, [None, "knee", "mle"])
        require(is_valid, "n_components", k, "a count, a share between 0 and 1, 'knee', 'mle' or None")
        require_flag("standardize", self.standardize)
        require_flag("whiten", self.whiten)
        require_choice("svd_solver", self.svd_solver, _SOLVERS)
        require(self.tol in (None, 0) or is_share(self.tol), "tol", self.tol, "None or a number between 0 and 1")
        seed = self.random_state
        is_seed = seed is None or is_count(seed) or isinstance(seed, np.random.RandomState)
        require(is_seed, "random_state", seed, "a whole number from 0, a RandomState or None")

    def _request(self) -> Request:
        k: Any = self.n_components
        seed, single = self.random_state, self._origin.single
        return Request(
            n_components=max(int(k), 1) if is_count(k) else float(k) if is_share(k) else k,
            standardize=bool(self.standardize),
            single=single,
            # Whitening turns a variance's relative error into an error of the output.
            accuracy=Accuracy.promised(single, 1e-4 if self.whiten else 1e-2),
            solver="lanczos" if self.svd_solver in ("arpack", "randomized") else self.svd_solver,
            tol=self.tol or None,
            seed=int(seed if is_count(seed) else check_random_state(seed).randint(2**31 - 1)),
        )

    def _summarise(self, source: Source) -> Any:
        require_covariance(source, self._request())
        # Always in float64: once a batch has gone, there is no stepping up.
        if self.svd_solver == "full":
            return source.reduce(factor_of, row_bytes=24 * source.width)
        k: Any = self.n_components
        return source.reduce(summary_of, int(k) if is_count(k) else source.width if k in (None, "mle") else 1)

    def _solve(self, summary: Any) -> None:
        self._adopt(from_summary(summary, self._request()), keep_summary=False)

    def _adopt(self, model: Decomposition, keep_summary: bool = True) -> None:
        columns, xp = model.columns, namespace(model.components)
        k = 0 if self.n_components == 0 else len(model.variances)
        variances, components = model.variances[:k], model.components[:k, :]
        remainder = model.remainder + float(model.variances[k:].sum())
        directions = min(max(columns.centre.rows, columns.centre.weight), columns.variances.shape[0])
        is_spread = variances[variances > 0].min(initial=np.inf) < _FLOAT32_SPREAD * model.variances[0]
        precise = self._origin.single and is_spread and components.dtype == xp.float64
        with working_on(place_of(components)):
            self._publish(
                components_=xp.astype(components, xp.float32 if self._origin.single else xp.float64, copy=False),
                _precise_components=components if precise else None,
                explained_variance_=variances,
                explained_variance_ratio_=variances / (columns.total or 1),
                singular_values_=np.sqrt(variances * (columns.centre.weight - 1)),
                mean_=columns.centre.mean,
                _mean_rounding=columns.centre.rounding,
                var_=columns.variances,
                scale_=xp.ones_like(columns.variances) if columns.scale is None else columns.scale,
                noise_variance_=remainder / (directions - k) if k < directions else 0.0,
                n_components_=k,
                n_samples_=columns.centre.weight,
                solver_=model.solver,
            )
        if keep_summary:
            self._summary = model.summary
            self._why_no_summary = (
                f"its solver, {model.solver!r}, worked on the data itself and never built the covariance matrix. Fit "
                "it with svd_solver='covariance_eigh' or with partial_fit, or call fit with all the rows."
            )


def _inverse_roots(variances: np.ndarray) -> np.ndarray:
    return np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=variances > 0)
