"""Feature selection on the CPU beside `SelectKBest(chi2)`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest, chi2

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
SHAPES = [
    (200, 1_000, 2, "CSR", "fit"),
    (200, 1_000, 2, "dense float32", "fit_transform"),
    (5_000, 20_000, 8, "int64 unsorted", "fit"),
    (240_000, 61_188, 20, "CSR", "fit"),
    (240_000, 61_188, 20, "CSR", "transform"),
    (240_000, 61_188, 20, "CSR", "fit_transform"),
    (240_000, 61_188, 20, "CSR", "partial_fit"),
    (240_000, 61_188, 20, "CSC", "fit"),
    (240_000, 61_188, 20, "int64 unsorted", "fit"),
    (240_000, 61_188, 2, "CSR", "fit"),
    (100_000, 30_000, 1_000, "CSR", "fit"),
    (1_000_000, 1_000_000, 20, "CSR", "fit"),
    (50_000, 2_000, 10, "dense float32", "fit"),
    (50_000, 2_000, 10, "dense uint8", "fit"),
    (50_000, 2_000, 10, "pandas", "fit_transform"),
]


def _streamed(batches: list[tuple[Any, np.ndarray]], k: int) -> Any:
    model = FeatureSelector(k=k)
    for batch in batches:
        model.partial_fit(*batch)
    return model.scores_


def _case(name: str, X: Any, y: np.ndarray, method: str) -> Case:
    k = X.shape[1] // 20
    ours, peer = partial(FeatureSelector, k=k), partial(SelectKBest, chi2, k=k)
    error = partial(data.score_error, truth=data.true_gain(X, y))
    if method == "transform":
        model = ours().fit(X, y)
        same_columns = SelectKBest(lambda X, y: model.get_support() * 1.0, k=k).fit(X, y)
        calls = partial(model.transform, X), partial(same_columns.transform, X)
    elif method == "partial_fit":  # the peer cannot stream, so it fits all at once
        batches = [(X[start : start + 30_000], y[start : start + 30_000]) for start in range(0, len(y), 30_000)]
        calls = partial(_streamed, batches, k), lambda: peer().fit(X, y)
    else:
        calls = (lambda: getattr(ours(), method)(X, y)), lambda: getattr(peer(), method)(X, y)
    if "transform" in method:
        best = np.sort(np.argsort(-ours().fit(X, y).scores_.round(13), kind="stable")[:k])
        expected = X.to_numpy()[:, best] if isinstance(X, pd.DataFrame) else X[:, best]
        error = lambda output: float(abs(output - expected).max())  # noqa: E731
    floor = partial(read_once, X.to_numpy() if isinstance(X, pd.DataFrame) else X)
    return Case(f"{method} {name}", calls[0], {"SelectKBest(chi2)": calls[1]}, error, floor, peers_are_comparable=False)


def _synthetic(n: int, words: int, classes: int, form: str, method: str, seed: int) -> Case:
    X, y = data.corpus(n, words, classes, seed=seed)
    return _case(f"{n:,} x {words:,} {form}, {X.nnz / 1e6:.2g}M values, {classes:,} classes", FORMS[form](X), y, method)


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Case]]]:
    random = np.random.default_rng(options.seed)
    drawn = [
        (*(int(2 ** random.uniform(*span)) for span in [(10, 19), (11, 18), (1, 7)]), str(form), "fit")
        for form in random.choice(["CSR", "CSC", "int64 unsorted"], 4)
    ]
    for shape in SHAPES + drawn:
        yield " ".join(map(str, shape)), partial(_synthetic, *shape, options.seed)
    if options.newsgroups:
        yield "newsgroups", lambda: _case("20 Newsgroups", *data.newsgroups(options.newsgroups), "fit")
