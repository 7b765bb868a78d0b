"""`set_output` for the inputs that scikit-learn's own wrapper does not know."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from sklearn import get_config

from .._backend import to_host
from .._data.dataset import Dataset
from .._data.opening import is_dask

Transformer = TypeVar("Transformer", bound=type)


def frame_library(transformer: Any) -> str | None:
    """The library whose frames `set_output` has asked for, if any."""
    asked = getattr(transformer, "_sklearn_output_config", {}).get("transform") or get_config()["transform_output"]
    return None if asked == "default" else asked


def ready_for_frame(transformer: Any, result: Any) -> Any:
    return to_host(result) if frame_library(transformer) and not is_dask(result) else result


def with_frames(transformer: Transformer) -> Transformer:
    """Lazy results stay lazy, since a frame would pull all their rows into memory."""

    def sparing_lazy_input(wrapped: Any) -> Callable[..., Any]:
        @wraps(wrapped)
        def method(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
            is_lazy = isinstance(X, Dataset) or is_dask(X)
            return (wrapped.__wrapped__ if is_lazy else wrapped)(self, X, *arguments, **options)

        return method

    for name in ("transform", "fit_transform"):
        setattr(transformer, name, sparing_lazy_input(getattr(transformer, name)))
    return transformer
