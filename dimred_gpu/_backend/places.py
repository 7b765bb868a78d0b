"""Where an array lives, and moving arrays between places.

Arrays of torch and JAX are guests: they are computed on as the NumPy or CuPy arrays that share their memory.
"""

from __future__ import annotations

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import array_api_compat
import numpy as np

from .._errors import DataError
from .protocol import GpuBackend
from .standard import Array, Value, is_array, map_arrays, namespace

_GUESTS = ("torch", "jax")
_HOST_TYPES = {np.ndarray, type(None), bool, int, float, str}


class Place(NamedTuple):
    """An array library's module name and one of its devices (for CuPy, the GPU's number)."""

    library: str
    device: Any

    @property
    def on_gpu(self) -> bool:
        return self is not HOST and self.for_computing.library == "cupy"

    @property
    def for_computing(self) -> Place:
        if self.library == "torch":
            return Place("cupy", self.device.index) if self.device.type == "cuda" else HOST
        if self.library == "jax":
            platform, number = self.device
            return Place("cupy", number) if platform == "cuda" else HOST
        return self

    @property
    def name(self) -> str:
        return f"cuda:{self.for_computing.device}" if self.on_gpu else "cpu"


HOST = Place("numpy", "cpu")


def cuda() -> GpuBackend:
    """The CUDA backend, imported on first use because that imports CuPy."""
    from . import cuda

    return cuda


def place_of(x: Array) -> Place:
    """The place of an array, or of the arrays in a sparse matrix or summary."""
    if isinstance(x, np.ndarray):
        return HOST
    if isinstance(x, tuple):
        return place_of(x[0] if is_array(x[0]) else next(item for item in x if is_array(item)))
    if array_api_compat.is_cupy_array(x):
        return Place("cupy", x.device.id)
    if array_api_compat.is_torch_array(x):
        return Place("torch", x.device)
    if array_api_compat.is_jax_array(x):
        if isinstance(x, sys.modules["jax"].core.Tracer):
            raise DataError("A traced JAX array has no values yet. Call the model outside jit, grad and vmap.")
        return Place("jax", _jax_key(x.device) if len(x.devices()) == 1 else (None, 0))  # shards go by the host
    return Place(namespace(x).__name__, array_api_compat.device(x))


def _jax_key(device: Any) -> tuple[str, int]:
    """A platform and a number, since JAX's own devices cannot be pickled."""
    return ("cuda", device.local_hardware_id) if str(device).startswith("cuda") else (device.platform, device.id)


def working_on(place: Place) -> AbstractContextManager[object]:
    """Makes the place's GPU current: CuPy allocates there, whatever its operands' device."""
    return cuda().use_device(place.for_computing.device) if place.on_gpu else nullcontext()


def move(value: Value, place: Place) -> Value:
    """The value with its arrays at the place, copied only if they must be."""
    if place is HOST and _is_on_host(value):
        return value
    if place == HOST and isinstance(value, (tuple, list)) and sys.modules.get("cupy"):
        value = _downloaded(value)
    return map_arrays(lambda x: _move_array(x, place), value)


def _is_on_host(value: object) -> bool:
    """A quick test, since small fits ask often. It may say no wrongly."""
    return type(value) in _HOST_TYPES or (isinstance(value, tuple) and all(map(_is_on_host, value)))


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


def beside(value: Value, other: Array | tuple[object, ...]) -> Value:
    return move(value, place_of(other))


def _move_array(x: Array, place: Place) -> Array:
    origin = place_of(x)
    if origin == place or (origin == HOST and x.dtype.kind not in "biuf"):  # names stay on the host
        return x
    if origin.library in _GUESTS:
        return _move_array(_from_guest(x, origin), place)
    if place.library == "torch":
        return _to_torch(_move_array(x, place.for_computing), place)
    if place.library == "jax":
        return _to_jax(x, place)
    if origin.library == "cupy":
        x = cuda().download(x)
    elif origin != HOST:
        xp = namespace(x)
        x = np.from_dlpack(xp.asarray(x, device=xp.__array_namespace_info__().default_device()))
    if place == HOST:
        return x
    if place.library == "cupy":
        return cuda().upload(x, place.device)
    x = x.astype(np.float32) if x.dtype == np.float16 else x  # the standard has no float16
    return importlib.import_module(place.library).asarray(x, device=place.device)


