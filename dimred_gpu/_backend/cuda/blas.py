"""Matrix products by cuBLAS, called directly.

`cupy.matmul` rounds float32 operands to TF32 under CUPY_TF32=1, and copies transposed batches.
"""

from __future__ import annotations

import cupy as cp
import numpy as np
from cupy.cuda import cublas

from ..places import Array


def layout(matrix: Array) -> tuple[int, int] | None:
    """The operation and leading dimension that give cuBLAS the transpose, or None if it needs a copy."""
    rows, columns = matrix.shape
    down, across = (stride // matrix.itemsize for stride in matrix.strides)
    down, across = (down if rows > 1 else columns), (across if columns > 1 else 1)
    if across == 1 and columns <= down < 2**31:
        return cublas.CUBLAS_OP_N, down
    if (down == 1 or rows == 1) and rows <= across < 2**31:
        return cublas.CUBLAS_OP_T, across
    return None


def partial_products(A: Array, B: Array, count: int) -> Array:
    """A @ B as `count` terms, each over an equal run of the inner dimension. A and B share a dtype."""
    A, B = (matrix if layout(matrix) else matrix.copy() for matrix in (A, B))
    (rows, inner), columns = A.shape, B.shape[1]
    run = inner // count
    terms = cp.empty((count, rows, columns), A.dtype)
    if terms.size == 0 or run == 0:
        terms.fill(0)
        return terms
    A_layout, B_layout = layout(A), layout(B)
    if A_layout is None or B_layout is None:
        raise ValueError("A matrix with 2^31 columns or more is too wide for cuBLAS.")
    one, zero = np.ones(1, A.dtype), np.zeros(1, A.dtype)
    gemm = cublas.sgemmStridedBatched if A.dtype == np.float32 else cublas.dgemmStridedBatched
    # cuBLAS is column-major, so it is asked for Bᵀ Aᵀ.
    gemm(
        cp.cuda.device.get_cublas_handle(),
        *(B_layout[0], A_layout[0], columns, rows, run, one.ctypes.data),
        *(B.data.ptr, B_layout[1], run * B.strides[0] // B.itemsize * (count > 1)),
        *(A.data.ptr, A_layout[1], run * A.strides[1] // A.itemsize * (count > 1)),
        *(zero.ctypes.data, terms.data.ptr, columns, rows * columns, count),
    )
    return terms


def product(A: Array, B: Array) -> Array:
    return partial_products(A, B.astype(A.dtype, copy=False), 1)[0]
