"""The decorators for Numba kernels. See `compiled` for when to import a module that uses them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

IS_ON = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]


def kernel(function: Function, **options: Any) -> Function:
    """Compiled at its first call, kept on disk for later processes, and run without the GIL.

    Numba notices changes only to the kernel's own file: after editing what it calls in another, delete `__pycache__`.
    """
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **options)(function))
    except RuntimeError:  # no folder can be written to, so each process compiles for itself
        return cast(Function, numba.njit(nogil=True, **options)(function))


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be added up in another order, so that they can be vectorised."""
    return kernel(function, fastmath={"reassoc"})


def inline(function: Function) -> Function:
    """A helper that becomes part of the kernels that call it."""
    return cast(Function, numba.njit(inline="always")(function))
