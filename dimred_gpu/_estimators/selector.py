"""Feature selection for bags of words."""

from __future__ import annotations

import copy
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._backend import Array, namespace, to_host, working_on
from .._cuts import one_standard_error_cut
from .._data.dataset import Dataset
from .._data.folds import check_folds, splits_of
from .._data.matrix import is_frame
from .._data.opening import is_dask
from .._data.source import Source
from .._data.targets import as_labels
from .._errors import Notice, ParameterError
from .._parameters import is_among, is_count, is_number, is_share, require, require_choice
from .._selection import naive_bayes
from .._selection.criteria import CRITERIA, information_gain, posterior_variance
from .._selection.ranking import Ranking, rank
from .._selection.table import Criterion, Table, UsersCriterion, check_class_weight, count, is_mean
from .._summaries import ClassCounts
from .base import Model, streaming
from .frames import frame_library, ready_for_frame, with_frames
from .mappings import Reinsertion, Selection
from .scores import check_alpha

_RESELECTABLE = {"criterion", "k", "alpha", "min_df", "class_weight", "per_class"}


@with_frames
class FeatureSelector(SelectorMixin, Model):
    """Keep the features whose presence says most about the class.

    Parameters
    ----------
    criterion : str or callable, default="impurity"
        The name of a score function of this library, or `f(counts, class_sizes) -> scores`, higher being better.
    k : int, float, "all", "knee" or "cv", default=0.8
        A count; a share in (0, 1) of the summed score; the knee of the sorted scores; or the smallest k whose
        cross-validated naive Bayes accuracy is within one standard error of the best.
    alpha : float, default=1.0
        Added to every count by "posterior_variance".
    min_df : int, default=0
        Features present in fewer rows are never kept.
    threshold : float, array of shape (n_features,) or "mean", default=None
        A feature is present in a row if its value is above this, or by default if it is not zero.
    class_weight : "balanced" or dict, default=None
        "balanced" scores as if all classes were of one size.
    per_class : {None, "max", "round_robin"}, default=None
        Score each class against the rest, then take a feature's best score or let the classes pick in turn.
        With multi-label y, None means "max".
    cv : int, splitter or list of (train, test) indices, default=5
        For k="cv". A number means `StratifiedKFold`; on a Dataset or Dask input, row i goes to fold i mod cv.
    device, verbose, max_memory
        As in `PCA`.

    Attributes
    ----------
    scores_ : array of shape (n_features_in_,)
        Higher is better: for "impurity" they are the information gain.
    impurity_ : array of shape (n_features_in_,)
    order_ : array of shape (n_features_in_,)
        Column indices, best first. The first `k_` are kept.
    k_ : int
    classes_, class_sizes_ : arrays of shape (n_classes,)
    counts_ : array of shape (n_classes, n_features_in_)
        The rows of each class in which each feature is present.
    class_scores_ : array of shape (n_classes, n_features_in_)
        Only with `per_class` or multi-label y.
    cv_k_, cv_scores_ : arrays of shape (n_rungs,) and (n_folds, n_rungs)
        Only with k="cv": the k that were tried, and their accuracies.
    """

    _k_parameter = "k"
    _read_y = as_labels
    _heavy = False
    _results = (
        "scores_", "impurity_", "order_", "k_", "classes_", "class_sizes_", "counts_", "class_scores_",
        "n_samples_", "cv_k_", "cv_scores_",
    )  # fmt: skip

    def __init__(
        self,
        criterion: str | Criterion = "impurity",
        k: int | float | str = 0.8,
        *,
        alpha: float = 1.0,
        min_df: float = 0,
        threshold: Any = None,
        class_weight: Any = None,
        per_class: str | None = None,
        cv: Any = 5,
        device: str | None = None,
        verbose: bool = False,
        max_memory: int | str | None = None,
    ) -> None:
        self.criterion = criterion
        self.k = k
        self.alpha = alpha
        self.min_df = min_df
        self.threshold = threshold
        self.class_weight = class_weight
        self.per_class = per_class
        self.cv = cv
        self.device = device
        self.verbose = verbose
        self.max_memory = max_memory

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Count and rank the features. y is a vector of classes or an indicator matrix; a Dataset has its own."""
        with self._all_or_nothing():
            source = self._start(X, y, sample_weight)
            is_cv = is_among(self.k, ["cv"])
            source = source.settled() if is_cv else source
            with working_on(source.place):
                self._keep(count(source, self.threshold))
                self._threshold = _remembered(self.threshold)
                if is_cv:
                    self._solve(
                        self._summary,
                        self._cross_validate(source, groups, isinstance(X, Dataset) or is_dask(X)),
                    )
                else:
                    self._solve_summary()
            self.device_ = source.device
        return self

    @streaming
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of any size, with any of the classes. The ranking is made when it is next read."""
        with self._all_or_nothing():
            self._check_threshold(self.threshold)
            return self._partial_fit(X, y, sample_weight)

    def reselect(self, **parameters: Any) -> Self:
        """A new fitted selector from the same counts, with other values for some of the ranking's options.

        Those are `criterion`, `k`, `alpha`, `min_df`, `class_weight` and `per_class`.
        """
        check_is_fitted(self)
        if others := sorted(parameters.keys() - _RESELECTABLE):
            raise ParameterError(f"reselect can only change {', '.join(sorted(_RESELECTABLE))}; not {others[0]}.")
        other = copy.copy(self).set_params(**parameters)
        if is_among(other.k, ["cv"]):
            raise ParameterError("k='cv' needs the data again. Call fit, or give reselect another k.")
        other._keep(self._continued())
        other._solve_summary()
        return other

    def transform(self, X: Any, *, out: Any = None) -> Any:
        """The kept columns in their original order, with X's dtype and sparsity, or written to `out`."""
        check_is_fitted(self)
        kept = self._kept()
        selected = self._apply(Selection(kept), X, self.get_feature_names_out, out, moves=False)
        if out is None and is_frame(X) and type(X).__module__.partition(".")[0] == frame_library(self):
            return X.iloc[:, kept] if hasattr(X, "iloc") else X[:, kept]  # each column keeps its own dtype
        is_tensor = out is None and hasattr(X, "bfloat16")  # a dtype that is computed on as float32
        return ready_for_frame(self, selected.to(X.dtype) if is_tensor else selected)

    def inverse_transform(self, X: Any) -> Any:
        """X with columns of zeros where features were removed."""
        check_is_fitted(self)
        return self._apply_inverse(
            Reinsertion(self._kept(), self.n_features_in_), X, self._settings._replace(device=None)
        )

    def top_features(self, n: int = 10) -> np.ndarray:
        """The names of the n best features, best first."""
        check_is_fitted(self)
        require(is_count(n), "n", n, "a count")
        return self._names_in()[to_host(self.order_)[:n]]

    def _kept(self) -> np.ndarray:
        return np.flatnonzero(self._get_support_mask())

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[to_host(self.order_)[: self.k_]] = True
        return mask

    def _check_parameters(self) -> None:
        if not callable(self.criterion):
            require_choice("criterion", self.criterion, CRITERIA)
        is_valid = is_count(self.k) or is_share(self.k) or is_among(self.k, ["all", "knee", "cv"])
        require(is_valid, "k", self.k, "a count, a share between 0 and 1, 'all', 'knee' or 'cv'")
        if is_among(self.k, ["cv"]):
            check_folds(self.cv)
        check_alpha(self.alpha)
        is_rows = is_number(self.min_df) and (self.min_df == 0 or self.min_df >= 1)
        require(is_rows, "min_df", self.min_df, "a number of rows")
        check_class_weight(self.class_weight)
        require_choice("per_class", self.per_class, (None, "max", "round_robin"))

    def _needs_vocabulary(self) -> bool:
        return self.threshold is not None or is_among(self.k, ["cv"])

    def _check_threshold(self, threshold: Any) -> None:
        """Counts only add up if presence meant the same in all of them."""
        counted_with = self.__dict__.setdefault("_threshold", _remembered(threshold))
        if is_mean(threshold) or is_mean(counted_with):
            raise ParameterError(
                "threshold='mean' needs all the rows at once, so its counts cannot be added to. Pass the column "
                "means themselves as threshold."
            )
        threshold = _remembered(threshold)
        if len({np.shape(threshold), np.shape(counted_with)} - {()}) > 1 or np.any(threshold != counted_with):
            raise ParameterError("These counts were made with different thresholds, so they cannot be added.")

    def _check_mergeable(self, other: Self) -> None:
        self._check_threshold(self.threshold)
        self._check_threshold(other._threshold)
        if self._threshold is not None and np.any(self._threshold < 0) and self.__sklearn_is_fitted__():
            self._origin = self._origin._replace(absent_is_zero=False)  # an unseen word would count as present

    def _summarise(self, source: Source) -> Any:
        with working_on(source.place):
            return count(source, self.threshold)

    def _criterion(self) -> Criterion:
        if callable(self.criterion):
            return UsersCriterion(self.criterion)
        criterion: Any = CRITERIA[self.criterion]
        return partial(criterion, alpha=float(self.alpha)) if criterion is posterior_variance else criterion

    def _rank(self, table: Table) -> Ranking:
        return rank(table, self._criterion(), float(self.min_df), self.per_class)

    def _cross_validate(self, source: Source, groups: Any, strided: bool) -> int:
        table = Table(self._summary, self.class_weight)
        if table.is_multilabel:
            raise ParameterError("k='cv' scores naive Bayes, which needs one class a row. Choose another k.")
        rungs = naive_bayes.ladder(max(self._rank(table).usable, 1))
        splits = splits_of(self.cv, source, groups, strided=strided, stratify=True)
        scores = naive_bayes.accuracies(
            source,
            splits,
            rungs,
            lambda train: self._rank(Table(count(train, self.threshold), self.class_weight)),
        )
        self._publish(cv_k_=rungs, cv_scores_=scores)
        return int(rungs[one_standard_error_cut(-scores)])

    def _solve(self, summary: ClassCounts, k: Any = None) -> None:
        table = Table(summary, self.class_weight)
        ranking = self._rank(table)
        k = self.k if k is None else k
        if is_count(self.k) and k > ranking.allowed:
            limit = "pass min_df" if self.min_df else "are in the data"
            warnings.warn(
                f"k={k}, but only {ranking.allowed} features {limit}. All of them are kept.",
                Notice,
                stacklevel=4,
            )
        is_gain = self._criterion() is information_gain and ranking.class_scores is None
        self._publish(
            scores_=ranking.scores,
            impurity_=table.impurity(ranking.scores if is_gain else None),
            order_=ranking.order,
            k_=min(int(k), ranking.allowed) if is_count(k) else ranking.allowed if k == "all" else ranking.cut(k),
            classes_=read_only(table.summary.classes),
            class_sizes_=read_only(table.summary.sizes),
            counts_=read_only(table.summary.counts),
            n_samples_=summary.weight,
            **({} if ranking.class_scores is None else {"class_scores_": ranking.class_scores}),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def read_only(array: Array) -> Array:
    """Part of a summary, in a form through which a user cannot change it."""
    if not isinstance(array, np.ndarray):
        return namespace(array).asarray(array, copy=True)
    view = array.view()
    view.flags.writeable = False
    return view


def _remembered(threshold: Any) -> Any:
    return threshold if threshold is None or isinstance(threshold, str) else np.array(to_host(threshold))
