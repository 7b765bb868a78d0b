"""The GPUs: how many there are, which is current, and what each has to offer."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache

import cupy as cp

from ..tuning import CONSUMER_CARD, DATA_CENTRE_CARD, Tuning


def device_count() -> int:
    try:
        return cp.cuda.runtime.getDeviceCount()
    except (RuntimeError, OSError, ImportError):  # no driver, no card, or no runtime library
        return 0


def current_device() -> int:
    return cp.cuda.runtime.getDevice()


def use_device(number: int) -> AbstractContextManager[object]:
    return cp.cuda.Device(number)


def free_memory(number: int) -> int:
    pool = cp.get_default_memory_pool()
    with use_device(number):
        free = cp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        limit = pool.get_limit()
        return max(0, min(free, limit - pool.used_bytes())) if limit else free


def release_memory() -> None:
    """Give the current GPU's cached blocks back to the driver."""
    cp.get_default_memory_pool().free_all_blocks()


@cache
def tuning(number: int) -> Tuning:
    runtime = cp.cuda.runtime
    ratio = runtime.deviceGetAttribute(runtime.cudaDevAttrSingleToDoublePrecisionPerfRatio, number)
    if ratio > 2:
        return CONSUMER_CARD
    has_float64_tensor_cores = int(cp.cuda.Device(number).compute_capability) >= 80
    return DATA_CENTRE_CARD._replace(float32_gain=1 if has_float64_tensor_cores else 2)
