"""When a job is large enough for the Numba kernels, and how counting is shared among threads."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .threads import share_out

LANES = 8  # columns of the dense factor that the sparse product kernel is compiled for
VALUES_PER_THREAD = 2**17  # less work than this does not pay for waking a thread
_NEVER_BELOW = 2**14
_WORTH_LOADING = 2**22
_counted_so_far = 0


def kernels() -> ModuleType:
    """Importing Numba and reading its cache takes a third of a second, so it waits until now."""
    return importlib.import_module(f"{__package__}.cpu_kernels")


def counting_kernels(values: int) -> ModuleType | None:
    """The kernels, once this process has had enough to count that loading them pays."""
    global _counted_so_far
    if values < _NEVER_BELOW:
        return None
    _counted_so_far += values
    return kernels() if _counted_so_far >= _WORTH_LOADING else None


def share_by_class(
    kernel: Callable[..., int], arguments: tuple[Any, ...], codes: np.ndarray, table: np.ndarray, values: int
) -> list[int]:
    """Run a counting kernel over the rows in class order, and return each thread's faults.

    A thread then works in one row of the table at a time, which stays in cache, and needs no table of
    its own: only its first class can also be another thread's, and that is counted apart.
    """
    # NumPy's stable sort is a radix sort up to 16 bits.
    order = np.argsort(codes.astype(np.uint16) if len(table) <= 2**16 else codes, kind="stable")

    def work(start: int, stop: int) -> tuple[int, int, np.ndarray]:
        first_class = np.zeros_like(table[0])
        return (
            kernel(*arguments, order[start:stop], codes, first_class, table),
            codes[order[start]],
            first_class,
        )

    results = share_out(work, len(order), values / VALUES_PER_THREAD)
    for _, code, counts in results:
        table[code] += counts
    return [faults for faults, _, _ in results]
