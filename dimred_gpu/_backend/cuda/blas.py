"""Matrix products by cuBLAS, called directly.

`cupy.matmul` rounds float32 operands to TF32 under CUPY_TF32=1, and copies transposed batches.
"""

from __future__ import annotations

import cupy as cp
import numpy as np
from cupy.cuda import cublas

from ..standard import Array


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


def _multiply(A: Array, B: Array, terms: Array, keep: int) -> None:
    """Set each term to A @ B, over its own equal run of the inner dimension, plus `keep` times itself."""
    A, B = (matrix if layout(matrix) else matrix.copy() for matrix in (A, B))
    count, rows, columns = terms.shape
    run, A_layout, B_layout = A.shape[1] // count, layout(A), layout(B)
    if terms.size == 0:
        return
    if A_layout is None or B_layout is None:
        raise ValueError("A matrix with 2^31 columns or more is too wide for cuBLAS.")
    factors = np.array([[1], [keep]], A.dtype)
    gemm = cublas.sgemmStridedBatched if A.dtype == np.float32 else cublas.dgemmStridedBatched
    # cuBLAS is column-major, so it is asked for Bᵀ Aᵀ.
    gemm(
        cp.cuda.device.get_cublas_handle(),
        *(B_layout[0], A_layout[0], columns, rows, run, factors[0].ctypes.data),
        *(B.data.ptr, B_layout[1], run * B.strides[0] // B.itemsize * (count > 1)),
        *(A.data.ptr, A_layout[1], run * A.strides[1] // A.itemsize * (count > 1)),
        *(factors[1].ctypes.data, terms.data.ptr, columns, rows * columns, count),
    )


def partial_products(A: Array, B: Array, run: int) -> Array:
    """A @ B as a term for each run of the inner dimension; the last may be shorter. A and B share a dtype."""
    whole, rest = divmod(len(B), run)
    terms, end = cp.empty((whole + bool(rest), len(A), B.shape[1]), A.dtype), whole * run
    if whole:
        _multiply(A[:, :end], B[:end], terms[:whole], keep=0)
    if rest:
        _multiply(A[:, end:], B[end:], terms[whole:], keep=0)
    return terms


def product(A: Array, B: Array, offset: Array | None = None, out: Array | None = None) -> Array:
    """A @ B - offset."""
    result = out if out is not None and out.flags.c_contiguous else cp.empty((len(A), B.shape[1]), A.dtype)
    if offset is not None:
        result[...] = offset
    _multiply(A, B.astype(A.dtype, copy=False), result[None], keep=0 if offset is None else -1)
    if out is not None and out is not result:
        out[...] = result
    return result
