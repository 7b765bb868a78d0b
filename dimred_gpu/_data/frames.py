"""Data frames of any library as matrices of numbers."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._errors import DataError, listed
from .matrix import LazyRows, lazily

_CAST_OR_FAIL = (nw.Object, nw.Unknown)  # pandas' columns of Python objects, and its sparse ones


def is_frame(X: object) -> bool:
    return not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X)


def labels_of(frame: Any) -> list[object]:
    return frame.columns.tolist() if nw.dependencies.is_pandas_dataframe(frame) else list(nw.from_native(frame).columns)


def columns_of(frame: Any, positions: np.ndarray) -> Any:
    """A frame of the same library, in which each column keeps its type."""
    if nw.dependencies.is_pandas_dataframe(frame):  # its labels may repeat
        return frame.iloc[:, positions]
    return nw.from_native(frame, eager_only=True)[:, positions.tolist()].to_native()


def matrix_of_frame(native: Any) -> Any:
    """An array, a SciPy sparse matrix or `LazyRows`."""
    if 0 in native.shape:
        return np.empty(native.shape)
    if nw.dependencies.is_pandas_dataframe(native):
        dtypes = set(native.dtypes)
        if all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
            return native.sparse.to_coo()
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):  # often a view, not a copy
            dtype = np.result_type(*dtypes)
            return lazily(lambda start, stop: native.iloc[start:stop].to_numpy(dtype), native.shape, dtype)
        return _converted(nw.from_native(native.set_axis(range(native.shape[1]), axis=1)), labels_of(native))
    return _converted(nw.from_native(native, eager_only=True), labels_of(native))


def _converted(frame: nw.DataFrame[Any], labels: list[object]) -> np.ndarray | LazyRows:
    kinds = frame.schema.dtypes()
    dtypes = {kind: _numpy_dtype(kind) for kind in set(kinds)}
    if others := [label for label, kind in zip(labels, kinds, strict=True) if dtypes[kind] is None]:
        raise _not_numbers(others)
    dtype = np.result_type(*map(str, dtypes.values()))
    has_nulls = dtype.kind != "f" and any(frame.null_count().row(0))
    dtype = np.dtype(float) if has_nulls else dtype
    is_plain = len(dtypes) == 1 and kinds[0].is_numeric() and not kinds[0].is_decimal() and not has_nulls

    def rows(start: int, stop: int) -> np.ndarray:
        some = frame[start:stop]
        if is_plain:
            return some.to_numpy().astype(dtype, copy=False)
        X = np.empty(some.shape, dtype, order="F")
        for position, column in enumerate(some.iter_columns()):
            try:
                is_cast = has_nulls or not (column.dtype.is_integer() or column.dtype.is_float())
                X[:, position] = (column.cast(nw.Float64) if is_cast else column).to_numpy()
            except (TypeError, ValueError) as error:
                raise _not_numbers([labels[position]]) from error
        return X

    return lazily(rows, frame.shape, dtype)


def _numpy_dtype(kind: Any) -> np.dtype | None:
    if kind.is_decimal() or kind in (*_CAST_OR_FAIL, nw.Int128, nw.UInt128):
        return np.dtype(float)
    if kind == nw.Boolean:
        return np.dtype(bool)
    return np.dtype(str(kind).lower()) if kind.is_numeric() else None


def _not_numbers(labels: list[object]) -> DataError:
    return DataError(
        f"These columns of X are not real numbers: {listed(labels)}. Drop or convert them, or pass the frame through "
        "dimred_gpu.io.read, which leaves such columns out or takes them as categories."
    )
