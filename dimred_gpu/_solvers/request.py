"""What a solver is asked for, and what it answers."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .._backend import Array, beside, namespace, to_host
from .._backend.protocol import EPS32, EPS64
from .._cuts import evidence_cut, knee_cut, share_cut
from .._data.targets import check_total_weight
from .._errors import DataError, Option, ParameterError
from .._summaries.centre import Centre
from .._summaries.moments import LEAST_VARIANCE, SecondMoments, variances_of

Precision: TypeAlias = Literal["int16", "float32", "float64"]


class Accuracy(NamedTuple):
    """Each variance λ is to be within rtol λ + atol λ₁, and within `resolution` λ unless it is null."""

    rtol: float
    atol: float
    resolution: float

    @classmethod
    def promised(cls, single: bool, resolution: float = 1e-2) -> Accuracy:
        return cls(1e-4, 1e-7, resolution) if single else cls(1e-8, 1e-14, resolution)

    @property
    def allows_float32(self) -> bool:
        return self.rtol > 1e-6

    def allowance(self, variances: np.ndarray) -> np.ndarray:
        """The error that each of these variances, largest first, may have."""
        return np.minimum(self.rtol * variances + self.atol * variances[0], self.resolution * variances)

    def residual_allowance(self, variances: np.ndarray) -> np.ndarray:
        """The length that C v - λ v may have."""
        return self.rtol * variances + 10 * self.atol * variances[0]

    def errors_from_sums(self, own: np.ndarray, variances: np.ndarray, mean: float, relative: float) -> np.ndarray:
        """A component's own columns bound its variance's error, but the rounding of every column adds to its residual.

        `mean` is the rounding in the variance of an average column, and `relative` is that over the variance.
        """
        residuals = mean**0.5 * np.sqrt(np.maximum(own, relative * variances))
        return np.maximum(own, residuals - 9 * self.atol * variances[0])  # a residual may be that much more


class Request(NamedTuple):
    n_components: int | float | str | None
    standardize: bool
    single: bool
    """Whether the data came as floats of 32 bits or less."""
    accuracy: Accuracy
    solver: str = "auto"
    tol: float | None = None
    seed: int = 0
    center: bool = True
    """If not, every variance is a mean square about zero."""

    @property
    def k(self) -> int | None:
        """The number of components, if it is known before the variances are."""
        return self.n_components if isinstance(self.n_components, int) else None

    @property
    def is_share(self) -> bool:
        return isinstance(self.n_components, float)

    def check_count(self, rows: int, width: int) -> None:
        if (self.k or 0) > min(rows, width):
            raise ParameterError(
                Option("n_components", self.k),
                f" is more than the data has: min(n_samples={rows}, n_features={width}). Ask for fewer, or add rows.",
            )
        if self.n_components == "mle" and rows < width:
            raise DataError(
                Option("n_components", "mle"), " needs at least as many rows as columns. Use a count or a share."
            )


class Attempt(NamedTuple):
    """How one run of a solver is to go about a request."""

    k: int | None
    """How many components to find. For a share this is a guess, and None is all."""
    precision: Precision
    seconds: float
    """The estimated time after which an iterative solver gives way to the next one."""


class Columns(NamedTuple):
    """What is known about the data before any eigenvalue is. Its arrays are where the summary's were."""

    centre: Centre
    variances: Array
    scale: Array | None
    total: float
    """The variance of all the scaled columns."""
    rank: int
    """At most this many variances are above zero."""
    mean_left_in: Array | None = None
    """The data's mean, if it is not to be subtracted. `centre` is then at zero."""

    @classmethod
    def of(cls, summary: SecondMoments | None, request: Request) -> Columns:
        """This is where a summary meets a request, so data that cannot answer the request is refused here."""
        check_total_weight(*(summary.centre[:2] if summary else (0, 0.0)))
        assert summary is not None
        centre, variances = summary.centre, variances_of(summary)
        request.check_count(centre.rows, variances.shape[0])
        if not request.center:
            centre, gap = centre.at_zero()
            variances = variances + gap * gap / (centre.weight - 1)
        xp = namespace(variances)
        varying = int(xp.count_nonzero(variances >= LEAST_VARIANCE))
        if varying < variances.shape[0] and (request.standardize or varying == 0):
            _check_underflow(summary, variances, request)
        scale = xp.where(variances > 0, xp.sqrt(variances), xp.ones_like(variances)) if request.standardize else None
        total = float(varying if request.standardize else xp.sum(variances))
        rank = min(centre.rows - request.center, varying)
        return cls(centre, variances, scale, total, rank, None if request.center else summary.centre.mean)

    @property
    def most(self) -> int:
        """The number of components that there are."""
        return min(self.centre.rows, self.variances.shape[0])

    def scaled(self, squares: Array) -> Array:
        return squares if self.scale is None else squares / (self.scale * self.scale)

    def rounding_floor(self, single: bool) -> Array:
        """For each column, the variance that merely storing its values in their dtype could add."""
        xp, eps = namespace(self.variances), EPS32 if single else EPS64
        # Far from zero, values may well be exact, so the mean counts only up to a point.
        level = xp.minimum(xp.abs(self.centre.mean), xp.sqrt(self.variances) * (0.1 / eps) ** 0.5)
        return (eps / 2) ** 2 * self.scaled(64 * self.variances + level * level)

    def count_wanted(self, variances: np.ndarray, request: Request) -> int:
        """How many components the request comes to; it may be more than the variances found so far."""
        wanted = request.n_components
        if wanted is None or isinstance(wanted, int):
            return self.most if wanted is None else wanted
        variances = np.maximum(variances[: self.most], 0)
        if wanted == "knee":
            return max(1, knee_cut(variances[: self.rank]))
        if wanted == "mle":
            return evidence_cut(variances, self.centre.weight)
        total = variances.sum() if len(variances) == self.most else self.total
        return min(share_cut(variances, float(wanted), total), max(1, self.rank))


def _check_underflow(summary: SecondMoments, variances: Array, request: Request) -> None:
    varies = summary.noise > 0 if request.center else (summary.noise > 0) | (summary.centre.mean != 0)
    if len(lost := np.flatnonzero(to_host(varies & (variances < LEAST_VARIANCE)))):
        raise DataError(
            f"The values in column {lost[0]} of X are so small that their products vanish. Rescale the data."
        )


class Tail(NamedTuple):
    """What a solver learnt in passing about the variances after those that it found."""

    variances: np.ndarray = np.zeros(0)
    """The next ones, known less exactly."""
    level: float = 0.0
    """An estimate of Σλ² / Σλ over all that follow those."""

    def times(self, factor: float) -> Tail:
        return Tail(self.variances * factor, self.level * factor)


class Spectrum(NamedTuple):
    """What every solver returns."""

    solver: str
    columns: Columns
    variances: np.ndarray
    """The leading ones, largest first, on the host."""
    errors: np.ndarray
    """A bound for each variance, on the host."""
    components: Array
    """As rows. There may be fewer of them than variances."""
    summary: SecondMoments | None = None
    """What later batches can be merged with, if the solver built it."""
    precision: Precision = "float64"
    """Another attempt can only do better above this."""
    tail: Tail = Tail()


def along(components: Array, per_column: Array) -> np.ndarray:
    """For each component, the variance that independent errors of these variances in the columns add."""
    per_column, xp = beside(per_column, components), namespace(components)
    return to_host(xp.astype(components * components, per_column.dtype, copy=False) @ per_column)
