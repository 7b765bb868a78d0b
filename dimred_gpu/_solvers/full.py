"""Components from the SVD of the data's triangular factor."""

from __future__ import annotations

import numpy as np

from .. import _backend as backend
from .._backend import to_host
from .._data.source import Source
from .._summaries.block_moments import factor_of
from .._summaries.moments import EIGH_ERROR, SecondMoments
from .request import Attempt, Columns, Request, Spectrum, along


def solve(source: Source, request: Request, attempt: Attempt) -> Spectrum:
    return of_summary(source.reduce(factor_of), request)


def of_summary(summary: SecondMoments, request: Request) -> Spectrum:
    columns = Columns.of(summary, request)
    factor = summary.as_factor() if request.center else summary.as_factor().about_zero()
    divisor = columns.centre.weight - 1
    singular_values, components = backend.svd(factor.root if columns.scale is None else factor.root / columns.scale)
    variances = to_host(singular_values) ** 2 / divisor
    slip = EIGH_ERROR * variances[0] ** 0.5
    errors = slip * (2 * np.sqrt(variances) + slip) + along(components, columns.scaled(factor.noise) / divisor)
    return Spectrum("full", columns, variances, errors, components, summary)
