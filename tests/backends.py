"""The array libraries that the suite runs on."""

import ctypes
import gc
import importlib.util
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import array_api_strict
import numpy as np
import pytest
import scipy.sparse


class NumPy:
    name = "numpy"
    has_sparse = True

    def __str__(self):
        return self.name

    def or_skip(self):
        return self

    def array(self, values, dtype=None):
        return np.asarray(values, dtype=dtype)

    def sparse(self, matrix):
        return matrix if scipy.sparse.issparse(matrix) else scipy.sparse.csr_array(matrix)

    def owns(self, x):
        return isinstance(x, np.ndarray) or scipy.sparse.issparse(x)


class Strict(NumPy):
    """Refuses whatever the standard lacks, and stray copies to the host."""

    name = "strict"
    has_sparse = False
    device = array_api_strict.Device("device1")

    def array(self, values, dtype=None):
        return array_api_strict.asarray(np.asarray(values, dtype=dtype), device=self.device)

    def owns(self, x):
        return getattr(x, "device", None) == self.device


class Torch(NumPy):
    name = "torch"
    has_sparse = False

    def or_skip(self):
        if not importlib.util.find_spec("torch"):
            pytest.skip("torch is not installed")
        return self

    def array(self, values, dtype=None):
        import torch

        return torch.tensor(np.asarray(values, dtype=dtype))

    def owns(self, x):
        return type(x).__module__ == "torch"


def _gpu_works():
    """Asked in another process, so that the stand-in can still take CuPy's name in this one."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    probe = [sys.executable, "-c", "import cupy; assert cupy.arange(3).sum() == 3"]
    return subprocess.run(probe, capture_output=True).returncode == 0


class CuPy(NumPy):
    """The real CuPy where a GPU works, and otherwise the stand-in that computes on the host."""

    stand_in = Path(__file__).with_name("emulated_cuda")

    def __init__(self):
        self.real = _gpu_works()
        self.required = os.environ.get("DIMRED_REQUIRE_GPU") == "1"
        self.emulated = not self.real and not self.required and shutil.which("c++") is not None
        self.is_card = self.real and not importlib.util.find_spec("gpusim")  # a simulator is too slow for large data
        self.name = "emulated-cupy" if self.emulated else "cupy"
        if self.emulated:
            sys.path.insert(0, str(self.stand_in))  # at once: importing Dask imports CuPy

    def or_skip(self):
        if self.required and not self.real:
            pytest.fail("DIMRED_REQUIRE_GPU=1, but CuPy cannot use a GPU")
        if not self.real and not self.emulated:
            pytest.skip("there is no GPU, and no C++ compiler to emulate one")
        return self

    def array(self, values, dtype=None):
        import cupy

        return cupy.asarray(np.asarray(values, dtype=dtype))

    def sparse(self, matrix):
        import cupyx.scipy.sparse

        matrix = super().sparse(matrix)
        if matrix.format not in ("csr", "csc", "coo", "dia"):
            matrix = matrix.tocsr()
        if matrix.dtype.kind in "iu":
            matrix = matrix.copy()
            matrix.data = matrix.data.astype(np.float64)  # astype would add up repeated entries
        family = "matrix" if scipy.sparse.isspmatrix(matrix) else "array"
        return getattr(cupyx.scipy.sparse, f"{matrix.format}_{family}")(matrix)

    def owns(self, x):
        return type(x).__module__.partition(".")[0] in ("cupy", "cupyx")

    @contextmanager
    def memory_limit(self, size):
        """Lets the pool grow by `size` bytes beyond what is in use."""
        import cupy

        pool = cupy.get_default_memory_pool()
        before = pool.get_limit()
        gc.collect()
        pool.free_all_blocks()
        pool.set_limit(size=pool.total_bytes() + int(size))
        try:
            yield
        finally:
            pool.set_limit(size=before)


CUPY = CuPy()
BACKENDS = [NumPy(), Strict(), Torch(), CUPY]


def host(x):
    """Any backend's dense or sparse array as a dense NumPy one."""
    library = type(x).__module__.partition(".")[0]
    if library in ("cupy", "cupyx"):
        x = x.get()
    elif library == "array_api_strict":
        x = x.to_device(array_api_strict.Device("CPU_DEVICE"))
    elif library == "torch":
        x = x.cpu().numpy()
    return x.toarray() if scipy.sparse.issparse(x) else np.asarray(x)
