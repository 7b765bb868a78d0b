"""The array: NumPy values behind a class that, like CuPy's, keeps host arrays out."""

import operator
from functools import wraps
from types import SimpleNamespace

import numpy as np

from . import _names
from .cuda.device import Device
from .cuda.memory import _POOL


def unwrap(value, host_allowed=False):
    if isinstance(value, ndarray):
        return value._values
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(unwrap(item, host_allowed) for item in value)
    return value


def adopt(value):
    """Put results on the device. Scalars become arrays with no dimensions."""
    if isinstance(value, tuple | list):
        return tuple(adopt(item) for item in value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    values = np.asarray(value)
    if values.dtype.kind not in "biufc" or values.dtype.char in "gG" or not values.dtype.isnative:
        raise ValueError(f"Unsupported dtype {values.dtype}")
    _POOL._charge(values)
    array = object.__new__(ndarray)
    array._values = values
    return array


def on_device(function):
    refused = _names.refused_keywords(function.__name__)

    @wraps(function, assigned=["__name__"], updated=[])
    def call(*arguments, **keywords):
        if unknown := refused.intersection(keywords):
            raise TypeError(f"{function.__name__}() got unexpected keyword arguments {unknown}")
        if isinstance(function, np.ufunc) and any(isinstance(item, list | tuple) for item in arguments):
            raise TypeError("Unsupported type <class 'list'>")
        with np.errstate(all="ignore"):
            result = function(*unwrap(arguments), **{name: unwrap(item) for name, item in keywords.items()})
        return adopt(result) if keywords.get("out") is None else keywords["out"]

    call.refused = refused
    return call


class ndarray:
    __module__ = "cupy"
    __slots__ = ("__weakref__", "_values")
    __array_ufunc__ = None
    __hash__ = None

    device = Device(0)
    T = property(lambda self: adopt(self._values.T))
    mT = property(lambda self: adopt(self._values.mT))
    data = property(lambda self: SimpleNamespace(ptr=self._values.ctypes.data))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __reduce__(self):
        return adopt, (self.get(order="A"),)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index):
        return adopt(self._values[unwrap(index, host_allowed=True)])

    def __setitem__(self, index, value):
        with np.errstate(all="ignore"):
            self._values[unwrap(index, host_allowed=True)] = unwrap(value)

    def get(self, stream=None, order="C", out=None, blocking=True):
        if out is None:
            return self._values.copy(order)
        np.copyto(out, self._values, casting="no")
        return out

    def set(self, arr, stream=None):
        if (arr.shape, arr.dtype) != (self.shape, self.dtype) or not self.flags.forc:
            raise ValueError("The target must be contiguous, with the shape and dtype of the source")
        self._values[...] = arr

    def astype(self, dtype, order="K", *, copy=True):
        with np.errstate(all="ignore"):
            values = self._values.astype(dtype, order, copy=copy)
        return self if values is self._values else adopt(values)

    def copy(self, order="C"):
        return adopt(self._values.copy(order))

    def repeat(self, repeats, axis=None):
        return adopt(self._values.repeat(unwrap(repeats), axis))

    def argsort(self, axis=-1, kind=None):
        _names.check_sort_kind(kind)
        return adopt(self._values.argsort(axis, "stable"))


def _forward(name):
    return lambda self, *arguments, **options: getattr(self._values, name)(*arguments, **options)


def _add_operator(name):
    binary, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")

    def update(self, other):
        on_device(in_place)(self, other)
        return self

    setattr(ndarray, f"__{name}__", on_device(binary))
    setattr(ndarray, f"__r{name}__", lambda self, other: on_device(binary)(other, self))
    setattr(ndarray, f"__i{name}__", update)


for _name in str.split("dtype flags itemsize nbytes ndim shape size strides"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_values.{_name}")))
for _name in str.split(
    "__bool__ __dlpack__ __dlpack_device__ __float__ __format__ __int__ __len__ __repr__ item tolist"
):
    setattr(ndarray, _name, _forward(_name))
for _name in _names.METHODS:
    setattr(ndarray, _name, on_device(getattr(np.ndarray, _name)))
for _name in str.split("abs eq ge gt invert le lt ne neg pos"):
    setattr(ndarray, f"__{_name}__", on_device(getattr(operator, _name)))
for _name in str.split("add and floordiv lshift matmul mod mul or pow rshift sub truediv xor"):
    _add_operator(_name)
