"""Fitted models as scikit-learn's own estimators, which can be served or converted without this library."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from .._backend import to_host
from .._data.schema import Schema

Estimator = TypeVar("Estimator", bound=BaseEstimator)


def with_attributes(estimator: Estimator, width: int, **attributes: Any) -> Estimator:
    """As if it had been fitted on that many columns. It shares no array with our model."""
    for name, value in attributes.items():
        setattr(estimator, name, copy.copy(to_host(value)))
    estimator.n_features_in_ = width
    return estimator


def chained(steps: list[BaseEstimator], schema: Schema) -> BaseEstimator:
    """With whatever the model does to its input first. A single step stands alone."""
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline

    if schema.fill is not None:
        steps = [SimpleImputer().fit(schema.fill.means[None, :]), *steps]
    if schema.vectorizer is not None:
        steps = [schema.vectorizer.as_sklearn(), *steps]
    elif isinstance(schema.names, np.ndarray) and schema.names_were_text:
        steps[0].feature_names_in_ = schema.names.copy()
    return steps[0] if len(steps) == 1 else make_pipeline(*steps)
