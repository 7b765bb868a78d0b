"""What the estimators share: knowing their columns, taking more data, and solving when asked."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import MethodType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._backend import HOST, Place, move, place_of, threads_for, to_host, working_on
from .._backend.places import map_arrays
from .._data.dataset import Dataset
from .._data.matrix import as_matrix, is_frame, origin_of
from .._data.opening import is_dask, source_of
from .._data.parts import check_vocabulary, lined_up
from .._data.source import ReadTargets, Source
from .._errors import DataError, ParameterError, listed
from .._settings import Settings
from .._summaries import Named
from .._summaries.block import merge
from .applying import apply, apply_lazily
from .mappings import Mapping as RowMapping

_COLUMNS = ("n_features_in_", "feature_names_in_", "vectorizer_")
_TOKENS = ("lowercase", "stop_words", "ngram_range", "binary")


class Origin(NamedTuple):
    """What the first data was like."""

    place: Place
    single: bool
    absent_is_zero: bool
    roles: Mapping[str, str]
    vectorizer: Any
    """As it was given, without the vocabulary that it found."""


class Unavailable(ParameterError, AttributeError):
    """Both, so that `hasattr` is false and a caller is still told why."""


class Unsolvable(DataError, AttributeError):
    """The same, for a result that the data so far cannot give."""


class streaming:
    """A method that a model which chooses k by cross-validation does not have."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self._method
        model._check_not_cross_validated()
        return MethodType(self._method, model)


