"""Values of any Arrow type as text, a column or a matrix at a time."""

from __future__ import annotations

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import ParameterError

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def is_plain_number(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type)


def unwrapped(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The values themselves, where they are stored as codes or inside a type of another library's."""
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if isinstance(column.type, pa.BaseExtensionType) and column.type != pa.uuid():
        return column.cast(column.type.storage_type)
    return column


def output_text(column: pa.ChunkedArray, name: str) -> pa.Array:
    """Nulls stay null. A duration is written as ISO 8601 has it, since a bare number would lose its unit."""
    column = unwrapped(column)
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        raise ParameterError(f"Column {name!r} holds lists, records or bytes. Write .parquet to keep it.")
    if pa.types.is_duration(column.type):
        digits = _DIGITS[column.type.unit]
        values, text = (
            column.cast(pa.int64()),
            lambda ticks: f"{'-' * (ticks < 0)}PT{Decimal(abs(ticks)) / 10**digits:f}S",
        )
    elif pa.types.is_interval(column.type):
        values, text = column, lambda span: f"P{span.months}M{span.days}DT{Decimal(span.nanoseconds) / 10**9:f}S"
    elif column.type == pa.uuid():
        values, text = column, str
    else:
        return column.cast(pa.string()).combine_chunks()
    return pa.array([None if value is None else text(value) for value in values.to_pylist()], pa.string())


def numbers_as_text(values: np.ndarray, missing: str = "") -> pa.Array:
    """The fewest digits that read back as the same number, in the order of a matrix's rows."""
    values = values.astype({"?": np.int8, "e": np.float32}.get(values.dtype.char, values.dtype), copy=False)
    return pa.array(values.ravel(), from_pandas=True).cast(pa.string()).fill_null(missing)


def joined_by_row(cells: pa.Array, starts: np.ndarray, separator: str) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(starts.astype(np.int32), cells), separator)


def side_by_side(*columns: pa.Array | str, separator: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*columns, separator)


def as_lines(texts: pa.Array) -> pa.Buffer:
    return joined_by_row(side_by_side(texts, "\n"), np.array([0, len(texts)]), "")[0].as_buffer()
