"""Sparse matrices of SciPy and CuPy, checked so that no kernel can be led out of bounds."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import scipy.sparse

from .._backend import HOST, Array, Sparse, namespace, place_of, to_host
from .._backend.places import cuda
from .._backend.threads import share_out
from .._errors import DataError


def is_sparse(X: object) -> bool:
    cupy_sparse = sys.modules.get("cupyx.scipy.sparse")
    return scipy.sparse.issparse(X) or (cupy_sparse is not None and cupy_sparse.issparse(X))


def _malformed(problem: str) -> DataError:
    return DataError(f"X is a malformed sparse matrix: {problem}. Build it again from valid entries.")


def as_sparse(matrix: Any) -> Sparse:
    if len(matrix.shape) != 2:
        raise DataError(f"X must be 2D, but is a sparse array of shape {matrix.shape}. Reshape your data.")
    if matrix.dtype.kind == "c":
        raise DataError("Complex data not supported: X holds complex numbers. Pass real ones.")
    if not scipy.sparse.issparse(matrix):
        return _checked(cuda().from_cupyx(matrix))
    if matrix.format not in ("csr", "csc"):
        matrix = _to_csr(matrix)
    data = matrix.data.astype(float) if matrix.data.itemsize > 8 or matrix.dtype == np.float16 else matrix.data
    return _checked(Sparse(data, matrix.indices, matrix.indptr, matrix.shape, matrix.format == "csc"))


def _to_csr(matrix: Any) -> Any:
    """SciPy's conversions trust the indices, so its own checks run first, on an object of ours."""
    try:
        if matrix.format == "coo":
            # Conversion adds repeated entries in their own dtype, where small integers wrap.
            widened = matrix.dtype.kind in "iu" and not matrix.has_canonical_format
            entries = scipy.sparse.coo_array((matrix.data, matrix.coords), shape=matrix.shape)
            converted = entries.tocsr()
            return entries.astype(np.int64).tocsr() if widened and converted.nnz < entries.nnz else converted
        if matrix.format == "bsr":
            matrix = matrix.copy()
            matrix.check_format(full_check=True)
        return matrix.tocsr()
    except ValueError as error:
        raise _malformed(str(error).rstrip(".")) from error


def _checked(X: Sparse) -> Sparse:
    xp = namespace(X.data)
    data, indices, indptr = X[:3]
    lines, limit = X.shape[::-1] if X.by_column else X.shape
    if any(array.ndim != 1 for array in X[:3]) or {indices.dtype.kind, indptr.dtype.kind} - {"i", "u"}:
        raise _malformed("its data, indices and indptr must be one-dimensional, the last two integers")
    not_rising = _malformed(f"indptr must rise from 0 in {lines + 1} entries")
    if indptr.shape[0] != lines + 1:
        raise not_rising
    narrow = indices.dtype == xp.int32 and max(indices.shape[0], *X.shape) < 2**31
    dtype, unsigned = (xp.int32, xp.uint32) if narrow else (xp.int64, xp.uint64)
    indices = xp.ascontiguousarray(indices, dtype)
    # All are fetched together, so that a GPU is waited for once. A negative index reads as a huge one.
    findings = indptr[:1], indptr[-1:], (indptr[1:] < indptr[:-1]).any(), _largest(indices.view(unsigned))
    (first,), (stored,), falls, largest = to_host(findings)
    if first or falls:
        raise not_rising
    if stored > min(data.shape[0], indices.shape[0]):
        raise _malformed("indptr points past the end of its data or indices")
    if stored < indices.shape[0]:  # what follows is spare room, and may hold anything
        return _checked(X._replace(indices=indices[:stored]))
    if stored and largest >= limit:
        raise _malformed(f"an index lies outside 0 to {limit - 1}")
    shape = (int(X.shape[0]), int(X.shape[1]))
    return Sparse(xp.ascontiguousarray(data[:stored]), indices, xp.ascontiguousarray(indptr, dtype), shape, X.by_column)


def _largest(values: Array) -> Array:
    if values.size == 0:
        return 0
    threads = values.size / 2**20 if place_of(values) == HOST else 1
    return max(share_out(lambda start, stop: values[start:stop].max(), values.size, threads))


def like_original(X: Sparse, original: Any) -> Any:
    """X in the family of sparse classes that the caller used."""
    if place_of(X) != HOST:
        return cuda().to_cupyx(X, original)
    family = "matrix" if isinstance(original, scipy.sparse.spmatrix) else "array"
    return getattr(scipy.sparse, f"{'csc' if X.by_column else 'csr'}_{family}")(X[:3], shape=X.shape)
