"""Judging a spectrum by its errors, and turning it into the components that users get."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._backend import Array, namespace
from .._errors import DataError
from .._summaries.moments import Summary
from .request import Columns, Request, Spectrum, along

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


def check_promise(spectrum: Spectrum, columns: Columns, request: Request) -> None:
    """A float32 fit vouches only for the components that it was asked for."""
    count = min(columns.count_wanted(spectrum.variances, request), columns.rank)
    variances, errors = spectrum.variances[:count], spectrum.errors[:count]
    if np.any(errors > 4 * (1e-4 * variances + 1e-7 * variances[:1])):
        raise DataError(
            "These statistics come from a float32 fit for fewer components, and cannot resolve this many. Fit with "
            "the n_components that you need, or with partial_fit."
        )


def is_resolved(spectrum: Spectrum, columns: Columns, request: Request) -> bool:
    """Whether each variance that was asked for is known well enough, or known to be null."""
    variances, errors, components = spectrum
    wanted = columns.most if request.n_components == "mle" else columns.count_wanted(variances, request)
    count = min(wanted, columns.rank, components.shape[0])
    doubtful = errors[:count] > request.accuracy.allowance(variances)[:count]
    if not doubtful.any():
        return True
    floor = along(components[:count, :], columns.rounding_floor(request.single))
    return bool(np.all((variances[:count] + errors[:count] <= floor)[doubtful]))


def finish(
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
