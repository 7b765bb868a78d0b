"""Labels, regression targets and weights, checked against the rows of X."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from .._backend import Array, all_finite, by_row, is_array, namespace, place_of, to_host, working_on
from .._errors import DataError, Option
from .._summaries.classes import as_exact_numbers, composed
from .matrix import as_numbers
from .sparse import as_sparse, is_sparse


def _check_length(values: Array, name: str, rows: int) -> None:
    if values.ndim == 0 or values.shape[0] != rows:
        raise DataError(
            f"X and {name} have inconsistent numbers of samples: X has {rows} rows and {name} has shape "
            f"{tuple(values.shape)}. Give one entry for each row."
        )


def _first(mask: Array) -> int:
    mask = to_host(mask)
    return int(mask.reshape(len(mask), -1).any(axis=1).argmax())


def _finite_floats(values: object, name: str, rows: int, first_row: int) -> Array:
    array = as_numbers(values, name)
    _check_length(array, name, rows)
    xp = namespace(array)
    with working_on(place_of(array)):
        if not all_finite(array):
            row = first_row + _first(~xp.isfinite(array))
            raise DataError(f"{name} contains NaN or infinity in row {row}. Drop the row, or fill in a number.")
        return xp.astype(array, xp.float64, copy=False)


def as_weights(weights: Array, rows: int, first_row: int) -> Array:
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
        raise weights_too_small(weight)


def weights_too_small(weight: float) -> DataError:
    return DataError(
        f"The sample weights sum to {weight:g}; a weight of zero drops its row. Weights count how often a row occurs, "
        "so rescale them to sum to 2 or more, for example to the number of rows."
    )


def as_targets(y: object, rows: int, first_row: int) -> Array:
    array = _finite_floats(y, "y", rows, first_row)
    if array.ndim > 2 or 0 in array.shape:
        raise DataError(f"y must be a vector, or have a column for each target, but has shape {tuple(array.shape)}.")
    return array


def as_target(y: object, rows: int, first_row: int) -> np.ndarray:
    """One numeric target, on the host."""
    array = to_host(as_targets(y, rows, first_row))
    if array.size != rows:
        raise DataError(
            f"Features are scored for one target at a time, but y has {array.shape[1]}. Choose one of them."
        )
    return array.reshape(rows)


def as_labels(y: Array, rows: int, first_row: int) -> np.ndarray | scipy.sparse.csr_array:
    """On the host: a vector of classes, or a boolean matrix with a column for each label, as sparse as y."""
    if is_sparse(y) and len(y.shape) == 2 and y.shape[1] > 1:
        _check_length(y, "y", rows)
        stored = as_sparse(y)
        with working_on(place_of(stored)):
            data, indices, indptr = to_host(by_row(stored))[:3]
        matrix = scipy.sparse.csr_array((data.astype(float), indices.copy(), indptr.copy()), y.shape)
        matrix.sum_duplicates()
        _check_indicators(matrix.data, y.shape)
        return matrix.astype(bool)
    labels = y.toarray() if is_sparse(y) else y
    if np.ma.is_masked(labels):
        raise _missing_label(first_row + _first(labels.mask))
    labels = np.asarray(to_host(labels) if is_array(labels) else labels)
    if labels.dtype.kind in "SUf" and isinstance(y, list | tuple):  # NumPy spells NaN "nan", and rounds long integers
        labels = np.array(y, dtype=object)
    _check_length(labels, "y", rows)
    if labels.ndim == 1 or labels.shape[1:] == (1,):
        return _as_classes(labels.reshape(rows), first_row)
    _check_indicators(labels, labels.shape)
    return labels.astype(bool, copy=False)


def _missing_label(row: int) -> DataError:
    return DataError(f"The label in row {row} of y is missing (None or NaN). Drop the row, or give it a class.")


def _check_indicators(values: np.ndarray, shape: tuple[int, ...]) -> None:
    if len(shape) > 2 or 0 in shape or np.count_nonzero(values == 0) + np.count_nonzero(values == 1) < values.size:
        raise DataError(
            f"y has shape {shape}, so it must be an indicator matrix of 0 and 1 with a column for each label. For "
            "one class a row, pass a vector."
        )


def _is_missing(label: object) -> bool:
    return label is None or type(label).__name__ == "NAType" or label != label


def count_groups(groups: Array, rows: int) -> int:
    values = np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
    _check_length(values, "groups", rows)
    distinct = set(values.ravel().tolist())
    if any(map(_is_missing, distinct)):
        raise DataError("Some rows have no group (None or NaN). Drop them, or give each a group of its own.")
    return len(distinct)


def _as_classes(labels: np.ndarray, first_row: int) -> np.ndarray:
    if labels.dtype.kind in "OTU":
        listed = labels.tolist()
        try:
            distinct = set(listed)
        except TypeError as error:
            raise DataError("y holds lists or sets. Turn them into an indicator matrix first.") from error
        if any(map(_is_missing, distinct)):
            raise _missing_label(first_row + next(row for row, label in enumerate(listed) if _is_missing(label)))
        is_text = {isinstance(label, str) for label in distinct}
        if is_text == {True}:
            is_composed = all(label == composed(label) for label in distinct)
            return np.array(listed if is_composed else list(map(composed, listed)), dtype=object)
        if len(is_text) == 2:
            raise DataError("y mixes text with other labels. Make them all text or all numbers.")
        labels = as_exact_numbers(listed)
    if labels.dtype.kind not in "biufS":
        raise DataError(f"Unknown label type: y holds {labels.dtype}. Use text or whole numbers as classes.")
    if labels.dtype.kind == "f":
        if not all_finite(labels):
            raise _missing_label(first_row + _first(~np.isfinite(labels)))
        if (fractional := labels != np.floor(labels)).any():
            raise DataError(
                f"Unknown label type: y is continuous (see row {first_row + _first(fractional)}), so it does not hold "
                "classes. For a numeric target, use ", Option("criterion", "variance_reduction"), ". If a file's "
                "labels are codes, read it with ", Option("label_type", "text"), ".",
            )  # fmt: skip
        if np.abs(labels).max() > 2.0 ** (np.finfo(labels.dtype).nmant + 1):
            raise DataError(
                f"y holds numbers too long for {labels.dtype} to tell apart. Give them as integers or text."
            )
    return labels
