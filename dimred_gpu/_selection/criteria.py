"""The criteria. A new one is a function here and a line in `CRITERIA`.

A function takes a summary's table, which has a column for each feature, and the float64 `sizes` of its y, in one column
or in one for each feature. For classes those are the rows that have the feature, and all the rows.
"""

from __future__ import annotations

from collections.abc import Callable
from math import log
from typing import NamedTuple

from .._backend import Array, beside, namespace, sum_entropies, to_host

_ROUNDING = 2.0**-48  # a difference that is smaller than this, relative to its terms, is zero
WEIGHT_ROUNDING = 1e-11  # sums of the same weights in another order may differ by this much


class Criterion(NamedTuple):
    score: Callable[..., Array]
    numeric: bool = False
    """Whether y is a numeric target, not classes."""
    reads_values: bool = False
    """Whether the table is that of `ValueSums`, with the squares as a last line, and not of `PresenceCounts`."""
    takes_all: bool = False
    """Whether it takes the whole table, of any dtype, and not a few columns at a time in float64."""
    compares_features: bool = False
    """Whether a score may depend on other columns, so that the tables of several classes cannot go side by side."""
    options: tuple[str, ...] = ()
    """The selector's options that it takes as keywords."""


def _ratio(above: Array, below: Array) -> Array:
    """For quotients whose numerator is zero wherever the denominator is."""
    xp = namespace(below)
    return above / xp.where(below > 0, below, xp.ones_like(below))


def _difference(larger: Array, smaller: Array) -> Array:
    xp, difference = namespace(larger), larger - smaller
    return xp.where(difference > _ROUNDING * larger, difference, 0.0)


def entropy(sizes: Array) -> Array:
    """In bits, down each column."""
    xp = namespace(sizes)
    total = xp.sum(sizes, axis=0)
    return xp.sum(sizes * xp.log1p(_ratio(total - sizes, sizes)), axis=0) / (total * log(2))


def information_gain(counts: Array, sizes: Array) -> Array:
    """H(presence) - H(presence given the class), which needs one look at each count."""
    xp = namespace(counts)
    total = xp.sum(sizes, axis=0, keepdims=True)
    before = sum_entropies(xp.sum(counts, axis=0, dtype=counts.dtype, keepdims=True), total)
    return _difference(before, sum_entropies(counts, sizes)) / (total[0, :] * log(2))


def gain_ratio(counts: Array, sizes: Array) -> Array:
    xp = namespace(counts)
    split = xp.stack([xp.sum(counts, axis=0), xp.sum(sizes - counts, axis=0)])
    return _ratio(information_gain(counts, sizes), entropy(split))


def chi_square(counts: Array, sizes: Array) -> Array:
    xp, absences = namespace(counts), sizes - counts
    present, absent = xp.sum(counts, axis=0), xp.sum(absences, axis=0)
    excess = counts * absent - absences * present  # exactly zero for a feature that is independent of the class
    return _ratio(xp.sum(excess * excess / sizes, axis=0), present * absent)


def posterior_variance(counts: Array, sizes: Array, alpha: float = 1.0) -> Array:
    xp, n_classes = namespace(counts), counts.shape[0]
    present = xp.sum(counts, axis=0)
    deviations = counts * n_classes - present
    return _ratio(xp.sum(deviations * deviations, axis=0), n_classes**3 * (present + alpha * n_classes) ** 2)


def bi_normal_separation(counts: Array, sizes: Array, clip: float = 0.0005) -> Array:
    from scipy.special import ndtri

    xp = namespace(counts)

    def probit(hits: Array, misses: Array) -> Array:
        # From the nearer tail, so that a rate and its complement give exactly opposite values.
        tail = to_host(xp.minimum(hits, misses) / (hits + misses)).clip(clip)
        return beside(ndtri(tail), hits) * xp.sign(misses - hits)

    absences = sizes - counts
    others = probit(xp.sum(counts, axis=0) - counts, xp.sum(absences, axis=0) - absences)
    return xp.max(xp.abs(probit(counts, absences) - others), axis=0)


def document_frequency(counts: Array, sizes: Array) -> Array:
    return namespace(counts).sum(counts, axis=0)


def _target_sums(table: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The total weight; Σ w x; and Σ w x (y - mean), where x is a feature's presence or its value."""
    weight, sums = sizes[0, :], table[0, :]
    return weight, sums, table[1, :] - sums * (sizes[1, :] / weight)


def variance_reduction(table: Array, sizes: Array) -> Array:
    xp, (weight, present, excess) = namespace(table), _target_sums(table, sizes)
    absent = weight - present
    return xp.where(absent > WEIGHT_ROUNDING * weight, _ratio(excess, present) * _ratio(excess, absent), 0.0)


def _f_statistic(explained: Array, scatter: Array, weight: Array, groups: int) -> Array:
    """A constant feature scores zero, and one that leaves nothing unexplained a very large number."""
    xp = namespace(scatter)
    odds = _ratio(explained, xp.maximum(scatter - explained, _ROUNDING * scatter))
    return xp.where(scatter > 0, odds, 0.0) * (xp.maximum(weight - groups, 0.0) / (groups - 1))


def f_classif(table: Array, sizes: Array) -> Array:
    xp, sums = namespace(table), table[:-1, :]
    weight, totals = xp.sum(sizes, axis=0), xp.sum(sums, axis=0)
    gaps = sums / sizes - totals / weight
    scatter = _difference(table[-1, :], totals * (totals / weight))
    return _f_statistic(xp.sum(sizes * gaps * gaps, axis=0), scatter, weight, sums.shape[0])


def f_regression(table: Array, sizes: Array) -> Array:
    weight, sums, cross = _target_sums(table, sizes)
    slopes = cross / (sizes[2, :] - sizes[1, :] * (sizes[1, :] / weight))
    return _f_statistic(cross * slopes, _difference(table[-1, :], sums * (sums / weight)), weight, 2)


CRITERIA = {
    "impurity": Criterion(information_gain, takes_all=True),  # the same order, with higher being better
    "information_gain": Criterion(information_gain, takes_all=True),
    "posterior_variance": Criterion(posterior_variance, options=("alpha",)),
    "chi_square": Criterion(chi_square),
    "gain_ratio": Criterion(gain_ratio),
    "bi_normal_separation": Criterion(bi_normal_separation),
    "document_frequency": Criterion(document_frequency),
    "variance_reduction": Criterion(variance_reduction, numeric=True),
    "f_classif": Criterion(f_classif, reads_values=True),
    "f_regression": Criterion(f_regression, numeric=True, reads_values=True),
}
