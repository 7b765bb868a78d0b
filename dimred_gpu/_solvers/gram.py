"""Components of wide data, from the inner products of its rows."""

from __future__ import annotations

import numpy as np

from .. import _backend as backend
from .._backend import Array, Sparse, beside, move, namespace, to_host
from .._summaries.moments import EIGH_ERROR, EPS64, ROUNDING
from .centred import Centred
from .covariance import leading_eigenpairs
from .lanczos import orthonormal_rows
from .request import Request, Spectrum, along

_BLOCK_VALUES = 2**21


def _row_products(data: Centred) -> tuple[Array, Array]:
    """A Aᵀ, and how far rounding may have moved each entry of its diagonal."""
    xp, place = data.xp, data.source.place
    X, weights = data.source.gathered()
    n, width = X.shape
    factors = data.inverse_squared_scale()
    if isinstance(X, Sparse):
        products = backend.gram(
            backend.less_shift(move(X, place), data.shift, xp.float64).T, None, factors, xp.float64
        )[1]
    else:
        products = xp.zeros((n, n), dtype=xp.float64, device=data.offset.device)
        step = max(_BLOCK_VALUES // n, n if data.source.settings.max_memory else 4 * n)
        for start in range(0, width, step):
            part = slice(start, min(start + step, width))
            Z = move(X[:, part], place)
            Z = Z if data.shift is None else backend.less_shift(Z, data.shift[part], xp.float64)
            products += backend.gram(Z.T, None, None if factors is None else factors[part], xp.float64)[1]

    roots, shares = data.row_factors(weights)
    noise = xp.linalg.diagonal(products) * roots**2 * (ROUNDING * EPS64)
    products -= (products @ shares)[:, None]
    products -= shares @ products
    products *= roots[:, None]
    products *= roots
    return products, noise


def solve(data: Centred, request: Request) -> Spectrum:
    products, noise = _row_products(data)
    values, vectors = leading_eigenpairs(products, request.k, request.seed)
    errors = along(vectors, noise) + EIGH_ERROR * values[0]
    count = data.columns.count_wanted(values * data.unit, request)
    components = from_row_side(data, values[:count], errors[:count], vectors[:count, :].T, request.seed)
    return Spectrum(values * data.unit, errors * data.unit, components)


def from_row_side(data: Centred, values: np.ndarray, errors: np.ndarray, vectors: Array, seed: int) -> Array:
    """Components from eigenvectors of A Aᵀ. Null ones map to nothing, so any others stand in for them."""
    found = min(int(np.argmin(np.append(values > 2 * errors, False))), data.columns.rank)
    xp = namespace(vectors)
    if found == 0:
        return orthonormal_rows(
            xp.zeros((0, data.source.width), device=vectors.device, dtype=xp.float64), len(values), seed
        )
    normalised = vectors[:, :found] / xp.astype(beside(np.sqrt(to_host(values[:found])), vectors), vectors.dtype)
    rows = xp.astype(data.transposed_times(normalised), vectors.dtype, copy=False).T
    # Rounding bends a component towards a larger one by about error / variance; usually that is nothing.
    is_orthonormal = (errors[:found] / values[:found]).max() < (1e-5 if vectors.dtype == xp.float32 else 1e-12)
    return rows if is_orthonormal and found == len(values) else orthonormal_rows(rows, len(values), seed)
