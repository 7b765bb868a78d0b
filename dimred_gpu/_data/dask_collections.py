"""Dask arrays and data frames as sources, and lazy functions of their rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from .._backend import HOST, beside, move
from .._errors import DataError
from .._settings import Settings
from .batches import Batch, HeldPart, Parts
from .cluster import Remote
from .frames import matrix_of_frame
from .matrix import as_matrix, is_single
from .parts import PartSource
from .schema import Schema
from .source import Work
from .sparse import is_sparse


def _is_frame(X: Any) -> bool:
    return not isinstance(X, da.Array)


def _whole_rows(X: Any) -> Any:
    if _is_frame(X) or X.ndim == 1 or X.numblocks[1] == 1:
        return X
    return X.rechunk({0: "auto", 1: -1} if _lengths(X) and not is_sparse(X._meta) else {1: -1})


def _lengths(X: Any) -> list[int] | None:
    return None if _is_frame(X) or np.isnan(X.shape[0]) else list(X.chunks[0])


def _chunks(X: Any) -> list[Any]:
    # Optimising each collection apart would rename the tasks that X and y share, and run them twice.
    return list(np.ravel(X.to_delayed(optimize_graph=False))) if not _is_frame(X) else X.to_delayed()


def schema_of(X: Any) -> Schema:
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise DataError(f"X must be 2D with a known number of columns, but is {X.ndim}D. Reshape your data.")
    return Schema.of_labels(X.columns) if _is_frame(X) else Schema(X.shape[1])


def _sample_of(X: Any) -> Any:
    """A small matrix of X's width and dtype."""
    return as_matrix(matrix_of_frame(X._meta_nonempty) if _is_frame(X) else np.zeros((1, X.shape[1]), X.dtype))


def _matching(values: Any, name: str, X: Any, lengths: Callable[[], list[int]]) -> list[Any]:
    """y or the weights, cut where X is."""
    count = X.npartitions
    if values is None:
        return [None] * count
    is_lazy = hasattr(values, "__dask_graph__")
    if is_lazy and (_lengths(values) is None or (_lengths(X) is None and values.npartitions == count)):
        chunks = _chunks(_whole_rows(values))
        if len(chunks) != count:
            raise DataError(f"X has {count} chunks of unknown length and {name} has {len(chunks)}. Cut them alike.")
        return chunks
    sizes = lengths()
    values = (
        values
        if hasattr(values, "shape") and not hasattr(values, "to_numpy")
        else np.array(values, dtype=object if isinstance(values, list) and name == "y" else None)
    )
    if values.ndim == 0:
        return [values.item()] * count
    if values.shape[0] != sum(sizes):
        raise DataError(f"X and {name} have inconsistent numbers of samples: {sum(sizes)} and {values.shape[0]}.")
    if is_lazy:
        return _chunks(values.rechunk((tuple(sizes), *values.shape[1:])))
    return [move(values[start:stop], HOST) for start, stop in pairwise([0, *accumulate(sizes)])]


def _as_part(X: Any, y: Any, weights: Any) -> HeldPart:
    return HeldPart([Batch(X, y, weights=weights)])


def source_of_collection(X: Any, y: Any, weights: Any, settings: Settings, work: Work) -> PartSource:
    schema, single = schema_of(X), is_single(_sample_of(X))
    X = _whole_rows(X)
    known = _lengths(X)

    def lengths() -> list[int]:
        nonlocal known
        known = known or list(
            X.map_partitions(len).compute() if _is_frame(X) else X.copy().compute_chunk_sizes().chunks[0]
        )
        return known

    pieces = zip(
        _chunks(X),
        _matching(y, "y", X, lengths),
        _matching(weights, "sample_weight", X, lengths),
        strict=True,
    )
    parts = [Remote(delayed(_as_part, pure=False)(*piece)) for piece in pieces]
    source = PartSource(Parts(parts, schema.names, is_sparse(X._meta), single, missing="error"), settings, work)
    source.know_shape(schema, known)
    return source


def _or_empty(function: Callable[[Any], Any], empty: Any, chunk: Any) -> Any:
    return function(chunk) if chunk.shape[0] else empty


def map_rows(function: Callable[[Any], Any], X: Any) -> da.Array:
    """A lazy array of function(chunk)."""
    X = _whole_rows(X)
    if _is_frame(X):
        sample = np.zeros((1, X.shape[1]), _sample_of(X).dtype)
    elif is_sparse(X._meta):
        sample = type(X._meta)((1, X.shape[1]), dtype=X.dtype)
    else:
        sample = beside(np.zeros((1, X.shape[1]), X.dtype), X._meta)
    meta = function(sample)[:0]
    lengths: Any = _lengths(X) or [np.nan] * X.npartitions
    shared = delayed(partial(_or_empty, function, meta), traverse=False, pure=False)
    pieces = [
        da.from_delayed(shared(chunk), (length, *meta.shape[1:]), meta=meta)
        for chunk, length in zip(_chunks(X), lengths, strict=True)
    ]
    return da.concatenate(pieces, allow_unknown_chunksizes=True)
