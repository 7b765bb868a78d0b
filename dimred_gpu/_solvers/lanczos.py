"""Components by Lanczos on the data itself, which needs no square matrix."""

from __future__ import annotations

import numpy as np

from .._backend import to_host
from .._data.source import Source
from .._summaries.block_moments import spread_of
from . import costs
from .centred import Centred
from .krylov import Operator, Tolerance, largest_eigenpairs
from .request import Attempt, Columns, Precision, Request, Spectrum

MOST_STEPS = 2000
_MARGIN = 0.7  # of the tolerance; the rest is left for rounding in the products
_FLOAT32_VALUES = 2**18  # with fewer, converting takes the time that float32 saves
_FLOAT32_RANGE = (1e-18, 1e18)  # variances whose sums of products neither underflow nor overflow


def precisions(source: Source, request: Request) -> list[Precision]:
    allows_float32 = request.accuracy.allows_float32 and (request.tol or request.accuracy.rtol) >= 1e-5
    return ["float32", "float64"] if allows_float32 and source.stored >= _FLOAT32_VALUES else ["float64"]


def solve(source: Source, request: Request, attempt: Attempt) -> Spectrum | None:
    """None if the components did not converge in time."""
    single = attempt.precision == "float32"
    columns = Columns.of(source.reduce(spread_of, single and not request.standardize), request)
    single = single and _is_in_float32_range(columns)
    k, dtype = min(attempt.k or columns.most, columns.most), np.float32 if single else np.float64
    data, by_rows = Centred(source, columns, dtype), source.rows < source.width
    problem = costs.Problem.of(source, request, k)
    expected, seconds = costs.lanczos_steps(problem, k)
    operator = Operator(
        data.gram_operator() if by_rows else data.covariance_operator(),
        min(source.rows, source.width),
        dtype,
        source.place,
        seconds,
        costs.block_width(problem, k),
    )
    rounding = float(np.finfo(dtype).eps) * (2 if single else 16)
    tolerance = Tolerance(_MARGIN * (request.tol or request.accuracy.rtol), rounding)
    most_steps = int(min(MOST_STEPS, max(attempt.seconds / seconds, 1.5 * expected)))
    found = largest_eigenpairs(operator, k, tolerance, most_steps, request.seed)
    if found is None:
        return None
    values, errors = found.values, np.full(k, rounding * found.values[0])
    components = data.components_from_rows(values, errors, found.vectors, request.seed) if by_rows else found.vectors.T
    variances, errors, tail = values * data.unit, errors * data.unit, found.tail.times(data.unit)
    return Spectrum("lanczos", columns, variances, errors, components, None, "float32" if single else "float64", tail)


def _is_in_float32_range(columns: Columns) -> bool:
    variances = to_host(columns.variances)
    relevant = variances.max(keepdims=True) if columns.scale is None else variances[variances > 0]
    return bool(np.all((_FLOAT32_RANGE[0] < relevant) & (relevant < _FLOAT32_RANGE[1])))
