"""Compiled loops from the bytes of documents to their counts. See `word_table` for spans and padding.

They know nothing of Unicode. A table gives, for each code point, the UTF-8 bytes to write in its place (bits 0 to 31),
how many those are (from bit 32) and its kind (from bit 40). The table's last entry stands for all later code points.
"""

from __future__ import annotations

import numpy as np
from numba import uint32, uint64

from .jit import inline, kernel
from .vectors import load_bytes, store_bytes

GAP, LETTER, MARK, UNSPACED = range(4)
UNREADY = 4  # what becomes of it depends on its neighbours, so its document has to be prepared by the caller
_SPACE = 32


@inline
def _kind(entry: np.uint64) -> int:
    return np.int64(entry >> uint64(40))  # type: ignore[return-value]


@inline
def _size(entry: np.uint64) -> int:
    return np.int64(entry >> uint64(32) & uint64(7))  # type: ignore[return-value]


@kernel
def split_words(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    is_prepared: np.ndarray,
    raw_table: np.ndarray,
    prepared_table: np.ndarray,
    out: np.ndarray,
    bounds: np.ndarray,
    rows: np.ndarray,
    is_unready: np.ndarray,
) -> None:
    """Write each document's words to `out`, with a space after each. `data` is UTF-8 or UTF-32.

    Word i starts at `bounds[i]`, and document j at word `rows[j]`. A word is a LETTER and then one or more LETTERs or
    MARKs. A run of UNSPACED characters, each with its MARKs, gives its overlapping pairs, or itself if it is just one.
    `out` needs three bytes for each byte of `data`, and `bounds` an entry for every two.
    """
    whole_below = 0x80 if data.itemsize == 1 else 0x110000
    to = count = bounds[0] = rows[0] = 0
    for row in range(len(starts)):
        table = prepared_table if is_prepared[row] else raw_table
        at, end = starts[row], ends[row]
        state, length, latest = GAP, 0, 0
        while at <= end:
            first = data[uint64(at)] if at < end else _SPACE
            if first < whole_below:
                entry = table[uint64(min(first, len(table) - 1))]
                at += 1
            else:
                size = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
                if at + size > end or first < 0xC2 or data[uint64(at + 1)] >> 6 != 2:  # not UTF-8
                    is_unready[row] = True
                    break
                second = data[uint64(at + 1)] & 0x3F
                if size == 2:
                    code = (first & 0x1F) << 6 | second
                else:
                    code = (first & 0x0F) << 12 | second << 6 | data[uint64(at + 2)] & 0x3F
                    if size == 4:
                        code = (code & 0x7FFF) << 6 | data[uint64(at + 3)] & 0x3F
                entry = table[uint64(min(code, len(table) - 1))]
                at += size

            kind = _kind(entry)
            if kind == LETTER and state == LETTER:
                length += 1
            elif kind == UNREADY:
                is_unready[row] = True
                break
            elif kind == MARK:
                if state == GAP:
                    continue
                length += state == LETTER
            elif kind != state:
                if length >= 2 or state == UNSPACED:
                    out[uint64(to)] = _SPACE
                    count += 1
                    bounds[uint64(count)] = to + 1
                to = latest = bounds[uint64(count)]
                state, length = kind, 0 if kind == GAP else 1
            elif kind == UNSPACED:
                if length == 2:  # the pair is whole, and its second half begins the next
                    out[uint64(to)] = _SPACE
                    count += 1
                    bounds[uint64(count)] = to + 1
                    for byte in range(to - latest):
                        out[uint64(to + 1 + byte)] = out[uint64(latest + byte)]
                    to += 1 + to - latest
                length, latest = 2, to
            store_bytes(out, to, entry)
            to += _size(entry)

            # The rest of a word, in tighter loops.
            if state == LETTER and first < whole_below:
                while at < end and data[uint64(at)] < whole_below:
                    entry = table[uint64(min(data[uint64(at)], len(table) - 1))]
                    if _kind(entry) != LETTER:
                        break
                    store_bytes(out, to, entry)
                    at, to, length = at + 1, to + _size(entry), 2
            elif state == LETTER:
                while at + 1 < end:
                    two = data[uint64(at)] | data[uint64(at + 1)] << 8
                    if two & 0xC0E0 != 0x80C0:
                        break
                    entry = table[uint64((two & 0x1F) << 6 | two >> 8 & 0x3F)]
                    if _kind(entry) != LETTER:
                        break
                    store_bytes(out, to, entry)
                    at, to, length = at + 2, to + _size(entry), 2
        to = bounds[count]
        rows[row + 1] = count


