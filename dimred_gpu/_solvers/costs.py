"""What each solver would cost. Pure arithmetic: only the order of the estimates matters."""

from __future__ import annotations

from typing import NamedTuple

from .._backend import Tuning, rough_rounding, tuning_of
from .._backend.tuning import CPU
from .._data.source import Source
from .eigen import suits_float32, suits_lanczos
from .krylov import capacity, eigh_seconds
from .request import Request

_USUAL_INT16_ROUNDING = 2e-4  # above this, it resolves few spectra
_FEW_PAIRS = 2**25  # of stored values; so few are multiplied without a compiled kernel


class Problem(NamedTuple):
    rows: int
    width: int
    stored: int
    sparse: bool
    single: bool
    k: int | None
    """None when the whole spectrum is needed."""
    tuning: Tuning
    is_share: bool = False
    """If so, k is only Lanczos' guess, and the other solvers find every variance."""
    has_int16: bool = False
    """Whether the covariance matrix is likely to be made in 16 bits."""

    @classmethod
    def of(cls, source: Source, request: Request, k: int | None) -> Problem:
        single, tuning = request.accuracy.allows_float32, tuning_of(source.place)
        rows, width, sparse = source.rows, source.width, source.sparse
        is_suited = single and source.in_memory and not sparse and 4 * (k or width) <= width
        has_int16 = is_suited and (rough_rounding(source.place, rows or 0, width) or 1) < _USUAL_INT16_ROUNDING
        return cls(rows, width, source.stored, sparse, single, k, tuning, request.is_share, has_int16)

    def multiply_seconds(self, multiply_adds: float, single: bool) -> float:
        return multiply_adds / self.tuning.multiply_adds / (self.tuning.float32_gain if single else 1)


class Cost(NamedTuple):
    seconds: float
    memory: float


def block_width(problem: Problem, k: int) -> int:
    """Wide blocks take fewer passes but more vectors in all, which pays only where a pass is bound by memory."""
    return max(problem.tuning.block_width, 16 if k > 8 and not problem.sparse else 8)


def _expected_steps(k: int, width: int, sparse: bool, single: bool) -> float:
    """Lanczos steps on typical data; words have flatter spectra than measurements."""
    return (7 + 3.6 * k / width if sparse else 5.5 + 2.6 * k / width) * (1 if single else 1.45)


def lanczos_steps(problem: Problem, k: int) -> tuple[float, float]:
    """How many to expect, and the seconds for each."""
    tuning, side, width = problem.tuning, min(problem.rows, problem.width), block_width(problem, k)
    steps = _expected_steps(k, width, problem.sparse, problem.single)
    if problem.sparse:
        products = problem.stored * 2 * width / tuning.sparse_products / (1 + problem.single)
    else:
        reads = problem.stored * 0.4 / tuning.values_read / (1 + problem.single)
        products = reads + problem.multiply_seconds(problem.stored * 2 * width, problem.single)
        products *= 0.7 if problem.rows >= problem.width else 1.3  # tall data is read while it is multiplied
    vectors = side * (min(steps * width, capacity(side, k, width)) / 2 + 8 * width) / tuning.values_read
    return steps, products + vectors / (1 + problem.single) + tuning.step_seconds


def _eigh(size: int, problem: Problem) -> Cost:
    tuning, k = CPU if size <= problem.tuning.host_side else problem.tuning, None if problem.is_share else problem.k
    single = bool(k and problem.single and suits_float32(size, k))
    whole = eigh_seconds(size, tuning) / (1 + single)
    if k and suits_lanczos(size, k):
        steps = _expected_steps(k, 8, problem.sparse, single)
        each = size**2 / tuning.values_read / 2 / (1 + single) + tuning.step_seconds
        return Cost(min(whole, steps * each), 32 * size**2)
    return Cost(whole, float("inf") if size > tuning.largest_eigh else 48 * size**2)


def _products(count: int, size: int, problem: Problem, single: bool) -> float:
    """Seconds for the Gram matrix of `count` vectors of this size."""
    tuning = problem.tuning
    dense = problem.multiply_seconds(count * size**2 / 2, single) + count * size / tuning.values_read / 2 / (1 + single)
    if not problem.sparse:
        return dense
    pairs = problem.stored**2 / count * (1 if count == problem.rows else 6)  # a few words are in most of the rows
    each = 8 if pairs > _FEW_PAIRS else 96
    return min(dense + 2 * count * size / tuning.values_read, pairs * each / tuning.sparse_products)


def covariance(problem: Problem) -> Cost:
    n, d = problem[:2]
    solve = _eigh(d, problem)
    seconds = _products(n, d, problem, problem.single and not problem.sparse) / (1 + problem.has_int16)
    return Cost(seconds + 8 * d**2 / problem.tuning.values_read + solve.seconds, solve.memory)


def gram(problem: Problem) -> Cost:
    (n, d), tuning = problem[:2], problem.tuning
    k, solve = problem.k or min(n, d), _eigh(n, problem)
    components = problem.multiply_seconds(k * (problem.stored + 2 * k * d), single=False)
    passes = 4 * (problem.stored + n**2) / tuning.values_read + 2 * tuning.step_seconds
    seconds = _products(d, n, problem, single=False) + solve.seconds + components + passes
    return Cost(seconds, solve.memory + 24 * k * d + 24 * problem.stored * problem.sparse)


def lanczos(problem: Problem) -> Cost:
    n, d = problem[:2]
    k, side = problem.k or min(n, d), min(n, d)
    width = block_width(problem, k)
    vectors, (steps, each) = capacity(side, k, width), lanczos_steps(problem, k)
    checked = int(min(vectors, steps * width))
    checks = 2 * min(eigh_seconds(checked, CPU), eigh_seconds(checked, problem.tuning))
    itemsize = 4 if problem.single else 8
    basis, components = 1.6 * itemsize * vectors * side + 32 * vectors**2, (3 * itemsize + 4) * k * d
    return Cost((steps + 1) * each + checks, basis + components + 64 * d * width)


def most_column_bytes(k: int) -> int:
    """A bound on what Lanczos holds for each column, for advice on how many words to keep."""
    return 4000 + 80 * k


def full(problem: Problem) -> Cost:
    (n, d), tuning = problem[:2], problem.tuning
    side = min(n, d)
    # QR goes over the rows once for each narrow panel of columns, and the SVD takes several times as long as eigh.
    qr = problem.multiply_seconds(10 * n * d * side, single=False) + 4 * n * d / tuning.values_read
    svd = 4 * eigh_seconds(side, CPU if d <= tuning.host_side else tuning)
    return Cost(qr + side * tuning.column_seconds + svd, 64 * side * d)
