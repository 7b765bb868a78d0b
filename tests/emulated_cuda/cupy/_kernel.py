"""RawKernel: the same source, compiled as host C++ behind a loop over the thread indices."""

import ctypes
import getpass
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np

from ._array import ndarray

_HOST_CUDA = """
#define __global__
#define __device__
#define isfinite __builtin_isfinite
#define log __builtin_log
#define log1p __builtin_log1p
static thread_local struct { unsigned x; } gridDim, blockDim, blockIdx, threadIdx;
template <class To, class From> To same_bits(From from) { To to; __builtin_memcpy(&to, &from, 4); return to; }
#define __int_as_float same_bits<float, int>
#define __float_as_int same_bits<int, float>
template <class T> T atomicAdd(T* cell, T amount) { T old = *cell; *cell += amount; return old; }
template <class T> T atomicCAS(T* cell, T expected, T value) {
    T old = *cell;
    if (old == expected) *cell = value;
    return old;
}
"""

# Backwards, so that nothing comes to rely on the threads running in order.
_LAUNCHER = """
extern "C" void launch(unsigned blocks, unsigned threads, %s) {
    gridDim.x = blocks, blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x--;) for (threadIdx.x = threads; threadIdx.x--;) %s(%s);
}
"""


def _library(source):
    folder = Path(tempfile.gettempdir(), f"dimred-emulated-kernels-{getpass.getuser()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    path = folder / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=folder) as private:  # other processes may build it too
            built = Path(private, "kernel.so")
            command = ["c++", "-O1", "-w", "-shared", "-fPIC", "-nostdlib", "-x", "c++", "-", "-o", built]
            subprocess.run(command, input=source, text=True, check=True)
            os.replace(built, path)
    return ctypes.CDLL(str(path))


def _argument(value):
    """CuPy passes a scalar in its own dtype, whatever the kernel declares."""
    if isinstance(value, ndarray):
        return ctypes.c_void_p(value.data.ptr)
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    return np.ctypeslib.as_ctypes_type(np.asarray(value).dtype)(value)


class RawKernel:
    def __init__(self, code, name):
        self.code, self.name = code, name
        self._parameters = re.search(rf"void {name}\((.*?)\)", code, re.DOTALL)[1]

    @cached_property
    def _launch(self):
        names = ", ".join(parameter.split()[-1] for parameter in self._parameters.split(","))
        return _library(_HOST_CUDA + self.code + _LAUNCHER % (self._parameters, self.name, names)).launch

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        if not (0 < blocks < 2**31 and 0 < threads <= 1024 and len(args) == self._parameters.count(",") + 1):
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        self._launch(blocks, threads, *map(_argument, args))
