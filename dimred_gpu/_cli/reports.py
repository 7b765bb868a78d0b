"""What a command says of its result, to a program and to a person."""

from __future__ import annotations

import unicodedata
from typing import Any, NamedTuple

import numpy as np

from .._errors import counted
from .._estimators.base import Model
from .._estimators.pca import PCA
from .terminal import notify, shortened, table

_NAMES_SHOWN, _NAMES_IN_JSON = 3, 10


class Report(NamedTuple):
    facts: dict[str, Any]
    lines: list[str]


def is_selector(model: object) -> bool:
    """By name, because importing the class would double the time of a small PCA."""
    return type(model).__name__ == "FeatureSelector"


def report_on(model: Any, top: int, names: np.ndarray | None = None) -> Report:
    """`names` are those of the model's input, where an earlier step of a pipeline knows them."""
    if isinstance(model, Model):
        describe = _selector if is_selector(model) else _pca if isinstance(model, PCA) else _regression
        return describe(model, top, model._schema.names_or_default if names is None else names)
    words = model.get_feature_names_out().tolist()
    facts = {"model": "BagOfWords", "n_samples": None, "n_features": len(words), "k": len(words), "device": "cpu"}
    heading = f"A vocabulary of {counted(len(words), 'word')}."
    return Report({**facts, "features": words}, [heading, *_first(top, {"word": words})])


def ranking_of(selector: Any, names: np.ndarray | None = None) -> dict[str, Any]:
    """Every feature, best first."""
    order, names = selector.order_, selector._schema.names_or_default if names is None else names
    columns = {"feature": names[order].tolist(), "score": selector.scores_[order]}
    if selector.criterion == "impurity":
        columns["impurity"] = selector.impurity_[order]
    if np.nan_to_num(getattr(selector, "thresholds_", 0)).any():  # words are split at zero
        columns["threshold"] = selector.thresholds_[order]
    return columns


def loadings_of(model: Any, names: np.ndarray | None = None) -> dict[str, Any]:
    """A PCA's loadings or a regression's coefficients, in the order of the features."""
    columns = {"feature": (model._schema.names_or_default if names is None else names).tolist()}
    if isinstance(model, PCA):
        return columns | {f"component_{number}": row for number, row in enumerate(model.loadings_, 1)}
    for target, row in zip(targets := model._target_names, np.atleast_2d(model.coef_), strict=True):
        suffix = f"_{target}" * (len(targets) > 1)
        columns |= {f"coefficient{suffix}": row, f"effect{suffix}": row * np.sqrt(model.var_)}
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
    shown |= {title: list(map(shortened, shown[title])) for title in ("feature", "word") if title in shown}
    return ["", *table(shown), *([f"... and {left:,} more (--top)"] if left > 0 else [])]


def _note_lookalikes(classes: list[Any]) -> None:
    """A slip in typing a label makes a class of its own, which nothing else would show."""
    seen: dict[str, str] = {}
    for name in (name for name in classes if isinstance(name, str)):
        if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            notify(f"The classes {other!a:.60} and {name!a:.60} look alike, and are counted apart.")
            return


def _selector(model: Any, top: int, names: np.ndarray) -> Report:
    classes = model.classes_.tolist() if hasattr(model, "classes_") else None
    _note_lookalikes(classes or [])
    facts = _basics(model, model.n_samples_, model.k_)
    k, criterion, ranking = facts["k"], str(model.criterion), ranking_of(model, names)
    features = ranking.pop("feature")[:k]
    numbers = {name: values[:k].tolist() for name, values in ranking.items()}
    shown = {"gain" if name == "score" and "impurity" in numbers else name: values for name, values in numbers.items()}
    facts |= {"criterion": criterion, "classes": classes, "features": features}
    facts |= {"scores": numbers["score"]}
    facts |= {
        key: numbers[name]
        for name, key in {"impurity": "impurity", "threshold": "thresholds"}.items()
        if name in numbers
    }
    noun = "feature" if model._schema.vectorizer is None else "word"
    about = f"in {counted(len(classes), 'class', 'es')}" if classes else f"for {shortened(facts['label'] or 'y')}"
    heading = (
        f"Kept {k:,} of {counted(facts['n_features'], noun)} by {criterion}, from {counted(model.n_samples_, 'row')} "
        f"{about}, on {model.device_}."
    )
    columns = {"rank": range(1, k + 1), noun: features, **shown}
    return Report(facts, [heading, *_first(top, columns)])


