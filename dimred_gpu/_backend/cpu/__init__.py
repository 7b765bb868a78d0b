"""The backend for NumPy arrays."""

from __future__ import annotations

import psutil

from ..tuning import CPU, Tuning
from . import counting, dense, sparse

__all__ = ["counting", "dense", "free_memory", "sparse", "tuning"]


def tuning(device: object) -> Tuning:
    return CPU


def free_memory(device: object) -> int:
    return psutil.virtual_memory().available
