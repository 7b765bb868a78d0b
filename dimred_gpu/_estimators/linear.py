"""What the two regressions share: choosing k by cross-validation, and predicting."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from .._backend import beside, computable, lacks_float64, move, threads_for, to_host, working_on
from .._cuts import one_standard_error_cut
from .._data.folds import check_folds, splits_of
from .._data.frames import is_frame, labels_of
from .._data.inputs import computed, input_of
from .._data.schema import Schema
from .._data.source import Source, Work
from .._data.targets import as_targets, as_weights, weights_too_small
from .._errors import DataError, Message
from .._parameters import is_among, is_count, is_share, require, require_choice, require_flag
from .._solvers import regression
from .._solvers.cross_validation import errors_from_data, errors_from_summaries, narrowed
from .._solvers.request import Accuracy, Request
from .._solvers.routes import require_covariance
from .._summaries.block_moments import joint_summary_of
from .._summaries.moments import SecondMoments
from .base import Model, streaming
from .exporting import with_attributes
from .fitted import Result, Results, Seen
from .mappings import Centring, Memo, Projection

_ALWAYS_COVARIANCE = 256  # columns
MOST_COVARIANCE = 4096
_FLOAT32_REACH = 1e3  # standard deviations
_TOO_WIDE = (
    "its data was so wide that fit built no covariance matrix. Fit all the rows together, or use partial_fit from the "
    "first batch."
)


class LinearModel(RegressorMixin, Model):
    _k_option = "n_components"
    _work = Work(as_targets, repays_upload=True)
    _method: ClassVar[regression.Method]

    n_components_ = Result("n_components")
    coef_ = Result("coefficients")
    intercept_ = Result("intercept")
    mean_ = Result("means", "d")
    var_ = Result("variances", "d")
    n_samples_ = Result("n_samples")
    y_var_ = Result("target_variances", "t", optional=True)
    cv_errors_ = Result("cv_errors", "f c", optional=True)
    cv_target_errors_ = Result("cv_target_errors", "f c t", optional=True)
    cv_baseline_errors_ = Result("cv_baseline_errors", "f t", optional=True)
    _y_mean = Result("target_means", "t")
    _mean_rounding = Result("mean_rounding", "d")
    _centring = Result()
    _memo = Result()

    def __init__(
        self,
        n_components: int | float | str | None = "cv",
        *,
        cv: Any = 5,
        rule: str = "best",
        standardize: bool = False,
        max_components: int | None = None,
        cross_validate: bool = False,
        device: str | None = None,
        verbose: bool = False,
        max_memory: int | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.cv = cv
        self.rule = rule
        self.standardize = standardize
        self.max_components = max_components
        self.cross_validate = cross_validate
        self.device = device
        self.verbose = verbose
        self.max_memory = max_memory

    def _most_components(self, source: Source) -> int | None:
        """The largest k that is tried by default, or None for all."""
        raise NotImplementedError

    def _most_covariance(self, source: Source, is_validated: bool) -> int:
        """The most columns for which a covariance matrix beats passes over the data."""
        return min(MOST_COVARIANCE, source.rows)

    def _details(self, line: regression.Line, seen: Seen) -> Results:
        """The results that are particular to the method."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit one target or several.

        Parameters
        ----------
        X : array, sparse matrix, data frame, Dask collection or Dataset of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
            A Dataset brings its own.
        sample_weight : array of shape (n_samples,), default=None
            How often each row occurs.
        groups : array of shape (n_samples,), default=None
            Rows of one group, such as repeated scans of a sample, stay in one fold.

        Returns
        -------
        self
        """
        source = self._open(X, y, sample_weight)
        is_chosen = is_among(self.n_components, ["cv"])
        is_validated = is_chosen or self.cross_validate
        if is_validated or source.sparse or source.width > _ALWAYS_COVARIANCE or not self._has_room(source, False):
            source = source.held()
        if not is_chosen and is_count(self.cv) and source.rows is not None and source.rows < max(self.cv, 4):
            is_validated = False
        width = source.width
        by_covariance = self._has_room(source, is_validated) and (
            width <= _ALWAYS_COVARIANCE or width <= self._most_covariance(source, is_validated)
        )
        with working_on(source.place), threads_for(width):
            errors, joint = self._cross_validated(source, groups, by_covariance) if is_validated else (None, None)
            request = self._request(self._chosen_k(errors) if is_chosen else self.n_components, source.single)
            if not by_covariance:
                line = self._method.from_data(source, request)
            else:
                if (joint := joint or source.reduce(joint_summary_of)) is None:
                    raise weights_too_small(0)
                line = self._method.from_summary(joint, width, request, source)
            seen = self._seen_in(source, y, joint, _TOO_WIDE)
            return self._adopt(seen, self._results_of(line, seen) | _error_results(errors))

    def _has_room(self, source: Source, for_folds: bool) -> bool:
        return source.settings.has_memory((96 if for_folds else 48) * source.width**2, source.place)

    def _cross_validated(
        self, source: Source, groups: Any, by_covariance: bool
    ) -> tuple[np.ndarray, SecondMoments | None]:
        most = self.max_components or self._most_components(source)
        if is_count(k := self.n_components):  # with no covariance matrix, each further component costs much
            most = (most and max(most, k)) if by_covariance else k
        splits, request = splits_of(self.cv, source, groups), self._request(None, source.single)
        if by_covariance:
            return errors_from_summaries(self._method, source, splits, request, most)
        source = narrowed(source, request, len(splits) * (most or source.rows))
        if source.width <= _ALWAYS_COVARIANCE and self._has_room(source, True):
            return errors_from_summaries(self._method, source, splits, request, most)[0], None
        return errors_from_data(self._method, source, splits, request, most), None

    def _chosen_k(self, errors: np.ndarray | None) -> int:
        assert errors is not None
        losses = errors[:, 1:].mean(axis=2)
        return 1 + (one_standard_error_cut(losses) if self.rule == "one_se" else int(losses.mean(axis=0).argmin()))

    @streaming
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
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Any:
        """The predicted targets, in float64.

        Parameters
        ----------
        X : as in `fit`, or texts if the model was fitted on a Dataset of them

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_targets)
            In X's library and on its device. For a Dataset or a Dask collection it is lazy.
        """
        self._require_fitted()
        X = computable(X) if lacks_float64(X) and self._needs_float64() else X
        return self._map(self._prediction(), X, self._predicted_columns)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², averaged over the targets.

        Parameters
        ----------
        X : as in `predict`
        y, sample_weight
            As in `fit`. Named targets may come in any order.

        Returns
        -------
        float
        """
        from sklearn.metrics import r2_score

        self._require_fitted()
        schema, settings, ours = self._schema, self._settings, self._target_names
        data = input_of(computable(X) if lacks_float64(X) else X).lined_up(schema, type(self).__name__)
        source = data.source(y, sample_weight, settings, self._work)  # checks y and the weights as fit does
        theirs = _with_targets_of(y, source.schema).roles.get("label", ())
        result = data.map(self._prediction(), schema, self._predicted_columns, settings, None)
        predicted, y = input_of(result).collected(y)
        if len(set(ours)) > 1 and ours != theirs and sorted(ours) == sorted(theirs):
            predicted = predicted[:, list(map(ours.index, theirs))]
        weights = None if sample_weight is None else as_weights(computed(sample_weight), len(predicted), 0)
        return float(r2_score(y, predicted, sample_weight=to_host(weights)))

    def _prediction(self) -> Projection:
        coef = move(self.coef_, self._seen.place.for_computing)
        matrix = coef if coef.ndim == 1 else coef.T
        return Projection(matrix, self._centring, None, self._y_mean, True, True, self._memo)

    def _sklearn_steps(self) -> list[BaseEstimator]:
        from sklearn.linear_model import LinearRegression

        return [with_attributes(LinearRegression(), self.n_features_in_, coef_=self.coef_, intercept_=self.intercept_)]

    @property
    def _target_names(self) -> list[str]:
        labels, count = np.atleast_1d(self._schema.roles.get("label", "y")).tolist(), len(self._y_mean)
        return labels if len(labels) == count else [f"{labels[0]}{target}" for target in range(count)]

    def _needs_float64(self) -> bool:
        """Whether a target, such as a time stamp, is so far from zero that float32 would blur its variation."""
        variances = to_host(getattr(self, "y_var_", 0.0))
        return bool(np.any(np.abs(self._y_mean) > _FLOAT32_REACH * np.sqrt(variances)))

    def _predicted_columns(self) -> Schema:
        return Schema.of_labels([f"predicted_{name}" for name in self._target_names], roles={"vector": None})

    def _check_options(self) -> None:
        require_flag("cross_validate", self.cross_validate)
        if self.cross_validate or is_among(self.n_components, ["cv"]):
            check_folds(self.cv)
        require_choice("rule", self.rule, ("best", "one_se"))
        require_flag("standardize", self.standardize)
        most = self.max_components
        require(most is None or is_count(most, 1), "max_components", most, "None or a count from 1")

    def _check_terms(self, ours: Seen, theirs: Seen) -> None:
        counts = {seen.moments.noise.shape[0] - seen.schema.width for seen in (ours, theirs) if seen.summary}
        if len(counts) > 1:
            raise DataError(
                f"One set of data has {min(counts)} targets and the other {max(counts)}. Give both the same."
            )

    def _request(self, k: float | str | None, single: bool) -> Request:
        # A coefficient divides by its variance, so even small variances are wanted to many digits.
        k = int(k) if is_count(k) else float(k) if is_share(k) else k
        return Request(k, bool(self.standardize), single, Accuracy.promised(False, 1e-7))

    def _seen_in(self, source: Source, y: Any, joint: SecondMoments | None, closed: Message | None = None) -> Seen:
        source.schema = _with_targets_of(y, source.schema)
        is_vector = y is None or (len(y.shape) if hasattr(y, "shape") else np.asarray(y).ndim) == 1
        return Seen.of(source, joint, closed, is_vector=is_vector)

    def _summarise(self, source: Source, y: Any) -> Seen:
        source = source.held() if source.width is None else source
        require_covariance(source, self._request(None, source.single))
        return self._seen_in(source, y, source.reduce(joint_summary_of))

    def _solve(self, seen: Seen) -> Results:
        request = self._request(self.n_components, seen.single)
        return self._results_of(self._method.from_summary(seen.moments, seen.schema.width, request, None), seen)

    def _results_of(self, line: regression.Line, seen: Seen) -> Results:
        centre, coef = line.columns.centre, (line.axes @ line.slopes).T
        intercept = to_host(line.y_mean) - to_host(coef @ beside(centre.mean, coef))
        is_vector = seen.terms["is_vector"] and coef.shape[0] == 1
        return self._details(line, seen) | {
            "n_components_": line.slopes.shape[0],
            "coef_": coef[0, :] if is_vector else coef,
            "intercept_": float(intercept[0]) if is_vector else intercept,
            "mean_": centre.mean,
            "var_": line.columns.variances,
            "n_samples_": centre.weight,
            "y_var_": line.y_variances,
            "_y_mean": to_host(line.y_mean),
            "_mean_rounding": to_host(centre.rounding),
        }

    def _completed(self, results: Results, seen: Seen) -> Results:
        if results["coef_"].shape not in ((seen.schema.width,), (len(results["_y_mean"]), seen.schema.width)):
            raise ValueError("The coefficients do not match the columns.")
        mean, variances = to_host((results["mean_"], results["var_"]))
        return results | {"_centring": Centring(mean, results["_mean_rounding"], variances, None), "_memo": Memo()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.regressor_tags.poor_score = True  # few components are not meant to fit every problem
        return tags


def _with_targets_of(y: Any, schema: Schema) -> Schema:
    """With the names of y's columns, if it is a frame."""
    if not hasattr(y, "columns"):
        return schema
    return replace(schema, roles={"label": list(map(str, labels_of(y) if is_frame(y) else y.columns))})


def _error_results(errors: np.ndarray | None) -> Results:
    if errors is None:
        return {}
    fitted = errors[:, 1:]
    return {"cv_errors_": fitted.mean(axis=2), "cv_target_errors_": fitted, "cv_baseline_errors_": errors[:, 0]}
