"""Feature selection on the CPU beside `SelectKBest`: with `chi2` for words, and its other scores for measurements."""

from __future__ import annotations

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest, chi2, f_classif, f_regression, mutual_info_classif

from dimred_gpu import FeatureSelector

from . import data
from .harness import Case
from .pca import read_once

FORMS: dict[str, Callable[[Any], Any]] = {
    "CSR": lambda X: X,
    "CSC": lambda X: X.tocsc(),
    "int64 unsorted": data.like_count_vectorizer,
    "dense float32": lambda X: X.toarray(),
    "dense uint8": lambda X: X.astype(np.uint8).toarray(),
    "pandas": lambda X: pd.DataFrame(X.toarray()),
}

# rows, words, classes, form, method
SHAPES = {
    "small": [
        (200, 1_000, 2, "CSR", "fit"),
        (200, 1_000, 2, "dense float32", "fit_transform"),
        (200, 1_000, 2, "CSR", "transform one row"),
        (200, 1_000, 2, "dense float32", "transform one row"),
        (5_000, 20_000, 8, "int64 unsorted", "fit"),
    ],
    "large": [
        (240_000, 61_188, 20, "CSR", "fit"),
        (240_000, 61_188, 2, "CSR", "fit"),
        (100_000, 30_000, 1_000, "CSR", "fit"),
        (240_000, 400_000, 20, "CSR", "fit"),
        (50_000, 2_000, 10, "dense float32", "fit"),
        (50_000, 2_000, 10, "pandas", "fit"),
    ],
    "forms": [
        (240_000, 61_188, 20, "CSR", "transform"),
        (240_000, 61_188, 20, "CSR", "partial_fit"),
        (240_000, 61_188, 20, "CSC", "fit"),
        (240_000, 61_188, 20, "int64 unsorted", "fit"),
        (50_000, 2_000, 10, "dense uint8", "fit"),
        (50_000, 2_000, 10, "pandas", "fit_transform"),
    ],
}

# rows, columns, form, criterion
TABLES = {
    "small": [(200, 30, "float64", criterion) for criterion in ("impurity", "f_classif", "f_regression")],
    "splits": [
        (40_000, 40, "float32", "impurity"),
        (40_000, 40, "pandas", "impurity"),
        (200, 1_000, "float64", "impurity"),
    ],
    "f_scores": [
        (*shape, criterion)
        for shape in [
            (200_000, 300, "float32"),
            (200_000, 150, "float64"),
            (200_000, 150, "pandas"),
            (200_000, 60_000, "CSR"),
        ]
        for criterion in ("f_classif", "f_regression")
    ],
}
PEERS = {"impurity": mutual_info_classif, "f_classif": f_classif, "f_regression": f_regression}


def _streamed(batches: list[tuple[Any, np.ndarray]], k: int) -> Any:
    model = FeatureSelector(k=k)
    for batch in batches:
        model.partial_fit(*batch)
    return model.scores_


def _case(name: str, X: Any, y: np.ndarray, method: str) -> Case:
    k = X.shape[1] // 20
    ours, peer = partial(FeatureSelector, k=k), partial(SelectKBest, chi2, k=k)
    error = partial(data.score_error, truth=data.true_gain(X, y))
    model = ours().fit(X, y)
    if method.startswith("transform"):
        same_columns = SelectKBest(lambda X, y: model.get_support() * 1.0, k=k).fit(X, y)
        X = X[:1] if "one row" in method else X
        calls = partial(model.transform, X), partial(same_columns.transform, X)
    elif method == "partial_fit":  # the peer cannot stream, so it fits all at once
        batches = [(X[start : start + 30_000], y[start : start + 30_000]) for start in range(0, len(y), 30_000)]
        calls = partial(_streamed, batches, k), lambda: peer().fit(X, y)
    else:
        calls = (lambda: getattr(ours(), method)(X, y)), lambda: getattr(peer(), method)(X, y)
    if "transform" in method:
        best = model.get_support(indices=True)
        expected = X.to_numpy()[:, best] if isinstance(X, pd.DataFrame) else X[:, best]
        error = lambda output: float(abs(output - expected).max())  # noqa: E731
    floor = partial(read_once, X.to_numpy() if isinstance(X, pd.DataFrame) else X)
    return Case(f"{method} {name}", calls[0], {"SelectKBest(chi2)": calls[1]}, error, floor, peers_are_comparable=False)


def _synthetic(n: int, words: int, classes: int, form: str, method: str, seed: int) -> Case:
    X, y = data.corpus(n, words, classes, seed=seed)
    return _case(f"{n:,} x {words:,} {form}, {X.nnz / 1e6:.2g}M values, {classes:,} classes", FORMS[form](X), y, method)


def _table(n: int, width: int, form: str, criterion: str, seed: int) -> Case:
    if form == "CSR":
        X = data.corpus(n, width, 5, seed=seed)[0]
    else:
        X = data.measurements(n, width, np.float32 if form == "float32" else float, seed)
    random = np.random.default_rng(seed)
    y = X @ random.standard_normal(width).astype(X.dtype)
    y = y if criterion == "f_regression" else np.digitize(y, np.quantile(y, [0.2, 0.4, 0.6, 0.8]))
    ours, peer = FeatureSelector(criterion, k=10), SelectKBest(PEERS[criterion], k=10)
    if criterion == "impurity":  # the peer estimates another quantity
        truth = data.true_gain(ours.fit(X, y).thresholds_ < X, y)
    else:
        with warnings.catch_warnings(action="ignore"):
            truth = np.nan_to_num(PEERS[criterion](X.astype(float), y.astype(float))[0])
    floor, X = partial(read_once, X), pd.DataFrame(X) if form == "pandas" else X
    peers = {f"SelectKBest({PEERS[criterion].__name__})": partial(peer.fit, X, y)}
    error, name = partial(data.score_error, truth=truth), f"fit {criterion} {n:,} x {width:,} {form}"
    return Case(name, partial(ours.fit, X, y), peers, error, floor, criterion != "impurity" and form != "CSR")


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Case]]]:
    random = np.random.default_rng(options.seed)
    drawn = [
        (*(int(2 ** random.uniform(*span)) for span in [(10, 18), (11, 18), (1, 7)]), str(form), "fit")
        for form in random.choice(["CSR", "CSC", "int64 unsorted"], 4)
    ]
    for build, groups in ((_synthetic, SHAPES | {"drawn": drawn}), (_table, TABLES)):
        for group, shapes in groups.items():
            for shape in shapes:
                yield f"{group}/{' '.join(map(str, shape))}", partial(build, *shape, options.seed)
    if options.newsgroups:
        yield "forms/newsgroups", lambda: _case("20 Newsgroups", *data.newsgroups(options.newsgroups), "fit")
