"""Components from the SVD of the data's triangular factor."""

from __future__ import annotations

from .. import _backend as backend
from .._backend import to_host
from .._summaries.moments import Factor
from .covariance import svd_errors
from .request import Columns, Spectrum


def solve(factor: Factor, columns: Columns) -> Spectrum:
    singular_values, components = backend.svd(factor.root if columns.scale is None else factor.root / columns.scale)
    variances = to_host(singular_values) ** 2 / (columns.centre.weight - 1)
    return Spectrum(variances, svd_errors(variances), components)
