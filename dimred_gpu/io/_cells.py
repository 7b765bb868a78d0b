"""Cells as numbers and labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl

from .._errors import DataError

LabelType = Literal["whole", "number", "text", "class"]
"""A "class" is text that is never a mark for missing."""
Place = Callable[[int], str]
"""Says where a cell is, for a message."""

MISSING_NUMBERS = ("", "?", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "\\n")
_MISSING_CLASSES = ("", "?", "NA", "N/A", "NaN", "NULL", "#N/A")  # "none" or "na" may well be a class
# Not read as numbers, but a column of them is meant as numbers: an error, not a column to leave out.
_DRESSED_NUMBER = r"^[-+−(]?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?[-)]?$"


def parse(cells: pl.Series, decimal: str = ".") -> tuple[np.ndarray, np.ndarray]:
    """Float64 with NaN where a cell is missing or no number, and the positions of the latter."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64).to_numpy(), np.zeros(0, np.intp)
    if decimal == ",":
        cells = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    values = cells.cast(pl.Float64, strict=False)
    failed = values.is_null().arg_true().to_numpy()
    if not len(failed):
        return values.to_numpy(), failed
    tidied = cells.gather(failed).fill_null("").str.strip_chars().str.replace("−", "-", literal=True)
    second_try = tidied.cast(pl.Float64, strict=False)
    bad = second_try.is_null() & ~tidied.str.to_lowercase().is_in(MISSING_NUMBERS)
    numbers = values.to_numpy(writable=True)
    numbers[failed] = second_try.to_numpy()
    return numbers, failed[bad.to_numpy()]


def kinds(cells: pl.Series, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the cells that are meant as numbers, and of those that hold something else."""
    values, bad = parse(cells, decimal)
    numeric, other = ~np.isnan(values), np.zeros(len(cells), bool)
    if len(bad):
        numeric[bad] = cells.gather(bad).str.strip_chars().str.contains(_DRESSED_NUMBER).to_numpy()
        other[bad] = ~numeric[bad]
    return numeric, other


def numbers(cells: pl.Series, decimal: str, place: Place, width: int = 1, remedy: str = "") -> np.ndarray:
    """The finite numbers or NaN of `width` columns laid end to end. The topmost bad cell is an error."""
    values, bad = parse(cells, decimal)
    bad = np.concatenate([bad, np.flatnonzero(np.isinf(values))])
    if len(bad):
        first = int(bad[np.argmin(bad % (len(cells) // width))])
        cell = str(cells[first])
        if np.isinf(values[first]):
            raise DataError(f"{place(first)}: {cell!r:.60} is not a finite number.")
        if (mark := "," if decimal == "." else ".") in cell and any(map(str.isdigit, cell)):
            remedy = f" If {mark!r} is the decimal mark, pass decimal={mark!r}; if it groups digits, remove it."
        raise DataError(f"{place(first)}: {cell!r:.60} is not a number.{remedy}")
    return values


def label_type(sample: pl.Series, decimal: str = ".", asked: str | None = None) -> LabelType | None:
    """What a column of labels holds; None if it is empty."""
    if asked == "text" or not (sample.dtype.is_numeric() or sample.dtype in (pl.String, pl.Null)):
        return "text"
    if sample.dtype.is_integer():
        return "whole"
    values, bad = parse(sample, decimal)
    values = values[~np.isnan(values)]
    whole = bool(np.all(values == np.floor(values)))
    if asked is None:
        # Many different numbers with a stray word are a target with a bad cell, not classes.
        measured = len(values) > len(bad) and (not whole or len(np.unique(values)) > max(5, len(values) // 4))
        long_codes = sample.dtype == pl.String and sample.str.contains(r"^\s*\d{16,}\s*$").any()
        padded = sample.dtype == pl.String and sample.str.contains(r"^\s*0\d+\s*$").any()
        lookalikes = padded and sample.str.strip_chars().n_unique() > len(np.unique(values))  # 01 beside 1
        if (len(bad) and not measured) or long_codes or lookalikes:
            return "text"
        if not len(values):
            return None
    return "whole" if whole else "number"


def common_label_type(types: list[LabelType | None]) -> LabelType:
    widest_first: tuple[LabelType, ...] = ("text", "number", "whole")
    return next((kind for kind in widest_first if kind in types), "text")


def labels(
    cells: pl.Series, kind: LabelType, decimal: str, place: Place, *, strict: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """y, and the mask of missing labels if there are any."""
    if kind == "class":
        return cells.to_numpy(), None
    if kind == "text":
        names = cells.cast(pl.String).fill_null("").str.strip_chars()
        y, absent = names.to_numpy(), names.is_in(_MISSING_CLASSES).to_numpy()
    elif kind == "whole" and cells.dtype.is_integer():
        y, absent = cells.fill_null(0).cast(pl.Int64).to_numpy(), cells.is_null().to_numpy()
    else:
        y = numbers(cells, decimal, place, remedy=" If the labels are names, pass label_type='text'.")
        absent = np.isnan(y)
        y = np.where(absent, 0.0, y)
        if kind == "whole" and np.all((y == np.floor(y)) & (np.abs(y) < 2**53)):
            y = y.astype(np.int64)
    if not absent.any():
        return y, None
    if strict:
        raise missing_cell(place(int(absent.argmax())))
    return y, absent


def missing_cell(place: str) -> DataError:
    return DataError(f"{place}: the value is missing. Fill it in, or pass missing='drop' or 'mean'.")
