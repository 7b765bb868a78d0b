"""The moments of a block of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _backend as backend
from .._backend import Array, Matrix, NotFinite, Sparse, all_finite, beside, namespace, to_host
from .block import Block, reads_in_place
from .centre import Centre, guess_shift, sample_rows, size_of
from .moments import EPS32, EPS64, ROUNDING, Factor, Moments, Summary, shortened, square

_TILE_VALUES = 2**22
_WELL_CONDITIONED = 1e-8  # the least eigenvalue of a correlation matrix that is still good to six digits
_FLOAT32_FLOOR, _FLOAT64_FLOOR = 1e-28, 1e-290  # mean squares below these are near underflow


def _nothing(block: Block) -> None:
    """Rows of no weight have no summary, but bad values among them are still refused."""
    if not all_finite(backend.values_of(block.X)):
        raise NotFinite


def _moments(block: Block, products: Callable[..., backend.Gram], single: bool) -> Moments | None:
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
    sums, scatter, _ = products(X, shift, weights, dtype)
    squares = scatter if scatter.ndim == 1 else xp.linalg.diagonal(scatter)
    if not all_finite(squares) or _underflowed(squares / weight, sums, sample, single):
        if single:
            return _moments(block, products, single=False)
        raise NotFinite
    # On a GPU, sparse sums run down whole columns, so their rounding grows with the rows.
    drift = rows / 8 if sparse and backend.place_of(X).on_gpu else 0
    noise = squares * ((ROUNDING + drift) * (EPS32 if single else EPS64))
    scatter -= square(sums / weight**0.5, scatter.ndim)
    shift = xp.zeros_like(sums) if shift is None else xp.astype(shift, xp.float64)
    return Moments(Centre(rows, weight, shift, sums / weight), scatter, noise)


def _underflowed(squares: Array, sums: Array, sample: Matrix, single: bool) -> bool:
    """Whether a column that is not constant has squares too small to tell. In float64, only if they all have."""
    xp = namespace(squares)
    tiny = squares < (_FLOAT32_FLOOR if single else _FLOAT64_FLOOR)
    if not bool(xp.any(tiny) if single else xp.all(tiny)):
        return False
    varies = (sums != 0) | (squares != 0)
    return bool(
        xp.any(tiny & (varies if isinstance(sample, Sparse) else varies | xp.any(sample != sample[0, :], axis=0)))
    )


@reads_in_place
def scatter_of(block: Block, single: bool = False) -> Moments | None:
    """With `single`, multiply in float32 if the values' range allows; the noise records it."""
    return _moments(block, backend.gram, single)


@reads_in_place
def spread_of(block: Block, single: bool = False) -> Moments | None:
    return _moments(block, backend.column_squares, single)


def _centred(block: Block, centre: Centre) -> Array:
    xp = namespace(centre.shift)
    return (backend.to_dense(block.X, xp.float64) - centre.shift) - centre.offset


@reads_in_place
def factor_of(block: Block) -> Factor | None:
    spread = spread_of(block)
    if spread is None:
        return None
    xp, (n, width) = namespace(spread.noise), block.X.shape
    X, step, roots = backend.by_row(block.X), max(4 * width, _TILE_VALUES // width), []
    for start in range(0, n, step):
        stop = min(start + step, n)
        rows = _centred(Block(backend.slice_rows(X, start, stop)), spread.centre)
        if block.weights is not None:
            rows *= xp.sqrt(block.weights[start:stop])[:, None]
        roots = [shortened(backend.stack_rows([*roots, rows]))]
    return Factor(spread.centre, roots[0], xp.zeros_like(spread.noise))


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


@reads_in_place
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
