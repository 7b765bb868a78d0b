"""The moments of a block of rows.

A summary of few columns is on the host, where small matrices are finished sooner. Any other is where its block is.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.linalg

from .. import _backend as backend
from .._backend import HOST, Array, DType, Gram, Matrix, NotFinite, Place, Sparse, beside, move, namespace, to_host
from .block import Block, reads_in_place
from .centre import Centre, guess_shift, median_shift, sample_rows, size_of
from .moments import LEAST_VARIANCE, UNDERFLOW, Factor, Moments, SecondMoments, diagonal_of, shortened, square

Products = Callable[[Matrix, "Array | None", "Array | None", DType], Gram]

_TILE_VALUES = 2**22
_FEW_VALUES = 2**17
_LEAST_FLOAT32_VARIANCE = 1e-28
_MOST_SQUARES = 1e300  # for one block, so that merging any number of them cannot overflow
_MOST_CANCELLED = 100  # times what is left of a column's squares once its mean is taken out
_FLOAT64_DIGITS = 1e-8  # the least eigenvalue of a correlation matrix that is still good to six digits
_FLOAT32_ERROR = 5e-5  # half of what is promised
_RIDGE, _DECORRELATED_NOISE = 1e-3, 2e-8  # the noise is the ridge times float32's rounding, with a margin


def _place_for_summary(X: Matrix) -> Place:
    place = backend.place_of(X)
    return HOST if place is HOST or X.shape[1] <= backend.tuning_of(place).host_side else place


def _moments(block: Block, products: Products, single: bool) -> Moments | None:
    X, weights = block.X, block.weights
    rows, weight = size_of(X, weights)
    if rows == 0:  # rows of no weight have no summary, but bad values among them are still refused
        if not backend.all_finite(backend.values_of(X)):
            raise NotFinite
        return None
    place, single = _place_for_summary(X), single and not isinstance(X, Sparse)
    is_small = weights is None and not single and X.shape[0] * X.shape[1] <= _FEW_VALUES and backend.place_of(X) is HOST
    X = backend.to_dense(X, np.float64) if is_small and isinstance(X, Sparse) else X
    sample = X if is_small else move(sample_rows(X, weights), place)
    xp, block_xp = namespace(backend.values_of(sample)), namespace(backend.values_of(X))
    dtype, block_dtype = (xp.float32, block_xp.float32) if single else (xp.float64, block_xp.float64)
    shift = median_shift(X) if is_small else guess_shift(sample, dtype)
    for is_retry in (False, True):
        sums, scatter, rounding = move(products(X, beside(shift, X), weights, block_dtype), place)
        squares = diagonal_of(scatter)
        wide_shift = xp.zeros_like(sums) if shift is None else xp.astype(shift, xp.float64, copy=False)
        centre = Centre(rows, weight, wide_shift, sums / weight)
        cancelled = sums * centre.offset > (1 - 1 / _MOST_CANCELLED) * squares
        if is_retry or not xp.count_nonzero(cancelled):
            break
        # The sample misled, as when one row has nearly all of the weight. Now the mean is known.
        shift = xp.astype(xp.where(cancelled, centre.mean, wide_shift), dtype)

    too_large = not float(xp.sum(squares) + weight * (wide_shift @ wide_shift)) < _MOST_SQUARES
    small = squares < weight * (_LEAST_FLOAT32_VARIANCE if single else LEAST_VARIANCE)
    noise = squares * rounding
    too_small = False
    if xp.count_nonzero(small):
        varies = (sums != 0) | (squares != 0)
        underflowed = small & (
            varies if isinstance(sample, Sparse) else varies | xp.any(sample != sample[0, :], axis=0)
        )
        too_small = bool(xp.any(underflowed)) and (single or bool(xp.all(small)))
        noise += UNDERFLOW * xp.astype(underflowed, xp.float64)
    if too_large or too_small:
        if single:
            return _moments(block, products, single=False)
        raise NotFinite
    scatter -= square(sums / weight**0.5, scatter.ndim)
    return Moments(centre, scatter, noise)


@reads_in_place
def scatter_of(block: Block, single: bool = False) -> Moments | None:
    """With `single`, multiply in float32 if the values' range allows. The noise records what ran."""
    return _moments(block, backend.gram, single)


