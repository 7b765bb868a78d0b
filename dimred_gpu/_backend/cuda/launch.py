"""Compiling and launching the kernels.

A kernel's parameter list is written from the arguments of the call, so the two cannot disagree:

- an array `a` is a pointer to `a_t`. A matrix may have any strides and is read as `AT(a, row, column)`;
  other arrays are contiguous
- None is a null pointer to double that is known when compiling, so `GIVEN(a)` costs nothing
- an integer has 64 bits
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple, TypeAlias

import cupy as cp
import numpy as np

Argument: TypeAlias = "cp.ndarray | int | None"

WARP = 32
_BLOCK = 256
_MOST_BLOCKS = 2**20

_C_TYPES = {
    "b1": "bool",
    "i1": "signed char",
    "i2": "short",
    "i4": "int",
    "i8": "long long",
    "u1": "unsigned char",
    "u2": "unsigned short",
    "u4": "unsigned",
    "u8": "unsigned long long",
    "f2": "Half",
    "f4": "float",
    "f8": "double",
}

_PRELUDE = """
typedef long long i64;
#define AT(a, row, column) a[(row) * a##_down + (column) * a##_across]
#define GIVEN(a) a##_given

struct Half {  // decoded here, so that compiling needs no header from the toolkit
    unsigned short bits;
    __device__ operator float() const {
        const int exponent = bits >> 10 & 31, fraction = bits & 1023;
        const float size = exponent == 0
            ? fraction / 16777216.0f
            : __int_as_float((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
        return bits >> 15 ? -size : size;
    }
};

// CuPy compiles with subnormal floats flushed to zero. These keep them, as NumPy and cuBLAS do.
template <class T> __device__ double exact(T value) { return value; }
template <class T> __device__ T multiply_add(T a, T b, T c) { return a * b + c; }
template <class To, class From> __device__ To as(From value) { return (To)value; }
#ifdef __CUDA_ARCH__
template <> __device__ inline double exact(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}
template <> __device__ inline double as<double>(float value) { return exact(value); }
template <> __device__ inline float as<float>(double value) {
    float narrow;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(value));
    return narrow;
}
template <> __device__ inline float multiply_add(float a, float b, float c) {
    asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
    return c;
}
#endif

// The line of a sparse matrix that holds the value at this position, which is `first` or a later one.
template <class T> __device__ i64 line_of(i64 position, const T* indptr, i64 first, i64 lines) {
    for (int turn = 0; lines - first > 1; ++turn) {
        const i64 probe = turn < 2 ? first : (first + lines - 1) / 2;  // it is usually this line or the next
        if (indptr[probe + 1] > position) lines = probe + 1;
        else first = probe + 1;
    }
    return first;
}

template <class T> __device__ void add(T* total, double amount) { atomicAdd(total, (T)amount); }
__device__ inline void add(i64* total, double amount) {
    atomicAdd((unsigned long long*)total, (unsigned long long)amount);
}
"""


class Kernel(NamedTuple):
    """C++ statements that do the task numbered `task`."""

    name: str
    body: str

    def __call__(self, tasks: int, /, **arguments: Argument) -> None:
        if tasks == 0:
            return
        values: list[cp.ndarray | np.int64] = [np.int64(tasks)]
        kinds = []
        for name, value in arguments.items():
            if value is None:
                kinds.append((name, "absent", "f8"))
            elif not isinstance(value, cp.ndarray):
                kinds.append((name, "integer", "i8"))
                values.append(np.int64(value))
            elif value.ndim == 2:
                kinds.append((name, "matrix", value.dtype.str[1:]))
                values += [value, *(np.int64(stride // value.itemsize) for stride in value.strides)]
            else:
                kinds.append((name, "array", value.dtype.str[1:]))
                values.append(cp.ascontiguousarray(value))
        blocks = min(-(-tasks // _BLOCK), _MOST_BLOCKS)
        _compiled(self, tuple(kinds))((blocks,), (_BLOCK,), tuple(values))


@cache
def _compiled(kernel: Kernel, kinds: tuple[tuple[str, str, str], ...]) -> cp.RawKernel:
    declarations, parameters = [], ["i64 tasks"]
    for name, kind, dtype in kinds:
        if kind == "integer":
            parameters.append(f"i64 {name}")
            continue
        declarations.append(f"typedef {_C_TYPES[dtype]} {name}_t;")
        declarations.append(f"#define {name}_given {int(kind != 'absent')}")
        if kind == "absent":
            declarations.append(f"#define {name} ((double*)0)")
            declarations.append(f"const i64 {name}_down = 0, {name}_across = 0;")
        else:
            parameters.append(f"{name}_t* __restrict__ {name}")
        if kind == "matrix":
            parameters += [f"i64 {name}_down", f"i64 {name}_across"]
    lines = [
        _PRELUDE,
        *declarations,
        f'extern "C" __global__ void {kernel.name}({", ".join(parameters)}) {{',
        "const i64 threads = (i64)gridDim.x * blockDim.x;",
        "for (i64 task = (i64)blockIdx.x * blockDim.x + threadIdx.x; task < tasks; task += threads) {",
        kernel.body,
        "}}",
    ]
    return cp.RawKernel("\n".join(lines), kernel.name)
