"""The compiled route from documents to counts. Importing this loads Numba.

A slice's words are written out with one space between them, so that every n-gram is a span of bytes too. The spans
are then numbered, or hashed, and the numbers tallied.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from .._backend.cpu import word_kernels
from .._backend.cpu.word_table import PADDING, WordTable, joined, padded
from .characters import Characters, kernel_tables
from .documents import Slice, Strings, Utf8
from .rows import CountRows
from .splitter import Splitter
from .vocabulary import Vocabulary

_WHITE_SPACE = re.compile(r"\s\s+")  # which CountVectorizer turns into one space before it takes n-grams of characters


class _Items(NamedTuple):
    """The words, or characters, of a slice: item i starts at `data[bounds[i]]`, and document j at item `rows[j]`."""

    data: np.ndarray
    bounds: np.ndarray
    rows: np.ndarray


class KernelCounter:
    """Threads may share one."""

    def __init__(self, splitter: Splitter, columns: Vocabulary | int | None) -> None:
        self._splitter = splitter
        self._columns = columns.table if isinstance(columns, Vocabulary) else columns
        self._stop_words = Vocabulary.of(splitter.stop_words).table if splitter.stop_words else None

    def count(self, slices: list[Slice]) -> tuple[list[CountRows], Vocabulary | None]:
        met = WordTable()
        blocks = [self._count(some, met) for some in slices]
        return blocks, Vocabulary(*met.words()) if self._columns is None else None

    def _count(self, texts: Slice, met: WordTable) -> CountRows:
        characters, (shortest, longest) = self._splitter.characters, self._splitter.ngram_range
        if is_words := self._splitter.analyzer == "word":
            items = _words(texts, characters)
            data, bounds, rows = items if self._stop_words is None else _without(self._stop_words, items)
        else:
            data, bounds, rows = _characters(texts.decoded(), characters)

        lengths = np.diff(rows)
        sizes = range(shortest, min(longest, lengths.max(initial=0)) + 1)
        starts, ends = np.empty((2, sum(np.maximum(lengths - n + 1, 0).sum() for n in sizes)), np.int64)
        word_kernels.runs_of(bounds, rows, shortest, longest, int(is_words), starts, ends)

        if self._columns is None:
            columns = met.add(data, starts, ends)
        elif isinstance(self._columns, WordTable):
            columns = self._columns.find(data, starts, ends)
        else:
            columns = np.empty(len(starts), np.int32)
            word_kernels.hashed_columns(data, starts, ends, self._columns, columns)
        return _tallied(columns, rows)


def _words(texts: Slice, characters: Characters) -> _Items:
    """The few documents whose characters cannot be changed one at a time are prepared in Python, for a second try."""
    data, offsets = texts.code_units()
    starts, ends = offsets[:-1].copy(), offsets[1:].copy()
    tables = kernel_tables(characters, bool(data.max(initial=0) < 0x80))
    is_prepared, rows = np.zeros(len(starts), bool), np.empty(len(starts) + 1, np.int64)
    while True:
        out, bounds = np.empty(3 * data.nbytes + PADDING, np.uint8), np.empty(data.nbytes // 2 + 1, np.int64)
        is_unready = np.zeros(len(starts), bool)
        word_kernels.split_words(data, starts, ends, is_prepared, *tables, out, bounds, rows, is_unready)
        if not is_unready.any():
            return _Items(out, bounds[: rows[-1] + 1], rows)
        prepared = [characters.prepared(text) for text in texts.decoded(np.flatnonzero(is_unready))]
        more, offsets = Utf8.of(prepared) if data.itemsize == 1 else Strings(prepared, 0).code_units()
        starts[is_unready], ends[is_unready] = len(data) + offsets[:-1], len(data) + offsets[1:]
        data, is_prepared = np.concatenate([data, more]), is_unready
        data.flags.writeable = False  # as before, or Numba would compile a second form


def _without(stop_words: WordTable, words: _Items) -> _Items:
    data, bounds, rows = words
    kept = np.flatnonzero(stop_words.find(data, bounds[:-1], bounds[1:] - 1) < 0)
    new_bounds = np.append(0, np.cumsum(np.diff(bounds)[kept]))
    return _Items(joined(data, bounds[kept], new_bounds), new_bounds, np.searchsorted(kept, rows))


def _characters(texts: list[str], characters: Characters) -> _Items:
    data, offsets = Utf8.of([_WHITE_SPACE.sub(" ", characters.prepared(text)) for text in texts])
    bounds = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
    return _Items(padded(data), bounds, np.searchsorted(bounds, offsets))


def _tallied(columns: np.ndarray, rows: np.ndarray) -> CountRows:
    longest = int(np.diff(rows).max(initial=0))
    latest = np.zeros(max(2**14, 2 << longest.bit_length()), np.int32)
    counts, indices = np.zeros((2, len(columns) + 1), np.int32)
    word_kernels.tally(columns, rows, latest, counts, indices)
    stored = slice(1, rows[-1] + 1)
    return CountRows(counts[stored].copy(), indices[stored].copy(), rows.astype(np.int32))
