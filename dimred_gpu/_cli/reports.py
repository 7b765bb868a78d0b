"""What a command says of its result, to a program and to a person."""

from __future__ import annotations

import unicodedata
from typing import Any, NamedTuple

import numpy as np

from .._errors import counted
from .._estimators.pca import PCA
from .._estimators.regression import PCRegression
from .._estimators.selector import FeatureSelector
from .terminal import notify, shortened, table

_NAMES_SHOWN, _NAMES_IN_JSON = 3, 10


class Report(NamedTuple):
    facts: dict[str, Any]
    lines: list[str]


def report_on(model: Any, top: int, names: np.ndarray | None = None) -> Report:
    """`names` are those of the model's input, where an earlier step of a pipeline knows them."""
    if isinstance(model, FeatureSelector | PCA | PCRegression):
        describe: Any = {FeatureSelector: _selector, PCA: _pca, PCRegression: _regression}[type(model)]
        return describe(model, top, model._schema.names_or_default if names is None else names)
    words = model.get_feature_names_out().tolist()
    facts = {"model": "BagOfWords", "n_samples": None, "n_features": len(words), "k": len(words), "device": "cpu"}
    heading = f"A vocabulary of {counted(len(words), 'word')}."
    return Report({**facts, "features": words}, [heading, *_first(top, {"word": words})])


def ranking_of(selector: Any, names: np.ndarray | None = None) -> dict[str, Any]:
    """Every feature, best first."""
    order, names = selector.order_, selector._schema.names_or_default if names is None else names
    columns = {"feature": names[order].tolist(), "score": selector.scores_[order]}
    return columns | ({"impurity": selector.impurity_[order]} if selector.criterion == "impurity" else {})


def loadings_of(model: Any, names: np.ndarray | None = None) -> dict[str, Any]:
    """A PCA's loadings or a regression's coefficients, in the order of the features."""
    columns = {"feature": (model._schema.names_or_default if names is None else names).tolist()}
    if isinstance(model, PCA):
        return columns | {f"component_{number}": row for number, row in enumerate(model.loadings_, 1)}
    coefficients = np.atleast_2d(model.coef_)
    for number, row in enumerate(coefficients, 1):
        suffix = f"_{number}" * (len(coefficients) > 1)
        columns |= {f"coefficient{suffix}": row, f"effect{suffix}": row * np.sqrt(model.pca_.var_)}
    return columns


def _basics(model: Any, rows: float, k: int) -> dict[str, Any]:
    return {
        "model": type(model).__name__,
        "n_samples": int(rows) if rows == int(rows) else float(rows),
        "n_features": int(model.n_features_in_),
        "k": int(k),
        "device": model.device_,
        "label": model._schema.roles.get("label"),
        "text": model._schema.roles.get("text"),
        "has_statistics": model._seen.summary is not None,
    }


def _first(top: int, columns: dict[str, Any]) -> list[str]:
    left = len(next(iter(columns.values()))) - top
    shown = {title: values[:top] for title, values in columns.items()}
    return ["", *table(shown), *([f"... and {left:,} more (--top)"] if left > 0 else [])]


def _note_lookalikes(classes: list[Any]) -> None:
    """A slip in typing a label makes a class of its own, which nothing else would show."""
    seen: dict[str, str] = {}
    for name in (name for name in classes if isinstance(name, str)):
        if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            notify(f"The classes {other!a:.60} and {name!a:.60} look alike, and are counted apart.")
            return


def _selector(model: Any, top: int, names: np.ndarray) -> Report:
    _note_lookalikes(model.classes_.tolist())
    facts = _basics(model, model.n_samples_, model.k_)
    k, criterion, ranking = facts["k"], str(model.criterion), ranking_of(model, names)
    features = ranking.pop("feature")[:k]
    numbers = {name: values[:k].tolist() for name, values in ranking.items()}
    shown = {"gain" if name == "score" and "impurity" in numbers else name: values for name, values in numbers.items()}
    facts |= {"criterion": criterion, "classes": model.classes_.tolist(), "features": features}
    facts |= {"scores": numbers.pop("score"), **numbers}
    noun = "feature" if model._schema.vectorizer is None else "word"
    heading = (
        f"Kept {k:,} of {counted(facts['n_features'], noun)} by {criterion}, from {counted(model.n_samples_, 'row')} "
        f"in {counted(len(model.classes_), 'class', 'es')}, on {model.device_}."
    )
    columns = {"rank": range(1, k + 1), noun: list(map(shortened, features[:top])), **shown}
    return Report(facts, [heading, *_first(top, columns)])


def _pca(model: Any, top: int, names: np.ndarray) -> Report:
    facts = _basics(model, model.n_samples_, model.n_components_)
    shares = model.explained_variance_ratio_
    heaviest = [names[np.argsort(-abs(row), kind="stable")[:_NAMES_IN_JSON]].tolist() for row in model.components_]
    facts |= {
        "solver": model.solver_,
        "explained_variance": model.explained_variance_.tolist(),
        "explained_variance_ratio": shares.tolist(),
        "top_features": heaviest,
    }
    heading = (
        f"Kept {counted(facts['k'], 'component')} with {shares.sum():.1%} of the variance, from "
        f"{counted(model.n_samples_, 'row')} of {counted(facts['n_features'], 'feature')}, on {model.device_}."
    )
    columns = {
        "component": range(1, facts["k"] + 1),
        "variance": facts["explained_variance"],
        " share": [f"{share:6.1%}" for share in shares],
        " total": [f"{share:6.1%}" for share in shares.cumsum()],
        "weighs most": [", ".join(map(shortened, some[:_NAMES_SHOWN])) for some in heaviest],
    }
    return Report(facts, [heading, *_first(top, columns)])


def _regression(model: Any, top: int, names: np.ndarray) -> Report:
    pca = model.pca_
    facts = _basics(model, pca.n_samples_, model.n_components_)
    facts |= {
        "explained_variance": pca.explained_variance_.tolist(),
        "explained_variance_ratio": pca.explained_variance_ratio_.tolist(),
        "features": names.tolist(),
        "coefficients": model.coef_.tolist(),
        "intercept": np.asarray(model.intercept_).tolist(),
    }
    lines = [
        f"Regressed {shortened(facts['label'] or 'y')} on {counted(facts['k'], 'component')}, from "
        f"{counted(pca.n_samples_, 'row')} of {counted(facts['n_features'], 'feature')}, on {model.device_}."
    ]
    if hasattr(model, "cv_errors_"):
        facts["cv_errors"] = errors = model.cv_errors_.mean(axis=0).tolist()
        lines.append(f"Root mean squared error over {len(model.cv_errors_)} folds: {errors[facts['k'] - 1] ** 0.5:.7g}")
    lines.append(f"Intercept: {', '.join(f'{value:.7g}' for value in np.atleast_1d(model.intercept_))}")
    coefficients = np.atleast_2d(model.coef_)
    # Coefficients are in their features' units, so the order is by the effect of one standard deviation.
    order = np.argsort(-abs(coefficients).max(axis=0) * np.sqrt(pca.var_), kind="stable")
    columns = {"feature": list(map(shortened, names[order]))}
    for number, row in enumerate(coefficients, 1):
        columns["coefficient" if len(coefficients) == 1 else f"coefficient {number}"] = row[order].tolist()
    return Report(facts, [*lines, *_first(top, columns)])
