"""The dense primitives in plain array API. These forms define what the tuned ones must return."""

from __future__ import annotations

from .protocol import Gram, rounding_of
from .standard import Array, DType, namespace


class NotFinite(Exception):
    """A block holds a NaN or an infinity, or overflowed. Its source finds out where."""


def is_floating(x: Array) -> bool:
    return x.dtype.kind == "f" if hasattr(x.dtype, "kind") else namespace(x).isdtype(x.dtype, "real floating")


def is_by_columns(X: Array) -> bool:
    """For NumPy and CuPy matrices: whether the values of a column lie closer together than those of a row."""
    return abs(X.strides[0]) < abs(X.strides[1])


def all_finite(x: Array) -> bool:
    xp = namespace(x)
    return bool(xp.all(xp.isfinite(x))) if is_floating(x) else True


def shifted(X: Array, shift: Array | None, dtype: DType) -> Array:
    Z = namespace(X).astype(X, dtype, copy=False)
    return Z if shift is None else Z - shift


def _weighted(Z: Array, weights: Array | None) -> Array:
    return Z if weights is None else Z * namespace(Z).astype(weights, Z.dtype)[:, None]


def gram(X: Array, shift: Array | None, weights: Array | None, dtype: DType) -> Gram:
    xp = namespace(X)
    Z = shifted(X, shift, xp.float64)
    weighted = _weighted(Z, weights)
    return Gram(xp.sum(weighted, axis=0), weighted.T @ Z, rounding_of(single=False, chain=X.shape[0]))


def column_squares(X: Array, shift: Array | None, weights: Array | None, dtype: DType) -> Gram:
    xp = namespace(X)
    Z = shifted(X, shift, xp.float64)
    weighted = _weighted(Z, weights)
    return Gram(xp.sum(weighted, axis=0), xp.sum(weighted * Z, axis=0), rounding_of(single=False, chain=X.shape[0]))


def times(X: Array, shift: Array | None, M: Array, offset: Array | None, out: Array | None) -> Array:
    product = shifted(shifted(X, shift, M.dtype) @ M, offset, M.dtype)
    if out is None:
        return product
    out[...] = product
    return out


def transposed_times(X: Array, shift: Array | None, U: Array) -> Array:
    xp = namespace(X)
    return xp.astype(shifted(X, shift, U.dtype).T @ U, xp.float64, copy=False)


def gram_times(X: Array, shift: Array | None, M: Array, offset: Array, weights: Array | None) -> tuple[Array, Array]:
    xp = namespace(X)
    Z = shifted(X, shift, M.dtype)
    U = _weighted(Z @ M - offset, weights)
    return xp.sum(U, axis=0, dtype=xp.float64), transposed_times(Z, None, U)


def take_rows(X: Array, rows: Array) -> Array:
    return namespace(X).take(X, rows, axis=0)


def take_columns(X: Array, columns: Array, out: Array | None) -> Array:
    if not all_finite(X):
        raise NotFinite
    taken = namespace(X).take(X, columns, axis=1)
    if out is None:
        return taken
    out[...] = taken
    return out


def argsort(values: Array) -> Array:
    return namespace(values).argsort(values, axis=-1, stable=True)


def eigh(matrix: Array) -> tuple[Array, Array]:
    values, vectors = namespace(matrix).linalg.eigh(matrix)
    return values, vectors


def svd(matrix: Array) -> tuple[Array, Array]:
    _, values, right = namespace(matrix).linalg.svd(matrix, full_matrices=False)
    return values, right


def triangular_factor(matrix: Array) -> Array:
    return namespace(matrix).linalg.qr(matrix)[1]
