"""Arrays as the array API standard sees them, whatever their library."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import array_api_compat
import numpy as np

# Each library has its own classes for these, and the standard publishes no types yet.
Array: TypeAlias = Any
DType: TypeAlias = Any
Value = TypeVar("Value")

_PLAIN = (type(None), int, float, str, np.generic)


def is_array(x: object) -> bool:
    return isinstance(x, np.ndarray) or (not isinstance(x, _PLAIN) and array_api_compat.is_array_api_obj(x))


def namespace(x: Array) -> ModuleType:
    return np if isinstance(x, np.ndarray) else array_api_compat.array_namespace(x)


def map_arrays(function: Callable[[Array], object], value: Value) -> Value:
    """Apply a function to every array of a value made of tuples and lists."""
    if isinstance(value, (tuple, list)):
        items = [map_arrays(function, item) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    return function(value) if is_array(value) else value  # type: ignore[return-value]
