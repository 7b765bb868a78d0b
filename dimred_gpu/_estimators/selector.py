"""Feature selection for words and measurements."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectKBest, SelectorMixin
from sklearn.utils import Tags

from .._backend import Array, Matrix, move, namespace, place_of, to_host, with_dtype_of, working_on
from .._cuts import one_standard_error_cut
from .._data.folds import check_folds
from .._data.frames import columns_of, is_frame, labels_of
from .._data.schema import Schema
from .._data.source import Source, Work
from .._errors import Notice, Option, ParameterError
from .._parameters import is_among, is_count, is_number, is_share, require, require_choice
from .._selection.ranking import Ranking, rank
from .._selection.summarising import Scoring, Threshold
from .._selection.table import ClassWeight, Statistics, Table, without_empty_classes
from .._selection.validation import cross_validate
from .._summaries import Classes, PresenceCounts, Target
from .._summaries.presence import MEANS_NEED_ALL_ROWS
from .._text.bag_of_words import BagOfWords
from .._text.learning import with_words
from .base import Model, streaming
from .exporting import with_attributes
from .fitted import Result, Results, Seen, Unavailable
from .mappings import Reinsertion, Selection
from .output import frame_library, with_frames
from .scores import check_option, criterion_for

_RESELECTABLE = {"criterion", "k", "alpha", "min_df", "class_weight", "per_class"}
_BY_FEATURE = ("scores_", "impurity_", "class_scores_", "_thresholds")


@with_frames
class FeatureSelector(SelectorMixin, Model):
    """Keep the features that say most about the class, or about a numeric target.

    Parameters
    ----------
    criterion : str or callable, default="impurity"
        A score function of this library, or its name; or `f(counts, class_sizes) -> scores`, higher being better.
        "variance_reduction" and "f_regression" take a numeric target, and the others classes.
    k : int, float, "all", "knee" or "cv", default=0.8
        A count; a share in (0, 1) of the summed score; the knee of the sorted scores; or the smallest k at which a
        simple model's cross-validated score is within one standard error of the best.
    alpha : float, default=1.0
        Added to every count by "posterior_variance".
    min_df : int, default=0
        Features present in fewer rows are never kept.
    threshold : {None, "best", "nonzero", "mean"}, float or array of shape (n_features,), default=None
        When a feature is present in a row. By default a word is present if it is not zero, and a measurement if it
        is above its best split; "nonzero" and "best" treat all columns alike. Otherwise, if it is above this.
    class_weight : "balanced" or dict, default=None
        "balanced" scores as if all classes were of one size.
    per_class : {None, "max", "round_robin"}, default=None
        Score each class against the rest, then take a feature's best score or let the classes pick in turn.
        With multi-label y, None means "max".
    cv : int, splitter or list of (train, test) indices, default=5
        For k="cv". A number means `StratifiedKFold` for classes and `KFold` for a numeric target.
    device, verbose, max_memory
        As in `PCA`.

    Attributes
    ----------
    scores_ : array of shape (n_features_in_,)
        Higher is better: for "impurity" they are the information gain.
    order_ : array of shape (n_features_in_,)
        Column indices, best first. The first `k_` are kept.
    k_ : int
    thresholds_, impurity_ : arrays of shape (n_features_in_,)
        Where each feature was split (0 for a word), and the entropy or variance of y that is left. Not with F scores.
    classes_, class_sizes_ : arrays of shape (n_classes,)
    counts_ : array of shape (n_classes, n_features_in_)
        The rows of each class in which each feature is present. Not with F scores.
    class_scores_ : array of shape (n_classes, n_features_in_)
        Only with `per_class` or multi-label y.
    cv_k_, cv_scores_ : arrays of shape (n_rungs,) and (n_folds, n_rungs)
        Only with k="cv": the k that were tried, and their accuracy, or R² for a numeric target.

    Examples
    --------
    >>> from dimred_gpu import FeatureSelector
    >>> X = [[1, 4.5], [0, 5.5], [1, 6.5], [0, 7.5]]
    >>> selector = FeatureSelector(k=1).fit(X, ["small", "small", "large", "large"])
    >>> selector.scores_, selector.thresholds_
    (array([0., 1.]), array([0., 6.]))
    >>> selector.transform([[1, 5.0]])
    array([[5.]])
    """

    _k_option = "k"

    scores_ = Result("scores", "s")
    impurity_ = Result("impurity", "s", optional=True)
    order_ = Result("order", "s")
    k_ = Result("k")
    classes_ = Result("classes", "c", optional=True)
    class_sizes_ = Result("class_sizes", "c", optional=True)
    class_scores_ = Result("class_scores", "c s", optional=True)
    n_samples_ = Result("n_samples")
    cv_k_ = Result("cv_k", "r", optional=True)
    cv_scores_ = Result("cv_scores", "f r", optional=True)
    _counts = Result()
    _thresholds = Result("thresholds", "s", optional=True)

    def __init__(
        self,
        criterion: str | Callable[..., Array] = "impurity",
        k: int | float | str = 0.8,
        *,
        alpha: float = 1.0,
        min_df: float = 0,
        threshold: Threshold = None,
        class_weight: ClassWeight = None,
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

    @property
    def counts_(self) -> Array:
        if self.__sklearn_is_fitted__() and self._seen.closed:
            raise Unavailable("This selector has no counts: ", self._seen.closed)
        if (counts := getattr(self, "_counts", None)) is None:
            raise self._missing("counts_")
        with working_on(place_of(counts)):  # a copy, and in 64 bits, where the summary may have 32
            xp = namespace(counts)
            return move(xp.astype(counts, xp.float64 if counts.dtype == xp.float64 else xp.int64), self._seen.place)

    @property
    def thresholds_(self) -> Array:
        if not hasattr(self, "impurity_"):
            raise self._missing("thresholds_")
        thresholds = getattr(self, "_thresholds", None)  # all zeros are not stored
        return move(np.zeros(self.n_features_in_) if thresholds is None else thresholds.copy(), self._seen.place)

    def fit(
        self, X: Matrix, y: Array | None = None, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Self:
        """Score and rank the features.

        Parameters
        ----------
        X : array, sparse matrix, data frame, Dask collection or Dataset of shape (n_samples, n_features)
        y : array of shape (n_samples,), or an indicator matrix of several labels a row
            Classes or a numeric target, as the criterion needs. A Dataset brings its own.
        sample_weight : array of shape (n_samples,), default=None
            How often each row occurs.
        groups : array of shape (n_samples,), default=None
            With k="cv", rows of one group stay in one fold.

        Returns
        -------
        self
        """
        source, scoring, is_cv = self._open(X, y, sample_weight), self._scoring, is_among(self.k, ["cv"])
        source = source.held() if is_cv else source
        with working_on(source.place):
            source, summary = scoring.summarised(source)
            seen = Seen.of(source, summary)
            if not is_cv:
                return self._adopt(seen, self._solved(seen))
            rungs, scores = cross_validate(source, summary, scoring, self._rank, self.cv, groups)
            k = int(rungs[one_standard_error_cut(-scores)])
            return self._adopt(seen, self._solve(seen, k) | {"cv_k_": rungs, "cv_scores_": scores})

    @streaming
    def partial_fit(self, X: Matrix, y: Array | None = None, sample_weight: Array | None = None) -> Self:
        """Add a batch of any size, with any of the classes. The model becomes that of one `fit` on all the rows.

        Best splits cannot be found in batches, so measurements need an F score or numbers for `threshold`.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        if is_among(self.threshold, ["mean"]):
            raise ParameterError(MEANS_NEED_ALL_ROWS)
        return self._partial_fit(X, y, sample_weight)

    def reselect(self, **parameters: object) -> Self:
        """Rank the features again, without another pass over the data.

        Parameters
        ----------
        **parameters
            New values for `criterion`, `k`, `alpha`, `min_df`, `class_weight` or `per_class`.

        Returns
        -------
        a new fitted selector
        """
        self._require_fitted()
        if others := sorted(parameters.keys() - _RESELECTABLE):
            raise ParameterError(f"reselect can only change {', '.join(sorted(_RESELECTABLE))}; not {others[0]}.")
        other, seen = copy.copy(self).set_params(**parameters), self._continued()
        if is_among(other.k, ["cv"]):
            raise ParameterError(Option("k", "cv"), " needs the data again. Call fit, or give reselect another k.")
        other._check_can_continue(self)
        return other._adopt(seen, other._solved(seen))

    def transform(self, X: Matrix, *, out: Array | None = None) -> Matrix:
        """The kept columns, in their original order.

        Parameters
        ----------
        X : as in `fit`, or texts if the selector was fitted on a Dataset of them
        out : array of shape (n_samples, k_), default=None
            Where to write the result.

        Returns
        -------
        array or sparse matrix of shape (n_samples, k_)
            With X's dtype, library and device. For a Dataset or a Dask collection it is lazy.
        """
        self._require_fitted()
        kept = self._kept()
        selected = self._map(Selection(kept), X, self._kept_columns, out, moves=False)
        if out is None and is_frame(X) and type(X).__module__.partition(".")[0] == frame_library(self):
            positions = self._schema.positions_in(Schema.of_labels(labels_of(X)))
            return columns_of(X, kept if positions is None else positions[kept])  # each column keeps its own dtype
        return with_dtype_of(selected, X) if out is None else selected

    def inverse_transform(self, X: Matrix) -> Matrix:
        """Put columns of zeros where features were removed.

        Parameters
        ----------
        X : the output of `transform`

        Returns
        -------
        array or sparse matrix of shape (n_samples, n_features_in_)
        """
        self._require_fitted()
        reinsertion, given = Reinsertion(self._kept(), self.n_features_in_), self._kept_columns()
        return self._map_back(reinsertion, X, given, moves=False)

    def top_features(self, n: int = 10, input_features: Sequence[str] | np.ndarray | None = None) -> np.ndarray:
        """The names of the best features, best first.

        Parameters
        ----------
        n : int, default=10
        input_features : array of shape (n_features_in_,), default=None
            The names, if X had none. In a pipeline they are `pipeline[:-1].get_feature_names_out()`.

        Returns
        -------
        array of str
        """
        self._require_fitted()
        require(is_count(n), "n", n, "a count")
        return self._schema.renamed(input_features).names_at(to_host(self.order_)[:n])

    def _sklearn_steps(self) -> list[BaseEstimator]:
        """SelectKBest breaks ties in another way, so it is given each feature's place from the end as its score."""
        places = np.empty(self.n_features_in_)
        places[to_host(self.order_)] = np.arange(len(places), 0, -1)
        return [with_attributes(SelectKBest(k=self.k_), len(places), scores_=places, pvalues_=None)]

    def _kept(self) -> np.ndarray:
        return np.sort(to_host(self.order_[: self.k_]))

    def _kept_columns(self) -> Schema:
        return Schema(self.k_, self._schema.names_at(self._kept()))

    def _get_support_mask(self) -> np.ndarray:
        self._require_fitted()
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self._kept()] = True
        return mask

    @property
    def _scoring(self) -> Scoring:
        return Scoring(criterion_for(self.criterion, self), self.threshold, self.class_weight)

    @property
    def _work(self) -> Work:  # type: ignore[override]
        return self._scoring.work

    def _check_options(self) -> None:
        check_option("alpha", self.alpha)
        criterion_for(self.criterion, self)
        is_valid = is_count(self.k) or is_share(self.k) or is_among(self.k, ["all", "knee", "cv"])
        require(is_valid, "k", self.k, "a count, a share between 0 and 1, 'all', 'knee' or 'cv'")
        if is_among(self.k, ["cv"]):
            check_folds(self.cv)
        is_rows = is_number(self.min_df) and (self.min_df == 0 or self.min_df >= 1)
        require(is_rows, "min_df", self.min_df, "a number of rows")
        weights, expected = self.class_weight, "None, 'balanced', or a dict from classes to positive numbers"
        is_table = isinstance(weights, Mapping) and all(is_number(w) and w > 0 for w in weights.values())
        require(is_table or is_among(weights, [None, "balanced"]), "class_weight", weights, expected)
        require_choice("per_class", self.per_class, (None, "max", "round_robin"))

    def _check_terms(self, ours: Seen, theirs: Seen) -> None:
        for side in (ours, theirs):
            self._scoring.check_kind(_statistics(side))

    def _check_can_continue(self, other: Self) -> None:
        self._scoring.check_kind(summary := _statistics(other._seen))
        ours, theirs = to_host((self.threshold, other.threshold))
        are_at_zero = all(is_among(threshold, [None, "nonzero", "best"]) for threshold in (ours, theirs))
        if not (ours is None or are_at_zero or np.array_equal(np.asarray(ours), np.asarray(theirs))):
            raise ParameterError("The counts were made with another ", Option("threshold"), ". Call fit to change it.")
        if self.class_weight != other.class_weight and getattr(summary, "splits", None):
            raise ParameterError("The best splits depend on ", Option("class_weight"), ". Call fit to change it.")

    def _merged(self, theirs: Seen) -> Seen:
        merged = super()._merged(theirs)
        self._scoring.check_splits(_statistics(merged), merged.schema, may_grow=True)
        return merged

    def _summarise(self, source: Source, y: object) -> Seen:
        return Seen.of(*self._scoring.summarised(source, may_split=not self.__sklearn_is_fitted__()))

    def _rank(self, table: Table) -> Ranking:
        return rank(table, self._scoring.criterion, float(self.min_df), self.per_class)

    def _solve(self, seen: Seen, k: float | str | None = None) -> Results:
        scoring, k = self._scoring, self.k if k is None else k
        table = scoring.table(_statistics(seen), seen.schema)
        ranking, summary = self._rank(table), table.summary
        if is_count(self.k) and self.k > ranking.allowed:
            limit = ("pass ", Option("min_df")) if self.min_df else "are in the data"
            notice = Notice(Option("k", k), f", but only {ranking.allowed} features ", limit, ". All of them are kept.")
            warnings.warn(notice, stacklevel=4)
        results = {
            "scores_": ranking.scores,
            "order_": ranking.order,
            "k_": min(int(k), ranking.allowed) if is_count(k) else ranking.allowed if k == "all" else ranking.cut(k),
            "n_samples_": summary.y.weight,
            "class_scores_": ranking.class_scores,
        }
        if isinstance(summary.y, Classes):
            results |= {"classes_": summary.y.labels.copy(), "class_sizes_": summary.y.sizes.copy()}
        if isinstance(summary, PresenceCounts):
            is_gain = scoring.criterion == table.gain and ranking.class_scores is None
            results["impurity_"] = table.impurity(ranking.scores if is_gain else None)
            results["_thresholds"] = (
                None if summary.thresholds is None else np.nan_to_num(summary.thresholds, posinf=np.inf, neginf=-np.inf)
            )
        return {name: value for name, value in results.items() if value is not None}

    def _for_serving(self, results: Results) -> Results:
        """The scores of the kept features alone, best first. Of words, even the columns are only those."""
        kept, schema = to_host(results["order_"])[: results["k_"]], results["_schema"]
        if len(kept) == schema.width:  # scores for every column are read back in the columns' order
            return results
        results = results | {name: to_host(results[name])[..., kept] for name in _BY_FEATURE if name in results}
        if schema.vectorizer is None or not len(kept) or not _counts_words_apart(schema.vectorizer):
            return results | {"order_": kept}
        columns = np.argsort(kept)
        names = schema.names_at(kept[columns])
        schema = Schema(len(names), names, roles=schema.roles, vectorizer=with_words(schema.vectorizer, names))
        by_column = {name: results[name][..., columns] for name in _BY_FEATURE if name in results}
        return results | by_column | {"order_": np.argsort(columns), "_schema": schema}

    def _completed(self, results: Results, seen: Seen) -> Results:
        order, width = results["order_"], seen.schema.width
        if order.shape[0] < width:  # saved for serving: the other features have no score, and follow in their order
            for name in set(_BY_FEATURE) & results.keys():
                scores = np.full((*results[name].shape[:-1], width), np.nan)
                scores[..., order] = results[name]
                results = results | {name: scores}
            results = results | {"order_": np.concatenate([order, np.delete(np.arange(width), order)])}
        counts = seen.summary
        if not isinstance(counts, PresenceCounts) or isinstance(counts.y, Target):
            return results
        return results | {"_counts": without_empty_classes(counts.at_splits()).table}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _statistics(seen: Seen) -> Statistics:
    return cast(Statistics, seen.summary)


def _counts_words_apart(vectorizer: BagOfWords) -> bool:
    """Whether a word's value stays the same when other words leave the vocabulary."""
    return not (vectorizer.tfidf or vectorizer.n_features)
