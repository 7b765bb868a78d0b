"""The batched product on raw pointers, column-major and with cuBLAS's checks."""

import ctypes
from functools import partial

import numpy as np

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1


def _batch(dtype, pointer, operation, rows, columns, leading, stride, count):
    if operation == CUBLAS_OP_T:
        return _batch(dtype, pointer, CUBLAS_OP_N, columns, rows, leading, stride, count).mT
    if not (0 < rows <= leading < 2**31 and 0 < columns < 2**31 and stride >= 0):
        raise RuntimeError("CUBLAS_STATUS_INVALID_VALUE")
    size = np.dtype(dtype).itemsize
    span = (count - 1) * stride + (columns - 1) * leading + rows
    memory = (ctypes.c_char * (span * size)).from_address(pointer)
    return np.ndarray((count, rows, columns), dtype, memory, strides=(stride * size, size, leading * size))


def _gemm(dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, step_a, b, ldb, step_b, beta, c, ldc, step_c, count):
    alpha, beta = (_batch(dtype, scalar, CUBLAS_OP_N, 1, 1, 1, 0, 1).item() for scalar in (alpha, beta))
    A, B = _batch(dtype, a, op_a, m, k, lda, step_a, count), _batch(dtype, b, op_b, k, n, ldb, step_b, count)
    C = _batch(dtype, c, CUBLAS_OP_N, m, n, ldc, step_c, count)
    with np.errstate(all="ignore"):
        C[...] = alpha * (A @ B) + (beta * C if beta else 0)


sgemmStridedBatched = partial(_gemm, np.float32)
dgemmStridedBatched = partial(_gemm, np.float64)
