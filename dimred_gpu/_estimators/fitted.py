"""The state of a fitted model, and its attributes, which may be worked out when they are first read."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._backend import HOST, Place, move, place_of, to_host, working_on
from .._backend.places import map_arrays
from .._data.schema import Schema, reindexed
from .._data.source import Source
from .._errors import DataError, Message, ParameterError
from .._summaries import ValueSums
from .._summaries.block import Summary, merge
from .._summaries.moments import SecondMoments

Results: TypeAlias = dict[str, Any]
"""Fitted attributes by name."""


class Seen(NamedTuple):
    """All that a model knows of its data."""

    schema: Schema
    summary: Summary | None
    place: Place
    """Of the first X. Fitted arrays go there."""
    single: bool
    device: str
    terms: Mapping[str, Any] = {}
    """What else solving needs to know of the data, such as whether y was a vector."""
    closed: Message | None = None
    """Why the model cannot take more data, if it has no summary for that."""

    @classmethod
    def of(cls, source: Source, summary: Summary | None, closed: Message | None = None, **terms: Any) -> Seen:
        closed = closed if summary is None else None
        return cls(source.schema, summary, source.origin, source.single, source.device, terms, closed)

    @property
    def moments(self) -> SecondMoments:
        """The summary of a PCA or a regression."""
        assert isinstance(self.summary, SecondMoments)
        return self.summary

    def limited(self) -> Seen:
        """For text, with only the words that pass the vectorizer's limits, in order."""
        schema, positions = self.schema.limited()
        if positions is not None and np.array_equal(positions, np.arange(schema.width)):
            positions = None  # moving the columns would drop their best splits
        return self._replace(schema=schema, summary=self.summary and reindexed(self.summary, positions, schema.width))

    def merge(self, other: Seen) -> Seen:
        schema, ours, theirs = self.schema.union(other.schema)
        first, second = (
            side.summary and reindexed(side.summary, positions, schema.width)
            for side, positions in ((self, ours), (other, theirs))
        )
        if first is None or second is None:
            return self._replace(schema=schema, summary=first or second)
        with working_on(place := place_of_summary(first)):
            return self._replace(schema=schema, summary=merge(first, move(second, place)))

    def for_storing(self) -> Seen:
        """On the host, and with nothing in the summary from which a training row could be read."""
        summary = to_host(self.summary)
        return self._replace(
            summary=summary.anonymous() if isinstance(summary, SecondMoments | ValueSums) else summary,
            place=HOST if self.place.on_gpu else self.place,
        )


def place_of_summary(summary: Summary | None) -> Place:
    places: list[Place] = []
    map_arrays(lambda array: places.append(place_of(array)), summary)
    return next((place for place in places if place != HOST), HOST)


class Unavailable(ParameterError, AttributeError):
    """Both, so that `hasattr` is false and a caller is still told why."""


class Unsolvable(DataError, AttributeError):
    """The same, for a result that the data so far cannot give."""


class Late:
    """Results that wait for their first reader, so that adding a batch costs no solving.

    `solve` is bound to a copy of the model's options, so it gives the same whenever it runs.
    """

    def __init__(self, solve: Callable[[Seen], Results]) -> None:
        self._solve, self._lock = solve, threading.Lock()
        self._results: Results | None = None

    def results(self, seen: Seen) -> Results:
        with self._lock:
            if self._results is None:
                try:
                    self._results = self._solve(seen)
                except (DataError, ParameterError) as error:
                    raise (Unsolvable if isinstance(error, DataError) else Unavailable)(*error.args) from None
            return self._results

    def __reduce__(self) -> tuple[type[Late], tuple[Callable[[Seen], Results]]]:
        return Late, (self._solve,)


class Result:
    """Declares a fitted attribute. After `fit` or `load` it is a plain one, which hides this declaration.

    `field` is its name in a model file, where it is not derived from others. `shape` has a letter for each axis, and
    "d" is the number of input columns; it is checked on loading.
    """

    def __init__(self, field: str | None = None, shape: str | None = None, optional: bool = False) -> None:
        self.field, self.shape, self.optional = field, shape, optional

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        state = model.__dict__
        if "_late" in state and self.name in (results := state["_late"].results(state["_seen"])):
            return results[self.name]
        raise model._missing(self.name)
