"""Checks on the model that a plot is given, made before a figure is opened."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._errors import Option, ParameterError, counted
from .._estimators.pca import PCA
from .._estimators.pls import PLSRegression
from .._estimators.regression import PCRegression
from .._parameters import is_count, require

Regression = PCRegression | PLSRegression
REGRESSIONS = (PCRegression, PLSRegression)


def check_model(model: object, function: str, *kinds: type) -> None:
    if not isinstance(model, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        name, library = type(model).__name__, type(model).__module__.partition(".")[0]
        found = name if library in ("builtins", "dimred_gpu") else f"{name} of {library}"
        hint = " Pass that step, such as pipeline[-1]." if hasattr(model, "steps") else ""
        raise ParameterError(f"{function} draws a {wanted} of dimred_gpu, not a {found}.{hint}")
    check_is_fitted(model)


def pca_of(model: PCA | PCRegression, function: str, least: int) -> PCA:
    check_model(model, function, PCA, PCRegression)
    pca = model.pca_ if isinstance(model, PCRegression) else model
    if pca.n_components_ < least:
        raise ParameterError(
            f"{function} needs at least {counted(least, 'component')}, but the model has {pca.n_components_}. ",
            *("Fit it with ", Option("n_components", least), " or more."),
        )
    return pca


def chosen_components(components: Iterable[int], available: int, count: int | None = None) -> list[int]:
    chosen = list(components) if isinstance(components, Iterable) else []
    is_valid = all(is_count(i) and i < available for i in chosen) and len(set(chosen)) == (count or len(chosen) or 1)
    expected = f"{'two ' * (count == 2)}different numbers from 0 to {available - 1}"
    require(is_valid and len(set(chosen)) == len(chosen), "components", components, expected)
    return chosen


def feature_names(model: BaseEstimator, names: ArrayLike | None) -> np.ndarray | None:
    if names is None:
        return getattr(model, "feature_names_in_", None)
    names = np.asarray(names, dtype=object)
    if names.shape != (model.n_features_in_,):
        raise ParameterError(f"names must name each of {model.n_features_in_:,} features, but has shape {names.shape}.")
    return names


def target_of(model: Regression, target: int) -> str:
    names = model._target_names
    require(is_count(target) and target < len(names), "target", target, f"a number from 0 to {len(names) - 1}")
    return names[target]
