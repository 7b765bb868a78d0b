"""The backend for NumPy arrays."""

from __future__ import annotations

import time
from functools import lru_cache

import psutil

from ..tuning import CPU, Tuning
from . import counting, dense, sparse

__all__ = ["counting", "dense", "free_memory", "sparse", "tuning"]


def tuning(device: object) -> Tuning:
    return CPU


def free_memory(device: object) -> int:
    return _available(int(20 * time.monotonic()))


@lru_cache(maxsize=1)
def _available(tick: int) -> int:
    """Asking takes as long as a small fit, so an answer stands until the next tick."""
    return psutil.virtual_memory().available
