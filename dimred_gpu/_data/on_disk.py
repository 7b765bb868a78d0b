"""Arrays of h5py and zarr, and a backed AnnData's X, as rows that are read a block at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._backend import HOST, Matrix
from .._settings import Settings
from .matrix import LazyRows, as_numbers
from .sparse import as_sparse, is_sparse


def is_on_disk(X: object) -> bool:
    """Told without importing the libraries, none of which is required."""
    if type(X).__module__.partition(".")[0] not in ("h5py", "zarr", "anndata"):
        return False
    return hasattr(X, "dtype") and not (isinstance(X, np.ndarray) or is_sparse(X))


def rows_on_disk(X: Any, settings: Settings) -> Any:
    """`LazyRows`, or a sparse matrix if X is stored by column."""
    layout = getattr(X, "format", None)
    if layout == "csc":
        remedy = "Save it in CSR form, or open its file with dimred_gpu.io.read."
        settings.require_memory(32 * X.group["data"].shape[0], HOST, "Loading X, which is stored by column,", remedy)
        return X.to_memory()

    def rows(start: int, stop: int) -> Matrix:
        return as_sparse(X[start:stop]) if layout else as_numbers(X[start:stop], "X")

    indptr = X.group["indptr"][:].astype(np.int64) if layout else None
    return LazyRows(rows, tuple(X.shape), rows(0, 0).dtype, indptr, on_disk=True)
