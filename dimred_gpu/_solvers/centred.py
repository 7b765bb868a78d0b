"""The centred, scaled and weighted data as a matrix that is multiplied but never built."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .. import _backend as backend
from .._backend import Array, Matrix, beside, move, namespace, place_of
from .._data.source import Job, Source
from .._summaries.block import Block, reads_in_place
from .._summaries.block_moments import scatter_of
from .._summaries.centre import shift_for
from .._summaries.moments import Moments
from .eigen import orthonormal_rows
from .request import Columns

_COPIED_VALUES = 2**23  # the most of dense data that is shifted once and for all
_PRODUCT_VALUES = 2**22  # of components made at once, since each thread adds up its own copy in float64
_LARGEST_IGNORED = 1e15  # a constant whose products may overflow in float32 has to be subtracted instead


class Centred:
    """A = √w (X - mean) / scale / √divisor, where the divisor makes the trace of AᵀA one.

    The mean is shift + offset. The shift comes off before a product, and the offset is allowed for after it.
    """

    def __init__(self, source: Source, columns: Columns, dtype: type[np.floating]) -> None:
        self.source, self.columns = source, columns
        centre, variances, scale = move((columns.centre, columns.variances, columns.scale), source.place)
        self.xp = xp = namespace(variances)
        self.dtype = xp.float32 if dtype == np.float32 else xp.float64
        self.unit = columns.total or 1.0
        """The variance that an eigenvalue of one stands for."""
        self.divisor = (centre.weight - 1) * self.unit
        self.factors = None if scale is None else 1 / scale
        """What the columns are multiplied by."""
        mean = centre.mean
        if source.sparse and bool(xp.any(constant := (variances == 0) & (mean != 0) & (abs(mean) < _LARGEST_IGNORED))):
            # Shifting means copying a sparse matrix. A constant column can simply be multiplied by zero.
            self.factors = xp.where(constant, 0.0, 1.0 if scale is None else self.factors)
            mean = xp.where(constant, 0.0, mean)
        self.shift = shift_for(mean, variances, source.sparse, self.dtype)
        self.offset = (
            centre.mean if self.shift is None else (centre.shift - xp.astype(self.shift, xp.float64)) + centre.offset
        )

    def _cast(self, array: Array) -> Array:
        return self.xp.astype(array, self.dtype, copy=False)

    def _scaled(self, M: Array) -> Array:
        return M if self.factors is None else M * self.xp.astype(self.factors, M.dtype, copy=False)[:, None]

    def _operands(self, Q: Array) -> tuple[Array, Array]:
        """M and an offset such that (X - shift) M - offset is the centred, scaled X times Q."""
        M = self._cast(self._scaled(Q))
        return M, self._cast(backend.transposed_times(M, None, self._cast(self.offset)[:, None])[:, 0])

    def _less_offset(self, sums: Array, product: Array) -> Array:
        product -= self.offset[:, None] * sums
        return self._scaled(product)

    def _shifted_whole(self) -> tuple[Matrix, Array | None] | None:
        """X - shift and the weights, if they are at hand and a copy is affordable."""
        source = self.source
        is_large_copy = not source.sparse and source.stored > _COPIED_VALUES and self.shift is not None
        if not source.in_memory or source.settings.max_memory or is_large_copy:
            return None
        X, weights = source.gathered()
        if place_of(X) != source.place:
            return None
        return X if self.shift is None else backend.less_shift(X, self.shift, self.dtype), move(weights, source.place)

    def covariance_operator(self) -> Callable[[Array], Array]:
        """Q ↦ AᵀA Q."""
        whole = self._shifted_whole() if self.source.sparse and self.shift is not None else None

        def product(Q: Array) -> Array:
            if whole is None:
                sums, rows = self.source.reduce(_gram_times, self.shift, *self._operands(Q))
            else:
                sums, rows = backend.gram_times(whole[0], None, *self._operands(Q), whole[1])
            return self._cast(self._less_offset(sums, rows) / self.divisor)

        return product

    def gram_operator(self) -> Callable[[Array], Array]:
        """U ↦ A Aᵀ U."""
        whole, xp = self._shifted_whole(), self.xp
        if whole is None:
            return self._gram_times_in_two_passes
        Z, (roots, shares) = whole[0], self.row_factors(whole[1])
        # Broadcasting over so few columns is slow, so the means go by matrix products, and equal roots as one number.
        ones, shares = xp.ones_like(shares)[:, None], shares[:, None]
        roots = self.divisor**-0.5 if whole[1] is None else roots[:, None]
        squares = None if self.factors is None else self.factors**2
        # With the transpose, both products share a pass and only short vectors are made.
        transposes = not self.source.sparse or backend.tuning_of(self.source.place).transposes_sparse
        Z = backend.by_row(Z.T) if transposes else backend.by_row(Z)

        def product(U: Array) -> Array:
            M = xp.astype(U, xp.float64, copy=False) * roots
            M = self._cast(M - shares @ (ones.T @ M))
            if transposes:
                rows = backend.gram_times(Z, None, M, xp.zeros_like(M[0, :]), squares)[1]
            else:
                long = backend.transposed_times(Z, None, M)
                rows = backend.times(Z, None, self._cast(long if squares is None else long * squares[:, None]))
            rows = xp.astype(rows, xp.float64, copy=False)
            return self._cast((rows - ones @ (shares.T @ rows)) * roots)

        return product

    def _gram_times_in_two_passes(self, U: Array) -> Array:
        parts = self.source.reduce(_times, self.shift, *self._operands(self._transposed_times(U)))
        return backend.stack_rows(parts) / self.divisor**0.5

    def row_factors(self, weights: Array | None) -> tuple[Array, Array]:
        """Roots and shares with A = roots (I - 1 sharesᵀ) Z / scale, whatever shift Z has had."""
        weights = move(np.ones(self.source.rows) if weights is None else weights, self.source.place)
        is_centred = self.columns.mean_left_in is None
        return self.xp.sqrt(weights / self.divisor), weights * (is_centred / self.columns.centre.weight)

    def _transposed_times(self, U: Array) -> Array:
        """Aᵀ U, in float64."""
        return self._less_offset(*self.source.reduce(_transposed_times, self.shift, self._cast(U / self.divisor**0.5)))

    def components_from_rows(self, values: np.ndarray, errors: np.ndarray, vectors: Array, seed: int) -> Array:
        """Components from eigenvectors of A Aᵀ, as columns. Null ones map to nothing, so any others stand in."""
        xp, found = self.xp, min(int(np.argmin(np.append(values > 2 * errors, False))), self.columns.rank)
        if found == 0:
            nothing = xp.zeros((0, self.source.width), device=vectors.device, dtype=xp.float64)
            return orthonormal_rows(nothing, len(values), seed)
        normalised = vectors[:, :found] / xp.astype(beside(np.sqrt(values[:found]), vectors), vectors.dtype)
        step = max(16, _PRODUCT_VALUES // self.source.width)
        parts = (self._transposed_times(normalised[:, j : min(j + step, found)]) for j in range(0, found, step))
        rows = backend.stack_rows([xp.astype(part, vectors.dtype, copy=False).T for part in parts])
        # Rounding bends a component towards a larger one by about error / variance; usually that is nothing.
        is_orthonormal = (errors[:found] / values[:found]).max() < (1e-5 if vectors.dtype == xp.float32 else 1e-12)
        return rows if is_orthonormal and found == len(values) else orthonormal_rows(rows, len(values), seed)

    def projected_moments(self, components: Array, job: Job = scatter_of) -> Moments:
        """The moments of the data's coordinates along the components, beside them."""
        M, offset = self._operands(move(components, self.source.place).T)
        return beside(self.source.reduce(_project, self.shift, M, offset, job), components)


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
