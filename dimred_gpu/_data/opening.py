"""Any input as blocks of rows that a job can be run over."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._errors import DataError, ParameterError
from .._settings import Settings
from .arrays import ArraySource
from .dataset import Dataset
from .parts import PartSource
from .source import ReadTargets, Source


def is_dask(X: object) -> bool:
    return hasattr(X, "__dask_graph__") and hasattr(X, "_meta")


def source_of(
    X: Any, y: Any, weights: Any, settings: Settings, read_y: ReadTargets | None = None, heavy: bool = False
) -> Source:
    """`read_y` checks y, which is ignored without it. `heavy` says that the work could repay an upload."""
    y = None if read_y is None else y
    if isinstance(X, Dataset):
        if y is not None or weights is not None:
            raise ParameterError("A Dataset brings its own y and takes no weights. Name the column with label=.")
        if read_y is not None and "label" not in X.roles:
            raise ParameterError("This Dataset has no labels. Name their column with label= (--label).")
        # A vocabulary that was fixed beforehand says nothing about the words outside it.
        is_fixed = X.vectorizer is not None and X.columns is not None
        return PartSource(replace(X, absent_is_zero=X.absent_is_zero and not is_fixed), settings, read_y, heavy)
    if read_y is not None and y is None:
        raise DataError("This requires y to be passed, but the target y is None.")
    if is_dask(X):
        from .dask_collections import source_of_collection

        return source_of_collection(X, y, weights, settings, read_y, heavy)
    y, weights = (values.compute() if is_dask(values) else values for values in (y, weights))
    return ArraySource(X, y, weights, settings=settings, read_y=read_y, heavy=heavy)
