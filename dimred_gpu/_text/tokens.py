"""Counting the tokens of `CountVectorizer` with polars.

Texts are cut at spaces, which is cheap, and only the distinct pieces are lowercased and searched for
words. A space ends both a word and the context of a final sigma, so the tokens are the same.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Collection
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from .vocabulary import compacted

_SLICE_BYTES = 1 << 20  # one task for a thread; its pieces are numbered, and freed, before the next


def count_terms(
    texts: pl.Series, *, lowercase: bool, stop_words: Collection[str], ngram_range: tuple[int, int]
) -> tuple[csr_array, pl.Series]:
    """Counts with unsorted indices and no duplicates, and the distinct terms that name their columns."""
    piece_ids, pieces_in_text, pieces = _cut_at_spaces(texts)
    tokens = (_lowercased(pieces) if lowercase else pieces).str.extract_all(_word_pattern())
    if stop_words:
        tokens = tokens.list.filter(~pl.element().is_in(list(stop_words)))
    words_in_piece = tokens.list.len().to_numpy()

    shortest, longest = ngram_range
    if longest == 1:
        word_ids, words = _numbered(tokens.explode(empty_as_null=False))
        by_piece = _occurrences(piece_ids, pieces_in_text, len(pieces))
        return by_piece @ _occurrences(word_ids, words_in_piece, len(words)), words

    stream = tokens.gather(piece_ids).explode(empty_as_null=False)
    owners = np.repeat(np.repeat(np.arange(len(texts)), pieces_in_text), words_in_piece[piece_ids])
    counted = [_count_ngrams(stream, owners, len(texts), n) for n in range(shortest, longest + 1)]
    return hstack([X for X, _ in counted], format="csr"), pl.concat([terms for _, terms in counted])


def slices_of(texts: pl.Series, n_bytes: int) -> list[pl.Series]:
    """Consecutive slices of about `n_bytes` each; at least one."""
    ends = np.cumsum(texts.str.len_bytes().fill_null(0).to_numpy() + 1, dtype=np.int64)
    cuts = np.flatnonzero(np.diff(ends // n_bytes)) + 1
    return [texts[start:stop] for start, stop in pairwise([0, *cuts.tolist(), len(texts)])]


def _cut_at_spaces(texts: pl.Series) -> tuple[np.ndarray, np.ndarray, pl.Series]:
    """The number of every piece in order, how many each text has, and the distinct pieces."""
    numbering = pl.Categorical(pl.Categories.random())
    cut = pl.col("text").str.split(" ").cast(pl.List(numbering))
    queries = [some.to_frame("text").lazy().select(cut) for some in slices_of(texts, _SLICE_BYTES)]
    pieces = [frame.to_series() for frame in pl.collect_all(queries, engine="in-memory")]
    ids = np.concatenate([_ids(some.explode(empty_as_null=False)) for some in pieces])
    return ids, np.concatenate([some.list.len().to_numpy() for some in pieces]), _distinct(numbering, ids)


def _numbered(strings: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """A number for every string, and the distinct strings. Sorted, as threads number in any order."""
    encoded = strings.cast(pl.Categorical(pl.Categories.random()))
    ids = _ids(encoded)
    distinct = _distinct(encoded.dtype, ids)
    order = distinct.arg_sort().to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return ranks[ids], compacted(distinct.gather(order))


def _ids(encoded: pl.Series) -> np.ndarray:
    return encoded.to_physical().to_numpy().view(np.int32)


def _distinct(numbering: pl.DataType, ids: np.ndarray) -> pl.Series:
    every_id = pl.int_range(int(ids.max(initial=-1)) + 1, dtype=pl.UInt32, eager=True)
    return every_id.cat.to(numbering).cast(pl.String).alias("word")


def _occurrences(ids: np.ndarray, row_lengths: np.ndarray, width: int) -> csr_array:
    """A one for every id. A product with this matrix adds up its duplicates, faster than sorting."""
    index = np.int32 if len(ids) < 2**31 else np.int64
    starts = np.zeros(len(row_lengths) + 1, dtype=index)
    np.cumsum(row_lengths, out=starts[1:])
    ones = np.ones(len(ids), index)
    return csr_array((ones, ids.astype(index, copy=False), starts), shape=(len(row_lengths), width))


def _count_ngrams(stream: pl.Series, owners: np.ndarray, n_texts: int, n: int) -> tuple[csr_array, pl.Series]:
    last_owners = owners[n - 1 :]
    starts = np.flatnonzero(owners[: len(last_owners)] == last_owners)
    joined = pl.concat_str([stream.gather(starts + offset) for offset in range(n)], separator=" ")
    ids, terms = _numbered(pl.select(joined).to_series())
    identity = _occurrences(np.arange(len(terms)), np.ones(len(terms), np.int32), len(terms))
    return _occurrences(ids, np.bincount(owners[starts], minlength=n_texts), len(terms)) @ identity, terms


def _lowercased(pieces: pl.Series) -> pl.Series:
    """Beyond ASCII, Python does it: polars follows another version of Unicode."""
    beyond_ascii = (pieces.str.len_bytes() != pieces.str.len_chars()).arg_true()
    lowered = pieces.str.to_lowercase()
    if len(beyond_ascii):
        lowered.scatter(beyond_ascii, [piece.lower() for piece in pieces.gather(beyond_ascii).to_list()])
    return lowered


@cache
def _word_pattern() -> str:
    """Two or more of this Python's word characters, spelled out because polars' own differ."""
    every_character = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    runs = (run.group() for run in re.finditer(r"\w+", every_character))
    return "[" + "".join(f"{run[0]}-{run[-1]}" for run in runs) + "]{2,}"
