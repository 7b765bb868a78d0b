"""Components from the SVD of the data's triangular factor."""

from __future__ import annotations

import numpy as np

from .. import _backend as backend
from .._backend import to_host
from .._summaries.moments import EIGH_ERROR, Factor
from .request import Columns, Spectrum, along


def solve(factor: Factor, columns: Columns) -> Spectrum:
    divisor = columns.centre.weight - 1
    singular_values, components = backend.svd(factor.root if columns.scale is None else factor.root / columns.scale)
    variances = to_host(singular_values) ** 2 / divisor
    slip = EIGH_ERROR * variances[0] ** 0.5
    errors = slip * (2 * np.sqrt(variances) + slip) + along(components, columns.scaled(factor.noise) / divisor)
    return Spectrum(variances, errors, components)
