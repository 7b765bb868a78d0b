"""Rows that sum up the others. One of them would outweigh all the observations."""

from __future__ import annotations

import re
from itertools import islice, takewhile

import numpy as np

from .records import Record, is_numeral, value_of

_TOTAL = re.compile(r"(?i)((grand|sub)[ -]?)?(totals?|totale|sum|summe|gesamt|average|avg|mean|合计|合計|итого):?")
_SUBTOTAL = re.compile("(?i)sub[ -]?total:?")
# One of these alone may be a name, as Max and SD are.
_STATISTIC = re.compile(
    r"(?i)(min(imum)?|max(imum)?|median|range|count|n|var(iance)?|cv|sem?|r?sd|std?(andard)?\.? ?(dev\w*|err\w*)?)[.:]?"
)
_COLUMNS = 10  # enough to tell
_ROUNDING = 5e-4


def count_last_totals(rows: list[Record], are_all: bool) -> int:
    """How many of these last rows of a table are named as statistics are, or hold the sums of the columns."""
    for position in (0, 1):
        names = [row[position] if position < len(row) else "" for row in reversed(rows)]
        last = list(takewhile(lambda name: _TOTAL.fullmatch(name) or _STATISTIC.fullmatch(name), names))
        is_named = len(last) > 1 or any(map(_TOTAL.fullmatch, last))
        if is_named and len(last) < len(names) and all(names.count(name) == 1 for name in last):
            return len(last)
    return int(_adds_up(_numbers(rows), are_all)[-1:].any())


def first_total(rows: list[Record], are_all: bool) -> int | None:
    """Which of these first rows of a table holds the sums of all those below it, or of all those above it."""
    X = _numbers(rows)
    if len(X) and _adds_up(X[::-1], are_all or not _TOTAL.fullmatch(rows[0][0]))[-1]:
        return 0
    is_named = [any(map(_SUBTOTAL.fullmatch, row[:2])) for row in rows]
    return next(iter(np.flatnonzero(_adds_up(X, are_all=True) | np.array(is_named, bool)).tolist()), None)


def _numbers(rows: list[Record]) -> np.ndarray:
    """A few of the columns that hold numbers, with zeros in the gaps."""
    numeric = (at for row in rows[len(rows) // 2 :] for at, cell in enumerate(row) if is_numeral(cell))
    columns = sorted(set(islice(numeric, _COLUMNS)))
    X = np.array([[value_of(row[at]) if at < len(row) else 0 for at in columns] for row in rows], ndmin=2)[: len(rows)]
    return np.nan_to_num(X, posinf=0, neginf=0) / len(rows or [0])  # so that no sum overflows


def _adds_up(X: np.ndarray, are_all: bool) -> np.ndarray:
    """For each row, whether it is the sum of those above in most columns; with more rows unseen, no less than that."""
    above = np.roll(X, 1, axis=0)
    above[:1] = 0
    sums = above.cumsum(axis=0)
    agrees = np.isclose(X, sums, rtol=_ROUNDING, atol=0) if are_all else abs(X) >= abs(above).cumsum(axis=0)
    # Small counts add up by chance, but seldom to far more than each of several others.
    agrees &= (abs(X) >= 2 * np.maximum.accumulate(abs(above))) & ((above != 0).cumsum(axis=0) >= 4)
    return (agrees.sum(axis=1) >= 2) & (2 * agrees.sum(axis=1) > np.count_nonzero(X, axis=1))
