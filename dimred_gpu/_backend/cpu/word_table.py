"""Compiled loops that number, copy and sort words.

A word is a span `data[start:end]` of UTF-8 bytes. Words are read eight bytes at a time, so every `data` that is
searched or sorted must go on for `PADDING` bytes past its last word. Positions are unsigned, so that Numba leaves out
its test for negative ones.
"""

from __future__ import annotations

import numpy as np
from numba import uint64

from .jit import inline, kernel
from .vectors import load_bytes, prefetch, store_bytes

PADDING = 16
_AHEAD = 64  # words whose slots are fetched together, since a large table is not in the cache
_FIRST_BYTES = np.array([(1 << 8 * min(max(n, 0), 8)) - 1 for n in range(-8, 17)], np.uint64)


class WordTable:
    """Numbers distinct words in the order in which they come. Several threads may search it, but only one may add.

    A slot of the hash table holds 32 bits of a word's hash above its number plus one, or zero if it is free.
    """

    def __init__(self, expected: int = 2**13) -> None:
        self.count = 0
        self._slots = np.zeros(2 << expected.bit_length(), np.uint64)
        self._offsets = np.zeros(len(self._slots) // 2 + 1, np.int64)
        self._data = np.empty(8 * expected + PADDING, np.uint8)

    def find(self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The number of each word, or -1."""
        numbers = np.empty(len(starts), np.int32)
        _look_up(data, starts, ends, self._slots, self._data, self._offsets, self.count, False, numbers)
        return numbers

    def add(self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The number of each word, new ones included."""
        numbers, done = np.empty(len(starts), np.int32), 0
        while True:
            table = self._slots, self._data, self._offsets, self.count
            more, self.count = _look_up(data, starts[done:], ends[done:], *table, True, numbers[done:])
            done += more
            if done == len(starts):
                return numbers
            if self.count + 1 == len(self._offsets):
                self._slots = _spread(self._slots, np.zeros(2 * len(self._slots), np.uint64))
                self._offsets = _lengthened(self._offsets, len(self._slots) // 2 + 1)
            else:
                self._data = _lengthened(self._data, 2 * len(self._data) + ends[done] - starts[done])

    def words(self) -> tuple[np.ndarray, np.ndarray]:
        """A copy of the words' bytes, and of the offsets between them."""
        return self._data[: self._offsets[self.count]].copy(), self._offsets[: self.count + 1].copy()


def padded(data: np.ndarray) -> np.ndarray:
    return _lengthened(data, len(data) + PADDING)


def _lengthened(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.empty(length, array.dtype)
    longer[: len(array)] = array
    return longer


@inline
def _first(eight: np.uint64, length: int) -> np.uint64:
    """The first `length` of eight bytes. Lengths from -8 up are allowed."""
    return eight & _FIRST_BYTES[uint64(min(length, 16) + 8)]


@inline
def _mixed(state: np.uint64, eight: np.uint64) -> np.uint64:
    state = (state ^ eight) * uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> uint64(29))


@inline
def _slot_of(tag: np.uint64, size: int) -> np.uint64:
    return tag * uint64(size) >> uint64(32)


@kernel
def _look_up(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    slots: np.ndarray,
    stored: np.ndarray,
    offsets: np.ndarray,
    count: int,
    adds: bool,
    numbers: np.ndarray,
) -> tuple[int, int]:
    """Stops when the table is full. Returns how many words were looked up, and how many the table holds."""
    tags, last_slot = np.empty(_AHEAD, np.uint64), uint64(len(slots) - 1)
    for group in range(0, len(starts), _AHEAD):
        size = min(_AHEAD, len(starts) - group)
        for i in range(size):
            start = starts[uint64(group + i)]
            length = ends[uint64(group + i)] - start
            state = _mixed(uint64(length) << uint64(59), _first(load_bytes(data, start), length))
            state = _mixed(state, _first(load_bytes(data, start + 8), length - 8))
            at = 16
            while at < length:
                state = _mixed(state, _first(load_bytes(data, start + at), length - at))
                at += 8
            tags[i] = state >> uint64(32)
            prefetch(slots, _slot_of(tags[i], len(slots)))

        for i in range(size):
            start = starts[uint64(group + i)]
            length = ends[uint64(group + i)] - start
            slot, number = _slot_of(tags[i], len(slots)), np.int64(-1)
            while slots[slot]:
                if slots[slot] >> uint64(32) == tags[i]:
                    found = np.int64(slots[slot] & uint64(0xFFFFFFFF)) - 1
                    other = offsets[uint64(found)]
                    unlike = uint64(offsets[uint64(found + 1)] - other - length)
                    unlike |= _first(load_bytes(data, start) ^ load_bytes(stored, other), length)
                    unlike |= _first(load_bytes(data, start + 8) ^ load_bytes(stored, other + 8), length - 8)
                    at = 16
                    while at < length and not unlike:
                        unlike = _first(load_bytes(data, start + at) ^ load_bytes(stored, other + at), length - at)
                        at += 8
                    if not unlike:
                        number = found
                        break
                slot = (slot + uint64(1)) & last_slot
            if number < 0 and adds:
                end = offsets[count]
                if count + 1 == len(offsets) or end + length + PADDING > len(stored):
                    return group + i, count
                store_bytes(stored, end, load_bytes(data, start))
                store_bytes(stored, end + 8, load_bytes(data, start + 8))
                at = 16
                while at < length:
                    store_bytes(stored, end + at, load_bytes(data, start + at))
                    at += 8
                number, count = np.int64(count), count + 1
                offsets[count] = end + length
                slots[slot] = tags[i] << uint64(32) | uint64(count)
            numbers[uint64(group + i)] = number
    return len(starts), count


@kernel
def _spread(slots: np.ndarray, larger: np.ndarray) -> np.ndarray:
    for entry in slots:
        if entry:
            slot = _slot_of(entry >> uint64(32), len(larger))
            while larger[slot]:
                slot = (slot + uint64(1)) & uint64(len(larger) - 1)
            larger[slot] = entry
    return larger


def joined(data: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Padded bytes with the word that begins at `starts[i]` copied to between `offsets[i]` and `offsets[i + 1]`."""
    return _copy_words(data, starts, offsets, np.empty(offsets[-1] + PADDING, np.uint8))


@kernel
def _copy_words(data: np.ndarray, starts: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> np.ndarray:
    for word in range(len(starts)):
        prefetch(data, starts[min(word + 16, len(starts) - 1)])
        start, to = starts[word], offsets[word]
        store_bytes(out, to, load_bytes(data, start))
        store_bytes(out, to + 8, load_bytes(data, start + 8))
        at = 16
        while at < offsets[word + 1] - to:
            store_bytes(out, to + at, load_bytes(data, start + at))
            at += 8
    return out


def sorted_order(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The indices that sort the words by their bytes, which is also by their code points.

    Words are sorted by their first seven bytes, then those that tie by the next seven, and so on.
    """
    order = np.arange(len(offsets) - 1)
    keys, spare_keys, spare_order = np.empty(len(order), np.uint64), np.empty(len(order), np.uint64), order.copy()
    _radix_sort(data, offsets, order, keys, spare_order, spare_keys)
    return order


@kernel
def _radix_sort(
    data: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    keys: np.ndarray,
    spare_order: np.ndarray,
    spare_keys: np.ndarray,
) -> None:
    """A key is seven bytes of a word and then how many are left, up to eight, so that a prefix comes first."""
    places = np.zeros(256, np.int64)
    pending = [(0, len(order), -7, True)]  # ranges, how deep in the words their keys start, and whether they all tie
    while pending:
        low, high, depth, is_tied = pending.pop()
        if is_tied:
            depth += 7
            for i in range(low, high):
                start = offsets[uint64(order[i])] + depth
                left = min(offsets[uint64(order[i] + 1)] - start, 8)
                eight, key = _first(load_bytes(data, start), left), uint64(left)
                for byte in range(7):
                    key |= (eight >> uint64(8 * byte) & uint64(255)) << uint64(56 - 8 * byte)
                keys[i] = key

        if high - low <= 32:
            for i in range(low + 1, high):
                key, word, to = keys[i], order[i], i
                while to > low and keys[uint64(to - 1)] > key:
                    keys[uint64(to)], order[uint64(to)] = keys[uint64(to - 1)], order[uint64(to - 1)]
                    to -= 1
                keys[to], order[to] = key, word
            first = low
            for i in range(low + 1, high + 1):
                if i == high or keys[i] != keys[first]:
                    if i - first > 1 and keys[first] & uint64(8):
                        pending.append((first, i, depth, True))
                    first = i
            continue

        unlike = uint64(0)
        for i in range(low, high):
            unlike |= keys[uint64(i)] ^ keys[low]
        if not unlike:
            if keys[low] & uint64(8):
                pending.append((low, high, depth, True))
            continue
        shift = uint64(0)  # to the first eight bits in which the keys differ
        while unlike >> shift > uint64(255):
            shift += uint64(1)
        places[:] = 0
        for i in range(low, high):
            places[keys[uint64(i)] >> shift & uint64(255)] += 1
        first = low
        for digit in range(256):
            size, places[digit] = places[digit], first
            if size > 1:
                pending.append((first, first + size, depth, False))
            first += size
        for i in range(low, high):
            key = keys[uint64(i)]
            bucket = key >> shift & uint64(255)
            spare_keys[uint64(places[bucket])], spare_order[uint64(places[bucket])] = key, order[uint64(i)]
            places[bucket] += 1
        for i in range(low, high):
            keys[uint64(i)], order[uint64(i)] = spare_keys[uint64(i)], spare_order[uint64(i)]
