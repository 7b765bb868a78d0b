"""Components from the scatter matrix."""

from __future__ import annotations

import numpy as np

from .._backend import HOST, beside, namespace, place_of
from .._data.source import Source
from .._summaries.block_moments import scatter_of
from .._summaries.moments import Factor, SecondMoments
from . import full
from .centred import Centred
from .eigen import all_eigenpairs, leading_eigenpairs
from .foresight import FLOAT32_ROUNDING, MARGIN, foreseen_scatter_of
from .request import Attempt, Columns, Precision, Request, Spectrum, along
from .result import is_resolved

_FLOAT32_WORK = 2**22  # multiply-adds below which float64 costs nothing extra
_FLOAT32_STREAM_WIDTH = 256  # narrower files take longer to read than to multiply


def precisions(source: Source, request: Request) -> list[Precision]:
    if not request.accuracy.allows_float32 or source.sparse:
        return ["float64"]
    if source.in_memory:
        repays = source.rows * source.width**2 >= _FLOAT32_WORK
    else:  # reading files again is dear, and the smallest variances often need float64
        repays = source.width >= _FLOAT32_STREAM_WIDTH and (request.k is not None or request.is_share)
    return ["int16", "float32", "float64"] if repays else ["float64"]


def solve(source: Source, request: Request, attempt: Attempt) -> Spectrum:
    if attempt.precision == "float64":
        return of_summary(source.reduce(scatter_of), request, source)
    is_first = attempt.precision == "int16"
    moments = source.reduce(foreseen_scatter_of, request) if is_first else source.reduce(scatter_of, True)
    if moments is None or not moments.is_coarse:
        return of_summary(moments, request, source)
    spectrum = _of_scatter(moments, request)._replace(precision="float32")
    if not is_first or place_of(moments.noise) != HOST:
        return spectrum
    columns = spectrum.columns
    gain = columns.scaled(moments.noise).sum() / columns.scaled(moments.squares).sum() / FLOAT32_ROUNDING
    if gain < 1.5:
        return spectrum
    float32_would_do = is_resolved(spectrum._replace(errors=spectrum.errors / gain), request)
    return spectrum._replace(errors=MARGIN * spectrum.errors, precision="int16" if float32_would_do else "float32")


def of_summary(summary: SecondMoments, request: Request, source: Source | None) -> Spectrum:
    """Variances too small for the scatter matrix get a second look, in its factor or else in the source."""
    spectrum = _of_scatter(summary, request)
    if is_resolved(spectrum, request):
        return spectrum
    if isinstance(summary, Factor) or (source is None and not request.center):
        return full.of_summary(summary, request)
    if source is None:
        return spectrum
    if len(spectrum.variances) < source.width:
        spectrum = _of_scatter(summary, request._replace(n_components=None))
    return _refined(spectrum, summary, source, request)


def _of_scatter(summary: SecondMoments, request: Request) -> Spectrum:
    columns = Columns.of(summary, request)
    moments = summary.as_moments() if request.center else summary.as_moments().about_zero()
    divisor = columns.centre.weight - 1
    matrix = moments.scatter if columns.scale is None else moments.scatter / columns.scale[:, None] / columns.scale
    pairs = leading_eigenpairs(matrix, request, lambda values: columns.count_wanted(values / divisor, request))
    variances, from_eigh = pairs.values / divisor, pairs.errors / divisor
    noise = columns.scaled(moments.noise) / divisor
    from_sums = along(pairs.vectors, noise)
    if request.accuracy.allows_float32 and columns.total > 0:
        in_all = float(namespace(noise).sum(noise))
        from_sums = request.accuracy.errors_from_sums(
            from_sums, variances, in_all / noise.shape[0], in_all / columns.total
        )
    if columns.scale is None and variances[-1] < 1e-6 * variances[0]:
        wanted = min(columns.count_wanted(variances, request), columns.rank)
        if (from_eigh > np.maximum(request.accuracy.allowance(variances), 100 * from_sums))[:wanted].any():
            # Columns in very different units: the matrix holds their small variances, but eigh would lose them.
            return full.of_summary(summary, request)._replace(solver="covariance_eigh")
    errors, tail = np.hypot(from_sums, from_eigh), pairs.tail.times(1 / divisor)
    return Spectrum("covariance_eigh", columns, variances, errors, pairs.vectors, summary, tail=tail)


def _refined(spectrum: Spectrum, summary: SecondMoments, source: Source, request: Request) -> Spectrum:
    """Measure the smallest variances again along their own components, clear of the large ones' rounding."""
    columns, variances, errors, components = spectrum[1:5]
    xp, divisor = namespace(components), columns.centre.weight - 1
    first = int(np.argmax(errors > min(1e-7, request.accuracy.resolution) * variances))
    moments = Centred(source, columns, np.float64).projected_moments(components[first:, :])
    moments = beside(moments if request.center else moments.about_zero(), components)
    values, from_eigh, rotation, _ = all_eigenpairs(moments.scatter / divisor)
    # The components themselves lean towards the larger ones by about error / variance.
    leak = (errors[:first] * (errors[:first] / variances[:first])).max(initial=0)
    variances = np.concatenate([variances[:first], values])
    errors = np.concatenate([errors[:first], along(rotation, moments.noise / divisor) + from_eigh + leak])
    components = xp.concat([components[:first, :], rotation @ components[first:, :]])
    if request.center and not source.sparse and not summary.is_coarse:  # keep the digits won, for batches to come
        root = beside(np.sqrt(variances.clip(0) * divisor), components)[:, None] * components
        summary = Factor(summary.centre, root if columns.scale is None else root * columns.scale, 1e-7 * summary.noise)
    return Spectrum("covariance_eigh", columns, variances, errors, components, summary)
