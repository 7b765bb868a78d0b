"""The array libraries that the suite runs on."""

import importlib.util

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


class CuPy(NumPy):
    name = "cupy"

    def or_skip(self):
        pytest.skip("there is no GPU")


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
