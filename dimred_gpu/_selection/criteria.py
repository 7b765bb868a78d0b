"""The criteria, as functions of float64 counts (classes x features) and a column of class sizes.

Each is arranged so that its terms vanish, rather than cancel, for a feature that is independent of the
class. Scores then keep their relative accuracy, and equal scores tie on every backend.
"""

from __future__ import annotations

from math import log

from scipy.special import ndtri

from .._backend import Array, beside, namespace, to_host

_ALL_BUT_ONE = 1 - 2.0**-53  # keeps log1p(-1) finite where its factor is zero anyway


def _ratio(above: Array, below: Array) -> Array:
    """For quotients whose numerator is zero wherever the denominator is."""
    xp = namespace(below)
    return above / xp.where(below > 0, below, xp.ones_like(below))


def _margins(counts: Array, sizes: Array) -> tuple[Array, Array, Array, Array, float]:
    """Absences by class; each cell's excess over independence, per row of its class; and the totals."""
    xp = namespace(counts)
    absences, total = sizes - counts, float(xp.sum(sizes))
    present, absent = xp.sum(counts, axis=0), xp.sum(absences, axis=0)
    excess = counts * absent
    excess -= absences * present
    excess /= sizes
    return absences, excess, present, absent, total


def entropy(sizes: Array) -> Array:
    """In bits, down each column."""
    xp = namespace(sizes)
    total = xp.sum(sizes, axis=0)
    return xp.sum(sizes * xp.log1p(_ratio(total - sizes, sizes)), axis=0) / (total * log(2))


def information_gain(counts: Array, sizes: Array) -> Array:
    xp = namespace(counts)
    absences, excess, present, absent, total = _margins(counts, sizes)
    ones, floor = xp.ones_like(present), xp.full_like(present, -_ALL_BUT_ONE)
    terms = xp.log1p(xp.maximum(excess * _ratio(ones, present), floor))
    terms *= counts
    excess *= -_ratio(ones, absent)
    absences *= xp.log1p(xp.maximum(excess, floor))
    terms += absences
    return xp.maximum(xp.sum(terms, axis=0) / (total * log(2)), xp.zeros_like(present))


def gain_ratio(counts: Array, sizes: Array) -> Array:
    xp = namespace(counts)
    split = xp.stack([xp.sum(counts, axis=0), xp.sum(sizes - counts, axis=0)])
    return _ratio(information_gain(counts, sizes), entropy(split))


def chi_square(counts: Array, sizes: Array) -> Array:
    _, excess, present, absent, _ = _margins(counts, sizes)
    return _ratio(namespace(counts).sum(excess * excess * sizes, axis=0), present * absent)


def posterior_variance(counts: Array, sizes: Array, alpha: float = 1.0) -> Array:
    xp, n_classes = namespace(counts), counts.shape[0]
    present = xp.sum(counts, axis=0)
    deviations = counts * n_classes - present
    return _ratio(xp.sum(deviations * deviations, axis=0), n_classes**3 * (present + alpha * n_classes) ** 2)


def bi_normal_separation(counts: Array, sizes: Array, clip: float = 0.0005) -> Array:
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


CRITERIA = {
    "impurity": information_gain,  # the same order, with higher being better
    "information_gain": information_gain,
    "posterior_variance": posterior_variance,
    "chi_square": chi_square,
    "gain_ratio": gain_ratio,
    "bi_normal_separation": bi_normal_separation,
    "document_frequency": document_frequency,
}
