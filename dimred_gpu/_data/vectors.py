"""Arrow columns of vectors as matrices. It needs pyarrow, so import it only once such a column is met."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import DataError

_BFLOAT16 = b"lance.bfloat16"  # Arrow has no such type of its own; this is the extension in use


def entry_dtype(kind: pa.DataType) -> np.dtype | None:
    """The floats that hold the entries of such vectors exactly; None if these are not lists of numbers."""
    kind = getattr(kind, "storage_type", kind)
    if not hasattr(kind, "value_field"):
        return None
    entry = kind.value_type
    if (kind.value_field.metadata or {}).get(b"ARROW:extension:name") == _BFLOAT16:
        return np.dtype(np.float32)
    if not (pa.types.is_floating(entry) or pa.types.is_integer(entry)):
        return None
    return np.dtype(np.float32 if entry.bit_width <= 16 or entry == pa.float32() else np.float64)


def lengths_of(vectors: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """With -1 for a null."""
    return pc.list_value_length(_as_lists(vectors)).fill_null(-1).to_numpy()


def usual_length(vectors: pa.Array | pa.ChunkedArray) -> int:
    """0 if all are null or empty."""
    lengths = lengths_of(vectors)
    lengths, firsts, counts = np.unique(lengths[lengths > 0], return_index=True, return_counts=True)
    return int(lengths[np.lexsort((firsts, -counts))[0]]) if len(lengths) else getattr(vectors.type, "list_size", 0)


def matrix_of(vectors: pa.Array | pa.ChunkedArray, width: int, locate: Callable[[int], str]) -> np.ndarray:
    """A row for each vector, with NaN for nulls. It is a view if they are floats, whole and in one chunk."""
    if (dtype := entry_dtype(vectors.type)) is None:
        if vectors.null_count < len(vectors):
            raise DataError(f"{locate(0)}: earlier rows have vectors here, and from here on it is {vectors.type}.")
        return np.full((len(vectors), width), np.nan, np.float32)
    lengths = lengths_of(vectors)
    if (wrong := (lengths != width) & (lengths >= 0)).any():
        row = int(wrong.argmax())
        raise DataError(
            f"{locate(row)}: the vector has {lengths[row]:,} entries, not {width:,}. Mend it or make it null."
        )
    if isinstance(lists := _as_lists(vectors), pa.ChunkedArray):
        lists = lists.chunk(0) if lists.num_chunks == 1 else lists.combine_chunks()
    entries = lists.flatten()
    if pa.types.is_fixed_size_binary(entries.type):  # bfloat16 is the upper half of a float32
        halves = entries.view(pa.uint16()).fill_null(0x7FC0).to_numpy()
        values = (halves.astype(np.uint32) << 16).view(np.float32)
    else:
        values = entries.to_numpy(zero_copy_only=False).astype(dtype, copy=False)
    if (present := lengths >= 0).all():
        return values.reshape(len(lengths), width)
    X = np.full((len(lengths), width), np.nan, dtype)
    X[present] = values.reshape(-1, width)
    return X


def _as_lists(vectors: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return vectors.cast(vectors.type.storage_type) if isinstance(vectors.type, pa.BaseExtensionType) else vectors
