"""Principal component regression."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._backend import beside, move, namespace, threads_for, to_host, working_on
from .._cuts import one_standard_error_cut
from .._data.dataset import Dataset
from .._data.folds import check_folds, splits_of
from .._data.opening import is_dask
from .._data.source import Source
from .._data.targets import as_targets, check_total_weight
from .._errors import DataError, listed
from .._parameters import is_among, is_count, is_share, require, require_choice, require_flag
from .._solvers import regression
from .._solvers.decompose import decompose, from_summary
from .._solvers.request import Accuracy, Request
from .._solvers.result import Decomposition
from .._solvers.routes import require_covariance
from .._summaries.measuring import joint_summary_of
from .._summaries.moments import Summary
from .base import Model, streaming
from .mappings import Projection
from .pca import PCA

_ALWAYS_COVARIANCE = 256  # columns
_MOST_COVARIANCE = 4096
_LARGE_DATA_COMPONENTS = 100


class PCRegression(RegressorMixin, Model):
    """Least squares on the leading principal components, with their number cross-validated.

    Parameters
    ----------
    n_components : int, float, "cv", "knee", "mle" or None, default="cv"
        "cv" tries every k from 1 up, fitting the PCA on each fold's training rows. The rest are as in `PCA`.
    cv : int, splitter or list of (train, test) indices, default=5
        A number means unshuffled `KFold`; on a Dataset or Dask input, row i goes to fold i mod cv.
    rule : {"best", "one_se"}, default="best"
        The k with the least error, or the smallest within one standard error of that.
    standardize : bool, default=False
        Divide each column by its sample standard deviation in the training rows.
    max_components : int, default=None
        The largest k that "cv" tries. By default all, or 100 if rows and columns both number over 4,096.
    device, verbose, max_memory
        As in `PCA`.

    Attributes
    ----------
    n_components_ : int
    cv_errors_ : array of shape (n_folds, largest k)
        Mean squared error; column j is for j + 1 components. Only with "cv".
    coef_ : array of shape (n_features_in_,) or (n_targets, n_features_in_)
        In the original units. Null components get no coefficient.
    intercept_ : float or array of shape (n_targets,)
    pca_ : PCA
    """

    _k_parameter = "n_components"
    _read_y = as_targets
    _results = ("n_components_", "cv_errors_", "coef_", "intercept_", "pca_", "_y_mean")
    _is_vector: bool
    _target_names: list[str] | None

    def __init__(
        self,
        n_components: int | float | str | None = "cv",
        *,
        cv: Any = 5,
        rule: str = "best",
        standardize: bool = False,
        max_components: int | None = None,
        device: str | None = None,
        verbose: bool = False,
        max_memory: int | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.cv = cv
        self.rule = rule
        self.standardize = standardize
        self.max_components = max_components
        self.device = device
        self.verbose = verbose
        self.max_memory = max_memory

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit one target or several. `groups` goes to the splitter; a Dataset brings its own y."""
        with self._all_or_nothing():
            source = self._start(X, y, sample_weight)
            self._is_vector, self._target_names = _is_vector(y), _target_names(y)
            is_cv = is_among(self.n_components, ["cv"])
            if source.sparse or (is_cv and not is_count(self.cv)):
                source = source.settled()
            by_covariance = self._suits_covariance(source, is_cv)
            source = source if by_covariance else source.settled()
            with working_on(source.place), threads_for(source.width):
                self._fit(source, groups, is_cv, by_covariance, strided=isinstance(X, Dataset) or is_dask(X))
            self.device_ = self.pca_.device_ = source.device
        return self

    def _suits_covariance(self, source: Source, is_cv: bool) -> bool:
        width = source.width
        if width > _ALWAYS_COVARIANCE and (width > _MOST_COVARIANCE or (source.rows or width) < width):
            return False
        return (96 if is_cv else 48) * width**2 <= source.settings.memory(source.place)

    def _fit(self, source: Source, groups: Any, is_cv: bool, by_covariance: bool, strided: bool) -> None:
        k = self.n_components
        joint: Any = None
        if is_cv:
            splits = splits_of(self.cv, source, groups, strided=strided)
            most = self.max_components
            if by_covariance:
                errors, joint = regression.errors_from_moments(source, splits, self._request(None), most)
            else:
                most = most or (_LARGE_DATA_COMPONENTS if min(source.rows, source.width) > _MOST_COVARIANCE else None)
                errors = regression.errors_from_data(source, splits, self._request(None), most)
            k = 1 + (one_standard_error_cut(errors) if self.rule == "one_se" else int(errors.mean(axis=0).argmin()))
            self._publish(cv_errors_=errors)
        if by_covariance:
            joint = joint or source.reduce(joint_summary_of, row_bytes=32)
            if joint is None:
                check_total_weight(0, 0)
            self._summary = joint
            self._solve_for(k, joint, source)
        else:
            model = decompose(source, self._request(k))
            self._why_no_summary = "its data was too wide for a covariance matrix. Call fit with all the rows."
            self._adopt(model, regression.line_from_data(model, source))

    @streaming
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of any size. The model is that of one `fit`, and is solved when it is next read."""
        with self._all_or_nothing():
            self._check_targets(_is_vector(y), _target_names(y))
            return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        arrays = (self.coef_, self.pca_.mean_, self.pca_.var_, self._y_mean)
        coef, mean, variances, y_mean = move(arrays, self._origin.place.for_computing)
        projection = Projection(
            coef if coef.ndim == 1 else coef.T, mean, variances, self.pca_._mean_rounding, y_mean, True, True
        )
        return self._apply(projection, X, self._names_out)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², averaged over the targets."""
        self._source(X, y, sample_weight)  # checks y and the weights as fit does
        predicted = self.predict(X)
        if isinstance(predicted, Dataset):
            predicted, y = (np.concatenate(blocks) for blocks in zip(*predicted, strict=True))
        y, predicted, sample_weight = (x.compute() if is_dask(x) else x for x in (y, predicted, sample_weight))
        return float(r2_score(to_host(y), to_host(predicted), sample_weight=to_host(sample_weight)))

    def _names_out(self) -> np.ndarray:
        name, count = f"predicted_{self._origin.roles.get('label', 'y')}", self._y_mean.shape[0]
        return np.array([name] if count == 1 else [f"{name}{target}" for target in range(count)], dtype=object)

    def _check_parameters(self) -> None:
        k = self.n_components
        is_valid = is_count(k, 1) or is_share(k) or is_among(k, [None, "cv", "knee", "mle"])
        require(
            is_valid,
            "n_components",
            k,
            "'cv', a count from 1, a share between 0 and 1, 'knee', 'mle' or None",
        )
        if is_among(k, ["cv"]):
            check_folds(self.cv)
        require_choice("rule", self.rule, ("best", "one_se"))
        require_flag("standardize", self.standardize)
        most = self.max_components
        require(most is None or is_count(most, 1), "max_components", most, "None or a count from 1")

    def _request(self, k: Any) -> Request:
        # A coefficient divides by its variance, so even small variances are wanted to many digits.
        k = int(k) if is_count(k) else float(k) if is_share(k) else k
        return Request(k, bool(self.standardize), self._origin.single, Accuracy.promised(False, 1e-7))

    def _summarise(self, source: Source) -> Any:
        require_covariance(source, self._request(None))
        return source.reduce(joint_summary_of, row_bytes=32)

    def _check_mergeable(self, other: Self) -> None:
        self._check_targets(other._is_vector, other._target_names)

    def _check_targets(self, is_vector: bool, names: list[str] | None) -> None:
        self.__dict__.setdefault("_is_vector", is_vector)
        known = self.__dict__.setdefault("_target_names", names)
        if known and names and known != names:
            raise DataError(f"The targets were {listed(known)}, and are now {listed(names)}. Keep them in one order.")

    def _solve(self, joint: Summary) -> None:
        self._solve_for(self.n_components, joint)

    def _solve_for(self, k: Any, joint: Summary, source: Source | None = None) -> None:
        model = from_summary(joint.columns(self.n_features_in_), self._request(k), source)
        self._adopt(model, regression.line_from_moments(model, joint))

    def _adopt(self, model: Decomposition, line: regression.Line) -> None:
        coef = (line.axes @ line.slopes).T
        intercept = beside(line.y_mean, coef) - coef @ model.columns.centre.mean
        pca = PCA(len(model.variances), standardize=self.standardize, device=self.device, max_memory=self.max_memory)
        pca._share_columns(self)
        pca._adopt(model)
        is_vector = self._is_vector and coef.shape[0] == 1
        self._publish(
            n_components_=len(model.variances),
            coef_=coef[0, :] if is_vector else coef,
            intercept_=float(namespace(coef).sum(intercept)) if is_vector else intercept,
            pca_=pca,
            _y_mean=line.y_mean,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.regressor_tags.poor_score = True  # few components are not meant to fit every problem
        return tags


def _target_names(y: Any) -> list[str] | None:
    return list(map(str, y.columns)) if hasattr(y, "columns") else None


def _is_vector(y: Any) -> bool:
    return y is None or (len(y.shape) if hasattr(y, "shape") else np.asarray(y).ndim) == 1
