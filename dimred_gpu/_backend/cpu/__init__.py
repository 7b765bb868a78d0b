"""The backend for NumPy arrays."""

from . import counting, dense, sparse

__all__ = ["counting", "dense", "sparse"]
