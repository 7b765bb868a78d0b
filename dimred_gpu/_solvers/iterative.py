"""Components by Lanczos on the data itself."""

from __future__ import annotations

import numpy as np

from .._backend import to_host
from .._data.source import Source
from .centred import Centred
from .gram import from_row_side
from .lanczos import Operator, block_width, largest_eigenpairs
from .request import Columns, Request, Spectrum

_MARGIN = 0.7  # of the tolerance; the rest is left for rounding in the products
_FLOAT32_RANGE = (1e-18, 1e18)  # variances whose sums of products neither underflow nor overflow


def suits_float32(columns: Columns, request: Request) -> bool:
    variances = to_host(columns.variances)
    relevant = variances[variances > 0] if request.standardize else variances.max(keepdims=True)
    in_range = bool(np.all((_FLOAT32_RANGE[0] < relevant) & (relevant < _FLOAT32_RANGE[1])))
    return in_range and (request.tol or request.accuracy.rtol) >= 1e-5


def solve(source: Source, columns: Columns, k: int, single: bool, most_steps: int, request: Request) -> Spectrum | None:
    """The k largest components, or None if they did not converge in time."""
    dtype = np.float32 if single else np.float64
    data = Centred(source, columns, dtype)
    by_rows = source.rows < source.width
    operator = Operator(
        data.gram_operator() if by_rows else data.covariance_times,
        min(source.rows, source.width),
        dtype,
        source.place,
        2 * source.stored * (8 if source.sparse else 1),
        block_width(k, source.sparse, source.place.on_gpu),
    )
    rounding = float(np.finfo(dtype).eps) * (2 if single else 16)
    rtol = _MARGIN * (request.tol or request.accuracy.rtol)
    pairs = largest_eigenpairs(operator, k, rtol, rounding, most_steps, request.seed)
    if not pairs.converged:
        return None
    errors = np.full(k, rounding * pairs.values[0])
    components = from_row_side(data, pairs.values, errors, pairs.vectors, request.seed) if by_rows else pairs.vectors.T
    return Spectrum(pairs.values * data.unit, errors * data.unit, components)
