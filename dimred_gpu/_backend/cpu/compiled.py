"""Whether to use a compiled kernel or the plain NumPy form that every kernel has beside it.

Kernels are declared with `jit.kernel` in modules of their own, which are imported only once a function here has
said yes: importing Numba and reading its cache takes a third of a second.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

LANES = 8  # columns of the dense factor that the sparse product kernel is compiled for
VALUES_PER_THREAD = 2**17  # less work than this does not pay for waking a thread
_NEVER_BELOW = 2**14
_WORTH_LOADING = 2**22
_counted_so_far = 0


def can_compile() -> bool:
    """False where the user has switched Numba's compiler off. It imports Numba, so ask it last."""
    from .jit import IS_ON

    return IS_ON


def worth_loading(values: int) -> bool:
    """Whether this process has by now had enough values to go through that loading Numba pays.

    The answer depends on earlier calls, so it suits only kernels whose results equal the plain form's exactly.
    Where rounding differs, decide from the size of the job and `can_compile`, so that results repeat.
    """
    global _counted_so_far
    if values < _NEVER_BELOW:
        return False
    _counted_so_far += values
    return _counted_so_far >= _WORTH_LOADING and can_compile()


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """They start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
