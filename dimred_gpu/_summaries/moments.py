"""Second moments about the mean: the scatter matrix, its diagonal, or a triangular root of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _backend as backend
from .._backend import Array, Matrix, NotFinite, Sparse, all_finite, beside, namespace, to_host
from .block import Block, merge
from .centre import Centre, guess_shift, sample_rows, size_of, spread_columns

EPS64 = 2.0**-52
EPS32 = 2.0**-23
EIGH_ERROR = 8 * EPS64  # relative to the largest eigenvalue
_WELL_CONDITIONED = 1e-8  # the least eigenvalue of a correlation matrix that is still good to six digits
_ROUNDING = 16  # the error of a sum of squares, in units of epsilon, at its worst on repeated values
_FLOAT32_FLOOR, _FLOAT64_FLOOR = 1e-28, 1e-290  # mean squares below these are near underflow


class Moments(NamedTuple):
    centre: Centre
    scatter: Array
    """Σ w (x - mean)(x - mean)ᵀ, or only its diagonal."""
    noise: Array
    """How far rounding may have moved each entry of the diagonal."""

    @property
    def squares(self) -> Array:
        xp = namespace(self.scatter)
        squares = self.scatter if self.scatter.ndim == 1 else xp.linalg.diagonal(self.scatter)
        return xp.where(squares > 0, squares, xp.zeros_like(squares))

    def as_moments(self) -> Moments:
        return self

    def as_factor(self) -> Factor:
        """By way of the correlation matrix, so that columns in small units keep their digits."""
        xp = namespace(self.scatter)
        lengths = xp.sqrt(self.squares)
        safe = xp.where(lengths > 0, lengths, xp.ones_like(lengths))
        values, vectors = backend.eigh(self.scatter / safe[:, None] / safe)
        errors = (self.noise / (safe * safe)) @ (vectors * vectors) + EIGH_ERROR * values[-1]
        values = xp.where(values > 2 * errors, values, xp.zeros_like(values))
        return Factor(self.centre, xp.sqrt(values)[:, None] * vectors.T * lengths, self.noise)

    def merge(self, other: Summary) -> Summary:
        if isinstance(other, Factor):
            return other.merge(self)
        centre, gap = self.centre.combine(other.centre)
        scatter = _square(gap, self.scatter.ndim)
        scatter += self.scatter
        scatter += other.scatter
        return Moments(centre, scatter, self.noise + other.noise + _ROUNDING * EPS64 * gap * gap)

    def columns(self, stop: int) -> Moments:
        """Of the first columns only."""
        return Moments(self.centre.columns(stop), self.scatter[:stop, :stop], self.noise[:stop])

    def scatter_along(self, axes: Array) -> Array:
        """The scatter matrix once the leading columns are replaced by their coordinates along the axes."""
        return _along(_along(self.scatter, axes).T, axes)

    def spread(self, positions: np.ndarray, width: int) -> Moments:
        """On the host: the same data as the given columns of wider data that is otherwise zero."""
        scatter = spread_columns(spread_columns(self.scatter, positions, width).T, positions, width)
        return Moments(self.centre.spread(positions, width), scatter, spread_columns(self.noise, positions, width))


class Factor(NamedTuple):
    """The same as `Moments`, with twice the digits, since the data is never squared."""

    centre: Centre
    root: Array
    """R with RᵀR the scatter matrix."""
    noise: Array
    """Inherited from any scatter matrices that were merged in."""

    @property
    def squares(self) -> Array:
        return namespace(self.root).sum(self.root * self.root, axis=0)

    def as_moments(self) -> Moments:
        return Moments(self.centre, self.root.T @ self.root, self.noise + _ROUNDING * EPS64 * self.squares)

    def as_factor(self) -> Factor:
        return self

    def merge(self, other: Summary) -> Factor:
        centre, gap = self.centre.combine(other.centre)
        root = backend.stack_rows([self.root, other.as_factor().root, gap[None, :]])
        return Factor(centre, _shortened(root), self.noise + other.noise)

    def columns(self, stop: int) -> Factor:
        return Factor(self.centre.columns(stop), self.root[:, :stop], self.noise[:stop])

    def scatter_along(self, axes: Array) -> Array:
        root = _along(self.root, axes)
        return root.T @ root

    def spread(self, positions: np.ndarray, width: int) -> Factor:
        root, noise = (spread_columns(array, positions, width) for array in (self.root, self.noise))
        return Factor(self.centre.spread(positions, width), root, noise)


Summary: TypeAlias = Moments | Factor


def variances_of(summary: Summary) -> Array:
    return summary.squares / (summary.centre.weight - 1)


def _along(matrix: Array, axes: Array) -> Array:
    width = axes.shape[0]
    return namespace(matrix).concat([matrix[:, :width] @ axes, matrix[:, width:]], axis=1)


class Folds(NamedTuple):
    """The moments of every nth row. Counting the rows lets blocks be summarised before they are numbered."""

    rows: int
    moments: tuple[Summary | None, ...]

    def merge(self, other: Folds) -> Folds:
        turn = -self.rows % len(self.moments)
        return Folds(self.rows + other.rows, merge(self.moments, other.moments[turn:] + other.moments[:turn]))


def _square(vector: Array, ndim: int) -> Array:
    return vector * vector if ndim == 1 else vector[:, None] * vector


def _shortened(root: Array) -> Array:
    """Letting it grow to twice its width first keeps the cost of adding a row quadratic."""
    return backend.triangular_factor(root) if root.shape[0] > 2 * root.shape[1] else root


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
    if not all_finite(squares) or _underflowed(
        squares, sums, sample, weight * (_FLOAT32_FLOOR if single else _FLOAT64_FLOOR)
    ):
        if single:
            return _moments(block, products, single=False)
        raise NotFinite
    # On a GPU, sparse sums run down whole columns, so their rounding grows with the rows.
    drift = rows / 8 if sparse and backend.place_of(X).on_gpu else 0
    noise = squares * ((_ROUNDING + drift) * (EPS32 if single else EPS64))
    scatter -= _square(sums / weight**0.5, scatter.ndim)
    shift = xp.zeros_like(sums) if shift is None else xp.astype(shift, xp.float64)
    return Moments(Centre(rows, weight, shift, sums / weight), scatter, noise)


def _underflowed(squares: Array, sums: Array, sample: Matrix, floor: float) -> bool:
    """Whether a column that is not constant has squares too small to tell. In float64, only if they all have."""
    xp = namespace(squares)
    tiny = squares < floor
    if not bool(xp.any(tiny) if floor > 1e-100 else xp.all(tiny)):
        return False
    varies = (sums != 0) | (squares != 0)
    return bool(
        xp.any(tiny & (varies if isinstance(sample, Sparse) else varies | xp.any(sample != sample[0, :], axis=0)))
    )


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
    return Factor(spread.centre, _shortened(rows), namespace(rows).zeros_like(spread.noise))


def _loses_variances(block: Block, moments: Moments | None, k: int) -> bool:
    """Whether one of the k largest may be lost in the scatter matrix: not if k long columns are far from collinear."""
    if moments is None or isinstance(block.X, Sparse):  # a root would make sparse rows dense
        return False
    xp, squares = namespace(moments.scatter), to_host(moments.squares)[: block.X.shape[1]]
    longest = np.argsort(-squares)[: min(k, np.count_nonzero(squares))]
    if len(longest) >= moments.centre.rows:
        return True
    taken, lengths = beside(longest, block.X), np.sqrt(squares[longest])
    correlation = to_host(xp.take(xp.take(moments.scatter, taken, axis=0), taken, axis=1)) / lengths / lengths[:, None]
    try:
        np.linalg.cholesky(correlation - _WELL_CONDITIONED * np.eye(len(longest)))
    except np.linalg.LinAlgError:
        return True
    return False


def summary_of(block: Block, k: int) -> Summary | None:
    """For rows that will not be seen again: the scatter matrix, or a root if k variances need its digits."""
    moments = scatter_of(block)
    return factor_of(block) if _loses_variances(block, moments, k) else moments


def joint_summary_of(block: Block) -> Summary | None:
    """The same for [X, y], with all of X's variances."""
    moments = joint_scatter_of(block)
    if not _loses_variances(block, moments, block.X.shape[1]):
        return moments
    xp, y = namespace(block.X), beside(block.y, block.X)
    return factor_of(
        block._replace(X=xp.concat([xp.astype(block.X, xp.float64), xp.reshape(y, (block.X.shape[0], -1))], axis=1))
    )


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
