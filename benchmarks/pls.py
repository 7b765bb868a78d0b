"""Partial least squares beside scikit-learn, and with cross-validation beside ikpls where that is installed."""

from __future__ import annotations

import io
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn import cross_decomposition

from dimred_gpu import PLSRegression

from . import data
from .harness import Case

_FOLDS = 5


def _problem(rows: int, width: int, targets: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, random = data.measurements(rows, width, float, seed), np.random.default_rng(seed)
    return X, X @ random.standard_normal((width, targets)) + 10 * random.standard_normal((rows, targets))


def _fit(rows: int, width: int, targets: int, k: int, seed: int) -> Case:
    X, Y = _problem(rows, width, targets, seed)
    # With one target its answer is exact. With several it stops iterating early, so there is nothing to compare.
    peer = cross_decomposition.PLSRegression(k, scale=False)
    case = Case(f"fit {rows:,} x {width:,}, {targets} target(s), k={k}", partial(PLSRegression(k).fit, X, Y), {})
    case.peers["PLSRegression"] = partial(peer.fit, X, Y)
    if targets == 1:
        expected = peer.fit(X, Y).coef_
        case.error = lambda model: float(np.abs(model.coef_ - expected).max() / np.abs(expected).max())
    return case


def _by_ikpls(X: np.ndarray, Y: np.ndarray, k: int, algorithm: int) -> np.ndarray:
    """In one process, which is its quickest here: BLAS has the cores."""
    from ikpls.fast_cross_validation.numpy import PLS

    def squared_error(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return ((predicted - true) ** 2).mean(axis=(1, 2))

    model, folds = PLS(algorithm, scale_X=False, scale_Y=False), np.arange(len(X)) * _FOLDS // len(X)
    with redirect_stdout(io.StringIO()):
        return np.array(list(model.cross_validate(X, Y, k, folds, squared_error, n_jobs=1, verbose=0).values()))


def _cross_validation(rows: int, width: int, targets: int, k: int, seed: int) -> Case:
    X, Y = _problem(rows, width, targets, seed)
    model, expected = PLSRegression(cv=_FOLDS, max_components=k), _by_ikpls(X, Y, k, 2)
    return Case(
        f"{_FOLDS} folds of {rows:,} x {width:,}, {targets} target(s), k to {k}",
        lambda: model.fit(X, Y).cv_errors_,
        {f"ikpls {algorithm}": partial(_by_ikpls, X, Y, k, algorithm) for algorithm in (2, 1)},
        lambda errors: float(np.abs(errors / expected - 1).max()),
    )


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Case]]]:
    for shape in [
        (60, 400, 1, 5),
        (200_000, 100, 1, 10),
        (50_000, 500, 3, 20),
        (20_000, 2_000, 1, 5),
        (1_000, 20_000, 1, 10),
    ]:
        yield f"fit/{shape}", partial(_fit, *shape, options.seed)
    if find_spec("ikpls"):
        for shape in [
            (60, 400, 1, 15),
            (200_000, 100, 1, 30),
            (50_000, 500, 3, 30),
            (20_000, 1_500, 1, 30),
            (1_000, 10_000, 1, 20),
        ]:
            yield f"cross_validation/{shape}", partial(_cross_validation, *shape, options.seed)
