"""The accuracy promise on drawn combinations of shape, spectrum, dtype, weights, sparsity and options."""

import numpy as np
import pytest
import scipy.sparse
from oracles import assert_promise, correlated

from dimred_gpu import PCA

KINDS = {
    "plain": lambda X, random: X,
    "far from zero": lambda X, random: X + random.choice([3, 1e3]),
    "units": lambda X, random: X * 10 ** random.uniform(-3, 3, X.shape[1]),
    "two values": lambda X, random: 0.3 * (X / X.std() > 0.5),
    "mostly zero": lambda X, random: X * (random.random(X.shape) < 0.1),
    "heavy tails": lambda X, random: X * random.standard_t(2, (len(X), 1)),
    "sorted": lambda X, random: X[np.argsort(X[:, 0])],
    "copied columns": lambda X, random: X[:, random.integers(X.shape[1] // 2 + 1, size=X.shape[1])],
    "copied rows": lambda X, random: X[random.integers(len(X) // 3 + 2, size=len(X))],
    "constants": lambda X, random: np.where(np.arange(X.shape[1]) % 3 == 1, 0.7, X),
}


def drawn(seed, rows=(4, 600), width=(2, 400)):
    random = np.random.default_rng(seed)
    n, d = (int(np.exp(random.uniform(*np.log(limits)))) for limits in (rows, width))
    kind = random.choice(list(KINDS))
    X = KINDS[kind](correlated(n, d, seed, decay=random.choice([0, 1, 2, 5])), random)
    X = X.astype(random.choice([np.float32, np.float64]))
    weights = [None, None, 1 + random.exponential(size=n) ** 3, random.integers(3, size=n) + (np.arange(n) < 3)]
    weights = weights[random.integers(4)]
    most = min(d, n if weights is None else np.count_nonzero(weights))
    options = {
        "n_components": [None, 0.9, *[int(most ** random.random())] * 4][random.integers(6)],
        "center": random.random() < 0.7,
        "standardize": random.random() < 0.3,
        "whiten": random.random() < 0.2,
    }
    return scipy.sparse.csr_array(X) if random.random() < 0.3 else X, weights, options


@pytest.mark.parametrize("seed", range(40))
def test_every_solver_and_batches(seed):
    X, weights, options = drawn(seed)
    for solver in ["auto", "covariance_eigh", "gram_eigh", "lanczos", "full"]:
        model = PCA(svd_solver=solver, **options).fit(X, sample_weight=weights)
        assert_promise(model, X, weights)
        if options["n_components"] == 0.9:
            assert model.explained_variance_ratio_[:-1].sum() < 0.9 <= model.explained_variance_ratio_.sum() + 1e-9
    model = PCA(**options)
    for rows in np.array_split(np.arange(X.shape[0]), 3):
        model.partial_fit(X[rows], sample_weight=None if weights is None else weights[rows])
    assert_promise(model, X, weights)
