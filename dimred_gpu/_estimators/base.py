"""What the estimators share: open the data, keep what was seen, publish results, and map new rows."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._backend import Array, move, place_of, threads_for, to_host, working_on
from .._backend.places import map_arrays
from .._data.inputs import LazySchema, Match, input_of
from .._data.mapping import RowMapping
from .._data.schema import Schema
from .._data.source import Source, Work
from .._errors import DataError, Option, ParameterError, listed
from .._settings import Settings
from .._text.bag_of_words import BagOfWords
from .exporting import chained
from .fitted import Late, Result, Results, Seen, Unavailable, place_of_summary


class streaming:
    """A method that a model which chooses k by cross-validation does not have."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self._method
        name = model._k_option
        if isinstance(k := getattr(model, name), str) and k == "cv":
            raise Unavailable(
                "A model with ", Option(name, "cv"), " cannot take more data, because cross-validation needs all the "
                "rows at once. Fit them together, or give ", Option(name), " a number.",
            )  # fmt: skip
        return MethodType(self._method, model)


class Model(BaseEstimator):
    """A subclass declares its `Result`s, and says how to summarise a source and how to solve what was seen.

    A model changes only in `_adopt`, once all the work has succeeded, so a refused call leaves it as it was.
    """

    device: str | None
    verbose: bool
    max_memory: int | str | None

    _k_option: ClassVar[str]
    """The option that says how many to keep."""
    _work: ClassVar[Work]
    _seen: Seen
    _schema = Result()
    device_ = Result("device")

    def _check_options(self) -> None:
        raise NotImplementedError

    def _summarise(self, source: Source, y: Any) -> Seen:
        """For a batch that will not be seen again."""
        raise NotImplementedError

    def _solve(self, seen: Seen) -> Results:
        raise NotImplementedError

    def _sklearn_steps(self) -> list[BaseEstimator]:
        """Fitted estimators of scikit-learn's that, one after another, do what this model does to a matrix."""
        raise NotImplementedError

    def _check_terms(self, ours: Seen, theirs: Seen) -> None:
        """Refuse summaries that do not add up, for reasons other than their columns."""

    def _check_can_continue(self, other: Self) -> None:
        """Refuse to start from a fitted model's summary if this one's options would have made another."""

    def _for_serving(self, results: Results) -> Results:
        """Less whatever is large and that new rows do not need."""
        return results

    def _completed(self, results: Results, seen: Seen) -> Results:
        """With those that follow from the ones that a file holds."""
        return results

    @classmethod
    @cache
    def _declared_results(cls) -> dict[str, Result]:
        attributes = (item for base in cls.__mro__[::-1] for item in vars(base).items())
        return {name: value for name, value in attributes if isinstance(value, Result)}

    @classmethod
    @cache
    def _option_names(cls) -> list[str]:
        return cls._get_param_names()

    @property
    def n_features_in_(self) -> int:
        return self._schema.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (schema := self._schema).names is None or not schema.names_were_text:
            raise self._missing("feature_names_in_")
        return schema.names if isinstance(schema.names, np.ndarray) else schema.names_or_default

    @property
    def vectorizer_(self) -> BagOfWords:
        if (vectorizer := self._schema.vectorizer) is None:
            raise self._missing("vectorizer_")
        return vectorizer

    def _missing(self, name: str) -> AttributeError:
        return AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    @property
    def _settings(self) -> Settings:
        return Settings.checked(self.device, self.max_memory, self.verbose)

    def _open(self, X: Any, y: Any, sample_weight: Any) -> Source:
        self._check_options()
        return input_of(X).source(y, sample_weight, self._settings, self._work)

    def _adopt(self, seen: Seen, results: Results | None = None) -> Self:
        """Become the model of what was seen. Without results, it is solved when one is first read."""
        state: dict[str, Any] = {"_seen": seen}
        if results is None:
            state |= {"_late": Late(self._with_copied_options()._solved), "device_": seen.device}
            state |= {} if seen.schema.words is not None and seen.schema.names is None else {"_schema": seen.schema}
        else:
            state |= results if "_schema" in results else self._published(results, seen)
        outdated = {"_late", *self._declared_results()}
        self.__dict__ = {name: value for name, value in self.__dict__.items() if name not in outdated} | state
        return self

    def _with_copied_options(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = {name: _unshared(getattr(self, name)) for name in self._option_names()}
        return twin

    def _solved(self, seen: Seen) -> Results:
        if seen.summary is None:
            raise DataError("Every row so far has a weight of zero. Add rows that have some.")
        self._check_options()
        seen = seen.limited()
        with working_on(place_of_summary(seen.summary)):
            return self._published(self._solve(seen), seen)

    def _published(self, results: Results, seen: Seen) -> Results:
        """Public arrays go to the library and device of the first X."""
        results = self._completed({"_schema": seen.schema, "device_": seen.device, **results}, seen)
        return {name: move(value, seen.place) if name.endswith("_") else value for name, value in results.items()}

    def _require_fitted(self) -> None:
        if "_seen" not in self.__dict__:
            check_is_fitted(self)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        self._check_options()
        data, is_first = input_of(X), "_seen" not in self.__dict__
        if not is_first:
            data = data.lined_up(self._continued().schema, type(self).__name__, Match.BATCH)
        source = data.source(y, sample_weight, self._settings, self._work)
        with working_on(source.place), threads_for(source.width or 0):
            batch = self._summarise(source, y)
            return self._adopt(batch if is_first else self._merged(batch)._replace(device=batch.device))

    @streaming
    def merge(self, other: Self) -> Self:
        """Add what another model has seen to this one, which becomes the model of one fit on all their rows.

        Parameters
        ----------
        other : a fitted model of the same class
            It is not changed. Named columns are matched by name, and this model's options hold.

        Returns
        -------
        self
        """
        if type(other) is not type(self):
            ours, theirs = type(self).__name__, type(other).__name__
            raise ParameterError(f"A {ours} can only merge with another, not with a {theirs}.")
        other._require_fitted()
        seen = other._continued()
        if "_seen" in self.__dict__:
            return self._adopt(self._merged(seen))
        self._check_can_continue(other)
        return self._adopt(seen)

    def as_sklearn(self) -> BaseEstimator:
        """This model as plain scikit-learn objects that give the same output, for serving or for ONNX.

        Returns
        -------
        a fitted scikit-learn estimator, or a `Pipeline` of them
            It includes the splitting of texts and the filling of gaps, if the model does those. Its pickle loads
            without this library.
        """
        self._require_fitted()
        return chained(self._sklearn_steps(), self._schema)

    def _continued(self) -> Seen:
        if self._seen.closed is not None:
            raise ParameterError(f"This {type(self).__name__} cannot take more data: ", self._seen.closed)
        return self._seen

    def _merged(self, theirs: Seen) -> Seen:
        ours = self._continued()
        # Formats that have no column names all call theirs "label".
        labels = [np.atleast_1d(seen.schema.roles.get("label", "label")).tolist() for seen in (ours, theirs)]
        if self._work.read_y is not None and ["label"] not in labels and labels[0] != labels[1]:
            raise DataError(
                f"The models predict different columns, {listed(labels[0])} and {listed(labels[1])}. Give both the "
                "same targets, in one order."
            )
        self._check_terms(ours, theirs)
        return ours.merge(theirs)

    def _settings_for(self, moves: bool) -> Settings:
        """A mapping that does too little to be worth moving the rows runs where they are."""
        return self._settings if moves else self._settings._replace(device=None)

    def _map(self, mapping: RowMapping, X: Any, output: LazySchema, out: Any = None, moves: bool = True) -> Any:
        """Apply a mapping to rows that have the fitted columns, or to texts if it was fitted on them."""
        data = input_of(X).lined_up(self._schema, type(self).__name__)
        return data.map(mapping, self._schema, output, self._settings_for(moves), out)

    def _map_back(self, mapping: RowMapping, X: Any, transformed: Schema, moves: bool = True) -> Any:
        """From this transformer's output back to its input."""
        data, settings = input_of(X).lined_up(transformed, "inverse_transform", Match.OUTPUT), self._settings_for(moves)
        return data.map(mapping, transformed, lambda: Schema.of_labels(self._schema.names_or_default), settings, None)

    def __sklearn_is_fitted__(self) -> bool:
        return "_seen" in self.__dict__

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
        return {
            name: value.for_storing() if name == "_seen" else map_arrays(_off_gpu, value)
            for name, value in super().__getstate__().items()
        }


def _unshared(option: object) -> object:
    return copy.copy(option) if isinstance(option, dict | list | np.ndarray | np.random.RandomState) else option


def _off_gpu(array: Array) -> Array:
    return to_host(array) if place_of(array).on_gpu else array
