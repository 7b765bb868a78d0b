"""When a job is large enough for the Numba kernels."""

from __future__ import annotations

from types import ModuleType

LANES = 8  # columns of the dense factor that the sparse product kernel is compiled for
VALUES_PER_THREAD = 2**17  # less work than this does not pay for waking a thread
_NEVER_BELOW = 2**14
_WORTH_LOADING = 2**22
_counted_so_far = 0


def kernels() -> ModuleType:
    """Importing Numba and reading its cache takes a third of a second, so it waits until now."""
    from . import kernels

    return kernels


def worth_loading(values: int) -> bool:
    """Whether this process has by now had enough values to go through that loading Numba pays."""
    global _counted_so_far
    if values < _NEVER_BELOW:
        return False
    _counted_so_far += values
    return _counted_so_far >= _WORTH_LOADING
