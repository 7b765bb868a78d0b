"""Choose a solver, and step up in precision until every wanted variance is resolved."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._backend import Array, beside, namespace, threads_for, working_on
from .._errors import ConvergenceError, DataError, ParameterError
from .._sources.base import Source
from .._summaries.moments import Factor, Summary, factor_of, scatter_of, spread_of
from . import costs, covariance, full, gram, iterative
from .centred import Centred
from .request import Columns, Request, Spectrum, along

_FLOAT32_WORK = 2**22  # multiply-adds below which float64 costs nothing extra
_SMALL_PROBLEM = 2**18  # bytes for the covariance route, below which no other is worth weighing
_ROWS_KEPT = 2**20  # values of wide data that stand in for the scatter matrix it never needed
_ONE_PASS_WIDTH = 8192
_MOST_STEPS = 2000
_SIGN_TOLERANCE = 1e-4


class Decomposition(NamedTuple):
    columns: Columns
    variances: np.ndarray
    """On the host; exactly zero for a null component."""
    components: Array
    remainder: float
    """The variance that the components leave out."""
    solver: str
    summary: Summary | None


def problem_of(source: Source, request: Request, k: int | None) -> costs.Problem:
    single = request.accuracy.rtol > 1e-6
    return costs.Problem(source.rows, source.width, source.stored, source.sparse, single, k, source.place.on_gpu)


def require_covariance(source: Source, request: Request, remedy: str) -> None:
    problem = problem_of(source, request, request.k)._replace(rows=source.width, stored=0)
    purpose = f"The covariance matrix of {source.width:,} columns"
    source.settings.require_memory(costs.covariance(problem).memory, source.place, purpose, remedy)


def needs_settling(source: Source, request: Request) -> bool:
    """Tables in files or on a cluster are summarised in one pass, unless that is out of reach."""
    if source.sparse or request.solver in ("gram_eigh", "lanczos"):
        return True
    if source.rows is not None or request.solver != "auto":
        return False
    return source.width > _ONE_PASS_WIDTH or 48 * source.width**2 > source.settings.memory(source.place)


def _routes(source: Source, request: Request, k: int | None) -> list[str]:
    """The solvers to try, in order."""
    if source.rows is None:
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


def decompose(source: Source, request: Request) -> Decomposition:
    if needs_settling(source, request):
        source = source.settled()
    with working_on(source.place), threads_for(min(source.rows or source.width, source.width)):
        return _decompose(source, request)


def _decompose(source: Source, request: Request) -> Decomposition:
    if source.rows is not None:
        request.check_count(source.rows, source.width)
    if request.solver == "lanczos" and isinstance(request.n_components, str):
        raise ParameterError(
            f"n_components={request.n_components!r} needs every variance, which svd_solver='lanczos' does not "
            "find. Use svd_solver='auto'."
        )
    # A share starts with a few components, and grows until they hold enough.
    k = min(16, source.rows or 16, source.width) if isinstance(request.n_components, float) else request.k
    routes = _routes(source, request, k)
    best: Decomposition | None = None
    columns: Columns | None = None
    while routes:
        route = routes.pop(0)
        if route == "covariance_eigh":
            return _by_covariance(source, request)
        if route == "full":
            factor = source.reduce(factor_of, row_bytes=24 * source.width)
            return from_summary(factor, request._replace(solver="full"))
        if columns is None:
            source = source.settled()
            columns = Columns.of(
                source.reduce(spread_of, request.accuracy.rtol > 1e-6 and not request.standardize), request
            )
        if route == "gram_eigh":
            spectrum: Spectrum | None = gram.solve(Centred(source, columns, np.float64), request)
        else:
            spectrum = _by_lanczos(source, columns, request, k, routes)
        if spectrum is None:
            continue
        if columns.count_wanted(spectrum.variances, request) > len(spectrum.variances):
            k = _more_components(spectrum.variances, columns, request)
            routes = _routes(source, request, k)
            continue
        keeps_rows = route == "gram_eigh" and source.rows * source.width <= _ROWS_KEPT and source.width <= 4096
        best = _finish(spectrum, columns, request, route, source.reduce(factor_of) if keeps_rows else None)
        if _is_resolved(spectrum, columns, request):
            break
        routes = [name for name in routes if name in ("covariance_eigh", "full")]
    if best is None:
        raise ConvergenceError(
            f"Lanczos did not converge in {_MOST_STEPS} steps: the variances around component {k} are too close "
            "to tell apart. Raise tol, change n_components, or allow an exact solver and the memory for it."
        )
    return best


def _more_components(variances: np.ndarray, columns: Columns, request: Request) -> int:
    lacking = float(request.n_components or 0) * columns.total - variances.sum()
    at_least = len(variances) + lacking / max(variances[-1], 1e-30 * columns.total)  # the rest are no larger
    return int(min(max(2 * len(variances), 1.5 * at_least), columns.most))


def _by_lanczos(
    source: Source, columns: Columns, request: Request, k: int | None, others: list[str]
) -> Spectrum | None:
    k = min(k or columns.most, columns.most)
    problem = problem_of(source, request, k)
    steps = _MOST_STEPS
    if others:  # give up once the next best solver would have finished
        expected, each = costs.lanczos_steps(problem, k)
        steps = min(steps, int(max(costs.estimates(problem)[others[0]].seconds / each, 1.5 * expected)))
    if problem.single and iterative.suits_float32(columns, request):
        spectrum = iterative.solve(source, columns, k, True, steps, request)
        if spectrum is None or _is_resolved(spectrum, columns, request):
            return spectrum
    return iterative.solve(source, columns, k, False, steps, request)


def _by_covariance(source: Source, request: Request) -> Decomposition:
    large = source.in_memory and source.rows * source.width**2 >= _FLOAT32_WORK
    if request.accuracy.rtol > 1e-6 and large and not source.sparse:
        moments = source.reduce(scatter_of, True)
        columns = Columns.of(moments, request)
        spectrum = covariance.solve(moments, columns, request)
        if _is_resolved(spectrum, columns, request):
            return _finish(spectrum, columns, request, "covariance_eigh", moments)
    return from_summary(source.reduce(scatter_of), request, source)


def from_summary(summary: Summary, request: Request, source: Source | None = None) -> Decomposition:
    """Variances too small for the scatter matrix get a second look, in its root or in the source."""
    columns = Columns.of(summary, request)
    if request.solver == "full" or (isinstance(summary, Factor) and 2 * summary.root.shape[0] < summary.root.shape[1]):
        return _finish(full.solve(summary.as_factor(), columns), columns, request, "full", summary)
    moments = summary.as_moments()
    spectrum = covariance.solve(moments, columns, request)
    if _is_resolved(spectrum, columns, request):
        return _finish(spectrum, columns, request, "covariance_eigh", summary)
    if isinstance(summary, Factor):
        return _finish(full.solve(summary, columns), columns, request, "full", summary)
    if source is None:
        _check_promise(spectrum, columns, request)
        return _finish(spectrum, columns, request, "covariance_eigh", summary)
    if len(spectrum.variances) < moments.scatter.shape[0]:
        spectrum = covariance.solve(moments, columns, request._replace(n_components=None))
    spectrum = covariance.refine(spectrum, Centred(source, columns, np.float64), request)
    if not source.sparse:  # keep the digits that were won, for batches to come
        root = (
            beside(np.sqrt(spectrum.variances.clip(0) * (columns.centre.weight - 1)), moments.noise)[:, None]
            * spectrum.components
        )
        summary = Factor(summary.centre, root if columns.scale is None else root * columns.scale, 1e-7 * moments.noise)
    return _finish(spectrum, columns, request, "covariance_eigh", summary)


def _check_promise(spectrum: Spectrum, columns: Columns, request: Request) -> None:
    """A float32 fit vouches only for the components that it was asked for."""
    count = min(columns.count_wanted(spectrum.variances, request), columns.rank)
    variances, errors = spectrum.variances[:count], spectrum.errors[:count]
    if np.any(errors > 4 * (1e-4 * variances + 1e-7 * variances[:1])):
        raise DataError(
            "These statistics come from a float32 fit for fewer components, and cannot resolve this many. Fit with "
            "the n_components that you need, or with partial_fit."
        )


def _is_resolved(spectrum: Spectrum, columns: Columns, request: Request) -> bool:
    """Whether each variance that was asked for is known well enough, or known to be null."""
    variances, errors, components = spectrum
    wanted = columns.most if request.n_components == "mle" else columns.count_wanted(variances, request)
    count = min(wanted, columns.rank, components.shape[0])
    doubtful = errors[:count] > request.accuracy.allowance(variances)[:count]
    if not doubtful.any():
        return True
    floor = along(components[:count, :], columns.rounding_floor(request.single))
    return bool(np.all((variances[:count] + errors[:count] <= floor)[doubtful]))


def _finish(
    spectrum: Spectrum, columns: Columns, request: Request, solver: str, summary: Summary | None
) -> Decomposition:
    variances, errors, components = spectrum
    xp = namespace(components)
    floor = np.zeros(len(variances))
    if variances[: components.shape[0]].min() < 1e-7 * variances[0]:  # the floor is never higher
        floor[: components.shape[0]] = along(components, columns.rounding_floor(request.single))
    variances = np.where(variances > np.maximum(2 * errors, floor), variances, 0.0)
    variances[columns.rank :] = 0
    k = min(columns.count_wanted(np.sort(variances)[::-1], request), components.shape[0])
    order = np.argsort(-variances[: components.shape[0]], kind="stable")[:k]
    in_order = np.array_equal(order, np.arange(k))
    components = (
        components[:k, :] if in_order else xp.take(components, xp.asarray(order, device=components.device), axis=0)
    )
    kept = variances[order]
    if len(variances) >= columns.most:
        remainder = float(np.delete(variances, order).sum())
    else:
        remainder = max(columns.total - float(kept.sum()), 0.0) if kept[-1] > 0 and k < columns.rank else 0.0
    return Decomposition(columns, kept, _with_signs(components), remainder, solver, summary)


def _with_signs(components: Array) -> Array:
    """Make positive the first entry that is all but the largest, so that rounding cannot flip a tie."""
    xp = namespace(components)
    highest, lowest = xp.max(components, axis=1), -xp.min(components, axis=1)
    cutoffs = xp.maximum(highest, lowest) * (1 - _SIGN_TOLERANCE)
    signs = xp.sign(highest - lowest)
    if bool(xp.any(xp.minimum(highest, lowest) >= cutoffs)):
        first = xp.argmax(xp.astype(xp.abs(components) >= cutoffs[:, None], xp.int8), axis=1, keepdims=True)
        signs = xp.sign(xp.take_along_axis(components, first, axis=1))[:, 0]
    return components * signs[:, None]
