"""X as a dense array, a validated `Sparse`, or rows that are converted a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import scipy.sparse

from .._backend import (
    HOST,
    Matrix,
    Place,
    Sparse,
    by_row,
    computable,
    has_foreign_dtype,
    is_array,
    namespace,
    place_of,
    to_host,
    values_of,
    working_on,
)
from .._backend.portable import is_floating
from .._errors import DataError, listed
from .sparse import as_sparse, is_sparse

_CONVERT_AT_ONCE = 2**23  # values


@dataclass(frozen=True)
class LazyRows:
    """A large table that would have to be copied, or loaded, to become an array."""

    rows: Callable[[int, int], Matrix]
    shape: tuple[int, ...]
    dtype: np.dtype
    indptr: np.ndarray | None = None
    """If the rows are sparse: the number of values before each."""
    on_disk: bool = False


class NotNumbers(DataError, TypeError):
    """scikit-learn expects a TypeError here."""


def origin_of(X: Any) -> Place:
    """The place that results for X go back to."""
    if is_sparse(X) and not scipy.sparse.issparse(X):
        return place_of(X.data)
    return place_of(X) if is_array(X) and not is_sparse(X) else HOST


def is_single(X: Matrix | LazyRows) -> bool:
    """Whether X holds floats of 32 bits or less."""
    if isinstance(X, LazyRows):
        return X.dtype.kind == "f" and X.dtype.itemsize <= 4
    return is_floating(X) and X.dtype != namespace(values_of(X)).float64


def as_matrix(X: Any) -> Matrix | LazyRows:
    matrix: Any
    if is_sparse(X):
        with working_on(origin_of(X)):
            matrix = as_sparse(X)
    elif isinstance(X, LazyRows):
        matrix = X
    else:
        matrix = as_numbers(X, "X", in_blocks=True)
    shape = tuple(matrix.shape)
    if len(shape) != 2:
        raise DataError(
            f"X must be a 2D array of rows and columns, but has shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) makes one column and X.reshape(1, -1) one row."
        )
    if 0 in shape:
        what = "sample" if shape[0] == 0 else "feature"
        raise DataError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    return matrix


def as_numbers(values: Any, name: str, in_blocks: bool = False) -> Any:
    """An array of real numbers, where it can be computed on."""
    if is_array(values) and not isinstance(values, np.ndarray):
        if getattr(values, "is_sparse", False) or getattr(values, "is_sparse_csr", False):
            raise DataError(f"{name} is a sparse tensor. Pass a SciPy or CuPy sparse matrix, or a dense tensor.")
        array = computable(values)
        if namespace(array).isdtype(array.dtype, "complex floating"):
            raise _not_real(name, "c")
        return array
    if not isinstance(values, np.ndarray | Sequence | Number) and not hasattr(values, "__array__"):
        # NumPy would walk any object that can be indexed, which for some never ends.
        raise NotNumbers(
            f"{name} must be an array, a sparse matrix or a data frame, not {type(values).__name__}. Pass the "
            "numbers that it holds, such as an AnnData's X."
        )
    if np.ma.is_masked(values):
        raise DataError(f"{name} has masked entries. Fill them or drop their rows first.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"{name} is not a table: its rows differ in length.") from error
    if array.dtype.kind == "O":
        return _from_objects(array, name)
    if has_foreign_dtype(array):
        dtype: np.dtype = np.dtype(np.float32)
    elif array.dtype.kind not in "biuf":
        raise _not_real(name, array.dtype.kind)
    elif array.dtype.isnative and array.itemsize <= 8:
        return array
    else:
        dtype = np.dtype(float) if array.itemsize > 8 else array.dtype.newbyteorder("=")
    if in_blocks and array.ndim == 2:
        return lazily(lambda start, stop: array[start:stop].astype(dtype), array.shape, dtype)
    return array.astype(dtype)


def _not_real(name: str, kind: str) -> DataError:
    if kind == "c":
        return DataError(f"Complex data not supported: {name} holds complex numbers. Pass real ones.")
    held = "text" if kind in "OSUT" else "dates or records"
    return DataError(f"{name} holds {held}, not numbers. Convert it, or count its words with BagOfWords.")


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    types = set(map(type, array.flat))
    if any(issubclass(held, str | bytes) for held in types):
        raise _not_real(name, "U")
    if any(issubclass(held, complex | np.complexfloating) for held in types):
        raise _not_real(name, "c")
    if missing := {held for held in types if held.__name__ == "NAType"}:
        array = np.where(np.vectorize(lambda value: type(value) in missing)(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        others = sorted(held.__name__ for held in types if not issubclass(held, Number | None))
        raise NotNumbers(
            f"{name} must be an array or frame of numbers, but holds {listed(others)}: {error}."
        ) from error


def lazily(rows: Callable[[int, int], np.ndarray], shape: Any, dtype: np.dtype) -> np.ndarray | LazyRows:
    return rows(0, shape[0]) if shape[0] * shape[1] <= _CONVERT_AT_ONCE else LazyRows(rows, shape, dtype)


def not_finite_error(X: Matrix, first_row: int | None, names: np.ndarray | range | None) -> DataError:
    """Say where the NaN or infinity in a block is; with none there, its arithmetic overflowed."""
    X = to_host(by_row(X))
    values = values_of(X)
    bad = ~np.isfinite(values)
    if not bad.any():
        return DataError(
            "The values in X are so large, or so small, that their products overflow or vanish. Rescale the data."
        )
    position = np.unravel_index(bad.argmax(), bad.shape)
    row, column = position[0], position[-1]
    if isinstance(X, Sparse):
        row, column = X.indptr.searchsorted(position[0], side="right") - 1, X.indices[position]
    where = f"column {column}" if names is None else f"column {str(names[column])!r}"
    where += "" if first_row is None else f", row {first_row + row}"
    found = "NaN" if np.isnan(values[position]) else "infinity"
    return DataError(f"X contains {found} in {where}. Drop the row, or fill in a finite number.")
