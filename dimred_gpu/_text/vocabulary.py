"""Millions of words, held and matched without a Python string for each."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from .._backend.cpu.compiled import worth_loading
from .documents import Utf8

if TYPE_CHECKING:
    from .._backend.cpu.word_table import WordTable

WORK_PER_WORD = 4  # Python takes as long to match a word as to count this many bytes of text


class Vocabulary:
    """Distinct words in a fixed order, held as one run of UTF-8 bytes. It never changes."""

    def __init__(self, data: np.ndarray, offsets: np.ndarray) -> None:
        self._data, self._offsets = data, offsets

    @classmethod
    def of(cls, strings: Iterable[str]) -> Vocabulary:
        return cls(*Utf8.of(list(strings)))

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

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray]]:
        return Vocabulary, self.to_arrays()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __sizeof__(self) -> int:
        return self.nbytes

    def matches(self, other: Vocabulary) -> bool:
        """Whether the other has the same words in the same order."""
        return self is other or all(map(np.array_equal, self.to_arrays(), other.to_arrays()))

    @property
    def nbytes(self) -> int:
        return self._data.nbytes + self._offsets.nbytes

    def to_list(self) -> list[str]:
        return Utf8(self._data, self._offsets).decoded()

    @cached_property
    def as_dict(self) -> dict[str, int]:
        return dict(zip(self.to_list(), range(len(self)), strict=True))

    @cached_property
    def table(self) -> WordTable:
        """The compiled counterpart of `as_dict`."""
        from .._backend.cpu.word_table import WordTable

        table = WordTable(len(self))
        table.add(*self._spans())
        return table

    def take(self, indices: np.ndarray) -> Vocabulary:
        starts = self._offsets[:-1].take(indices)
        lengths = self._offsets[1:].take(indices) - starts
        offsets = np.append(0, np.cumsum(lengths))
        if not worth_loading(len(starts)):
            return Vocabulary(self._data[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])], offsets)
        from .._backend.cpu.word_table import joined, padded

        return Vocabulary(joined(padded(self._data), starts, offsets)[: offsets[-1]], offsets)

    def sorted_order(self) -> np.ndarray:
        """The indices that put the words in the order of Python's `sorted`."""
        if not worth_loading(WORK_PER_WORD * len(self)):
            return np.array(sorted(range(len(self)), key=self.to_list().__getitem__), np.int64)
        from .._backend.cpu.word_table import padded, sorted_order

        return sorted_order(padded(self._data), np.require(self._offsets, requirements="W"))

    def positions(self, words: Vocabulary) -> np.ndarray:
        """Where each of `words` stands in this vocabulary, or -1. It keeps an index for later calls."""
        if worth_loading(WORK_PER_WORD * (len(self) + len(words))):
            return self.table.find(*words._spans()).astype(np.int64)
        return np.fromiter(map(self.as_dict.get, words.to_list(), repeat(-1)), np.int64, len(words))

    def union(self, other: Vocabulary) -> tuple[Vocabulary, np.ndarray]:
        """These words, then the other's new ones; and where each of the other's words is in that."""
        # The index is made for a copy, so that it is freed, and of the smaller side, which is usually one batch's.
        if len(self) <= len(other):
            found = Vocabulary(*self.to_arrays()).positions(other)
        else:
            places = Vocabulary(*other.to_arrays()).positions(self)
            found, shared = np.full(len(other), -1), np.flatnonzero(places >= 0)
            found[places[shared]] = shared
        new = np.flatnonzero(found < 0)
        if not len(new):
            return self, found
        found[new] = len(self) + np.arange(len(new))
        data, offsets = (other if len(new) == len(other) else other.take(new)).to_arrays()
        offsets = np.concatenate([self._offsets, offsets[1:] + len(self._data)])
        return Vocabulary(np.concatenate([self._data, data]), offsets), found

    def _spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from .._backend.cpu.word_table import padded

        offsets = np.require(self._offsets, requirements="W")  # or Numba would compile a second form
        return padded(self._data), offsets[:-1], offsets[1:]