@kernel
def runs_of(
    bounds: np.ndarray, rows: np.ndarray, shortest: int, longest: int, gap: int, starts: np.ndarray, ends: np.ndarray
) -> None:
    """The spans of each document's n-grams, less the `gap` bytes after the last item. `rows` is changed to match."""
    count = first = 0
    for row in range(1, len(rows)):
        last = rows[row]
        for n in range(shortest, min(longest, last - first) + 1):
            for item in range(first, last - n + 1):
                starts[uint64(count)], ends[uint64(count)] = bounds[uint64(item)], bounds[uint64(item + n)] - gap
                count += 1
        first, rows[row] = last, count


@kernel
def tally(columns: np.ndarray, rows: np.ndarray, latest: np.ndarray, counts: np.ndarray, indices: np.ndarray) -> None:
    """Count each row's columns, bar -1, into CSR arrays. `rows` becomes the index pointer.

    `latest` is a hash table of where each column was last stored. It starts as zeros, as do `counts` and `indices`,
    and its size is a power of two above the length of any row. Places count from 1, so that zero is in no row.
    """
    stored, first, last_slot = 1, 0, uint64(len(latest) - 1)
    for row in range(1, len(rows)):
        row_start = stored
        for item in range(first, rows[row]):
            column = columns[uint64(item)]
            if column < 0:
                continue
            slot = uint64(column) & last_slot
            while (latest[slot] >= row_start) & (indices[uint64(latest[slot])] != column):
                slot = (slot + uint64(7919)) & last_slot  # a long step, as frequent words have neighbouring columns
            is_new = latest[slot] < row_start
            place = latest[slot] + is_new * (stored - latest[slot])  # no branch: it would be guessed wrong too often
            latest[slot], indices[uint64(place)] = place, column
            counts[uint64(place)] += 1
            stored += is_new
        first, rows[row] = rows[row], stored - 1


@kernel
def add_frequencies(counts: np.ndarray, indices: np.ndarray, sums: np.ndarray) -> None:
    """Add each column's number of entries to `sums[:, 0]`, and their counts to `sums[:, 1]`."""
    for entry in range(len(indices)):
        column = uint64(indices[entry])
        sums[column, 0] += 1
        sums[column, 1] += counts[entry]


@inline
def _rotated(value: np.uint32, bits: int) -> np.uint32:
    return uint32(value << uint32(bits) | value >> uint32(32 - bits))


@inline
def _scrambled(four: np.uint64) -> np.uint32:
    return uint32(_rotated(uint32(four * uint64(0xCC9E2D51)), 15) * uint32(0x1B873593))


@kernel
def hashed_columns(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, width: int, columns: np.ndarray) -> None:
    """The absolute value of each span's signed 32-bit MurmurHash3, modulo the width, as in scikit-learn."""
    for word in range(len(starts)):
        at, end, state = starts[word], ends[word], uint32(0)
        while at + 4 <= end:
            state = uint32(_rotated(uint32(state ^ _scrambled(load_bytes(data, at))), 13) * 5 + 0xE6546B64)
            at += 4
        tail = load_bytes(data, at) & (uint64(1) << uint64(8 * (end - at))) - uint64(1)
        state = uint32(state ^ _scrambled(tail) ^ uint32(end - starts[word]))
        state = uint32((state ^ state >> uint32(16)) * uint32(0x85EBCA6B))
        state = uint32((state ^ state >> uint32(13)) * uint32(0xC2B2AE35))
        columns[word] = uint32(abs(np.int64(np.int32(state ^ state >> uint32(16))))) % uint32(width)
