"""Tests for the values of options."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeGuard

import numpy as np

from ._errors import Option, ParameterError


def is_count(value: object, least: int = 0) -> TypeGuard[int]:
    return isinstance(value, (int, Integral)) and not isinstance(value, bool) and int(value) >= least


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def is_share(value: object) -> TypeGuard[float]:
    return is_number(value) and 0 < value < 1


def is_among(value: object, names: Collection[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in names


def require(is_valid: bool, name: str, value: object, expected: str) -> None:
    if not is_valid:
        raise ParameterError(Option(name), f" must be {expected}, not {value!r}.")


def require_choice(name: str, value: object, names: Collection[str | None]) -> None:
    if not is_among(value, names):
        require(False, name, value, "one of " + ", ".join(map(repr, names)))


def require_flag(name: str, value: object) -> None:
    require(isinstance(value, (bool, np.bool_)), name, value, "True or False")
