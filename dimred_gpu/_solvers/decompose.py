"""From a source or a summary to its components.

Three things may need another try, and each has its own loop: the number of components, the solver, and the precision.
"""

from __future__ import annotations

from .._backend import threads_for, working_on
from .._data.source import Source
from .._errors import ConvergenceError, DataError, Option, ParameterError
from .._summaries.block_moments import factor_of, summary_of
from .._summaries.moments import Factor, SecondMoments
from . import covariance, full, lanczos
from .costs import Problem
from .request import Accuracy, Attempt, Request, Spectrum
from .result import Decomposition, finish, is_resolved
from .routes import SOLVERS, Solver, first_count, require_covariance, routes_for

_ABOVE = {"int16": ("float32", "float64"), "float32": ("float64",), "float64": ()}


def decompose(source: Source, request: Request) -> Decomposition:
    """The source must be held unless `takes_one_pass` says that it need not be."""
    if source.rows is not None:
        request.check_count(source.rows, source.width)
    if request.solver == "lanczos" and isinstance(request.n_components, str):
        raise ParameterError(
            Option("n_components", request.n_components), " needs every variance, which ",
            Option("svd_solver", "lanczos"), " does not find. Use ", Option("svd_solver", "auto"), ".",
        )  # fmt: skip
    with working_on(source.place), threads_for(min(source.rows or source.width, source.width)):
        return finish(_with_enough_components(source, request), request)


def _with_enough_components(source: Source, request: Request) -> Spectrum:
    """For a share, Lanczos starts with a few components and takes more until they hold it."""
    k = first_count(source, request)
    while True:
        spectrum = _by_first_solver_that_succeeds(source, request, k)
        columns, variances = spectrum.columns, spectrum.variances
        if not isinstance(share := request.n_components, float) or columns.count_wanted(variances, request) <= len(
            variances
        ):
            return spectrum
        lacking = share * columns.total - variances.sum()
        at_least = len(variances) + lacking / max(variances[-1], 1e-30 * columns.total)  # the rest are no larger
        k = int(min(max(2 * len(variances), 1.5 * at_least), columns.most))


def _by_first_solver_that_succeeds(source: Source, request: Request, k: int | None) -> Spectrum:
    """A solver gives way if it does not converge, or if it cannot resolve a variance that a later one can."""
    solvers = [SOLVERS[name] for name in routes_for(source, request, k)]
    best = None
    for position, solver in enumerate(solvers, 1):
        if best is not None and not solver.summarises:
            continue
        rivals = [] if solver.summarises else solvers[position:]
        seconds = rivals[0].cost(Problem.of(source, request, k)).seconds if rivals else float("inf")
        spectrum = _at_least_precision(solver, source, request, k, seconds)
        if spectrum is not None and (solver.summarises or is_resolved(spectrum, request)):
            return spectrum
        best = spectrum or best
    if best is None:
        raise ConvergenceError(
            f"Lanczos did not converge in {lanczos.MOST_STEPS} steps: the variances around component {k} are too close "
            "to tell apart. Raise ", Option("tol"), ", change ", Option("n_components"),
            ", or allow an exact solver and the memory for it.",
        )  # fmt: skip
    return best


def _at_least_precision(
    solver: Solver, source: Source, request: Request, k: int | None, seconds: float
) -> Spectrum | None:
    """The spectrum at the lowest precision that resolves it, or else at the highest."""
    waiting = solver.precisions(source, request)
    while (spectrum := solver.solve(source, request, Attempt(k, waiting[0], seconds))) is not None:
        waiting = [precision for precision in waiting[1:] if precision in _ABOVE[spectrum.precision]]
        if not waiting or is_resolved(spectrum, request):
            break
    return spectrum


def summarise(source: Source, request: Request) -> SecondMoments | None:
    """A summary that `from_summary` can answer the request from, for rows that cannot be read again."""
    require_covariance(source, request)
    if request.solver == "full":
        return source.reduce(factor_of)
    if request.is_share or request.n_components == "knee":
        return source.reduce(summary_of, 1, False)
    return source.reduce(summary_of, request.k or source.width)


def from_summary(summary: SecondMoments, request: Request, source: Source | None = None) -> Decomposition:
    """With the source, variances too small for the summary are measured again in the data."""
    is_coarse = summary is not None and summary.is_coarse
    if is_coarse:  # some rows were float32, so float32's promise is the one that can be kept
        request = request._replace(accuracy=Accuracy.promised(True, max(request.accuracy.resolution, 1e-4)))
    is_short = isinstance(summary, Factor) and 2 * summary.root.shape[0] < summary.root.shape[1]
    if request.solver == "full" or is_short:
        spectrum = full.of_summary(summary, request)
    else:
        spectrum = covariance.of_summary(summary, request, source)
    if is_coarse and source is None and not is_resolved(spectrum, request):
        raise DataError(
            "Some of these statistics come from a float32 fit for fewer components, and cannot resolve this many. ",
            "Lower ", Option("n_components"), ", or fit those rows again with the options that you need.",
        )  # fmt: skip
    return finish(spectrum, request)