def _variances(pca: PCA) -> dict[str, list[float]]:
    return {name: getattr(pca, f"{name}_").tolist() for name in ("explained_variance", "explained_variance_ratio")}


def _pca(model: Any, top: int, names: np.ndarray) -> Report:
    facts = _basics(model, model.n_samples_, model.n_components_)
    shares = model.explained_variance_ratio_
    heaviest = model.top_features(_NAMES_IN_JSON, names).tolist()
    facts |= {"solver": model.solver_, **_variances(model), "top_features": heaviest}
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
    facts, targets = _basics(model, model.n_samples_, model.n_components_), model._target_names
    effects = model.coef_ * np.sqrt(model.var_)
    facts |= {"features": names.tolist(), "coefficients": model.coef_.tolist(), "effects": effects.tolist()}
    facts |= {"intercept": np.asarray(model.intercept_).tolist()}
    if hasattr(model, "pca_"):
        facts |= _variances(model.pca_)
    noun = "component" if hasattr(model, "pca_") else "PLS component"
    lines = [
        f"Regressed {', '.join(map(shortened, targets))} on {counted(facts['k'], noun)}, from "
        f"{counted(model.n_samples_, 'row')} of {counted(facts['n_features'], 'feature')}, on {model.device_}."
    ]
    # Release 0.1.0 saved only the mean over the targets.
    if is_validated := hasattr(model, "cv_errors_" if len(targets) == 1 else "cv_target_errors_"):
        facts["cv_errors"], figures = model.cv_errors_.mean(axis=0).tolist(), _validation(model)
        for name, values in figures.items():
            values = values[:, 0] if len(targets) == 1 else values
            values = np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]
            facts |= {f"cv_{name}": values[1:], f"baseline_{name}": values[0]}
    for number, target in enumerate(map(shortened, targets)):
        if is_validated:
            lines += ["", f"Predicting {target}, cross-validated in {counted(len(model.cv_errors_), 'fold')}:"]
            lines += _validation_table({name: values[:, number] for name, values in figures.items()}, facts["k"], top)
        coefficient, effect = np.atleast_2d(model.coef_)[number], np.atleast_2d(effects)[number]
        order = np.argsort(-abs(effect), kind="stable")
        columns = {"feature": names[order], "coefficient": coefficient[order], "effect": effect[order]}
        intercept = np.atleast_1d(model.intercept_)[number]
        lines += ["", f"Intercept: {intercept:.7g}. An effect is the change in {target} for one standard deviation."]
        lines += _first(top, columns)[1:]
    return Report(facts, lines)


def _validation(model: Any) -> dict[str, np.ndarray]:
    """A column for each target. Row k is for k components, and so row 0 for predicting the mean."""
    if not hasattr(model, "cv_baseline_errors_"):  # saved by release 0.1.0
        return {"rmse": np.sqrt([np.nan, *model.cv_errors_.mean(axis=0)])[:, None]}
    errors = np.vstack([model.cv_baseline_errors_.mean(axis=0), model.cv_target_errors_.mean(axis=0)])
    spread = model.y_var_ * (1 - 1 / model.n_samples_)
    return {"rmse": np.sqrt(errors), "r2": 1 - errors / np.where(spread > 0, spread, np.nan)}


def _validation_table(figures: dict[str, np.ndarray], k: int, top: int) -> list[str]:
    """The mean, and the `top` numbers of components that are nearest to k."""
    rmse = figures["rmse"]
    ks = sorted(sorted(range(1, len(rmse)), key=lambda other: abs(other - k))[:top])
    ks = [0, *ks] if np.isfinite(rmse[0]) else ks
    columns: dict[str, Any] = {"components": [f"{i:,}{' (kept)' * (i == k)}" if i else "the mean" for i in ks]}
    columns["RMSE"] = rmse[ks]
    if "r2" in figures:
        columns["     R²"] = [f"{value:7.4f}" for value in figures["r2"][ks]]
    return table(columns)