class Model(BaseEstimator):
    device: Any
    verbose: Any
    max_memory: Any
    n_features_in_: int
    feature_names_in_: np.ndarray
    vectorizer_: Any
    device_: str

    _results: ClassVar[tuple[str, ...]]
    """The attributes that `_solve` sets."""
    _k_parameter: ClassVar[str]
    _read_y: ClassVar[ReadTargets | None] = None
    _heavy: ClassVar[bool] = True
    _origin: Origin
    get_feature_names_out: Callable[..., np.ndarray]
    _summary: Any
    """None if the model cannot take more data; `_why_no_summary` then says why."""
    _why_no_summary: str
    _solved: bool

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _summarise(self, source: Source) -> Any:
        raise NotImplementedError

    def _solve(self, summary: Any) -> None:
        raise NotImplementedError

    def _check_mergeable(self, other: Self) -> None:
        """Beyond having the same columns."""

    def _needs_vocabulary(self) -> bool:
        """Whether text must be lined up under its whole vocabulary before it is summarised."""
        return True

    @property
    def _settings(self) -> Settings:
        return Settings.checked(self.device, self.max_memory, self.verbose)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Summaries are immutable, so putting the attributes back undoes a refused call."""
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _forget(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _source(self, X: Any, y: Any, sample_weight: Any) -> Source:
        self._check_parameters()
        return source_of(X, y, sample_weight, self._settings, type(self)._read_y, self._heavy)

    def _start(self, X: Any, y: Any, sample_weight: Any) -> Source:
        """Drop all that was fitted, and take the columns of this data."""
        self._forget(*[name for name in self.__dict__ if name.endswith("_") or name in self._results])
        source = self._source(X, y, sample_weight)
        self._summary, self._solved = None, False
        if not isinstance(X, Dataset):
            self._check_columns(X, reset=True)
            self._origin = Origin(HOST if is_dask(X) else origin_of(X), source.single, False, {}, None)
            return source
        opened: Any = source
        if source.width is None and self._needs_vocabulary():
            source = source.settled()
        self._origin = Origin(HOST, X.single, opened.dataset.absent_is_zero, dict(X.roles), X.vectorizer)
        if source.names is not None:
            self._name_columns(source.names)
        return source

    def _name_columns(self, names: Any) -> None:
        self.n_features_in_, self.feature_names_in_ = len(names), np.array(names, dtype=object)
        if self._origin.vectorizer is not None:
            self.vectorizer_ = self._origin.vectorizer.fitted_to(names)

    def _share_columns(self, other: Model) -> None:
        shared = (*_COLUMNS, "_origin", "device_")
        self.__dict__.update({name: value for name, value in vars(other).items() if name in shared})

    def _check_columns(self, X: Any, reset: bool = False) -> None:
        if is_dask(X):
            from .._data.dask_collections import sample_of

            X = sample_of(X)
        elif len(getattr(X, "shape", ())) != 2:
            X = as_matrix(X)
        has_names = hasattr(X, "columns") or (not reset and hasattr(self, "feature_names_in_"))
        if reset and not has_names:
            self.n_features_in_ = X.shape[1]
        elif has_names or X.shape[1] != self.n_features_in_:
            validate_data(self, X, reset=reset, skip_check_array=True)
        # scikit-learn only remembers labels that are strings.
        labels = list(map(str, X.columns)) if is_frame(X) and not hasattr(self, "feature_names_in_") else None
        if reset:
            self._column_labels = labels
        else:
            _check_order(labels, self.__dict__.get("_column_labels"))

    def _keep(self, summary: Any) -> None:
        """Hold a new summary, and leave solving until a result is read."""
        self._forget(*self._results, *(_COLUMNS if isinstance(summary, Named) else ()))
        self._summary, self._solved = summary, False

    def _publish(self, **results: Any) -> None:
        """Set fitted attributes, in the library and on the device of the first X."""
        self.__dict__.update({name: move(value, self._origin.place) for name, value in results.items()})
        self._solved = True

    def _solve_summary(self) -> None:
        with self._all_or_nothing():
            self._check_parameters()
            summary = self._summary
            if summary is None:
                raise DataError("Every row so far has a weight of zero. Add rows that have some.")
            if isinstance(summary, Named):
                words, summary = summary.in_order(self._origin.vectorizer)
                check_vocabulary(words)
                self._name_columns(words)
            with working_on(_place_of_summary(summary)):
                self._solve(summary)

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        # For these two kinds Python has swallowed the reason why they failed, so ask again.
        if isinstance(descriptor := getattr(type(self), name, None), property):
            return descriptor.__get__(self)
        if name in ("partial_fit", "merge"):
            self._check_not_cross_validated()
        is_result = name in self._results or (name in _COLUMNS and isinstance(state.get("_summary"), Named))
        if is_result and state.get("_solved") is False:
            try:
                self._solve_summary()
            except (DataError, ParameterError) as error:
                raise (Unsolvable if isinstance(error, DataError) else Unavailable)(*error.args) from None
            return getattr(self, name)
        if name == "counts_" and state.get("_solved") and state["_summary"] is None:
            raise Unavailable(f"This selector has no counts: {self._why_no_summary}")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def _check_not_cross_validated(self) -> None:
        k = self.__dict__.get(self._k_parameter)
        if isinstance(k, str) and k == "cv":
            raise Unavailable(
                f"A model with {self._k_parameter}='cv' cannot take more data, because cross-validation needs all "
                f"the rows at once. Call fit, or set {self._k_parameter} to a number."
            )

    def _continued(self) -> Any:
        if self._summary is None and self._solved:
            raise ParameterError(f"This {type(self).__name__} cannot take more data: {self._why_no_summary}")
        return self._summary

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        with self._all_or_nothing():
            if not self.__sklearn_is_fitted__():
                source = self._start(X, y, sample_weight)
                self._keep(self._summarise(source))
            elif isinstance(X, Dataset) or isinstance(self._summary, Named):
                batch = copy.copy(self)
                batch._forget("_origin")
                return self._merge(batch._partial_fit(X, y, sample_weight))
            else:
                source = self._source(X, y, sample_weight)
                self._check_columns(X)
                with threads_for(source.width):
                    self._keep(_merged(self._continued(), self._summarise(source)))
            self.device_ = source.device
        return self

    @streaming
    def merge(self, other: Self) -> Self:
        """Add what another model of the same kind has seen to this one, and return this one."""
        return self._merge(other)

    def _merge(self, other: Self) -> Self:
        if type(other) is not type(self):
            raise ParameterError(
                f"A {type(self).__name__} can only merge with another, not with a {type(other).__name__}."
            )
        check_is_fitted(other)
        theirs = other._continued()
        with self._all_or_nothing():
            self._check_mergeable(other)
            if not self.__sklearn_is_fitted__():
                self._share_columns(other)
                self._keep(theirs)
                return self
            ours = self._continued()
            _check_tokens(self._origin.vectorizer, other._origin.vectorizer)
            self._check_label(other)
            is_named = isinstance(ours, Named) or isinstance(theirs, Named)
            is_open = self._origin.absent_is_zero and other._origin.absent_is_zero
            if not is_named and self._has_columns_of(other):
                self._keep(_merged(ours, theirs))
            elif is_open:
                self._keep(self._by_name().merge(other._by_name()))
            elif not is_named and set(self._names_in()) == set(other._names_in()):
                self._keep(self._by_name().merge(other._by_name()).summary)
            else:
                raise DataError(
                    "The two sets of data differ in their columns. Fit both on the same columns; for text, on one "
                    "fixed vocabulary or with no min_df and max_df."
                )
            self._origin = self._origin._replace(absent_is_zero=is_open)
        return self

    def _check_label(self, other: Self) -> None:
        # Formats that have no column names all call theirs "label".
        labels = {model._origin.roles.get("label", "label") for model in (self, other)} - {"label"}
        if len(labels) > 1 and type(self)._read_y is not None:
            raise DataError(f"The models predict different columns, {' and '.join(map(repr, sorted(labels)))}.")

    def _has_columns_of(self, other: Self) -> bool:
        ours, theirs = (model.__dict__.get("feature_names_in_") for model in (self, other))
        same_names = ours is None or theirs is None or np.array_equal(ours, theirs)
        return same_names and self.n_features_in_ == other.n_features_in_

    def _by_name(self) -> Named:
        if isinstance(self._summary, Named):
            return self._summary
        import polars as pl

        return Named(pl.Series(self.feature_names_in_.tolist(), dtype=pl.String), self._summary)

    def _apply(
        self,
        mapping: RowMapping,
        X: Any,
        names: Callable[[], np.ndarray],
        out: Any = None,
        moves: bool = True,
    ) -> Any:
        """Apply a mapping to rows that have the fitted columns, or to texts if it was fitted on them."""
        settings = self._settings if moves else self._settings._replace(device=None)
        if isinstance(X, Dataset):
            return apply_lazily(mapping, self._lined_up(X), settings, names(), out)
        if self._origin.vectorizer is not None and _holds_texts(X):
            X = self.vectorizer_.transform(X)
        else:
            self._check_columns(X)
        return apply(mapping, X, settings, out)

    def _apply_inverse(self, mapping: RowMapping, X: Any, settings: Settings) -> Any:
        """Apply a mapping to rows that have the columns of this transformer's output."""
        names = self.get_feature_names_out()
        if isinstance(X, Dataset):
            return apply_lazily(mapping, lined_up(X, names), settings, self._names_in())
        width = (X if is_dask(X) else as_matrix(X)).shape[1]
        if width != len(names):
            raise DataError(f"X has {width} columns, but transform gives {len(names)}.")
        _check_order(list(map(str, X.columns)) if hasattr(X, "columns") else None, names.tolist())
        return apply(mapping, X, settings)

    def _lined_up(self, dataset: Dataset) -> Dataset:
        _check_tokens(self._origin.vectorizer, dataset.vectorizer)
        if hasattr(self, "feature_names_in_"):
            return lined_up(dataset, self.feature_names_in_)
        if len(dataset.get_feature_names_out()) != self.n_features_in_ or dataset.columns is None:
            raise DataError(
                f"The model was fitted on {self.n_features_in_} unnamed columns, so it needs a table with as many."
            )
        return dataset

    def _names_in(self) -> np.ndarray:
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_
        return np.array([f"x{column}" for column in range(self.n_features_in_)], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_origin" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """GPU arrays go to the host, so that a pickle loads without CuPy."""
        state = dict(super().__getstate__())
        for name in state.keys() & {*self._results, "_summary", "threshold"}:
            state[name] = map_arrays(lambda x: to_host(x) if place_of(x).on_gpu else x, state[name])
        if "_origin" in state and self._origin.place.on_gpu:
            state["_origin"] = self._origin._replace(place=HOST)
        return state


def _place_of_summary(summary: Any) -> Place:
    return place_of(summary.counts if hasattr(summary, "counts") else summary.noise)


def _merged(ours: Any, theirs: Any) -> Any:
    if ours is None or theirs is None:
        return merge(ours, theirs)
    place = _place_of_summary(ours)
    with working_on(place):
        return merge(ours, move(theirs, place))


def _check_order(given: list[str] | None, expected: list[str] | None) -> None:
    if given and expected and given != expected and set(given) == set(expected):
        raise DataError(f"The columns of X must be in the same order as the model's: {listed(expected)}.")


def _holds_texts(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return any(isinstance(item, str | bytes) for item in X[:1])
    return not is_dask(X) and len(getattr(X, "shape", (0,))) == 1


def _check_tokens(ours: Any, theirs: Any) -> None:
    if ours is None or theirs is None:
        return
    settings = [(one.lowercase, one.get_stop_words(), tuple(one.ngram_range), one.binary) for one in (ours, theirs)]
    if differing := [name for name, a, b in zip(_TOKENS, *settings, strict=True) if a != b]:
        raise ParameterError(
            f"The texts were split into words in different ways ({', '.join(differing)}). Use the same vectorizer "
            "settings for both; a fitted model has its own in vectorizer_."
        )
