"""The table of solvers: which to try on a source, and refusing those that cannot fit."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._data.source import Source
from .._errors import Message, Option
from . import costs, covariance, full, gram, lanczos
from .costs import Cost, Problem
from .request import Attempt, Precision, Request, Spectrum

_SMALL_PROBLEM = 2**18  # bytes for the covariance route, below which no other is worth weighing
_ONE_PASS_WIDTH = 8192
_FIRST_GUESS = 16  # components, for a share
_USE_AUTO = ("Use ", Option("svd_solver", "auto"))


class Solver(NamedTuple):
    solve: Callable[[Source, Request, Attempt], Spectrum | None]
    cost: Callable[[Problem], Cost]
    precisions: Callable[[Source, Request], list[Precision]] = lambda source, request: ["float64"]
    """Those worth trying, quickest first."""
    summarises: bool = False
    """Whether it works from one pass's summary. Only such a solver can resolve the smallest variances."""


SOLVERS = {
    "covariance_eigh": Solver(covariance.solve, costs.covariance, covariance.precisions, summarises=True),
    "gram_eigh": Solver(gram.solve, costs.gram),
    "lanczos": Solver(lanczos.solve, costs.lanczos, lanczos.precisions),
    "full": Solver(full.solve, costs.full, summarises=True),
}


def first_count(source: Source, request: Request) -> int | None:
    """How many components to look for at first."""
    return min(_FIRST_GUESS, source.rows or _FIRST_GUESS, source.width) if request.is_share else request.k


def takes_one_pass(source: Source, request: Request) -> bool:
    """Whether `decompose` can work on this source as it is. If not, it needs the row count or several passes."""
    if source.sparse:
        return False
    if request.solver != "auto":
        return SOLVERS[request.solver].summarises
    if source.rows is not None:
        return not source.in_memory and SOLVERS[routes_for(source, request, first_count(source, request))[0]].summarises
    is_tall = _is_small(source) or source.width <= min(source.least_rows, _ONE_PASS_WIDTH)
    return is_tall and 48 * source.width**2 <= source.settings.memory(source.place)


def require_covariance(
    source: Source,
    request: Request,
    remedy: Message = "partial_fit keeps that matrix; call fit with all the rows instead.",
) -> None:
    problem = Problem.of(source, request, request.k)._replace(rows=source.width, stored=0)
    purpose = f"The covariance matrix of {source.width:,} columns"
    source.settings.require_memory(costs.covariance(problem).memory, source.place, purpose, remedy)


def _is_small(source: Source) -> bool:
    return 48 * source.width**2 <= min(_SMALL_PROBLEM, source.settings.max_memory or _SMALL_PROBLEM)


def routes_for(source: Source, request: Request, k: int | None) -> list[str]:
    """The names of the solvers to try, in order."""
    if request.solver == "auto" and _is_small(source):
        return ["covariance_eigh"]
    if source.rows is None:
        require_covariance(source, request, (*_USE_AUTO, "."))
        return ["full" if request.solver == "full" else "covariance_eigh"]
    problem, shape = Problem.of(source, request, k), f"{source.rows:,} x {source.width:,} data"
    purpose: Message
    remedy: Message
    if request.solver != "auto":
        purpose, remedy = (Option("svd_solver", request.solver), f" on {shape}"), (*_USE_AUTO, " and few components.")
        source.settings.require_memory(SOLVERS[request.solver].cost(problem).memory, source.place, purpose, remedy)
        return [request.solver]
    if names := ranked(problem, source.settings.memory(source.place)):
        return names
    least = min(cost.memory for cost in _suitable(problem).values())
    purpose = (f"Finding {'the whole spectrum' if k is None else f'{k:,} components'} of {shape}",)
    remedy = ("Set ", Option("n_components"), " to a smaller count", _fewer_words(source, k), ".")
    source.settings.require_memory(least, source.place, purpose, remedy)
    return ranked(problem, least)


def _fewer_words(source: Source, k: int | None) -> Message:
    if (vectorizer := source.schema.vectorizer) is None or k is None:
        return ()
    fitting = int(float(f"{0.95 * source.settings.memory(source.place) / costs.most_column_bytes(k):.2g}"))
    return ", or use fewer columns with ", Option("n_features" if vectorizer.n_features else "max_features", fitting)


def _suitable(problem: Problem) -> dict[str, Cost]:
    unsuited = {"lanczos": problem.k is None, "gram_eigh": problem.rows >= problem.width}
    return {name: solver.cost(problem) for name, solver in SOLVERS.items() if not unsuited.get(name)}


def ranked(problem: Problem, memory: float) -> list[str]:
    """The solvers that suit the problem and fit in memory, quickest first."""
    # Covariance is exact, takes one pass and lets the model take more batches, so it wins a near thing.
    # For a share, Lanczos may have to start again with more components.
    factors = {"covariance_eigh": 0.8, "lanczos": 2.5 if problem.is_share else 1}
    seconds = {
        name: factors.get(name, 1) * cost.seconds + 2e-4 * (not SOLVERS[name].summarises)
        for name, cost in _suitable(problem).items()
        if cost.memory <= memory
    }
    return sorted(seconds, key=seconds.__getitem__)
