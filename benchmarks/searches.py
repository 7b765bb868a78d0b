"""What users otherwise do by grid search, or one feature at a time."""

from __future__ import annotations

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import decomposition
from sklearn.feature_selection import SelectKBest, chi2, mutual_info_classif
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from dimred_gpu import FeatureSelector, PCRegression, information_gain

from . import data
from .harness import Case, Row, Timer


def _problem(n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, random = data.measurements(n, 100, float, seed), np.random.default_rng(seed)
    return X, X @ random.standard_normal(100) + 10 * random.standard_normal(n)


def _every_k(seed: int) -> Row:
    X, y = _problem(50_000, seed)
    pipeline = make_pipeline(decomposition.PCA(), LinearRegression())
    search = GridSearchCV(pipeline, {"pca__n_components": range(1, 101)}, scoring="neg_mean_squared_error")
    case = Case(
        "PCRegression, every k, 50,000 x 100",
        lambda: PCRegression().fit(X, y),
        {"GridSearchCV": partial(search.fit, X, y)},
    )
    row = Timer().measure("searches", case)
    row.error = float(np.abs(case.ours().cv_errors_.mean(axis=0) / search.cv_results_["mean_test_score"] + 1).max())
    return row


def _one_k(method: str, seed: int) -> Case:
    X, y = _problem(500_000, seed)
    peer = make_pipeline(decomposition.PCA(20), LinearRegression())
    expected = make_pipeline(decomposition.PCA(20, svd_solver="full"), LinearRegression()).fit(X, y).predict(X)

    def streamed() -> Any:
        model = PCRegression(20)
        for start in range(0, len(X), 10_000):
            model.partial_fit(X[start : start + 10_000], y[start : start + 10_000])
        return model.coef_ is not None and model

    def error(result: Any) -> float:
        return float(np.abs((result.predict(X) if hasattr(result, "predict") else result) - expected).max() / y.std())

    ours, theirs = partial(PCRegression(20).fit, X, y), partial(peer.fit, X, y)
    if method == "predict":
        ours, theirs = partial(ours().predict, X), partial(theirs().predict, X)
    call = streamed if method == "partial_fit" else ours
    return Case(f"PCRegression {method}, k=20, 500,000 x 100", call, {"PCA + LinearRegression": theirs}, error)


def _ladder(X: Any, y: np.ndarray) -> Case:
    model = FeatureSelector(k="cv").fit(X, y)
    search = GridSearchCV(make_pipeline(SelectKBest(chi2), MultinomialNB()), {"selectkbest__k": model.cv_k_})
    name = f'FeatureSelector(k="cv"), {len(model.cv_k_)} values of k, 20 Newsgroups'
    return Case(name, partial(model.fit, X, y), {"GridSearchCV": partial(search.fit, X, y)})


def _mutual_information(X: Any, y: np.ndarray) -> Row:
    seconds, gain = Timer().best(partial(information_gain, X, y))
    sample = np.arange(0, X.shape[1], 50)  # its time is the same for every word
    present = (X[:, sample] > 0).astype(np.int8)
    start = time.perf_counter()
    nats = mutual_info_classif(present, y, discrete_features=True)
    peer_seconds = (time.perf_counter() - start) * X.shape[1] / len(sample)
    error = data.score_error(gain[sample], nats / np.log(2))
    name, note = "information_gain, 20 Newsgroups", "The peer's time is scaled up from one word in 50."
    return Row("searches", name, seconds, "mutual_info_classif", peer_seconds, error, note=note)


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Case | Row]]]:
    yield "every k", partial(_every_k, options.seed)
    for method in ("fit", "partial_fit", "predict"):
        yield f"one k {method}", partial(_one_k, method, options.seed)
    if options.newsgroups:
        yield "ladder", lambda: _ladder(*data.newsgroups(options.newsgroups))
        yield "mutual information", lambda: _mutual_information(*data.newsgroups(options.newsgroups))
