"""What a solver is asked for, and what it answers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._backend import Array, beside, namespace, to_host
from .._cuts import evidence_cut, knee_cut, share_cut
from .._data.targets import check_total_weight
from .._errors import DataError, ParameterError
from .._summaries.centre import Centre
from .._summaries.moments import EPS32, EPS64, Summary, variances_of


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
        return np.minimum(self.rtol * variances + self.atol * variances[:1], self.resolution * variances)


class Request(NamedTuple):
    n_components: int | float | str | None
    standardize: bool
    single: bool
    """Whether the data came as floats of 32 bits or less."""
    accuracy: Accuracy
    solver: str = "auto"
    tol: float | None = None
    seed: int = 0

    @property
    def k(self) -> int | None:
        """The number of components, if it is known before the variances are."""
        return self.n_components if isinstance(self.n_components, int) else None

    def check_count(self, rows: int, width: int) -> None:
        if (self.k or 0) > min(rows, width):
            raise ParameterError(
                f"n_components={self.k} is more than the data has: min(n_samples={rows}, n_features={width}). "
                "Ask for fewer, or add rows."
            )
        if self.n_components == "mle" and rows < width:
            raise DataError("n_components='mle' needs at least as many rows as columns. Use a count or a share.")


class Spectrum(NamedTuple):
    """Leading variances, largest first, with a bound on each one's error; both on the host."""

    variances: np.ndarray
    errors: np.ndarray
    components: Array
    """As rows. There may be fewer of them than variances."""


class Columns(NamedTuple):
    """What is known about the data before any solver runs."""

    centre: Centre
    variances: Array
    scale: Array | None
    total: float
    """The variance of all the scaled columns."""
    rank: int
    """At most this many variances are above zero."""

    @classmethod
    def of(cls, summary: Summary | None, request: Request) -> Columns:
        if summary is None:
            check_total_weight(0, 0.0)
        assert summary is not None
        centre = summary.centre
        check_total_weight(centre.rows, centre.weight)
        variances = variances_of(summary)
        request.check_count(centre.rows, variances.shape[0])
        xp = namespace(variances)
        varying = int(xp.count_nonzero(variances))
        scale = xp.where(variances > 0, xp.sqrt(variances), xp.ones_like(variances)) if request.standardize else None
        total = float(varying if request.standardize else xp.sum(variances))
        return cls(centre, variances, scale, total, min(centre.rows - 1, varying))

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
        level = xp.minimum(xp.abs(self.centre.mean), xp.sqrt(self.variances * (0.1 / eps)))
        return self.scaled((eps / 2) ** 2 * (64 * self.variances + level * level))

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


def along(components: Array, per_column: Array) -> np.ndarray:
    """For each component, the variance that independent errors of these variances in the columns add."""
    xp = namespace(components)
    return to_host((components * components) @ xp.astype(beside(per_column, components), components.dtype)).astype(
        float
    )
