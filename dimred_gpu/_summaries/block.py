"""A block of rows, and the rule by which the results for two blocks become one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from .._backend import Array, Matrix, to_host

Function = TypeVar("Function", bound=Callable[..., Any])


class Block(NamedTuple):
    """X and the weights are where the work is done; y may be anywhere."""

    X: Matrix
    y: Array | None = None
    weights: Array | None = None
    start: int = 0
    """The number of its first row in the whole input, once the source is held."""


class Summary(Protocol):
    """What rows are reduced to: a named tuple of arrays and numbers, listed in `SUMMARIES`."""

    def merge(self, other: Any, /) -> Any:
        """The summary of both sets of rows."""

    def reindexed(self, positions: np.ndarray, width: int, /) -> Any:
        """With column j at positions[j], or dropped where that is -1. New columns were all zero."""


def reindexed_columns(array: Array, positions: np.ndarray, width: int, new: float = 0) -> np.ndarray:
    """On the host, with column j at positions[j] of `width`, or dropped for -1. Any further columns stay last."""
    array, count, kept = to_host(array), len(positions), np.flatnonzero(positions >= 0)
    result = np.full((*array.shape[:-1], width + array.shape[-1] - count), new, array.dtype)
    result[..., positions[kept]] = array[..., :count] if len(kept) == count else array[..., kept]
    result[..., width:] = array[..., count:]
    return result


def reads_in_place(job: Function) -> Function:
    """Marks a job that makes no copy of a block on the CPU, so that it may be given a large one."""
    job.reads_in_place = True  # type: ignore[attr-defined]
    return job


def merge(first: Any, second: Any) -> Any:
    """None is nothing, tuples merge item by item, and arrays, numbers and lists add."""
    if first is None or second is None:
        return second if first is None else first
    if hasattr(first, "merge"):
        return first.merge(second)
    if isinstance(first, tuple):
        return tuple(merge(a, b) for a, b in zip(first, second, strict=True))
    return first + second
