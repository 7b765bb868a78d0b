"""Matching words against a vocabulary."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise, repeat

import numpy as np
import polars as pl
from scipy.sparse import csr_array


class Vocabulary:
    """Distinct words in a fixed order, held as one run of UTF-8 bytes. It never changes."""

    def __init__(self, data: np.ndarray, offsets: np.ndarray) -> None:
        self._data, self._offsets = data, offsets

    @classmethod
    def of(cls, strings: Iterable[str]) -> Vocabulary:
        encoded = [string.encode(errors="surrogatepass") for string in strings]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    @classmethod
    def from_arrays(cls, data: np.ndarray, offsets: np.ndarray) -> Vocabulary:
        """The inverse of `to_arrays`. The arrays may come from a file, so they are checked."""
        is_flat = data.ndim == offsets.ndim == 1 and data.dtype == np.uint8 and offsets.dtype.kind in "iu"
        offsets = offsets.astype(np.int64)
        if not (is_flat and len(offsets) and offsets[0] == 0 and offsets[-1] == len(data)):
            raise ValueError("The offsets of a vocabulary do not span its bytes.")
        if (np.diff(offsets) < 0).any():
            raise ValueError("The offsets of a vocabulary are out of order.")
        return cls(np.ascontiguousarray(data), offsets)

    def to_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The bytes, and where each word starts in them, with their length last."""
        return self._data, self._offsets

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @property
    def nbytes(self) -> int:
        return self._data.nbytes + self._offsets.nbytes

    def to_list(self) -> list[str]:
        return [word.decode(errors="surrogatepass") for word in self._encoded()]

    def take(self, indices: np.ndarray) -> Vocabulary:
        starts = self._offsets[:-1][indices]
        lengths = self._offsets[1:][indices] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return Vocabulary(self._data[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])], offsets)

    def sorted_order(self) -> np.ndarray:
        """The indices that put the words in the order of Python's `sorted`."""
        return np.array(sorted(range(len(self)), key=self._encoded().__getitem__), np.int64)

    def positions(self, words: Vocabulary) -> np.ndarray:
        """Where each of `words` stands in this vocabulary, or -1."""
        known = {word: position for position, word in enumerate(self._encoded())}
        return np.fromiter(map(known.get, words._encoded(), repeat(-1)), np.int64, len(words))

    def union(self, other: Vocabulary) -> tuple[Vocabulary, np.ndarray]:
        """These words, then the other's new ones; and where each of the other's words is in that."""
        found = self.positions(other)
        new = np.flatnonzero(found < 0)
        if not len(new):
            return self, found
        found[new] = len(self) + np.arange(len(new))
        data, offsets = other.take(new).to_arrays()
        offsets = np.concatenate([self._offsets, offsets[1:] + len(self._data)])
        return Vocabulary(np.concatenate([self._data, data]), offsets), found

    def _encoded(self) -> list[bytes]:
        data = self._data.tobytes()
        return [data[start:stop] for start, stop in pairwise(self._offsets.tolist())]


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
