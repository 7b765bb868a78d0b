"""The arguments of `read`, checked and in one form."""

from __future__ import annotations

import codecs
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Literal

from .._errors import DataError, Option, ParameterError
from .._memory import format_size
from .._text.bag_of_words import BagOfWords
from .._text.options import check_columns
from . import _limits
from ._files import File
from ._formats import FORMATS

# Peak working memory for each byte of input, when every word differs or every cell is one digit.
_GROWTH = 32
_CHOICES: dict[str, tuple[object, ...]] = {
    "missing": ("drop", "mean", "error"),
    "label_type": (None, "number", "text"),
    "format": (None, *FORMATS),
    "decimal": (None, ".", ","),
    "quote": (None, '"', "'", ""),
    "header": (None, True, False),
    "transpose": (True, False),
    "shuffle": (True, False),
}
_FOR_EVERY_FORMAT = {"labels", "label_type", "columns", "keep", "missing", "format", "shuffle", "max_memory"}
FOR_TABLES = ("text", "vectorizer", "groups", "exclude", "categorical", "na_values")


@dataclass(frozen=True)
class Options:
    labels: tuple[str, ...] = ()
    text: str | None = None
    groups: str | None = None
    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    vectorizer: BagOfWords | None = None
    missing: Literal["drop", "mean", "error"] = "drop"
    na_values: tuple[str, ...] = ()
    label_type: str | None = None
    shuffle: bool = False
    format: str | None = None
    sheet: str | None = None
    sep: str | None = None
    decimal: str | None = None
    quote: str | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool | None = None
    header_rows: int | None = None
    footer: int | None = None
    transpose: bool = False
    max_memory: int | None = None

    def __post_init__(self) -> None:
        for name, allowed in _CHOICES.items():
            if (value := getattr(self, name)) not in allowed:
                raise ParameterError(Option(name), f" must be one of {allowed}, not {value!r}.")
        for name, least in (("skip", 0), ("footer", 0), ("header_rows", 1)):
            if (value := getattr(self, name)) is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise ParameterError(Option(name), f" must be a number of lines from {least}, not {value!r}.")
        sep = self.sep
        if sep is not None and not (isinstance(sep, str) and len(sep.encode()) == 1 and sep not in '"\r\n\0'):
            raise ParameterError(Option("sep"), f" must be one ASCII character, such as ';', or 'tab'; not {sep!r}.")
        if self.header_rows and self.header is False:
            raise ParameterError(Option("header_rows"), " contradicts ", Option("header", False), ".")
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError):
                unknown = Option("encoding", self.encoding)
                raise ParameterError(unknown, " is unknown. Try ", Option("encoding", "cp1252"), ".") from None
        if self.vectorizer is not None:
            if not isinstance(self.vectorizer, BagOfWords):
                raise ParameterError(f"vectorizer must be a BagOfWords, not {type(self.vectorizer).__name__}.")
            check_columns(self.vectorizer)
        if self.columns == ():
            raise ParameterError(Option("columns"), " is empty. Name at least one, or leave it out.")

    @property
    def label(self) -> str | None:
        """For the formats that take one label only."""
        if len(self.labels) > 1:
            raise ParameterError("Only tables can have several labels or targets.")
        return self.labels[0] if self.labels else None

    @property
    def batch_bytes(self) -> int:
        """Input bytes in a batch, so that working on one takes at most a third of `max_memory`."""
        terms = 1 if self.vectorizer is None else self.vectorizer._splitter().terms_per_word
        most = _limits.BATCH_BYTES
        if self.max_memory is not None:
            most = min(most, self.max_memory // (3 * _GROWTH))
        return max(most // terms, _limits.SMALLEST_BATCH_BYTES)

    @property
    def readers(self) -> int:
        return min(8, (self.max_memory or 2**40) // (3 * _GROWTH * _limits.BATCH_BYTES))

    def check_fits_whole(self, file: File, n_bytes: int, why: str) -> None:
        limit = _limits.WHOLE_BYTES if self.max_memory is None else self.max_memory // 12
        if n_bytes > limit:
            problem = f"{file} must be held whole, as {why}, and that is limited to {format_size(limit)}."
            raise DataError(problem, " Save it row by row, or raise ", Option("max_memory"), ".")

    def allow_only(self, what: str, *names: str) -> None:
        """An option that a format would ignore is a mistake worth hearing of."""
        for field in fields(self):
            if field.name not in {*_FOR_EVERY_FORMAT, *names} and getattr(self, field.name) != field.default:
                raise ParameterError(Option(field.name), f" does not apply to {what}.")


def column_name(column: object, option: str) -> str:
    if isinstance(column, bool) or not isinstance(column, str | Integral):
        raise ParameterError(Option(option), f" takes a column's name or its position from 1, not {column!r:.60}.")
    return str(column)


def column_names(columns: object, option: str) -> tuple[str, ...]:
    names = tuple(column_name(column, option) for column in _each(columns))
    if len(set(names)) < len(names):
        raise ParameterError(Option(option), f" names {Counter(names).most_common(1)[0][0]!r} more than once.")
    return names


def missing_marks(marks: object) -> tuple[str, ...]:
    given = _each(marks)
    if not all(isinstance(mark, str | Real) for mark in given):
        raise ParameterError(Option("na_values"), f" takes texts or numbers, such as '..' or -200; not {marks!r:.60}.")
    return tuple(str(mark).strip() for mark in given)


def _each(value: object) -> list[object]:
    if isinstance(value, Iterable) and not isinstance(value, str | dict):
        return list(value)
    return [] if value is None else [value]
