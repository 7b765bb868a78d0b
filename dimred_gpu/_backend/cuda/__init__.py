"""The backend for CuPy arrays. Importing it imports CuPy."""

from cupy import may_share_memory

from . import counting, dense, sparse
from .dense import widened
from .devices import OutOfMemory, current_device, device_count, free_memory, release_memory, tuning, use_device
from .transfer import download, download_together, from_dlpack, prefetch, upload

__all__ = [
    "OutOfMemory",
    "counting",
    "current_device",
    "dense",
    "device_count",
    "download",
    "download_together",
    "free_memory",
    "from_dlpack",
    "may_share_memory",
    "prefetch",
    "release_memory",
    "sparse",
    "tuning",
    "upload",
    "use_device",
    "widened",
]
