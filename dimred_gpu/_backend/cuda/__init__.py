"""The backend for CuPy arrays. Importing it imports CuPy."""

from . import counting, dense, sparse
from .devices import OutOfMemory, current_device, device_count, free_memory, release_memory, tuning, use_device
from .transfer import download, download_together, from_tensor, prefetch, upload

__all__ = [
    "OutOfMemory",
    "counting",
    "current_device",
    "dense",
    "device_count",
    "download",
    "download_together",
    "free_memory",
    "from_tensor",
    "prefetch",
    "release_memory",
    "sparse",
    "tuning",
    "upload",
    "use_device",
]
