"""Second moments about the mean: the scatter matrix, its diagonal, or a triangular root of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import Array, NotFinite, Sparse, all_finite, beside, namespace
from .._errors import DataError
from .block import Block, merge
from .centre import Centre, guess_shift, sample_rows, size_of

EPS64 = 2.0**-52
EPS32 = 2.0**-23
_ROUNDING = 16  # the error of a sum of squares, in units of epsilon, at its worst on repeated values
_FLOAT32_FLOOR = 1e-28  # mean squares below this are near underflow


class Moments(NamedTuple):
    centre: Centre
    scatter: Array
    """Σ w (x - mean)(x - mean)ᵀ, or only its diagonal."""
    noise: Array
    """How far rounding may have moved each entry of the diagonal."""

    @property
    def variances(self) -> Array:
        xp = namespace(self.scatter)
        squares = self.scatter if self.scatter.ndim == 1 else xp.linalg.diagonal(self.scatter)
        return xp.where(squares > 0, squares, xp.zeros_like(squares)) / (self.centre.weight - 1)

    def as_moments(self) -> Moments:
        return self

    def merge(self, other: Moments | Factor) -> Moments:
        other = other.as_moments()
        if other.scatter.shape != self.scatter.shape:
            raise DataError("The batches differ in their number of columns or targets. Give them all the same.")
        centre, gap = self.centre.combine(other.centre)
        scatter = _square(gap, self.scatter.ndim)
        scatter += self.scatter
        scatter += other.scatter
        return Moments(centre, scatter, self.noise + other.noise + _ROUNDING * EPS64 * gap * gap)

    def columns(self, stop: int) -> Moments:
        """The moments of the first columns."""
        centre = self.centre._replace(shift=self.centre.shift[:stop], offset=self.centre.offset[:stop])
        return Moments(centre, self.scatter[:stop, :stop], self.noise[:stop])

    def spread(self, positions: np.ndarray, width: int) -> Moments:
        """On the host: the same data as the given columns of wider data that is otherwise zero."""
        vectors, scatter = np.zeros((3, width)), np.zeros((width, width))
        vectors[:, positions] = self.centre.shift, self.centre.offset, self.noise
        scatter[np.ix_(positions, positions)] = self.scatter
        return Moments(self.centre._replace(shift=vectors[0], offset=vectors[1]), scatter, vectors[2])


class Factor(NamedTuple):
    centre: Centre
    root: Array
    """R with RᵀR the scatter matrix. Never squaring the data keeps twice the digits."""

    @property
    def variances(self) -> Array:
        return namespace(self.root).sum(self.root * self.root, axis=0) / (self.centre.weight - 1)

    def as_moments(self) -> Moments:
        scatter = self.root.T @ self.root
        return Moments(self.centre, scatter, _ROUNDING * EPS64 * namespace(scatter).linalg.diagonal(scatter))

    def merge(self, other: Moments | Factor) -> Moments | Factor:
        if isinstance(other, Moments):
            return self.as_moments().merge(other)
        centre, gap = self.centre.combine(other.centre)
        return Factor(centre, _shortened(backend.stack_rows([self.root, other.root, gap[None, :]])))


class Folds(NamedTuple):
    """The moments of every nth row. Counting the rows lets blocks be summarised before they are numbered."""

    rows: int
    moments: tuple[Moments | None, ...]

    def merge(self, other: Folds) -> Folds:
        turn = -self.rows % len(self.moments)
        return Folds(self.rows + other.rows, merge(self.moments, other.moments[turn:] + other.moments[:turn]))


def _square(vector: Array, ndim: int) -> Array:
    return vector * vector if ndim == 1 else vector[:, None] * vector


def _shortened(root: Array) -> Array:
    return backend.triangular_factor(root) if root.shape[0] > root.shape[1] else root


def _nothing(block: Block) -> None:
    """Rows of no weight have no summary, but bad values among them are still refused."""
    if not all_finite(backend.values_of(block.X)):
        raise NotFinite


def _moments(block: Block, products: Callable[..., tuple[Array, Array]], single: bool) -> Moments | None:
    X, weights = block.X, block.weights
    rows, weight = size_of(X, weights)
    if rows == 0:
        _nothing(block)
        return None
    xp = namespace(backend.values_of(X))
    sparse = isinstance(X, Sparse)
    single = single and not sparse
    dtype = xp.float32 if single else xp.float64
    sample = sample_rows(X, weights)
    shift = guess_shift(sample, dtype)
    sums, scatter = products(X, shift, weights, dtype)
    squares = scatter if scatter.ndim == 1 else xp.linalg.diagonal(scatter)
    if single and (not all_finite(squares) or _underflowed(squares, sums, sample, weight)):
        return _moments(block, products, single=False)
    if not all_finite(squares):
        raise NotFinite
    # Sparse sums run down whole columns, not tiles, so their rounding grows with the rows.
    noise = squares * ((_ROUNDING + sparse * rows**0.5) * (EPS32 if single else EPS64))
    scatter -= _square(sums / weight**0.5, scatter.ndim)
    shift = xp.zeros_like(sums) if shift is None else xp.astype(shift, xp.float64)
    return Moments(Centre(rows, weight, shift, sums / weight), scatter, noise)


def _underflowed(squares: Array, sums: Array, sample: Array, weight: float) -> bool:
    xp = namespace(squares)
    tiny = squares < _FLOAT32_FLOOR * weight
    if not bool(xp.any(tiny)):
        return False
    return bool(xp.any(tiny & ((sums != 0) | (squares != 0) | xp.any(sample != sample[0, :], axis=0))))


def scatter_of(block: Block, single: bool = False) -> Moments | None:
    """With `single`, multiply in float32 if the values' range allows; the noise records it."""
    return _moments(block, backend.gram, single)


def spread_of(block: Block, single: bool = False) -> Moments | None:
    return _moments(block, backend.column_squares, single)


def _centred(block: Block, centre: Centre) -> Array:
    xp = namespace(centre.shift)
    return (backend.to_dense(block.X, xp.float64) - centre.shift) - centre.offset


def factor_of(block: Block) -> Factor | None:
    spread = spread_of(block)
    if spread is None:
        return None
    rows = _centred(block, spread.centre)
    if block.weights is not None:
        rows *= namespace(rows).sqrt(block.weights)[:, None]
    return Factor(spread.centre, _shortened(rows))


def joint_scatter_of(block: Block) -> Moments | None:
    """The moments of [X, y], without copying X to put y beside it."""
    left = scatter_of(block)
    if left is None:
        return None
    xp = namespace(left.scatter)
    y: Any = beside(block.y, block.X)
    targets = block._replace(X=xp.reshape(y, (y.shape[0], -1)))
    right: Any = scatter_of(targets)
    U = _centred(targets, right.centre)
    if block.weights is not None:
        U *= block.weights[:, None]
    shift = left.centre.shift if bool(xp.any(left.centre.shift != 0)) else None
    cross = backend.transposed_times(block.X, shift, U) - left.centre.offset[:, None] * xp.sum(U, axis=0)
    scatter = xp.concat([xp.concat([left.scatter, cross], axis=1), xp.concat([cross.T, right.scatter], axis=1)])
    centre = left.centre._replace(
        shift=xp.concat([left.centre.shift, right.centre.shift]),
        offset=xp.concat([left.centre.offset, right.centre.offset]),
    )
    return Moments(centre, scatter, xp.concat([left.noise, right.noise]))
