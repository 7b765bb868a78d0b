"""A block of rows, and the rule by which the results for two blocks become one."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._backend import Array, Matrix


class Block(NamedTuple):
    """X and the weights are where the work is done; y may be anywhere."""

    X: Matrix
    y: Array | None = None
    weights: Array | None = None
    start: int = 0
    """The number of its first row in the whole input, once the source is settled."""


def merge(first: Any, second: Any) -> Any:
    """None is nothing, tuples merge item by item, and arrays, numbers and lists add."""
    if first is None or second is None:
        return second if first is None else first
    if hasattr(first, "merge"):
        return first.merge(second)
    if isinstance(first, tuple):
        return tuple(merge(a, b) for a, b in zip(first, second, strict=True))
    return first + second
