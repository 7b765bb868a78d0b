"""Which solvers to try on a source, and refusing those that cannot fit."""

from __future__ import annotations

from .._data.source import Source
from . import costs
from .request import Request

_SMALL_PROBLEM = 2**18  # bytes for the covariance route, below which no other is worth weighing
_ONE_PASS_WIDTH = 512  # beyond it, the best solver depends on the number of rows
_CALL_FIT = "partial_fit keeps that matrix; call fit with all the rows instead."


def problem_of(source: Source, request: Request, k: int | None) -> costs.Problem:
    single = request.accuracy.allows_float32
    return costs.Problem(source.rows, source.width, source.stored, source.sparse, single, k, source.place.on_gpu)


def require_covariance(source: Source, request: Request, remedy: str = _CALL_FIT) -> None:
    problem = problem_of(source, request, request.k)._replace(rows=source.width, stored=0)
    purpose = f"The covariance matrix of {source.width:,} columns"
    source.settings.require_memory(costs.covariance(problem).memory, source.place, purpose, remedy)


def takes_one_pass(source: Source, request: Request) -> bool:
    """Whether `decompose` can work on this source as it is. If not, it needs the row count or several passes."""
    if source.sparse or request.solver in ("gram_eigh", "lanczos"):
        return False
    if request.solver != "auto":
        return True
    return source.width <= _ONE_PASS_WIDTH and 48 * source.width**2 <= source.settings.memory(source.place)


def routes_for(source: Source, request: Request, k: int | None) -> list[str]:
    """The solvers to try, in order."""
    if source.rows is None or (request.solver == "auto" and not source.in_memory and takes_one_pass(source, request)):
        require_covariance(source, request, "Use svd_solver='auto'.")
        return ["full" if request.solver == "full" else "covariance_eigh"]
    problem = problem_of(source, request, k)
    if request.solver != "auto":
        purpose = f"svd_solver={request.solver!r} on {source.rows:,} x {source.width:,} data"
        needed = costs.estimates(problem)[request.solver].memory
        source.settings.require_memory(needed, source.place, purpose, "Use svd_solver='auto' and few components.")
        return [request.solver]
    if 48 * source.width**2 <= min(_SMALL_PROBLEM, source.settings.max_memory or _SMALL_PROBLEM):
        return ["covariance_eigh"]
    routes = costs.ranked(problem, source.settings.memory(source.place))
    if not routes:
        wanted = "the whole spectrum" if k is None else f"{k:,} components"
        purpose = f"Finding {wanted} of {source.rows:,} x {source.width:,} data"
        needed = min(cost.memory for name, cost in costs.estimates(problem).items() if k or name != "lanczos")
        source.settings.require_memory(needed, source.place, purpose, "Set n_components to a smaller count.")
    return routes or ["lanczos"]
