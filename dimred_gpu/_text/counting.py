"""Counting the terms of documents: in Python, or in threads of compiled code once there is enough to count."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.utils import murmurhash3_32

from .._backend import share_out
from .._backend.cpu.compiled import worth_loading
from .._errors import DataError
from .documents import Slice
from .rows import CountRows
from .splitter import Splitter
from .vocabulary import Vocabulary

Terms: TypeAlias = Vocabulary | int | None
"""The terms to count; or a number of columns to hash them into; or None, to give every term met a column."""


class Share(NamedTuple):
    """One thread's share of the documents, a block for each slice."""

    blocks: list[CountRows]
    words: Vocabulary | None
    """The names of the columns, where none were given."""
    width: int


def count_terms(
    slices: list[Slice], splitter: Splitter, columns: Terms, other_work: int = 0, in_threads: bool = True
) -> list[Share]:
    """Both routes give the same arrays. `other_work` adds to the size that decides between them."""
    count_share = partial(_count_in_python, splitter, columns)
    is_compiled = splitter.has_kernel and worth_loading(sum(some.size for some in slices) + other_work)
    if is_compiled:
        from .compiled import KernelCounter

        count_share = partial(KernelCounter(splitter, columns).count)

    def work(start: int, stop: int) -> Share:
        blocks, words = count_share(slices[start:stop])
        for rows in blocks if splitter.binary else ():
            rows.data.fill(1)
        return Share(blocks, words, width_of(columns if words is None else words))

    return share_out(work, len(slices), len(slices) / 2) if is_compiled and in_threads else [work(0, len(slices))]


def width_of(columns: Terms) -> int:
    return len(columns) if isinstance(columns, Vocabulary) else columns or 0


def _count_in_python(
    splitter: Splitter, columns: Terms, slices: list[Slice]
) -> tuple[list[CountRows], Vocabulary | None]:
    met: dict[str, int] = defaultdict(count().__next__)
    column_of: Callable[[str], int | None] = met.__getitem__
    if isinstance(columns, Vocabulary):
        column_of = columns.as_dict.get
    elif (width := columns) is not None:
        column_of = lambda term: abs(murmurhash3_32(term.encode(errors="surrogatepass"))) % width  # noqa: E731

    terms_of, blocks = splitter.in_python(), []
    for some in slices:
        rows = array("i"), array("i"), array("i", [0])
        for text in some.decoded():
            counts = Counter(map(column_of, terms_of(text)))
            counts.pop(None, None)
            rows[0].extend(counts.values())
            rows[1].extend(counts)  # type: ignore[arg-type]
            rows[2].append(len(rows[1]))
        blocks.append(CountRows(*(np.frombuffer(numbers, np.intc) for numbers in rows)))
    if odd := [term for term in met if not isinstance(term, str)]:
        raise DataError(f"Terms must be strings, but the analyzer or tokenizer gave {odd[0]!r:.60}.")
    return blocks, Vocabulary.of(met) if columns is None else None
