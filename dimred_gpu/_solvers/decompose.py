"""Run the solvers, stepping up in precision until every wanted variance is resolved."""

from __future__ import annotations

import numpy as np

from .._backend import beside, threads_for, working_on
from .._data.source import Source
from .._errors import ConvergenceError, ParameterError
from .._summaries.measuring import factor_of, scatter_of, spread_of
from .._summaries.moments import Factor, Summary
from . import costs, covariance, full, gram, iterative
from .centred import Centred
from .request import Columns, Request, Spectrum
from .result import Decomposition, check_promise, finish, is_resolved
from .routes import problem_of, routes_for, takes_one_pass

_FLOAT32_WORK = 2**22  # multiply-adds below which float64 costs nothing extra
_ROWS_KEPT = 2**20  # values of wide data that stand in for the scatter matrix it never needed
_MOST_STEPS = 2000


def decompose(source: Source, request: Request) -> Decomposition:
    if not takes_one_pass(source, request):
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
    routes = routes_for(source, request, k)
    best: Decomposition | None = None
    columns: Columns | None = None
    while routes:
        route = routes.pop(0)
        if route == "covariance_eigh":
            return _by_covariance(source, request)
        if route == "full":
            factor = source.reduce(factor_of)
            return from_summary(factor, request._replace(solver="full"))
        if columns is None:
            columns = Columns.of(
                source.reduce(spread_of, request.accuracy.allows_float32 and not request.standardize), request
            )
        if route == "gram_eigh":
            spectrum: Spectrum | None = gram.solve(Centred(source, columns, np.float64), request)
        else:
            spectrum = _by_lanczos(source, columns, request, k, routes)
        if spectrum is None:
            continue
        if columns.count_wanted(spectrum.variances, request) > len(spectrum.variances):
            k = _more_components(spectrum.variances, columns, request)
            routes = routes_for(source, request, k)
            continue
        keeps_rows = route == "gram_eigh" and source.rows * source.width <= _ROWS_KEPT and source.width <= 4096
        best = finish(spectrum, columns, request, route, source.reduce(factor_of) if keeps_rows else None)
        if is_resolved(spectrum, columns, request):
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
        if spectrum is None or is_resolved(spectrum, columns, request):
            return spectrum
    return iterative.solve(source, columns, k, False, steps, request)


def _by_covariance(source: Source, request: Request) -> Decomposition:
    large = source.in_memory and source.rows * source.width**2 >= _FLOAT32_WORK
    if request.accuracy.allows_float32 and large and not source.sparse:
        moments = source.reduce(scatter_of, True)
        columns = Columns.of(moments, request)
        spectrum = covariance.solve(moments, columns, request)
        if is_resolved(spectrum, columns, request):
            return finish(spectrum, columns, request, "covariance_eigh", moments)
    return from_summary(source.reduce(scatter_of), request, source)


def from_summary(summary: Summary, request: Request, source: Source | None = None) -> Decomposition:
    """Variances too small for the scatter matrix get a second look, in its root or in the source."""
    columns = Columns.of(summary, request)
    if request.solver == "full" or (isinstance(summary, Factor) and 2 * summary.root.shape[0] < summary.root.shape[1]):
        return finish(full.solve(summary.as_factor(), columns), columns, request, "full", summary)
    moments = summary.as_moments()
    spectrum = covariance.solve(moments, columns, request)
    if is_resolved(spectrum, columns, request):
        return finish(spectrum, columns, request, "covariance_eigh", summary)
    if isinstance(summary, Factor):
        return finish(full.solve(summary, columns), columns, request, "full", summary)
    if source is None:
        check_promise(spectrum, columns, request)
        return finish(spectrum, columns, request, "covariance_eigh", summary)
    if len(spectrum.variances) < moments.scatter.shape[0]:
        spectrum = covariance.solve(moments, columns, request._replace(n_components=None))
    spectrum = covariance.refine(spectrum, Centred(source, columns, np.float64), request)
    if not source.sparse:  # keep the digits that were won, for batches to come
        root = (
            beside(np.sqrt(spectrum.variances.clip(0) * (columns.centre.weight - 1)), moments.noise)[:, None]
            * spectrum.components
        )
        summary = Factor(summary.centre, root if columns.scale is None else root * columns.scale, 1e-7 * moments.noise)
    return finish(spectrum, columns, request, "covariance_eigh", summary)
