"""The backend for CuPy arrays. Importing it imports CuPy, and `GpuBackend` lists what it offers."""

# ruff: noqa: F401

from cupy import may_share_memory

from . import counting, dense, sparse
from .dense import as_float32, from_float32, less_shift
from .devices import current_device, device_count, free_memory, release_memory, tuning, use_device
from .sparse import from_cupyx, to_cupyx
from .transfer import download, download_together, from_dlpack, prefetch, upload
