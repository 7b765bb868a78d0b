"""Labels, regression targets and weights, checked against the rows of X."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._backend import Array, all_finite, is_array, move, namespace, place_of, to_host, working_on
from .._backend.portable import is_floating
from .._errors import DataError
from .matrix import as_numbers
from .sparse import is_sparse


def _check_length(values: Array, name: str, rows: int) -> None:
    if values.ndim == 0 or values.shape[0] != rows:
        raise DataError(
            f"X and {name} have inconsistent numbers of samples: X has {rows} rows and {name} has shape "
            f"{tuple(values.shape)}. Give one entry for each row."
        )


def _first(mask: Array) -> int:
    mask = to_host(mask)
    return int(mask.reshape(len(mask), -1).any(axis=1).argmax())


def _finite_floats(values: Any, name: str, rows: int, first_row: int) -> Array:
    array = as_numbers(values, name)
    _check_length(array, name, rows)
    xp = namespace(array)
    with working_on(place_of(array)):
        if not all_finite(array):
            row = first_row + _first(~xp.isfinite(array))
            raise DataError(f"{name} contains NaN or infinity in row {row}. Drop the row, or fill in a number.")
        return xp.astype(array, xp.float64, copy=False)


def as_weights(weights: Any, rows: int, first_row: int) -> Array:
    array = _finite_floats(
        np.full(rows, weights) if np.isscalar(weights) else weights, "sample_weight", rows, first_row
    )
    if array.ndim != 1:
        raise DataError(f"sample_weight must hold one number for each row, but has shape {tuple(array.shape)}.")
    with working_on(place_of(array)):
        if bool(namespace(array).any(array < 0)):
            raise DataError(
                f"sample_weight is negative in row {first_row + _first(array < 0)}. Weights count how often "
                "a row occurs: rescale them so that none is below zero."
            )
    return array


def check_total_weight(rows: int, weight: float) -> None:
    if rows == weight == 1:
        raise DataError("Only 1 sample has been seen, and at least 2 are needed. Add more rows.")
    if weight <= 1.1:  # variances divide by weight - 1, and shares that were rounded do not sum to exactly 1
        raise DataError(
            f"The sample weights sum to {weight:g}; a weight of zero drops its row. Weights count how often a "
            "row occurs, so rescale them to sum to 2 or more, for example to the number of rows."
        )


def as_targets(y: Any, rows: int, first_row: int) -> Array:
    array = _finite_floats(y, "y", rows, first_row)
    if array.ndim > 2 or 0 in array.shape:
        raise DataError(f"y must be a vector, or have a column for each target, but has shape {tuple(array.shape)}.")
    return array


def as_labels(y: Any, rows: int, first_row: int) -> Array:
    """A vector of class labels, or a boolean matrix with a column for each label."""
    labels = y.toarray() if is_sparse(y) else y
    if is_array(labels) and not isinstance(labels, np.ndarray):
        labels = move(labels, place_of(labels).for_computing)
    else:
        if np.ma.is_masked(labels):
            raise _missing_label(first_row + _first(labels.mask))
        labels = np.asarray(labels)
        if labels.dtype.kind in "SU" and isinstance(y, list | tuple):  # NumPy would spell NaN as "nan"
            labels = np.array(y, dtype=object)
    _check_length(labels, "y", rows)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    with working_on(place_of(labels)):
        return _as_indicators(to_host(labels)) if labels.ndim > 1 else _as_classes(labels, first_row)


def _missing_label(row: int) -> DataError:
    return DataError(f"The label in row {row} of y is missing (None or NaN). Drop the row, or give it a class.")


def _as_indicators(labels: np.ndarray) -> np.ndarray:
    if labels.ndim > 2 or labels.size == 0 or not ((labels == 0) | (labels == 1)).all():
        raise DataError(
            f"y has shape {labels.shape}, so it must be an indicator matrix of 0 and 1 with a column for each "
            "label. For one class a row, pass a vector."
        )
    return labels.astype(bool, copy=False)


def _is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ == "NAType" or label != label


def _as_classes(labels: Array, first_row: int) -> Array:
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "OT":
        try:
            distinct = set(labels.tolist())
        except TypeError as error:
            raise DataError("y holds lists or sets. Turn them into an indicator matrix first.") from error
        if any(map(_is_missing, distinct)):
            raise _missing_label(first_row + next(row for row, label in enumerate(labels) if _is_missing(label)))
        is_text = {isinstance(label, str) for label in distinct}
        if is_text == {True}:
            return labels.astype(object, copy=False)
        if len(is_text) == 2:
            raise DataError("y mixes text with other labels. Make them all text or all numbers.")
        labels = np.array(labels.tolist())
    xp = namespace(labels)
    if isinstance(labels, np.ndarray) and labels.dtype.kind not in "biufSU":
        raise DataError(f"Unknown label type: y holds {labels.dtype}. Use text or whole numbers as classes.")
    if is_floating(labels):
        if not all_finite(labels):
            raise _missing_label(first_row + _first(~xp.isfinite(labels)))
        if bool(xp.any(fractional := labels != xp.floor(labels))):
            raise DataError(
                f"Unknown label type: y is continuous (see row {first_row + _first(fractional)}), but feature "
                "scores need classes. Put the values into bins first; if a file's labels are codes, pass "
                "label_type='text'."
            )
    return labels
