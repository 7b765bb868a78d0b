"""A stand-in for CuPy that computes on the host, so that the CUDA code can be tested with no GPU.

It offers a subset of CuPy's names and is at least as strict about host arrays. Work is done at once
and kernels run one thread after another, so it shows nothing about races, stream order or speed.
"""

import numpy as _np

from . import _names, cuda, fft, linalg  # noqa: F401
from ._array import adopt as _adopt
from ._array import ndarray
from ._array import on_device as _on_device
from ._array import unwrap as _unwrap
from ._kernel import RawKernel  # noqa: F401
from .cuda.memory import _POOL

__version__ = "14.3.0"

globals().update({name: getattr(_np, name) for name in _names.SHARED})
globals().update({name: _on_device(getattr(_np, name)) for name in _names.FUNCTIONS})


def array(obj, dtype=None, copy=True, order="K"):
    if isinstance(obj, ndarray):
        values = _np.array(obj._values, dtype, copy=copy or None, order=order or "K")
        return obj if values is obj._values else _adopt(values)
    return _adopt(_np.array(_unwrap(obj, host_allowed=True), dtype, order=order or "K"))


def asarray(a, dtype=None, order=None):
    return array(a, dtype, False, order)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else _np.asarray(a)


def empty(shape, dtype=float, order="C"):
    """Holds values that spoil any result that reads them."""
    return _adopt(_np.full(shape, _np.nan if _np.dtype(dtype).kind == "f" else 111, dtype, order))


def from_dlpack(array):
    return _adopt(_np.from_dlpack(array))


def may_share_memory(a, b):
    return _np.may_share_memory(_unwrap(a), _unwrap(b))


def bincount(x, weights=None, minlength=None):
    counts = _np.bincount(_unwrap(x), _unwrap(weights), minlength or 0)
    return _adopt(counts if x.size else counts.astype(_np.intp))  # integers, even with weights


def repeat(a, repeats, axis=None):
    return a.repeat(repeats, axis)


def argsort(a, axis=-1, kind=None):
    return a.argsort(axis, kind)


def sort(a, axis=-1, kind=None):
    _names.check_sort_kind(kind)
    return _adopt(_np.sort(_unwrap(a), axis))


def get_default_memory_pool():
    return _POOL
