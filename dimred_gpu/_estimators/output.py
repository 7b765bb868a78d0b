"""`set_output`, for the inputs that scikit-learn's own wrapper does not know."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from sklearn import get_config

from .._backend import to_host
from .._data.inputs import input_of

Transformer = TypeVar("Transformer", bound=type)


def frame_library(transformer: Any) -> str | None:
    """The library whose frames `set_output` has asked for, if any."""
    asked = getattr(transformer, "_sklearn_output_config", {}).get("transform") or get_config()["transform_output"]
    return None if asked == "default" else asked


def with_frames(transformer: Transformer) -> Transformer:
    """Results on a GPU come to the host for their frame. Lazy ones stay lazy, as a frame would hold all the rows."""
    from sklearn.utils._set_output import _wrap_data_with_container

    def framing(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def framed(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
            result = method(self, X, *arguments, **options)
            if frame_library(self) is None or input_of(X).is_lazy:
                return result
            return _wrap_data_with_container("transform", to_host(result), X, self)

        return framed

    for name in ("transform", "fit_transform"):
        setattr(transformer, name, framing(getattr(transformer, name).__wrapped__))
    return transformer
