"""Matching words against a vocabulary."""

from __future__ import annotations

import numpy as np
import polars as pl
from scipy.sparse import csr_array


def positions(words: pl.Series, vocabulary: pl.Series) -> np.ndarray:
    """Where each word stands in a vocabulary of distinct words, or -1."""
    known = vocabulary.cast(pl.String).to_frame("word").lazy().with_row_index("known")
    asked = words.cast(pl.String).to_frame("word").lazy().with_row_index("asked")
    # An unordered inner join hashes only the smaller side, usually one block's words.
    matches = asked.join(known, on="word").select("asked", "known").collect(engine="in-memory")
    found = np.full(len(words), -1, dtype=np.int64)
    found[matches["asked"].to_numpy()] = matches["known"].to_numpy()
    return found


def union(first: pl.Series, second: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """First's words, then second's new ones; and where each of second's words is in that."""
    found = positions(second, first)
    new = np.flatnonzero(found < 0)
    if not len(new):
        return first, found
    found[new] = len(first) + np.arange(len(new))
    return pl.concat([first.cast(pl.String), compacted(second.gather(new))], rechunk=True), found


def compacted(words: pl.Series) -> pl.Series:
    """A copy that does not keep alive the whole buffer that its long words were cut from."""
    return words.cast(pl.String) + ""


def moved(X: csr_array, targets: np.ndarray, width: int) -> csr_array:
    """X with column j moved to targets[j], or dropped where that is -1."""
    indices = targets.astype(X.indices.dtype)[X.indices]
    data, starts = X.data, X.indptr
    if len(targets) and targets.min() < 0:
        kept = np.flatnonzero(indices >= 0)
        data, indices, starts = data[kept], indices[kept], np.searchsorted(kept, starts).astype(starts.dtype)
    return csr_array((data, indices, starts), shape=(X.shape[0], width))
