"""The centred, scaled and weighted data as a matrix that is multiplied but never built."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .. import _backend as backend
from .._backend import Array, move, namespace, place_of
from .._data.source import Job, Source
from .._summaries.block import Block, reads_in_place
from .._summaries.centre import shift_for
from .._summaries.measuring import scatter_of
from .._summaries.moments import Moments
from .request import Columns

_COPIED_VALUES = 2**23


class Centred:
    """A = √w (X - mean) / scale / √divisor, where the divisor makes the trace of AᵀA one."""

    def __init__(self, source: Source, columns: Columns, dtype: type[np.floating]) -> None:
        self.source, self.columns = source, columns
        self.xp = xp = namespace(columns.variances)
        self.dtype = move(np.zeros(1, dtype), source.place).dtype
        self.unit = columns.total or 1.0
        """The variance that an eigenvalue of one stands for."""
        self.divisor = (columns.centre.weight - 1) * self.unit
        centre = columns.centre
        self.shift = shift_for(centre.mean, columns.variances, source.sparse, self.dtype)
        applied = xp.zeros_like(centre.shift) if self.shift is None else xp.astype(self.shift, xp.float64)
        self.offset = (centre.shift - applied) + centre.offset

    def _cast(self, array: Array) -> Array:
        return self.xp.astype(array, self.dtype, copy=False)

    def _unscaled(self, M: Array) -> Array:
        return M if self.columns.scale is None else M / self.xp.astype(self.columns.scale, M.dtype)[:, None]

    def _factors(self, Q: Array) -> tuple[Array, Array]:
        M = self._cast(self._unscaled(Q))
        return M, self._cast(backend.transposed_times(M, None, self._cast(self.offset)[:, None])[:, 0])

    def _finish(self, sums: Array, product: Array) -> Array:
        product -= self.offset[:, None] * sums
        return self._unscaled(product)

    def covariance_times(self, Q: Array) -> Array:
        """AᵀA Q."""
        sums, product = self.source.reduce(_gram_times, self.shift, *self._factors(Q))
        return self._cast(self._finish(sums, product) / self.divisor)

    def transposed_times(self, U: Array) -> Array:
        """Aᵀ U, in float64."""
        sums, product = self.source.reduce(_transposed_times, self.shift, self._cast(U / self.divisor**0.5))
        return self._finish(sums, product)

    def gram_operator(self) -> Callable[[Array], Array]:
        """U ↦ A Aᵀ U. Where the transpose is at hand both products share a pass, and only short vectors are made."""
        source = self.source
        is_large_copy = not source.sparse and source.stored > _COPIED_VALUES and self.shift is not None
        if not source.in_memory or source.settings.max_memory or is_large_copy:
            return self._gram_times
        X, weights = source.gathered()
        if place_of(X) != source.place:
            return self._gram_times
        transpose = backend.by_row((X if self.shift is None else backend.less_shift(X, self.shift, self.dtype)).T)
        roots, shares = self.row_factors(weights)
        squares = self.inverse_squared_scale()

        def product(U: Array) -> Array:
            M = U * roots[:, None]
            M = self._cast(M - shares[:, None] * self.xp.sum(M, axis=0))
            rows = backend.gram_times(transpose, None, M, self.xp.zeros_like(M[0, :]), squares)[1]
            return self._cast((rows - shares @ rows) * roots[:, None])

        return product

    def row_factors(self, weights: Array | None) -> tuple[Array, Array]:
        """A = roots (I - 1 sharesᵀ) Z / scale, whatever shift Z has had."""
        weights = move(np.ones(self.source.rows) if weights is None else weights, self.source.place)
        return self.xp.sqrt(weights / self.divisor), weights / self.columns.centre.weight

    def inverse_squared_scale(self) -> Array | None:
        return None if self.columns.scale is None else self.columns.scale**-2

    def _gram_times(self, U: Array) -> Array:
        parts = self.source.reduce(_times, self.shift, *self._factors(self.transposed_times(U)))
        return backend.stack_rows(parts) / self.divisor**0.5

    def projected_moments(self, components: Array, job: Job = scatter_of) -> Moments:
        """The moments of the data's coordinates along the components."""
        M, offset = self._factors(components.T)
        return self.source.reduce(_project, self.shift, M, offset, job)


def _rooted(rows: Array, weights: Array | None) -> Array:
    xp = namespace(rows)
    return rows if weights is None else rows * xp.astype(xp.sqrt(weights), rows.dtype)[:, None]


@reads_in_place
def _gram_times(block: Block, shift: Array | None, M: Array, offset: Array) -> tuple[Array, Array]:
    return backend.gram_times(block.X, shift, M, offset, block.weights)


@reads_in_place
def _transposed_times(block: Block, shift: Array | None, U: Array) -> tuple[Array, Array]:
    rows = _rooted(U[block.start : block.start + block.X.shape[0], :], block.weights)
    xp = namespace(rows)
    return xp.sum(rows, axis=0, dtype=xp.float64), backend.transposed_times(block.X, shift, rows)


def _times(block: Block, shift: Array | None, M: Array, offset: Array) -> list[Array]:
    return [_rooted(backend.times(block.X, shift, M, offset), block.weights)]


def _project(block: Block, shift: Array | None, M: Array, offset: Array, job: Job) -> Moments:
    return job(block._replace(X=backend.times(block.X, shift, M, offset)))