def rough_scatter_of(block: Block) -> Moments | None:
    """As `scatter_of` in float32, but in 16 bits where that is faster."""
    return _moments(block, backend.rough_gram, single=True)


@reads_in_place
def spread_of(block: Block, single: bool = False) -> Moments | None:
    """As `scatter_of`, with only the diagonal."""
    return _moments(block, backend.column_squares, single)


def _centred(X: Matrix, centre: Centre) -> Array:
    shift, offset = beside((centre.shift, centre.offset), X)
    rows = backend.to_dense(X, namespace(shift).float64) - shift
    rows -= offset
    return rows


@reads_in_place
def factor_of(block: Block) -> Factor | None:
    spread = spread_of(block)
    if spread is None:
        return None
    X, (n, width) = backend.by_row(block.X), block.X.shape
    step = max(4 * width, _TILE_VALUES // width)
    roots: list[Array] = []
    for start in range(0, n, step):
        stop = min(start + step, n)
        rows = _centred(backend.slice_rows(X, start, stop), spread.centre)
        if block.weights is not None:
            rows *= namespace(rows).sqrt(block.weights[start:stop])[:, None]
        roots = [shortened(backend.stack_rows([*roots, rows]))]
    xp = namespace(spread.noise)
    noise = xp.where(
        spread.scatter < LEAST_VARIANCE * spread.centre.weight, spread.noise, 0.0
    )  # only underflow carries over
    return Factor(spread.centre, beside(roots[0], noise), noise)


def _is_above(moments: Moments, columns: np.ndarray, floors: np.ndarray) -> bool:
    """Whether these columns' scatter matrix exceeds a diagonal one. If so, so do that many eigenvalues of the whole."""
    xp, taken = namespace(moments.scatter), beside(columns, moments.scatter)
    part = to_host(xp.take(xp.take(moments.scatter, taken, axis=0), taken, axis=1))
    lengths = np.sqrt(np.diagonal(part))
    try:
        np.linalg.cholesky((part - np.diag(floors)) / lengths / lengths[:, None])
    except np.linalg.LinAlgError:
        return False
    return True


def _resolves(moments: Moments, width: int, k: int) -> bool:
    """Whether the k largest variances of the first `width` columns are sure to stand clear of the rounding."""
    squares, noise = (array[:width] for array in to_host((moments.squares, moments.noise)))
    order = np.argsort(-squares)
    longest, others = np.split(order, [min(k, int(np.count_nonzero(squares)))])
    if len(longest) >= moments.centre.rows:
        return False
    if moments.is_coarse:
        return _is_above(moments, longest, np.maximum(noise[longest], noise[others].max(initial=0)) / _FLOAT32_ERROR)
    return _is_above(moments, longest, _FLOAT64_DIGITS * squares[longest])


def _checked_scatter_of(block: Block, k: int) -> Moments | None:
    """The scatter matrix in float32 where that resolves the block's k largest variances, and otherwise in float64."""
    moments = scatter_of(block, single=True)
    if moments is None or not moments.is_coarse or _resolves(moments, block.X.shape[1], k):
        return moments
    moments = _decorrelated_scatter_of(block, moments)
    return moments if moments is not None and _resolves(moments, block.X.shape[1], k) else scatter_of(block)


def _decorrelated_scatter_of(block: Block, rough: Moments) -> Moments | None:
    """Again in float32, with the columns made nearly uncorrelated first, so that small variances keep their digits."""
    scatter, squares, centre = to_host((rough.scatter, rough.squares, rough.centre))
    lengths = np.where(squares > 0, np.sqrt(squares), 1)
    try:
        lower = np.linalg.cholesky(scatter / lengths / lengths[:, None] + _RIDGE * np.eye(len(lengths)))
    except np.linalg.LinAlgError:
        return None
    deviations = lengths / centre.weight**0.5
    forward = scipy.linalg.solve_triangular(lower, np.diag(1 / deviations), lower=True).T
    shift, forward = beside((centre.shift.astype(np.float32), forward.astype(np.float32)), block.X)
    mixed = to_host(scatter_of(block._replace(X=backend.times(block.X, shift, forward)), single=True))
    if mixed is None:
        return None
    back = lower.T * deviations
    # Beyond this noise, each variance errs by float32's rounding of itself, which `_FLOAT32_ERROR` leaves room for.
    noise = _DECORRELATED_NOISE * squares
    moments = Moments(centre._replace(offset=mixed.centre.mean @ back), back.T @ mixed.scatter @ back, noise)
    return beside(moments, rough.noise)


def _scatter_for_one_look(block: Block, k: int) -> Moments | None:
    """Float64, which leaves every later choice open, unless the data is float32 and the device slow at float64."""
    values = backend.values_of(block.X)
    is_single = backend.portable.is_floating(values) and values.dtype != namespace(values).float64
    if is_single and not backend.tuning_of(backend.place_of(values)).has_fast_float64:
        return _checked_scatter_of(block, k)
    return scatter_of(block)


def _needs_factor(block: Block, moments: Moments | None, k: int) -> bool:
    if moments is None or isinstance(block.X, Sparse):  # a factor would make sparse rows dense
        return False
    return lacks_digits(moments, block.X.shape[1], k)


def lacks_digits(moments: Moments, width: int, k: int) -> bool:
    """Whether only a factor could hold the k largest variances of the first `width` columns."""
    return not moments.is_coarse and not _resolves(moments, width, k)


@reads_in_place
def summary_of(block: Block, k: int, k_is_known: bool = True) -> SecondMoments | None:
    """For rows that cannot be read again: the scatter matrix, or a factor if k variances need its digits.

    If k is only the least that may be wanted, float32 has to resolve every variance.
    """
    moments = _scatter_for_one_look(block, k if k_is_known else block.X.shape[1])
    return factor_of(block) if _needs_factor(block, moments, k) else moments


def joint_summary_of(block: Block) -> SecondMoments | None:
    """The same for [X, y], with all of X's variances."""
    width = block.X.shape[1]
    moments = _scatter_for_one_look(block, width)
    if not _needs_factor(block, moments, width):
        return _with_targets(moments, block)
    xp = namespace(block.X)
    factor = factor_of(block._replace(X=xp.concat([xp.astype(block.X, xp.float64), targets_of(block)], axis=1)))
    return move(factor, _place_for_summary(block.X))


def joint_moments_of(block: Block) -> Moments | None:
    """As `joint_summary_of`, but never a factor."""
    return _with_targets(_scatter_for_one_look(block, block.X.shape[1]), block)


def joint_scatter_of(block: Block) -> Moments | None:
    """The moments of [X, y], without copying X to put y beside it."""
    return _with_targets(scatter_of(block), block)


def targets_of(block: Block) -> Array:
    y: Array = beside(block.y, block.X)
    return namespace(y).reshape(y, (y.shape[0], -1))


def _with_targets(left: Moments | None, block: Block) -> Moments | None:
    Y = targets_of(block)
    if left is None or (right := scatter_of(block._replace(X=Y))) is None:
        return None
    U = _centred(Y, right.centre)
    if block.weights is not None:
        U *= block.weights[:, None]
    xp = namespace(left.scatter)
    shift = beside(left.centre.shift, U) if bool(xp.any(left.centre.shift != 0)) else None
    products = backend.transposed_times(block.X, shift, U), namespace(U).sum(U, axis=0)
    (cross, sums), right = beside((products, right), left.scatter)
    cross = cross - left.centre.offset[:, None] * sums
    scatter = xp.concat([xp.concat([left.scatter, cross], axis=1), xp.concat([cross.T, right.scatter], axis=1)])
    centre = left.centre._replace(
        shift=xp.concat([left.centre.shift, right.centre.shift]),
        offset=xp.concat([left.centre.offset, right.centre.offset]),
    )
    return Moments(centre, scatter, xp.concat([left.noise, right.noise]))
