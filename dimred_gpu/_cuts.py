"""How many to keep, from values sorted largest first or from cross-validation."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

_SLACK = 1e-12  # so that a share which is met exactly does not hang on rounding


def share_cut(values: np.ndarray, share: float, total: float) -> int:
    """The fewest values that hold this share of the total; one more than there are if they fall short."""
    return int(np.searchsorted(np.cumsum(values), share * total * (1 - _SLACK))) + 1


def knee_cut(values: np.ndarray) -> int:
    """Up to the point farthest below the straight line between the ends; everything if none is below."""
    if len(values) < 3:
        return len(values)
    depth = np.linspace(values[0], values[-1], len(values)) - values
    slack = _SLACK * max(abs(values[0]), abs(values[-1]))
    return int(np.argmax(depth >= depth.max() - slack)) + 1 if depth.max() > slack else len(values)


def one_standard_error_cut(losses: np.ndarray) -> int:
    """The first column of a folds x candidates table within one standard error of the best."""
    means = losses.mean(axis=0)
    best = int(means.argmin())
    error = losses[:, best].std(ddof=1) / len(losses) ** 0.5 if len(losses) > 1 else 0.0
    return int(np.argmax(means <= means[best] + error))


def evidence_cut(variances: np.ndarray, n_samples: float) -> int:
    """The rank with the greatest evidence in Minka's Laplace approximation for probabilistic PCA."""
    width, rank = len(variances), int(np.count_nonzero(variances))
    if rank < width or width < 3:
        return max(1, min(rank, width - 1))  # no noise is left beyond the rank, so the evidence is infinite
    values = variances / variances[0]

    def log_sum(terms: np.ndarray) -> float:
        return float(np.log(np.maximum(terms, 1e-15)).sum())  # equal variances would give log 0

    evidence = []
    prior = gaps = inverse_gaps = 0.0
    for k in range(1, width):
        last, kept, noise = values[k - 1], values[:k], values[k:].mean()
        prior += gammaln((width - k + 1) / 2) - np.log(np.pi) * (width - k + 1) / 2 - np.log(2)
        gaps += log_sum(last - values[k:])
        inverse_gaps += log_sum(1 / last - 1 / kept[:-1])
        angles = width * k - k * (k + 1) / 2
        curvature = gaps + inverse_gaps + (width - k) * log_sum(1 / noise - 1 / kept) + angles * np.log(n_samples)
        fit = -n_samples / 2 * (np.log(kept).sum() + (width - k) * np.log(noise))
        evidence.append(prior + fit + (np.log(2 * np.pi) * (angles + k) - curvature - k * np.log(n_samples)) / 2)
    return int(np.argmax(evidence)) + 1