def has_foreign_dtype(x: Array) -> bool:
    """Whether the numbers are of a short type that NumPy itself lacks, such as bfloat16. Float32 holds them all."""
    if isinstance(x.dtype, np.dtype):
        return x.dtype.type.__module__ == "ml_dtypes"
    return array_api_compat.is_torch_array(x) and str(x.dtype).startswith(("torch.bfloat", "torch.float8"))


def computable(x: Array) -> Array:
    """The array where, and in a dtype in which, it can be computed on."""
    place = place_of(x)
    if place.library in _GUESTS:
        return _from_guest(x, place)
    if not has_foreign_dtype(x):
        return x
    return cuda().as_float32(x) if place.on_gpu else x.astype(np.float32)


def with_dtype_of(values: Array, x: Array) -> Array:
    """Undo the widening by `computable`, for values that were only copied from x."""
    if not is_array(x) or not has_foreign_dtype(x):
        return values
    is_cupy = array_api_compat.is_cupy_array(values)
    return cuda().from_float32(values, x.dtype) if is_cupy else namespace(values).astype(values, x.dtype)


def _from_guest(x: Array, origin: Place) -> Array:
    is_tensor = origin.library == "torch"
    x = x.detach() if is_tensor else x
    if has_foreign_dtype(x):
        x = x.float() if is_tensor else x.astype(np.float32)
    if not origin.on_gpu:
        return x.cpu().numpy() if is_tensor else np.asarray(x)
    try:
        return cuda().from_dlpack(x, origin.for_computing.device)
    except ImportError as error:
        raise DataError(
            "An array on a GPU needs CuPy, which could not be imported. Install the extra 'cuda12' or 'cuda13', "
            "whichever matches your driver, or move the array to the CPU."
        ) from error


def _to_torch(x: Array, place: Place) -> Array:
    torch = importlib.import_module("torch")
    if place.on_gpu:
        return torch.from_dlpack(x)
    shareable = x.flags.writeable and min(x.strides, default=0) >= 0
    return torch.from_numpy(x if shareable else x.copy()).to(place.device)


def lacks_float64(x: object) -> bool:
    """Whether x is a JAX array, and JAX is not in its 64-bit mode."""
    return array_api_compat.is_jax_array(x) and not sys.modules["jax"].config.jax_enable_x64


def _to_jax(x: Array, place: Place) -> Array:
    """Outside its 64-bit mode JAX would round 64-bit values, so those stay in a NumPy array."""
    jax = importlib.import_module("jax")
    dtype = jax.dtypes.canonicalize_dtype(x.dtype)
    if dtype != x.dtype:
        x = to_host(x)
        if dtype.kind == "f" or (x.astype(dtype) != x).any():
            return x
        x = x.astype(dtype)
    if place.on_gpu and place_of(x) == place.for_computing:
        with working_on(place):
            return jax.dlpack.from_dlpack(x if x.flags.c_contiguous else x.copy())
    devices = {_jax_key(device): device for device in jax.local_devices(backend=place.device[0])}
    return jax.device_put(to_host(x), devices.get(place.device))


def writable_view(x: Array) -> Array | None:
    """The array to compute into, so that x changes; None if x is immutable or would be reached through a copy."""
    place = place_of(x)
    if place.library == "jax" or has_foreign_dtype(x) or (place.library == "torch" and not (x.is_cpu or x.is_cuda)):
        return None
    view = computable(x)
    return None if isinstance(view, np.ndarray) and not view.flags.writeable else view


def finish_writing(view: Array, x: Array) -> None:
    """Once the `writable_view` of x is filled, make the work that x's own library queues next wait for it."""
    place = place_of(x)
    if place.library == "torch" and place.on_gpu:
        with working_on(place):
            _to_torch(view, place)  # the DLPack exchange makes torch's current stream wait for CuPy's


def may_share_memory(a: Array, b: Array) -> bool:
    """For two `computable` arrays. It may say yes for views that only interleave."""
    place = place_of(a)
    if place != place_of(b):
        return False
    return bool(
        np.may_share_memory(a, b) if place == HOST else cuda().may_share_memory(a, b) if place.on_gpu else a is b
    )
