"""Judging a spectrum by its errors, and turning it into the components that users get."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._backend import Array, beside, namespace
from .._summaries.moments import SecondMoments
from .request import Columns, Request, Spectrum, along

_SIGN_TOLERANCE = 1e-4


class Decomposition(NamedTuple):
    columns: Columns
    variances: np.ndarray
    """On the host; exactly zero for a null component."""
    components: Array
    """Beside the columns' arrays."""
    remainder: float
    """The variance that the components leave out."""
    remainder_level: float
    """Σλ² / Σλ over the variances that are left out. After Lanczos it is an estimate, good to about a tenth."""
    spectrum: np.ndarray
    """The variances, and as many of those after them as the solver came across."""
    solver: str
    summary: SecondMoments | None

    def emptied(self) -> Decomposition:
        """With every component left out."""
        total = self.remainder + float(self.variances.sum())
        level = total and self.variances @ (self.variances / total) + self.remainder_level * (self.remainder / total)
        return Decomposition(self.columns, self.variances[:0], self.components[:0, :], total, float(level), *self[5:])


def is_resolved(spectrum: Spectrum, request: Request) -> bool:
    """Whether each variance that was asked for is known well enough, or known to be null."""
    columns, variances, errors = spectrum.columns, spectrum.variances, spectrum.errors
    wanted = columns.most if request.n_components == "mle" else columns.count_wanted(variances, request)
    count = min(wanted, columns.rank, spectrum.components.shape[0])
    doubtful = errors[:count] > request.accuracy.allowance(variances)[:count]
    if not np.count_nonzero(doubtful):
        return True
    floor = along(spectrum.components[:count, :], columns.rounding_floor(request.single))
    return bool(np.all((variances[:count] + errors[:count] <= floor)[doubtful]))


def finish(spectrum: Spectrum, request: Request) -> Decomposition:
    """Set null variances to zero, keep the components that were asked for, and fix their signs."""
    columns, variances, components = spectrum.columns, spectrum.variances, spectrum.components
    found, floor = components.shape[0], 2 * spectrum.errors
    if variances[found - 1] < 1e-7 * variances[0]:  # the input's rounding is never more
        floor[:found] = np.maximum(floor[:found], along(components, columns.rounding_floor(request.single)))
    variances = np.where(variances > floor, variances, 0.0)
    variances[columns.rank :] = 0
    if np.count_nonzero(variances[1:] > variances[:-1]):  # a null one came before a smaller one that is real
        order = np.argsort(-variances[:found], kind="stable")
        variances[:found] = variances[order]
        components = namespace(components).take(components, beside(order, components), axis=0)
    k = min(columns.count_wanted(variances, request), found)
    # The tail's variances have no bounds of their own, so they are held between zero and the one before them.
    tail = np.maximum(np.minimum(spectrum.tail.variances[: max(0, columns.rank - len(variances))], variances[-1]), 0)
    known = np.concatenate([variances[: columns.most], tail])
    remainder = seen = float(known[k:].sum())
    if len(variances) < columns.rank and variances[-1] > 0:
        remainder = max(columns.total - float(known[:k].sum()), 0.0)
    level = remainder and _level_left_out(known, k, remainder, remainder - seen, columns.rank, spectrum.tail.level)
    components = _with_signs(beside(components[:k, :], columns.variances))
    return Decomposition(columns, known[:k], components, remainder, level, known, spectrum.solver, spectrum.summary)


def _level_left_out(known: np.ndarray, k: int, remainder: float, unknown: float, rank: int, estimate: float) -> float:
    level = float(known[k:] @ (known[k:] / remainder))
    if unknown > 0 and len(known) < rank:
        level += unknown / remainder * min(max(estimate, unknown / (rank - len(known))), float(known[-1]))
    return min(max(level, remainder / (rank - k)), remainder)


def _with_signs(components: Array) -> Array:
    """Make positive the first entry that is all but the largest, so that rounding cannot flip a tie."""
    xp = namespace(components)
    sizes = xp.abs(components)
    rows = xp.arange(sizes.shape[0], device=sizes.device)
    largest = sizes[rows, xp.argmax(sizes, axis=1)]
    first = xp.argmax(xp.astype(sizes >= largest[:, None] * (1 - _SIGN_TOLERANCE), xp.int8), axis=1)
    return components * xp.sign(components[rows, first])[:, None]
