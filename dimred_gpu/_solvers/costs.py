"""What each solver would cost. Pure arithmetic: only the order of the estimates matters."""

from __future__ import annotations

from typing import NamedTuple

from .covariance import suits_lanczos
from .lanczos import block_width, capacity

_GPU_EIGH_LIMIT = 24_000  # cuSOLVER fails not far beyond


class Problem(NamedTuple):
    rows: int
    width: int
    stored: int
    sparse: bool
    single: bool
    k: int | None
    """None when the whole spectrum is needed."""
    on_gpu: bool


class Cost(NamedTuple):
    seconds: float
    memory: float


class _Rates(NamedTuple):
    """A second's work in float64; float32 does twice as much."""

    multiply_adds: float
    values_read: float
    sparse_products: float
    eigh_cubes: float
    step_seconds: float


# Measured on two cores; and estimated from the data sheet of a data-centre card.
_CPU = _Rates(8e10, 1.3e9, 8e9, 1.3e10, 2e-4)
_GPU = _Rates(1e13, 1e11, 3e11, 4e11, 2e-3)


def _rates(problem: Problem) -> _Rates:
    return _GPU if problem.on_gpu else _CPU


def expected_steps(k: int, width: int, sparse: bool, single: bool) -> float:
    """Lanczos steps on typical data; words have flatter spectra than measurements."""
    return (9 + 3.6 * k / width if sparse else 5.5 + 2.6 * k / width) * (1 if single else 1.45)


def lanczos_steps(problem: Problem, k: int) -> tuple[float, float]:
    """How many to expect, and the seconds for each."""
    rates, side = _rates(problem), min(problem.rows, problem.width)
    width = block_width(k, problem.sparse, problem.on_gpu)
    steps = expected_steps(k, width, problem.sparse, problem.single)
    products = 2 * width / rates.sparse_products if problem.sparse else (0.4 + width / 26) / rates.values_read
    vectors = side * (min(steps * width, capacity(side, k, width)) / 2 + 8 * width) / rates.values_read
    return steps, (problem.stored * products + vectors) / (1 + problem.single) + rates.step_seconds


def _eigh(size: int, problem: Problem) -> Cost:
    rates = _rates(problem)
    whole = size**3 / rates.eigh_cubes + size**2 * 3e-8
    if problem.k and suits_lanczos(size, problem.k):
        steps = expected_steps(problem.k, 8, problem.sparse, single=False)
        return Cost(min(whole, steps * (size**2 / rates.values_read / 2 + rates.step_seconds)), 32 * size**2)
    return Cost(whole, float("inf") if problem.on_gpu and size > _GPU_EIGH_LIMIT else 48 * size**2)


def _products(count: int, size: int, problem: Problem, single: bool) -> float:
    """Seconds for the Gram matrix of `count` vectors of this size."""
    rates = _rates(problem)
    dense = (count * size**2 / 2 / rates.multiply_adds + count * size / rates.values_read / 2) / (1 + single)
    return min(dense, 8 * problem.stored**2 / count / rates.sparse_products) if problem.sparse else dense


def covariance(problem: Problem) -> Cost:
    n, d = problem[:2]
    solve = _eigh(d, problem)
    seconds = _products(n, d, problem, problem.single and not problem.sparse) + 8 * d**2 / _rates(problem).values_read
    return Cost(seconds + solve.seconds, solve.memory)


def gram(problem: Problem) -> Cost:
    n, d = problem[:2]
    k, solve, rates = problem.k or min(n, d), _eigh(n, problem), _rates(problem)
    components = (
        k * (problem.stored + 2 * k * d) / rates.multiply_adds + 4 * (problem.stored + n**2) / rates.values_read
    )
    seconds = _products(d, n, problem, single=False) + solve.seconds + components + 2 * rates.step_seconds
    return Cost(seconds, solve.memory + 24 * k * d + 24 * problem.stored * problem.sparse)


def lanczos(problem: Problem) -> Cost:
    n, d = problem[:2]
    k, side = problem.k or min(n, d), min(n, d)
    width = block_width(k, problem.sparse, problem.on_gpu)
    vectors, (steps, each) = capacity(side, k, width), lanczos_steps(problem, k)
    seconds = (steps + 1) * each + 3 * min(vectors, steps * width) ** 3 / _rates(problem).eigh_cubes
    itemsize = 4 if problem.single else 8
    return Cost(seconds, 1.6 * itemsize * vectors * side + 8 * d * (8 * width + 2 * k) + 32 * vectors**2)


def full(problem: Problem) -> Cost:
    n, d = problem[:2]
    side, rates = min(n, d), _rates(problem)
    return Cost(10 * n * d * side / rates.multiply_adds + 4 * side**3 / rates.eigh_cubes, 64 * side * d)


def estimates(problem: Problem) -> dict[str, Cost]:
    return {
        "covariance_eigh": covariance(problem),
        "gram_eigh": gram(problem),
        "lanczos": lanczos(problem),
        "full": full(problem),
    }


def ranked(problem: Problem, memory: float) -> list[str]:
    """The solvers that suit the problem and fit in memory, quickest first."""
    costs = estimates(problem)
    if problem.k is None:
        del costs["lanczos"]
    if problem.rows >= problem.width:
        del costs["gram_eigh"]
    # Covariance is exact, takes one pass and lets the model go on, so it wins a near thing.
    handicap = {"covariance_eigh": 0.8}
    fitting = [name for name, cost in costs.items() if cost.memory <= memory]
    return sorted(fitting, key=lambda name: costs[name].seconds * handicap.get(name, 1) + 2e-4 * (name not in handicap))
