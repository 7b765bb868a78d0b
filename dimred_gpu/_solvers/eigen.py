"""The leading eigenpairs of a positive semi-definite matrix that has been built."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from .. import _backend as backend
from .._backend import HOST, Array, beside, move, namespace, own_threads, place_of, to_host
from .._backend.threads import share_out
from .._summaries.moments import EIGH_ERROR
from .krylov import Operator, Tolerance, largest_eigenpairs
from .request import Accuracy, Request, Tail

_SPARE = 8  # eigenpairs beyond those wanted, whose distance from them bounds their error
_LEAST_PARTIAL, _LEAST_FLOAT32 = 48, 320  # sides below which these routes save nothing
_MOST_ITERATED = 96  # vectors; inverse iteration makes close ones orthogonal one pair at a time
_NEGLIGIBLE = 1e-5  # of the largest eigenvalue; what is below may be null, which only its eigenvector can tell


class Eigenpairs(NamedTuple):
    values: np.ndarray
    """Largest first, on the host."""
    errors: np.ndarray
    vectors: Array
    """As rows, beside the matrix."""
    tail: Tail = Tail()


def suits_lanczos(size: int, k: int) -> bool:
    return 0 < k <= (size - 160) // 16


def suits_float32(size: int, k: int) -> bool:
    return size >= _LEAST_FLOAT32 and 3 * k <= size


def leading_eigenpairs(matrix: Array, request: Request, count_of: Callable[[np.ndarray], int]) -> Eigenpairs:
    """At least as many as are requested. `count_of` says how many that is, given all the eigenvalues."""
    size, k, place = matrix.shape[0], request.k, place_of(matrix)
    if place != HOST and size <= backend.tuning_of(place).host_side:
        pairs = leading_eigenpairs(to_host(matrix), request, count_of)
        return pairs._replace(vectors=move(pairs.vectors, place))
    found = None
    if k and request.accuracy.allows_float32 and suits_float32(size, k):
        found = _from_float32(matrix, k, request.accuracy, request.seed)
    if found is None and k and suits_lanczos(size, k):
        found = _by_lanczos(matrix, k, Tolerance(1e-9, EIGH_ERROR), request.seed)
    if found is not None:
        return found

    def count_needed(values: np.ndarray) -> int:
        count = count_of(values) + request.is_share  # one more, in case rounding moves the cut
        return count if count < size and values[count] > _NEGLIGIBLE * values[0] else size

    return _direct(matrix, count_needed, k or size) if k or request.is_share else all_eigenpairs(matrix)


def all_eigenpairs(matrix: Array) -> Eigenpairs:
    return _direct(matrix, len, matrix.shape[0])


def _direct(matrix: Array, count_of: Callable[[np.ndarray], int], expected: int) -> Eigenpairs:
    """Every eigenvalue, and as many vectors as `count_of` asks for once it has seen them."""
    size = matrix.shape[0]
    if size < _LEAST_PARTIAL or place_of(matrix) != HOST:
        ascending, vectors = backend.eigh(matrix)
        values = to_host(ascending)[::-1].copy()
        count = count_of(values)
        vectors = vectors[:, ::-1][:, :count].T
    else:
        # The three steps of LAPACK's eigh, of which the last two are taken for the wanted vectors only.
        reduce, reflect = scipy.linalg.get_lapack_funcs(("sytrd", "ormqr"), (matrix,))
        reflectors, diagonal, below, factors, _ = reduce(matrix.T, lower=True, lwork=16 * size)
        values, vectors = _tridiagonal_eigenpairs(diagonal, below, count_of, expected)
        count = len(vectors)

        def transform_back(start: int, stop: int) -> None:
            part = vectors[start:stop, 1:].T
            room = 64 * (stop - start + 65) if part.size > 2048 else stop - start  # blocks do not repay a few vectors
            part[:] = reflect("L", "N", reflectors[1:, :-1], factors, part, lwork=room)[0]

        share_out(transform_back, count, count * size**2 / 2**22)
    return Eigenpairs(values[:count], np.full(count, EIGH_ERROR * values[0]), vectors, Tail(values[count:]))


def _tridiagonal_eigenpairs(
    diagonal: np.ndarray, below: np.ndarray, count_of: Callable[[np.ndarray], int], expected: int
) -> tuple[np.ndarray, np.ndarray]:
    """Inverse iteration finds a few vectors soonest, but is only sure of those whose values stand apart."""
    size, unit = len(diagonal), float(diagonal.max())
    if 6 * expected <= size + 24 and expected <= _MOST_ITERATED and unit > 0:
        scaled = diagonal.astype(float) / unit, below.astype(float) / unit
        ascending, failed = scipy.linalg.lapack.dsterf(*scaled)
        values = ascending[::-1] * unit
        count = count_of(values)
        if not failed and count < size and (values[:count] - values[1 : count + 1]).min() > 1e-9 * values[0]:
            one_block = np.ones(size, np.int32), np.full(size, size, np.int32)
            vectors, failed = scipy.linalg.lapack.dstein(*scaled, ascending[-count:], *one_block)
            if not failed:
                return values, vectors.T[::-1].astype(diagonal.dtype, order="C")
    ascending, vectors = scipy.linalg.eigh_tridiagonal(diagonal, below, check_finite=False)
    values = ascending[::-1].astype(float)
    return values, vectors.T[::-1][: count_of(values)].copy()


def _by_lanczos(matrix: Array, k: int, tolerance: Tolerance, seed: int) -> Eigenpairs | None:
    xp, size, place = namespace(matrix), matrix.shape[0], place_of(matrix)
    trace, tuning = float(xp.linalg.trace(matrix)), backend.tuning_of(place)
    if trace <= 0:
        return None
    width = max(tuning.block_width, 16 if size >= 1024 and k > 8 else 8)  # a small matrix stays in the cache
    dtype = np.float32 if matrix.dtype == xp.float32 else np.float64
    seconds = size**2 * width / tuning.multiply_adds
    operator = Operator(lambda Q: backend.times(matrix, None, Q / trace), size, dtype, place, seconds, width)
    found = largest_eigenpairs(operator, k, tolerance, size // width // 2, seed)
    if found is None:
        return None
    values = found.values * trace
    return Eigenpairs(values, np.full(k, EIGH_ERROR * values[0]), found.vectors.T, found.tail.times(trace))


def _from_float32(matrix: Array, k: int, accuracy: Accuracy, seed: int) -> Eigenpairs | None:
    """Find the leading subspace in float32, then the best pairs within it in float64. None if they fall short."""
    xp, size, count = namespace(matrix), matrix.shape[0], k + _SPARE
    trace = float(xp.linalg.trace(matrix))
    if trace <= 0:
        return None
    coarse, rough = xp.astype(matrix / trace, xp.float32), None
    if suits_lanczos(size, k):
        rough = _by_lanczos(coarse, count, Tolerance(accuracy.rtol / 5, 2 * accuracy.atol), seed)
    rough = rough or _direct(coarse, lambda _: count, count)
    with own_threads():  # NumPy and SciPy each have a BLAS, whose threads starve one another when they take turns
        V = xp.astype(rough.vectors, xp.float64)
        images = backend.times(V, None, matrix) / trace
        products = backend.times(images, None, V.T), backend.times(V, None, V.T)
        ascending, rotation = scipy.linalg.eigh(*to_host(products), check_finite=False)
        values, rotation = ascending[::-1], beside(np.ascontiguousarray(rotation[:, ::-1][:, :k].T), V)
        V, images = backend.times(rotation, None, V), backend.times(rotation, None, images)
    residuals = to_host(xp.linalg.vector_norm(images - beside(values[:k, None].copy(), V) * V, axis=1))
    # An eigenvalue errs by its residual squared, over its distance from the eigenvalues that were left out.
    errors = residuals**2 / np.maximum(values[:k] - values[-1], residuals + 1e-30) + EIGH_ERROR * values[0]
    is_close = (errors <= accuracy.allowance(values[:k]) / 3) & (
        residuals <= accuracy.residual_allowance(values[:k]) / 2
    )
    tail = Tail(np.concatenate([values[k:], rough.tail.variances]), rough.tail.level).times(trace)
    return Eigenpairs(values[:k] * trace, errors * trace, V, tail) if is_close.all() else None


def orthonormal_rows(rows: Array, count: int, seed: int) -> Array:
    """`count` orthonormal rows: the given, nearly orthogonal ones made so in order, then arbitrary others."""
    xp = namespace(rows)
    given, size = rows.shape
    if given:
        lower = np.linalg.cholesky(to_host(backend.gram(rows.T, None, None, xp.float64).products))
        rows = backend.times(rows.T, None, xp.astype(beside(np.linalg.inv(lower).T.copy(), rows), rows.dtype)).T
    if given == count:
        return rows
    others = xp.astype(beside(np.random.default_rng(seed).random((size, count - given)) - 0.5, rows), rows.dtype)
    for _ in range(2):
        others = xp.linalg.qr(others - rows.T @ (rows @ others) if given else others)[0]
    return xp.concat([rows, others.T])
