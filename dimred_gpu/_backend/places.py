"""Where an array lives, and moving arrays between places."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias, TypeVar

import array_api_compat
import numpy as np

# Each library has its own classes for these, and the array API standard publishes no types yet.
Array: TypeAlias = Any
DType: TypeAlias = Any
Value = TypeVar("Value")

_PLAIN = (type(None), int, float, str, np.generic)


class Place(NamedTuple):
    """An array library's module name and one of its devices (for CuPy, the GPU's number)."""

    library: str
    device: Any

    @property
    def on_gpu(self) -> bool:
        return self.library == "cupy" or (self.library == "torch" and self.device.type == "cuda")

    @property
    def for_computing(self) -> Place:
        """Tensors are computed on as the NumPy or CuPy arrays that share their memory."""
        if self.library != "torch":
            return self
        return Place("cupy", self.device.index) if self.on_gpu else HOST

    @property
    def name(self) -> str:
        return f"cuda:{self.for_computing.device}" if self.on_gpu else "cpu"


HOST = Place("numpy", "cpu")


def cuda() -> Any:
    """The CUDA backend, imported on first use because that imports CuPy."""
    from . import cuda

    return cuda


def is_array(x: object) -> bool:
    return isinstance(x, np.ndarray) or (not isinstance(x, _PLAIN) and array_api_compat.is_array_api_obj(x))


def namespace(x: Array) -> Any:
    return np if isinstance(x, np.ndarray) else array_api_compat.array_namespace(x)


def place_of(x: Any) -> Place:
    """The place of an array, or of the arrays in a sparse matrix or summary."""
    if isinstance(x, np.ndarray):
        return HOST
    if isinstance(x, tuple):
        return place_of(x[0] if is_array(x[0]) else next(item for item in x if is_array(item)))
    if array_api_compat.is_cupy_array(x):
        return Place("cupy", x.device.id)
    if array_api_compat.is_torch_array(x):
        return Place("torch", x.device)
    return Place(namespace(x).__name__, array_api_compat.device(x))


def working_on(place: Place) -> AbstractContextManager[Any]:
    """Makes the place's GPU current: CuPy allocates there, whatever its operands' device."""
    return cuda().use_device(place.for_computing.device) if place.on_gpu else nullcontext()


def map_arrays(function: Callable[[Array], Any], value: Value) -> Value:
    """Apply a function to every array of a value made of tuples and lists."""
    if isinstance(value, (tuple, list)):
        items = [map_arrays(function, item) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    return function(value) if is_array(value) else value


def move(value: Value, place: Place) -> Value:
    """The value with its arrays at the place, copied only if they must be."""
    if place is HOST and type(value) is np.ndarray:
        return value
    if place == HOST and isinstance(value, (tuple, list)) and "cupy" in sys.modules:
        value = _downloaded(value)
    return map_arrays(lambda x: _move_array(x, place), value)


def _downloaded(value: Value) -> Value:
    """Each wait for a GPU leaves it idle, so the CuPy arrays of one value are fetched together."""
    found: list[Array] = []
    map_arrays(lambda x: found.append(x) if array_api_compat.is_cupy_array(x) else None, value)
    if len(found) < 2:
        return value
    copies = iter(cuda().download_together(found))
    return map_arrays(lambda x: next(copies) if array_api_compat.is_cupy_array(x) else x, value)


def to_host(value: Value) -> Value:
    return move(value, HOST)


def beside(value: Value, other: Any) -> Value:
    return move(value, place_of(other))


def _move_array(x: Array, place: Place) -> Array:
    origin = place_of(x)
    if origin == place or (origin == HOST and x.dtype.kind not in "biuf"):  # names stay on the host
        return x
    if origin.library == "torch":
        return _move_array(_from_tensor(x), place)
    if place.library == "torch":
        return _to_tensor(_move_array(x, place.for_computing), place)
    if origin.library == "cupy":
        x = cuda().download(x)
    elif origin != HOST:
        x = np.from_dlpack(namespace(x).asarray(x, device=_default_device(origin)))
    if place == HOST:
        return x
    if place.library == "cupy":
        return cuda().upload(x, place.device)
    x = x.astype(np.float32) if x.dtype == np.float16 else x  # the standard has no float16
    return importlib.import_module(place.library).asarray(x, device=place.device)


def _default_device(place: Place) -> Any:
    return importlib.import_module(place.library).__array_namespace_info__().default_device()


def _from_tensor(tensor: Any) -> Array:
    tensor = tensor.detach()
    if tensor.dtype == sys.modules["torch"].bfloat16:
        tensor = tensor.float()
    return cuda().from_tensor(tensor) if tensor.is_cuda else tensor.cpu().numpy()


def _to_tensor(x: Array, place: Place) -> Any:
    torch = importlib.import_module("torch")
    if place.on_gpu:
        return torch.from_dlpack(x)
    shareable = x.flags.writeable and min(x.strides, default=0) >= 0
    return torch.from_numpy(x if shareable else x.copy()).to(place.device)
