"""Data frames of any library as matrices of numbers."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from .._errors import DataError, listed
from .matrix import LazyRows, lazily

_CAST_OR_FAIL = (nw.Object, nw.Unknown)  # pandas' columns of Python objects, and its sparse ones
_SAMPLE_ROWS = 1000
MATRICES = (np.ndarray, scipy.sparse.sparray, scipy.sparse.spmatrix, list)
"""Asking narwhals about one of these would take longer than transforming a row."""


class _Vectors(NamedTuple):
    width: int
    dtype: np.dtype


def is_frame(X: object) -> bool:
    return not isinstance(X, MATRICES) and nw.dependencies.is_into_dataframe(X)


def labels_of(frame: Any) -> list[object]:
    """Of the features: a column of vectors gives one for each entry, such as "embedding[0]"."""
    labels = _column_labels(frame)
    if _has_plain_numbers(frame):
        return labels
    for position, found in reversed(_vectors_in(_wrapped(frame), labels).items()):
        labels[position : position + 1] = [f"{labels[position]}[{entry}]" for entry in range(found.width)]
    return labels


def columns_of(frame: Any, positions: np.ndarray) -> Any:
    """These features as a frame of the same library, in which each column keeps its type."""
    if not _has_plain_numbers(frame) and _vectors_in(wrapped := _wrapped(frame), _column_labels(frame)):
        X, labels = matrix_of_frame(frame), labels_of(frame)
        X = (X.rows(0, X.shape[0]) if isinstance(X, LazyRows) else X)[:, positions]
        chosen = nw.from_numpy(X, [str(labels[at]) for at in positions], backend=wrapped.implementation).to_native()
        return chosen.set_axis(frame.index) if nw.dependencies.is_pandas_dataframe(frame) else chosen
    if nw.dependencies.is_pandas_dataframe(frame):  # its labels may repeat
        return frame.iloc[:, positions]
    return _wrapped(frame)[:, positions.tolist()].to_native()


def matrix_of_frame(native: Any) -> Any:
    """An array, a SciPy sparse matrix or `LazyRows`."""
    if 0 in native.shape:
        return np.empty(native.shape)
    if _has_plain_numbers(native):  # often a view, not a copy
        dtype = np.result_type(*set(native.dtypes))
        return lazily(lambda start, stop: native.iloc[start:stop].to_numpy(dtype), native.shape, dtype)
    if hasattr(type(native), "sparse") and all(getattr(dtype, "fill_value", None) == 0 for dtype in native.dtypes):
        return native.sparse.to_coo()
    return _converted(_wrapped(native), _column_labels(native))


def matrix_if_vectors(X: Any) -> Any:
    """A single column of vectors as a matrix, and anything else as it is."""
    if type(X).__module__.startswith("pyarrow") and hasattr(X, "type"):
        import pyarrow as pa

        frame = nw.from_native(pa.table({"X": X}))
    elif nw.dependencies.is_into_series(X):
        frame = nw.from_native(X, series_only=True).alias("X").to_frame()
    else:
        return X
    return _converted(frame, ["X"]) if _vectors_in(frame, ["X"]) else X


def _has_plain_numbers(frame: Any) -> bool:
    """Whether this is a pandas frame of NumPy's numbers, which needs no conversion."""
    is_pandas = nw.dependencies.is_pandas_dataframe(frame)
    return is_pandas and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes))


def _column_labels(frame: Any) -> list[object]:
    return frame.columns.tolist() if nw.dependencies.is_pandas_dataframe(frame) else list(nw.from_native(frame).columns)


def _wrapped(frame: Any) -> nw.DataFrame[Any]:
    is_pandas = nw.dependencies.is_pandas_dataframe(frame)
    return nw.from_native(frame.set_axis(range(frame.shape[1]), axis=1) if is_pandas else frame, eager_only=True)


def _vectors_in(frame: nw.DataFrame[Any], labels: list[object]) -> dict[int, _Vectors]:
    """By position, as the first rows show them."""
    found = {}
    for position, kind in enumerate(frame.schema.dtypes()):
        if kind.is_numeric() or kind not in (nw.List, nw.Array, *_CAST_OR_FAIL):
            continue
        first = frame[:_SAMPLE_ROWS, position]
        cell = next(iter(first.drop_nulls().head(1).to_list()), None)
        if kind in _CAST_OR_FAIL and not isinstance(cell, list | tuple | np.ndarray):
            continue
        if find_spec("pyarrow") is None:
            raise ImportError("A column of vectors needs pyarrow. Run: pip install 'dimred-gpu[io]'")
        from . import vectors

        cells = _as_arrow(first, labels[position])
        if (dtype := vectors.entry_dtype(cells.type)) is not None and (width := vectors.usual_length(cells)):
            found[position] = _Vectors(width, dtype)
    return found


def _as_arrow(column: nw.Series[Any], label: object) -> Any:
    try:
        return column.to_native() if column.implementation.is_pyarrow() else column.to_arrow()
    except (TypeError, ValueError, NotImplementedError) as error:
        raise _not_numbers([label]) from error


def _converted(frame: nw.DataFrame[Any], labels: list[object]) -> np.ndarray | LazyRows:
    kinds, blocks = frame.schema.dtypes(), _vectors_in(frame, labels)
    scalars = {at: kind for at, kind in enumerate(kinds) if at not in blocks}
    dtypes = {kind: _numpy_dtype(kind) for kind in set(scalars.values())}
    if others := [labels[at] for at, kind in scalars.items() if dtypes[kind] is None]:
        raise _not_numbers(others)
    dtype = np.result_type(*map(str, dtypes.values()), *(block.dtype for block in blocks.values()))
    has_nulls = dtype.kind != "f" and any(frame.null_count().row(0))
    dtype = np.dtype(float) if has_nulls else dtype
    is_plain = len(set(kinds)) == 1 and kinds[0].is_numeric() and not kinds[0].is_decimal() and not has_nulls
    edges = np.cumsum([0, *(blocks[at].width if at in blocks else 1 for at in range(len(kinds)))]).tolist()

    def block(position: int, column: Any, start: int) -> np.ndarray:
        from . import vectors

        label, width = labels[position], blocks[position].width
        return vectors.matrix_of(_as_arrow(column, label), width, lambda row: f"Column {label!r}, row {start + row}")

    def rows(start: int, stop: int) -> np.ndarray:
        some = frame[start:stop]
        if is_plain or (blocks and len(kinds) == 1):
            return (some.to_numpy() if is_plain else block(0, some[:, 0], start)).astype(dtype, copy=False)
        X = np.empty((len(some), edges[-1]), dtype, order="C" if blocks else "F")
        for position, column in enumerate(some.iter_columns()):
            if position in blocks:
                X[:, edges[position] : edges[position + 1]] = block(position, column, start)
                continue
            try:
                is_cast = has_nulls or not (column.dtype.is_integer() or column.dtype.is_float())
                X[:, edges[position]] = (column.cast(nw.Float64) if is_cast else column).to_numpy()
            except (TypeError, ValueError) as error:
                raise _not_numbers([labels[position]]) from error
        return X

    return lazily(rows, (len(frame), edges[-1]), dtype)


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
