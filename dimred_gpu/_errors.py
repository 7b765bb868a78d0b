"""The errors and the one kind of warning that users meet.

A message is given in parts, as in `DataError("Fill the gaps with ", Option("missing", "mean"), ".")`, so that the
command can print `--missing mean` where Python prints `missing='mean'`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias


@dataclass(frozen=True)
class Option:
    """A keyword argument that a message names, and perhaps a value for it."""

    name: str
    value: object = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"


Message: TypeAlias = "str | Option | tuple[Message, ...]"


def spelled(message: Message, spell: Callable[[Option], str] = str) -> str:
    if isinstance(message, tuple):
        return "".join(spelled(part, spell) for part in message)
    return spell(message) if isinstance(message, Option) else str(message)


def listed(names: Collection[object], most: int = 8) -> str:
    shown = ", ".join(repr(str(name)) for name in islice(names, most))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: float, noun: str, plural: str = "s") -> str:
    return f"{count:,.0f} {noun}{plural * (count != 1)}"


class Explained(Exception):
    """Its `args` are the parts of one message."""

    def __str__(self) -> str:
        return spelled(self.args)


class DataError(Explained, ValueError):
    """The data cannot be used as it is.

    Examples
    --------
    >>> from dimred_gpu import PCA, DataError
    >>> try:
    ...     PCA().fit([[1.0, 2.0], [3.0, float("nan")]])
    ... except DataError as error:
    ...     print(error)
    X contains NaN in column 1, row 1. Drop the row, or fill in a finite number.
    """


class ParameterError(Explained, ValueError):
    """An option is invalid, or does not suit the data or the machine.

    Examples
    --------
    >>> from dimred_gpu import PCA, ParameterError
    >>> try:
    ...     PCA(whiten="yes").fit([[1.0], [3.0]])
    ... except ParameterError as error:
    ...     print(error)
    whiten must be True or False, not 'yes'.
    """


class ConvergenceError(Explained, RuntimeError):
    """An iterative solver stopped short of its tolerance.

    Examples
    --------
    >>> from dimred_gpu import PCA, ConvergenceError
    >>> X = [[2.0, 0.0], [-2.0, 0.0], [0.0, 1.0]]
    >>> try:
    ...     model = PCA(1, svd_solver="lanczos").fit(X)
    ... except ConvergenceError:
    ...     model = PCA(1, svd_solver="full").fit(X)
    """


class Notice(Explained, UserWarning):
    """Something was left out or adjusted, and the result is still right.

    Examples
    --------
    >>> import warnings
    >>> from dimred_gpu import Notice
    >>> with warnings.catch_warnings(action="error", category=Notice):
    ...     pass  # here a notice stops the job
    """
