"""Only the wanted eigenpairs of a matrix, and what is known of the variances that are left out."""

import numpy as np
import pytest
from oracles import centred, close, correlated, documents

from dimred_gpu import PCA
from dimred_gpu._solvers.decompose import decompose
from dimred_gpu._solvers.eigen import leading_eigenpairs
from dimred_gpu._solvers.request import Accuracy, Request

SPECTRA = {
    "falling": lambda j: 1 / j,
    "steep": lambda j: 0.6**j,
    "flat": lambda j: j**0.0,
    "pairs": lambda j: 1 / np.ceil(j / 2),
    "close pairs": lambda j: 1 / np.ceil(j / 2) - 3e-9 * (j % 2),
    "cluster": lambda j: 1 - 1e-8 * j,
    "low rank": lambda j: (j <= 5) / j,
}


@pytest.mark.parametrize("kind", SPECTRA)
@pytest.mark.parametrize(("size", "k"), [(30, 4), (90, 12), (90, 90), (340, 8), (340, 60)])
@pytest.mark.parametrize("single", [False, True])
def test_eigenpairs(kind, size, k, single):
    true = np.sort(SPECTRA[kind](np.arange(1.0, size + 1)))[::-1]
    rotation = np.linalg.qr(np.random.default_rng(size).standard_normal((size, size)))[0]
    accuracy = Accuracy.promised(single)
    for unit, matrix in [(1e-100, (rotation * true) @ rotation.T), (1e100, np.diag(true[::-1]))]:
        found = leading_eigenpairs(matrix * unit, Request(k, False, single, accuracy), lambda _: k)
        values, V = found.values[:k] / unit, found.vectors[:k]
        close(values, true[:k], accuracy.rtol, accuracy.atol * true[0])
        close(V @ V.T, np.eye(k))
        assert (np.linalg.norm(V @ matrix - values[:, None] * V, axis=1) <= accuracy.residual_allowance(true[:k])).all()


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram_eigh", "lanczos", "full"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["flat", "falling", "steep", "words"])
def test_the_variances_left_out(solver, dtype, kind):
    decay = {"flat": 0, "falling": 1, "steep": 3}.get(kind)
    X = documents(500, 400, dtype=dtype)[0] if decay is None else correlated(500, 400, decay=decay, dtype=dtype)
    true, model = np.linalg.svd(centred(X), compute_uv=False) ** 2, PCA(5, svd_solver=solver)
    found = decompose(model._open(X, None, None), model._request(dtype == np.float32))
    close(found.spectrum, true[: len(found.spectrum)], rtol=0.03, atol=1e-7 * true[0])
    close(found.remainder, true[5:].sum(), rtol=1e-4)
    close(found.remainder_level, (true[5:] ** 2).sum() / true[5:].sum(), rtol=0.1)
