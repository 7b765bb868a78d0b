"""Components from the scatter matrix."""

from __future__ import annotations

import numpy as np

from .. import _backend as backend
from .._backend import Array, namespace, place_of, to_host
from .._summaries.moments import EIGH_ERROR, Moments
from . import full
from .centred import Centred
from .lanczos import Operator, block_width, largest_eigenpairs
from .request import Columns, Request, Spectrum, along

_MATRIX_RTOL = 1e-9  # products with the matrix are cheap enough to converge fully


def suits_lanczos(size: int, k: int | None) -> bool:
    return k is not None and 0 < k <= (size - 160) // 16


def leading_eigenpairs(matrix: Array, k: int | None, seed: int) -> tuple[np.ndarray, Array]:
    """At least the k largest eigenvalues, descending, and their eigenvectors as rows."""
    xp, size = namespace(matrix), matrix.shape[0]
    if k is not None and suits_lanczos(size, k) and (trace := float(xp.linalg.trace(matrix))) > 0:
        place = place_of(matrix)
        width = block_width(k, sparse=size < 1024, on_gpu=place.on_gpu)  # a small matrix stays in cache
        operator = Operator(lambda Q: backend.times(matrix, None, Q / trace), size, np.float64, place, size**2, width)
        pairs = largest_eigenpairs(operator, k, _MATRIX_RTOL, EIGH_ERROR, size // width // 2, seed)
        if pairs.converged:
            return pairs.values * trace, pairs.vectors.T
    values, vectors = backend.eigh(matrix)
    return to_host(values)[::-1].copy(), xp.flip(vectors.T, axis=0)


def solve(moments: Moments, columns: Columns, request: Request) -> Spectrum:
    divisor = columns.centre.weight - 1
    matrix = moments.scatter if columns.scale is None else moments.scatter / columns.scale[:, None] / columns.scale
    noise = columns.scaled(moments.noise) / divisor
    values, vectors = leading_eigenpairs(matrix, request.k, request.seed)
    variances = values / divisor
    from_sums = along(vectors, noise)
    spectrum = Spectrum(variances, from_sums + EIGH_ERROR * variances[0], vectors)

    wanted = min(columns.count_wanted(variances, request), columns.rank)
    lost_in_eigh = EIGH_ERROR * variances[0] > np.maximum(request.accuracy.allowance(variances), 100 * from_sums)
    if columns.scale is None and lost_in_eigh[:wanted].any():
        # Columns in very different units: the matrix holds their small variances, but eigh would lose them.
        return full.solve(moments.as_factor(), columns)
    return spectrum


def refine(spectrum: Spectrum, data: Centred, request: Request) -> Spectrum:
    """Measure the smallest variances again along their own components, clear of the large ones' rounding."""
    variances, errors, components = spectrum
    xp = namespace(components)
    first = int(np.argmax(errors > min(1e-7, request.accuracy.resolution) * variances))
    moments = data.projected_moments(components[first:, :])
    divisor = moments.centre.weight - 1
    values, rotation = leading_eigenpairs(moments.scatter / divisor, None, request.seed)
    # The components themselves lean towards the larger ones by about error / variance.
    leak = (errors[:first] ** 2 / variances[:first]).max(initial=0)
    return Spectrum(
        np.concatenate([variances[:first], values]),
        np.concatenate([errors[:first], along(rotation, moments.noise / divisor) + EIGH_ERROR * values[0] + leak]),
        xp.concat([components[:first, :], rotation @ components[first:, :]]),
    )
