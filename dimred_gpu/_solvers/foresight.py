"""Whether a scatter matrix in low precision will be good enough, judged from a sample before the work is done.

A wrong guess only costs time: the result is judged afterwards by its own error bounds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.linalg

from .. import _backend as backend
from .._backend import HOST, Array
from .._backend.protocol import rounding_of
from .._cuts import share_cut
from .._summaries.block import Block, reads_in_place
from .._summaries.block_moments import rough_scatter_of, scatter_of
from .._summaries.centre import sample_rows
from .._summaries.moments import Moments
from .request import Request

FLOAT32_ROUNDING = rounding_of(single=True, chain=512)
MARGIN = 1.25  # on the errors of 16-bit sums, so that models which were resolved still are once they are merged
_LEAST_SAMPLE = 128
_BUDGET = 0.025  # of the time that the block takes in float32


class _Guess(NamedTuple):
    """In units of the mean variance of a column."""

    largest: float
    smallest: float
    """Of the variances that are wanted."""
    columns: float
    """The typical variance of the columns that the smallest one lies along."""

    def excess(self, rounding: float, request: Request) -> float:
        """The error that this rounding would give the smallest variance, over what is allowed."""
        variances, accuracy = np.array([self.largest, self.smallest]), request.accuracy
        errors = accuracy.errors_from_sums(np.full(2, rounding * self.columns), variances, rounding, rounding)
        return errors[1] / accuracy.allowance(variances)[1]


@reads_in_place
def foreseen_scatter_of(block: Block, request: Request) -> Moments | None:
    """The scatter matrix of float32 rows, in the lowest precision that is likely to resolve the request."""
    if (guess := _guess(block, request)) is None:
        return scatter_of(block, single=True)
    rounding = backend.rough_rounding(HOST, *block.X.shape)
    if rounding is not None and MARGIN * guess.excess(rounding, request) <= 1:
        return rough_scatter_of(block)
    return scatter_of(block, single=guess.excess(FLOAT32_ROUNDING, request) <= 1.5)


def _sample_size(rows: int, width: int, k: int) -> int | None:
    """As many rows as are useful and cheap, or None if too few are. Costs are in multiply-adds."""
    for size in (max(_LEAST_SAMPLE, int(factor * k)) for factor in (4, 2, 1.5)):
        side = min(size, width)
        if size * width * (side / 2 + 200) + side**2 * (side + 600) <= _BUDGET * rows * width * (width / 2 + 50):
            return size
    is_modest = 4 * k <= width and backend.rough_rounding(HOST, rows, width)
    return size if is_modest else None  # there is half of the time to gain, which repays a little more


def _guess(block: Block, request: Request) -> _Guess | None:
    rows, width = block.X.shape
    k = request.k or (width // 8 if request.is_share else width)
    if backend.place_of(block.X) != HOST or (size := _sample_size(rows, width, k)) is None or size >= rows:
        return None
    Z, squares = _scaled_sample(sample_rows(block.X, block.weights, size), request)
    varying = int(np.count_nonzero(squares))
    if not np.isfinite(Z.sum() + squares.sum()) or varying < max(k, 1):
        return None
    with backend.own_threads():  # BLAS's own would spin on into the pass
        values = scipy.linalg.eigvalsh((Z @ Z.T if size < width else Z.T @ Z).T, check_finite=False, driver="evd")
    values = values[::-1].astype(float).clip(1e-12)
    if isinstance(share := request.n_components, float):
        k = 2 * share_cut(values, share, width)
        if 1.5 * k > size or k > varying:  # too many for the sample to show, but no smaller than the mean of the rest
            return _Guess(values[0], 2 * (1 - share), 1.0)
    others = squares[squares <= 4 * np.sort(squares)[-k]]  # columns in far larger units are earlier components
    return _Guess(values[0], _debiased(values, k, size, width), others @ others / others.sum())


def _scaled_sample(sample: Array, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """Z whose ZᵀZ has a mean diagonal of one, and the diagonal's part that is not due to the mean."""
    Z = sample.astype(np.float32)
    mean = Z.mean(axis=0)
    Z -= mean
    squares = np.einsum("ij,ij->j", Z, Z)
    if not request.center:
        Z += mean
    totals = squares + (not request.center) * len(Z) * mean**2
    units = np.where(totals > 0, totals, 1) if request.standardize else totals.mean()
    Z *= units**-0.5
    return Z, squares / units


def _debiased(values: np.ndarray, k: int, rows: int, width: int) -> float:
    """The data's k-th variance from a sample's, which all the smaller ones have added to (Yata and Aoshima)."""
    rest = values[k:].sum()
    estimate = max(values[k - 1] - rest / (rows - k), 1e-12) / (1 - k / rows)
    # A flat floor of noise alone would show this much above its true height.
    floor = rest / (rows - k) * rows / max(1, width - k)
    return max(min(estimate, (2 + 1.5 * k / rows) * floor), estimate - 2 * (width / rows) ** 0.5 * floor)
