"""Principal component analysis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state

from .._backend import Array, beside, move, namespace, to_host, working_on
from .._data.schema import Schema
from .._data.source import Source, Work
from .._errors import Option, ParameterError
from .._parameters import is_among, is_count, is_share, require, require_choice, require_flag
from .._solvers.costs import most_column_bytes
from .._solvers.decompose import decompose, from_summary, summarise
from .._solvers.likelihood import Gaussian
from .._solvers.request import Accuracy, Request
from .._solvers.result import Decomposition
from .._solvers.routes import takes_one_pass
from .._summaries.centre import shift_for
from .diagnostics import Diagnostics, plain_columns
from .exporting import with_attributes
from .fitted import Result, Results, Seen
from .mappings import Centring, Memo, Projection, SideBySide, UnitRows
from .output import with_frames

_SOLVERS = ("auto", "covariance_eigh", "gram_eigh", "lanczos", "full", "arpack", "randomized")
_ARPACK_TOL = 1e-14  # scikit-learn's "arpack" goes on to the machine's precision
_FLOAT32_SPREAD = 1e-5  # smaller variances than this share of the largest drown in float32 products


@with_frames
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Diagnostics):
    """Principal component analysis of dense or sparse data, of any shape and size.

    Parameters
    ----------
    n_components : int, float, "knee", "mle" or None, default=None
        A count; a share of the variance in (0, 1); the knee of the variances; Minka's estimate; or all.
    center : bool, default=True
        If False, leave the means in, which gives the components of `TruncatedSVD`. `mean_` is then zero, and every
        variance is taken about zero: a sum of squares over n - 1. So are `standardize`, `whiten` and the likelihood.
    standardize : bool, default=False
        Divide each column by its sample standard deviation. A constant column is left at zero.
    whiten : bool, default=False
        Give every output unit variance. Null components give zero.
    normalize : bool, default=False
        Give every row of the output unit length, for cosine similarity. A row of zeros stays zero.
    svd_solver : {"auto", "covariance_eigh", "gram_eigh", "lanczos", "full"}, default="auto"
        "auto" takes the cheapest that is accurate. "arpack" and "randomized" mean "lanczos".
    tol : float, default=None
        The relative residual at which "lanczos" stops: by default 1e-4 for float32, and otherwise 1e-8, or
        1e-14 under the name "arpack".
    random_state : int, RandomState or None, default=0
        Seeds the start of "lanczos", and the arbitrary directions of null components.
    device : {None, "cpu", "cuda", "cuda:N", "auto"}, default=None
        Where to compute. None is where the data is.
    verbose : bool, default=False
        Show a progress bar for each pass over the data.
    max_memory : int or str, default=None
        Working memory beyond input and output, as bytes or as text such as "2GB".
    copy, iterated_power, n_oversamples, power_iteration_normalizer
        scikit-learn's options, which have no effect here: X is never written to, and every solver is accurate.

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features_in_)
    loadings_ : array of shape (n_components_, n_features_in_)
        The components times their standard deviations.
    explained_variance_, explained_variance_ratio_, singular_values_ : arrays of shape (n_components_,)
    mean_, var_, scale_ : arrays of shape (n_features_in_,)
        `mean_` is what is subtracted from the columns, and `scale_` what they are divided by.
    spectrum_ : array
        `explained_variance_`, followed by any further variances that the solver found.
    noise_variance_ : float
        The mean of the variances that were left out.
    n_components_, n_samples_, n_features_in_, feature_names_in_
        With weights, `n_samples_` is their sum.
    solver_, device_ : str
        What ran, and where.

    Examples
    --------
    >>> from dimred_gpu import PCA
    >>> X = [[2.0, 0.0], [-2.0, 0.0], [0.0, 1.0], [0.0, -1.0]]
    >>> model = PCA(1).fit(X)
    >>> model.explained_variance_ratio_
    array([0.8])
    >>> model.transform([[3.0, 5.0]])
    array([[3.]])
    """

    _k_option = "n_components"

    components_ = Result("components", "k d")
    explained_variance_ = Result("explained_variance", "k")
    explained_variance_ratio_ = Result("explained_variance_ratio", "k")
    spectrum_ = Result("spectrum", "s")
    singular_values_ = Result("singular_values", "k")
    mean_ = Result("means", "d")
    var_ = Result("variances", "d")
    scale_ = Result("scales", "d")
    noise_variance_ = Result("noise_variance")
    n_samples_ = Result("n_samples")
    solver_ = Result("solver")
    n_components_ = Result()
    _precise_components = Result("precise_components", "k d", optional=True)
    _mean_rounding = Result("mean_rounding", "d")
    _uncentred_mean = Result("uncentred_means", "d", optional=True)
    _remainder = Result("remainder", optional=True)
    """The variance that is left out, and the mean of its parts, each weighted by its size."""
    _centring = Result()
    _memo = Result()

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        center: bool = True,
        standardize: bool = False,
        whiten: bool = False,
        normalize: bool = False,
        svd_solver: str = "auto",
        tol: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
        device: str | None = None,
        verbose: bool = False,
        max_memory: int | str | None = None,
        copy: bool = True,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.standardize = standardize
        self.whiten = whiten
        self.normalize = normalize
        self.svd_solver = svd_solver
        self.tol = tol
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.max_memory = max_memory
        self.copy = copy
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components of X.

        Parameters
        ----------
        X : array, sparse matrix, data frame, Dask collection or Dataset of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), default=None
            How often each row occurs.

        Returns
        -------
        self
        """
        source = self._open(X, None, sample_weight)
        request = self._request(source.single)
        if not takes_one_pass(source, request):
            source = source.held()
        model = decompose(source, request)
        closed = (
            f"its solver, {model.solver!r}, worked on the data itself and never built the covariance matrix. Fit all "
            "the rows together, or fit each part with ",
            *(Option("svd_solver", "covariance_eigh"), "."),
        )
        seen = Seen.of(source, model.summary, closed)
        with working_on(source.place):
            return self._adopt(seen, self._results_of(model, seen))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of any size. The model becomes that of one `fit` on all the rows so far.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        return self._partial_fit(X, None, sample_weight)

    def transform(self, X: Any, *, out: Any = None) -> Any:
        """The coordinates of X's rows along the components.

        Parameters
        ----------
        X : as in `fit`, or texts if the model was fitted on a Dataset of them
        out : array of shape (n_samples, n_components_), default=None
            Where to write the result, such as a memmap.

        Returns
        -------
        array of shape (n_samples, n_components_)
            In X's library and on its device. For a Dataset or a Dask collection it is lazy.
        """
        self._require_fitted()
        return self._map(self._reduction(), X, self._output_columns, out)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        array of shape (n_samples, n_components_)
        """
        return self.fit(X, y, sample_weight).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """The points, in the original units, that have these coordinates.

        Parameters
        ----------
        X : array of shape (n_samples, n_components_)

        Returns
        -------
        array of shape (n_samples, n_features_in_)
        """
        self._require_fitted()
        if self.normalize:
            raise ParameterError(
                "Rows of unit length have lost their own lengths, so they cannot be transformed back. Set ",
                *(Option("normalize", False), " for both directions; that needs no new fit."),
            )
        with working_on(self._seen.place):
            components, mean, scale = self._computable_components(), self._centring.mean, self._centring.scale
            matrix = components if scale is None else components * beside(scale, components)
            if self.whiten:
                matrix = matrix * beside(np.sqrt(to_host(self.explained_variance_)), components)[:, None]
        return self._map_back(Projection(matrix, bias=mean), X, self._output_columns())

    @property
    def loadings_(self) -> Array:
        self._require_fitted()
        place = self._seen.place
        with working_on(place):
            components, variances = move((self.components_, self.explained_variance_), place.for_computing)
            xp = namespace(components)
            return move(components * xp.astype(xp.sqrt(variances), components.dtype)[:, None], place)

    def top_features(self, n: int = 10, input_features: Sequence[str] | np.ndarray | None = None) -> np.ndarray:
        """For each component, the names that weigh most in it, by magnitude.

        Parameters
        ----------
        n : int, default=10
        input_features : array of shape (n_features_in_,), default=None
            The names, if X had none. In a pipeline they are `pipeline[:-1].get_feature_names_out()`.

        Returns
        -------
        array of str, of shape (n_components_, n)
        """
        self._require_fitted()
        require(is_count(n), "n", n, "a count")
        heaviest = np.array([_largest(np.abs(row), n) for row in to_host(self.components_)], np.intp)
        return self._schema.renamed(input_features).names_at(heaviest)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _output_columns(self) -> Schema:
        return Schema.of_labels(self.get_feature_names_out())

    def _coordinates(self, X: Any, chosen: list[int]) -> Any:
        """Along the chosen components alone, so that the others cost no time or memory."""
        return self._map(self._projection(chosen), X, lambda: Schema.of_labels(self.get_feature_names_out()[chosen]))

    def _outlier_statistics(self, X: Any) -> Any:
        """What `transform` gives, then T² and Q, from one read of X."""
        mapping = SideBySide(self._reduction(), self._statistic(Gaussian.distances, 2))
        return self._map(mapping, X, lambda: plain_columns(*self.get_feature_names_out(), "hotelling_t2", "q_residual"))

    def _reduction(self) -> Projection | UnitRows:
        return UnitRows(self._projection()) if self.normalize else self._projection()

    def _projection(self, chosen: list[int] | None = None) -> Projection:
        """On all the components, or on the chosen ones alone."""
        components, factors = self._computable_components(), None
        if self.whiten:
            variances = to_host(self.explained_variance_)[slice(None) if chosen is None else chosen]
            factors = np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=variances > 0)
        matrix = (components if chosen is None else to_host(components)[chosen]).T
        memo = self._memo if chosen is None else None
        return Projection(matrix, self._centring, factors, None, self._precise_components is not None, memo=memo)

    def _sklearn_steps(self) -> list[BaseEstimator]:
        from sklearn import decomposition, preprocessing

        centring, width, components = self._centring, self.n_features_in_, to_host(self._computable_components())
        if shift_for(centring.mean, centring.variances, False, np.float64) is not None:
            components = components.astype(np.float64)  # theirs subtracts the mean after the product
        if self.whiten:
            components = components * (to_host(self.explained_variance_) > 0)[:, None]
        same = ("explained_variance_ratio_", "singular_values_", "noise_variance_", "n_components_", "n_samples_")
        pca = with_attributes(
            decomposition.PCA(self.n_components_, whiten=self.whiten),
            width,
            components_=components,
            mean_=(centring.mean / to_host(self.scale_)).astype(components.dtype),
            explained_variance_=self.explained_variance_,
            **{name: getattr(self, name) for name in same},
        )
        steps = [pca, preprocessing.Normalizer().fit(np.ones((1, len(components))))] if self.normalize else [pca]
        if centring.scale is None:
            return steps
        scaler = preprocessing.StandardScaler(with_mean=False)  # so that sparse rows stay sparse
        return [with_attributes(scaler, width, mean_=None, scale_=centring.scale, var_=centring.scale**2), *steps]

    @property
    def _work(self) -> Work:  # type: ignore[override]
        k = self.n_components
        return Work(repays_upload=True, column_bytes=most_column_bytes(k if is_count(k) else 100))

    def _check_options(self) -> None:
        k = self.n_components
        is_valid = is_count(k) or is_share(k) or is_among(k, [None, "knee", "mle"])
        require(is_valid, "n_components", k, "a count, a share between 0 and 1, 'knee', 'mle' or None")
        require_flag("center", self.center)
        require_flag("standardize", self.standardize)
        require_flag("whiten", self.whiten)
        require_flag("normalize", self.normalize)
        require_choice("svd_solver", self.svd_solver, _SOLVERS)
        require(self.tol in (None, 0) or is_share(self.tol), "tol", self.tol, "None or a number between 0 and 1")
        seed = self.random_state
        is_seed = seed is None or is_count(seed) or isinstance(seed, np.random.RandomState)
        require(is_seed, "random_state", seed, "a whole number from 0, a RandomState or None")

    def _request(self, single: bool) -> Request:
        k, seed = self.n_components, self.random_state
        return Request(
            n_components=max(int(k), 1) if is_count(k) else float(k) if is_share(k) else k,
            standardize=bool(self.standardize),
            single=single,
            # Whitening turns a variance's relative error into an error of the output.
            accuracy=Accuracy.promised(single, 1e-4 if self.whiten else 1e-2),
            solver="lanczos" if self.svd_solver in ("arpack", "randomized") else self.svd_solver,
            tol=self.tol or (_ARPACK_TOL if self.svd_solver == "arpack" and not single else None),
            center=bool(self.center),
            seed=int(seed if is_count(seed) else check_random_state(seed).randint(2**31 - 1)),
        )

    def _summarise(self, source: Source, y: Any) -> Seen:
        source = source.held() if source.width is None else source
        return Seen.of(source, summarise(source, self._request(source.single)))

    def _solve(self, seen: Seen) -> Results:
        return self._results_of(from_summary(seen.moments, self._request(seen.single)), seen)

    def _results_of(self, model: Decomposition, seen: Seen) -> Results:
        model = model.emptied() if self.n_components == 0 else model
        columns, variances, components, remainder = model[:4]
        k, xp = len(variances), namespace(components)
        directions = min(max(columns.centre.rows, columns.centre.weight), columns.variances.shape[0])
        precise = seen.single and components.dtype == xp.float64 and _is_spread(variances)
        centre, spread, scale = to_host((columns.centre, columns.variances, columns.scale))
        return {
            "components_": xp.astype(components, xp.float32 if seen.single else xp.float64, copy=False),
            "_precise_components": components if precise else None,
            "explained_variance_": variances,
            "explained_variance_ratio_": variances / (columns.total or 1),
            "singular_values_": np.sqrt(variances * (centre.weight - 1)),
            "mean_": centre.mean,
            "_mean_rounding": centre.rounding,
            "_uncentred_mean": to_host(columns.mean_left_in),
            "var_": spread,
            "scale_": np.ones(len(spread)) if scale is None else scale,
            "noise_variance_": remainder / (directions - k) if k < directions else 0.0,
            "spectrum_": model.spectrum,
            "_remainder": (remainder, model.remainder_level),
            "n_samples_": centre.weight,
            "solver_": model.solver,
        }

    def _completed(self, results: Results, seen: Seen) -> Results:
        scale = results["scale_"] if np.count_nonzero(results["scale_"] != 1) else None
        results = {"_precise_components": None, "_uncentred_mean": None, "_remainder": None} | results
        mean, rounding, left_in = results["mean_"], results["_mean_rounding"], results["_uncentred_mean"]
        centring = Centring(mean, rounding, results["var_"], scale, left_in)
        return results | {"n_components_": results["components_"].shape[0], "_centring": centring, "_memo": Memo()}


def _is_spread(variances: np.ndarray) -> bool:
    real = variances[variances > 0]
    return len(real) > 0 and real[-1] < _FLOAT32_SPREAD * real[0]


def _largest(values: np.ndarray, n: int) -> np.ndarray:
    """The positions of the n largest, in order. Sorting a whole vocabulary for each component would take seconds."""
    leading = np.flatnonzero(values >= np.partition(values, last := -min(n, len(values)))[last])
    return leading[np.argsort(-values[leading], kind="stable")[:n]]
