"""The arguments of `read`, checked and in one form."""

from __future__ import annotations

import codecs
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from .._errors import DataError, ParameterError
from .._text.bag_of_words import BagOfWords
from . import _limits

FORMATS = ("csv", "tsv", "jsonl", "parquet", "svmlight", "mtx", "uci", "npy", "npz", "folders")

# Peak working memory for each byte of input, when every word differs or every cell is one digit.
_GROWTH = 32


@dataclass(frozen=True)
class Options:
    label: str | None
    text: str | None
    columns: tuple[str, ...] | None
    keep: tuple[str, ...]
    vectorizer: BagOfWords | None
    missing: str
    label_type: str | None
    format: str | None
    sep: str | None
    decimal: str | None
    quote: str | None
    encoding: str | None
    skip: int | None
    header: bool | None
    transpose: bool
    max_memory: int | None

    def __post_init__(self) -> None:
        choices: dict[str, tuple[Any, ...]] = {
            "missing": ("drop", "mean", "error"),
            "label_type": (None, "number", "text"),
            "format": (None, *FORMATS),
            "decimal": (None, ".", ","),
            "quote": (None, '"', "'", ""),
            "header": (None, True, False),
            "transpose": (True, False),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ParameterError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}.")
        sep = self.sep
        if sep is not None and not (isinstance(sep, str) and len(sep.encode()) == 1 and sep not in '"\r\n\0'):
            raise ParameterError(f"sep must be one ASCII character, such as ';' or '\\t', not {sep!r}.")
        if self.skip is not None and not (isinstance(self.skip, Integral) and int(self.skip) >= 0):
            raise ParameterError(f"skip must be a number of lines, not {self.skip!r}.")
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError):
                raise ParameterError(f"encoding {self.encoding!r} is unknown. Try 'cp1252'.") from None
        if self.vectorizer is not None:
            if not isinstance(self.vectorizer, BagOfWords):
                raise ParameterError(f"vectorizer must be a BagOfWords, not {type(self.vectorizer).__name__}.")
            self.vectorizer.check_parameters()
        if self.columns == ():
            raise ParameterError("columns is empty. Name at least one, or leave it out.")

    @property
    def batch_bytes(self) -> int:
        """Input bytes in a batch, so that working on one takes at most a third of `max_memory`."""
        shortest, longest = (1, 1) if self.vectorizer is None else self.vectorizer.ngram_range
        most = _limits.BATCH_BYTES
        if self.max_memory is not None:
            most = min(most, self.max_memory // (3 * _GROWTH))
        return max(most // (longest - shortest + 1 + (shortest > 1)), _limits.SMALLEST_BATCH_BYTES)

    @property
    def readers(self) -> int:
        return min(8, (self.max_memory or 2**40) // (3 * _GROWTH * _limits.BATCH_BYTES))

    def check_fits_whole(self, path: str, n_bytes: int, why: str) -> None:
        limit = _limits.WHOLE_BYTES if self.max_memory is None else self.max_memory // 12
        if n_bytes > limit:
            raise DataError(
                f"{path} must be held whole, as {why}, and that is limited to {limit:,} bytes. "
                "Save it row by row, or raise max_memory."
            )

    def refuse(self, what: str, *names: str) -> None:
        """An option that a format would ignore is a mistake worth hearing of."""
        for name in names:
            if getattr(self, name) is not None and (name, getattr(self, name)) != ("transpose", False):
                raise ParameterError(f"{name} does not apply to {what}.")


def column_name(column: Any, option: str) -> str:
    if isinstance(column, bool) or not isinstance(column, str | Integral):
        raise ParameterError(f"{option} takes a column's name or its position from 1, not {column!r:.60}.")
    return str(column)


def column_names(columns: Any, option: str) -> tuple[str, ...]:
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    names = tuple(column_name(column, option) for column in (columns if several else [columns]))
    if len(set(names)) < len(names):
        raise ParameterError(f"{option} names {Counter(names).most_common(1)[0][0]!r} more than once.")
    return names
