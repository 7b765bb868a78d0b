"""Tables that kernels fill by atomic additions."""

from __future__ import annotations

import cupy as cp

from ..standard import Array, DType
from .launch import Argument, Kernel

_MOST_COPIES = 256
_MOST_CELLS = 2**20  # over all copies, so that they stay in the card's cache


def fill_table(
    kernel: Kernel, tasks: int, shape: tuple[int, int], dtype: DType, values: int, /, **arguments: Argument
) -> Array:
    """Run a kernel over that many values. A small table is kept in copies, to spread the contention."""
    cells = shape[0] * shape[1]
    copies = max(1, min(_MOST_COPIES, min(_MOST_CELLS, values // 4) // max(1, cells)))
    tables = cp.zeros((copies, *shape), dtype)
    kernel(tasks, tables=tables, copies=copies, cells=cells, **arguments)
    return tables[0] if copies == 1 else tables.sum(axis=0)
