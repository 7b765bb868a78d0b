"""Whether to use compiled code, or the plain NumPy form that all of it has beside it.

There are two kinds. Products are written with `vector_code`, and other loops are Numba kernels, declared with
`jit.kernel`. Their modules are imported only once a function here has said yes, so that small jobs never wait for a
compiler: importing Numba and reading its cache takes a third of a second.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

VALUES_PER_THREAD = 2**17  # less work than this does not pay for waking a thread
_NEVER_BELOW = 2**14
_WORTH_LOADING = 2**22
_VECTOR_WORK = 2**30  # about 5 ms with BLAS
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


def worth_vector_code(rows: int, width: int, work: float) -> bool:
    """For this many float32 multiply-adds a value. Small jobs are spared the tenth of a second that compiling takes."""
    return rows * width * (work + 64) >= _VECTOR_WORK and readable_rows(rows) > 0


def is_readable(X: np.ndarray) -> bool:
    """By `vector_code`, which loads neighbouring values at once."""
    return X.flags.aligned and X.dtype.isnative and min(X.strides) == X.itemsize <= 8


def readable_rows(rows: int) -> int:
    """How many to give to `vector_code`: whole squares of 16, and so few that no vector reaches past the last row."""
    return max(0, rows - 15) // 16 * 16


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """They start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def padded_to(array: np.ndarray | None, width: int, dtype: DTypeLike) -> np.ndarray:
    """An aligned copy with zeros after each row, or for None one row of zeros."""
    if array is None:
        return aligned_zeros((width,), dtype)
    result = aligned_zeros((*array.shape[:-1], width), dtype)
    result[..., : array.shape[-1]] = array
    return result
