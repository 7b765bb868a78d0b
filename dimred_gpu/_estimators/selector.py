"""Feature selection for bags of words."""

from __future__ import annotations

import copy
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags

from .._backend import Array, namespace, to_host, with_dtype_of, working_on
from .._cuts import one_standard_error_cut
from .._data.folds import check_folds, splits_of
from .._data.frames import columns_of, is_frame, labels_of
from .._data.schema import Schema
from .._data.source import Source, Work
from .._data.targets import as_labels
from .._errors import Notice, Option, ParameterError
from .._parameters import is_among, is_count, is_number, is_share, require, require_choice
from .._selection import naive_bayes
from .._selection.criteria import CRITERIA, information_gain, posterior_variance
from .._selection.ranking import Ranking, rank
from .._selection.table import Criterion, Table, UsersCriterion, check_class_weight, count, is_mean
from .._summaries import ClassCounts
from .._text.learning import with_words
from .base import Model, streaming
from .fitted import Result, Results, Seen, Unavailable
from .mappings import Reinsertion, Selection
from .output import frame_library, with_frames
from .scores import check_alpha

_RESELECTABLE = {"criterion", "k", "alpha", "min_df", "class_weight", "per_class"}
_BY_FEATURE = ("scores_", "impurity_", "class_scores_")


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
        For k="cv". A number means `StratifiedKFold`, for every kind of input.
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

    _k_option = "k"
    _work = Work(as_labels)

    scores_ = Result("scores", "s")
    impurity_ = Result("impurity", "s")
    order_ = Result("order", "s")
    k_ = Result("k")
    classes_ = Result("classes", "c")
    class_sizes_ = Result("class_sizes", "c")
    counts_ = Result()
    class_scores_ = Result("class_scores", "c s", optional=True)
    n_samples_ = Result("n_samples")
    cv_k_ = Result("cv_k", "r", optional=True)
    cv_scores_ = Result("cv_scores", "f r", optional=True)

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
        source, is_cv = self._open(X, y, sample_weight), is_among(self.k, ["cv"])
        source = source.held() if is_cv else source
        with working_on(source.place):
            seen = self._summarise(source, y)
            if not is_cv:
                return self._adopt(seen, self._solved(seen))
            k, results = self._cross_validate(source, seen.summary, groups)
            return self._adopt(seen, self._solve(seen, k) | results)

    @streaming
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of any size, with any of the classes. The ranking is made when it is next read."""
        _refuse_mean(self.threshold)
        return self._partial_fit(X, y, sample_weight)

    def reselect(self, **parameters: Any) -> Self:
        """A new fitted selector from the same counts, with other values for some of the ranking's options.

        Those are `criterion`, `k`, `alpha`, `min_df`, `class_weight` and `per_class`.
        """
        self._require_fitted()
        if others := sorted(parameters.keys() - _RESELECTABLE):
            raise ParameterError(f"reselect can only change {', '.join(sorted(_RESELECTABLE))}; not {others[0]}.")
        other = copy.copy(self).set_params(**parameters)
        if is_among(other.k, ["cv"]):
            raise ParameterError("k='cv' needs the data again. Call fit, or give reselect another k.")
        seen = self._continued()
        return other._adopt(seen, other._solved(seen))

    def transform(self, X: Any, *, out: Any = None) -> Any:
        """The kept columns in their original order, with X's dtype and sparsity, or written to `out`."""
        self._require_fitted()
        kept = self._kept()
        selected = self._map(Selection(kept), X, self._kept_columns, out, moves=False)
        if out is None and is_frame(X) and type(X).__module__.partition(".")[0] == frame_library(self):
            positions = self._schema.positions_in(Schema.of_labels(labels_of(X)))
            return columns_of(X, kept if positions is None else positions[kept])  # each column keeps its own dtype
        return with_dtype_of(selected, X) if out is None else selected

    def inverse_transform(self, X: Any) -> Any:
        """X with columns of zeros where features were removed."""
        self._require_fitted()
        reinsertion, given = Reinsertion(self._kept(), self.n_features_in_), self._kept_columns()
        return self._map_back(reinsertion, X, given, moves=False)

    def top_features(self, n: int = 10) -> np.ndarray:
        """The names of the n best features, best first."""
        self._require_fitted()
        require(is_count(n), "n", n, "a count")
        return self._schema.names_at(to_host(self.order_)[:n])

    def _kept(self) -> np.ndarray:
        return np.sort(to_host(self.order_[: self.k_]))

    def _kept_columns(self) -> Schema:
        return Schema(self.k_, self._schema.names_at(self._kept()))

    def _get_support_mask(self) -> np.ndarray:
        self._require_fitted()
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[to_host(self.order_)[: self.k_]] = True
        return mask

    def _check_options(self) -> None:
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

    def _check_terms(self, ours: Seen, theirs: Seen) -> None:
        """Counts only add up if presence meant the same in all of them."""
        thresholds = [ours.terms["threshold"], theirs.terms["threshold"], _remembered(self.threshold)]
        for threshold in thresholds:
            _refuse_mean(threshold)
        shapes = set(map(np.shape, thresholds)) - {()}
        if len(shapes) > 1 or any(np.any(threshold != thresholds[0]) for threshold in thresholds):
            raise ParameterError("These counts were made with different thresholds, so they cannot be added.")
        depends_on_columns = shapes or (np.any((thresholds[0] or 0) < 0) and ours.schema.absent_is_zero)
        if depends_on_columns and theirs.schema.positions_in(ours.schema) is not None:
            raise ParameterError("With this threshold, both sets of data need the same columns in the same order.")

    def _summarise(self, source: Source, y: Any) -> Seen:
        if source.width is None and self.threshold is not None:
            source = source.held()
        summary = count(source, self.threshold)
        return Seen.of(source, summary, threshold=_remembered(self.threshold))

    def _criterion(self) -> Criterion:
        if callable(self.criterion):
            return UsersCriterion(self.criterion)
        criterion: Any = CRITERIA[self.criterion]
        return partial(criterion, alpha=float(self.alpha)) if criterion is posterior_variance else criterion

    def _rank(self, table: Table) -> Ranking:
        return rank(table, self._criterion(), float(self.min_df), self.per_class)

    def _cross_validate(self, source: Source, summary: ClassCounts, groups: Any) -> tuple[int, Results]:
        table = Table(summary, self.class_weight)
        if table.is_multilabel:
            raise ParameterError("k='cv' scores naive Bayes, which needs one class a row. Choose another k.")
        rungs = naive_bayes.ladder(max(self._rank(table).usable, 1))
        splits = splits_of(self.cv, source, groups, stratify=True)
        scores = naive_bayes.accuracies(
            source,
            splits,
            rungs,
            lambda train: self._rank(Table(count(train, self.threshold), self.class_weight)),
        )
        return int(rungs[one_standard_error_cut(-scores)]), {"cv_k_": rungs, "cv_scores_": scores}

    def _solve(self, seen: Seen, k: Any = None) -> Results:
        table = Table(seen.summary, self.class_weight)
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
        return dict(
            scores_=ranking.scores,
            impurity_=table.impurity(ranking.scores if is_gain else None),
            order_=ranking.order,
            k_=min(int(k), ranking.allowed) if is_count(k) else ranking.allowed if k == "all" else ranking.cut(k),
            classes_=read_only(table.summary.classes),
            class_sizes_=read_only(table.summary.sizes),
            counts_=read_only(table.summary.counts),
            n_samples_=table.summary.weight,
            **({} if ranking.class_scores is None else {"class_scores_": ranking.class_scores}),
        )

    def _for_serving(self, results: Results) -> Results:
        """The scores of the kept features alone, best first. Of words, even the columns are only those."""
        kept, schema = to_host(results["order_"])[: results["k_"]], results["_schema"]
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
        if "counts_" in results or seen.summary is None:
            return results
        has_rows = np.isin(seen.summary.classes, results["classes_"])
        return results | {
            "counts_": read_only(seen.summary.counts if has_rows.all() else seen.summary.counts[has_rows])
        }

    def _missing(self, name: str) -> AttributeError:
        if name == "counts_" and self.__sklearn_is_fitted__():
            return Unavailable("This selector has no counts: ", self._seen.closed or "")
        return super()._missing(name)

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


def _counts_words_apart(vectorizer: Any) -> bool:
    """Whether a word's value stays the same when other words leave the vocabulary."""
    return not (vectorizer.tfidf or vectorizer.n_features)


def _refuse_mean(threshold: Any) -> None:
    if is_mean(threshold):
        raise ParameterError(
            Option("threshold", "mean"),
            " needs all the rows at once, so its counts cannot be added to. Fit them together, or give the column "
            "means themselves as the threshold.",
        )


def _remembered(threshold: Any) -> Any:
    return threshold if threshold is None or isinstance(threshold, str) else np.array(to_host(threshold))
