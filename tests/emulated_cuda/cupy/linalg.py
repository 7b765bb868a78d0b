"""As in CuPy, a solver that fails raises only under `cupyx.errstate(linalg="raise")`."""

import contextvars
import functools

import numpy as np

from . import _array, _names

LinAlgError = np.linalg.LinAlgError
_on_failure = contextvars.ContextVar("on_failure", default="ignore")

__all__ = ["LinAlgError", *_names.LINALG]


def _solver(function):
    @functools.wraps(function)
    def solve(matrix, *arguments, **keywords):
        try:
            return function(matrix, *arguments, **keywords)
        except LinAlgError:
            if _on_failure.get() == "raise":
                raise
        shaped = function(np.eye(*matrix.shape, dtype=matrix.dtype), *arguments, **keywords)
        return tuple(part * np.nan for part in shaped) if isinstance(shaped, tuple) else shaped * np.nan

    return _array.on_device(solve)


globals().update({name: _solver(getattr(np.linalg, name)) for name in _names.LINALG})
