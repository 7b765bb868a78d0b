"""Components of wide data, from the inner products of its rows."""

from __future__ import annotations

import numpy as np

from .. import _backend as backend
from .._backend import Array, Sparse, move
from .._data.source import Source
from .._summaries.block_moments import factor_of, spread_of
from .centred import Centred
from .eigen import leading_eigenpairs
from .request import Attempt, Columns, Request, Spectrum, along

_BLOCK_VALUES = 2**21
# Data this small is summarised by a factor no larger than itself, so that the model can take more batches.
_FACTOR_VALUES, _FACTOR_WIDTH = 2**20, 4096


def solve(source: Source, request: Request, attempt: Attempt) -> Spectrum:
    is_small = source.rows * source.width <= _FACTOR_VALUES and source.width <= _FACTOR_WIDTH
    summary = source.reduce(factor_of) if is_small else source.reduce(spread_of)
    columns = Columns.of(summary, request)
    data = Centred(source, columns, np.float64)
    products, noise = row_products(data)
    values, errors, vectors, tail = leading_eigenpairs(
        products, request, lambda values: columns.count_wanted(values * data.unit, request)
    )
    errors += along(vectors, noise)
    count = columns.count_wanted(values * data.unit, request)
    components = data.components_from_rows(values[:count], errors[:count], vectors[:count, :].T, request.seed)
    variances, errors, tail = values * data.unit, errors * data.unit, tail.times(data.unit)
    return Spectrum("gram_eigh", columns, variances, errors, components, summary if is_small else None, tail=tail)


def row_products(data: Centred) -> tuple[Array, Array]:
    """A Aᵀ, and how far rounding may have moved each entry of its diagonal."""
    xp, place = data.xp, data.source.place
    X, weights = data.source.gathered()
    n, width = X.shape
    factors = None if data.factors is None else data.factors**2
    if isinstance(X, Sparse):
        Z = backend.less_shift(move(X, place), data.shift, xp.float64)
        _, products, rounding = backend.gram(Z.T, None, factors, xp.float64)
    else:
        products = xp.zeros((n, n), dtype=xp.float64, device=data.offset.device)
        step = max(_BLOCK_VALUES // n, n if data.source.settings.max_memory else 4 * n)
        for start in range(0, width, step):
            part = slice(start, min(start + step, width))
            Z = move(X[:, part], place)
            Z = Z if data.shift is None else backend.less_shift(Z, data.shift[part], xp.float64)
            _, more, rounding = backend.gram(Z.T, None, None if factors is None else factors[part], xp.float64)
            products += more

    roots, shares = data.row_factors(weights)
    noise = xp.linalg.diagonal(products) * roots**2 * rounding
    products -= (products @ shares)[:, None]
    products -= shares @ products
    products *= roots[:, None]
    products *= roots
    return products, noise
