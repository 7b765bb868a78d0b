"""Cells as classes, targets and groups."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypeAlias
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import DataError, Option
from ._cells import (
    PLAIN,
    Column,
    Locate,
    Notation,
    as_text,
    check_numbers,
    is_number,
    is_text,
    mask,
    missing_cell,
    parse,
    unpacked,
)

LabelType: TypeAlias = Literal["codes", "whole", "number", "text", "literal"]
"""Codes are whole numbers that nobody has declared to be numbers. A literal is text that never means missing."""

_MISSING_CLASSES = ("", "?", "NA", "N/A", "NaN", "NULL", "#N/A")  # "none" or "na" may well be a class
# As numbers, 01 would be one class with 1, and codes of 16 digits or more with their neighbours.
_NOT_A_QUANTITY = r"^\s*(0\d+|[-+]?\d{16,})\s*$"
_AS_TEXT = (" If the labels are names or codes, pass ", Option("label_type", "text"), ".")
_NO_TARGET = " Most of this column is text, which can be classes but no numeric target."


def label_type(sample: Column, notation: Notation = PLAIN, asked: str | None = None) -> LabelType | None:
    """What a column of labels holds; None if it is empty."""
    kind = (sample := unpacked(sample)).type
    if asked == "text" or not (is_number(kind) or is_text(kind) or kind == "null") or (kind == "bool" and not asked):
        return "text"
    values, bad = parse(sample, notation)
    values = values[~np.isnan(values)]
    whole = bool(np.all(values == np.floor(values)))
    if asked == "number":
        return "whole" if whole else "number"
    # Many different numbers with a stray word are a target with a bad cell, not classes.
    is_target = len(values) > len(bad) and (not whole or len(np.unique(values)) > max(5, len(values) // 4))
    if (len(bad) and not is_target) or (whole and _coded(sample).any()):
        return "text"
    return None if not len(values) else "codes" if whole else "number"


def common_label_type(types: Iterable[LabelType | None]) -> LabelType:
    found = set(types)
    widest_first: tuple[LabelType, ...] = ("text", "literal", "number", "whole", "codes")
    return next((kind for kind in widest_first if kind in found), "text")


def labels(
    cells: Column, kind: LabelType, locate: Locate, *, strict: bool, notation: Notation = PLAIN
) -> tuple[np.ndarray, np.ndarray | None]:
    """y, and the mask of missing labels if there are any."""
    cells = unpacked(cells)
    if kind in ("text", "literal"):
        names, codes = distinct_names(cells, notation, literal=kind == "literal")
        y = np.array([name or "" for name in names], dtype=object)[codes]
        absent = np.array([name is None for name in names])[codes]
    else:
        values, bad = parse(cells, notation)
        advice = _AS_TEXT if kind == "codes" else _NO_TARGET if 2 * len(bad) > len(cells) else ""
        check_numbers(cells, values, bad, locate, advice=advice)
        absent = np.isnan(values)
        y = np.where(absent, 0.0, values).astype(np.float64, copy=False)
        if kind == "codes" and (coded := _coded(cells) & ~absent).any():
            row = int(coded.argmax())
            problem = f"{locate(row)}: as a number, {cells[row].as_py()!r} may become one class with another."
            raise DataError(problem, _AS_TEXT, " Otherwise pass ", Option("label_type", "number"), ".")
        if kind != "number" and pa.types.is_integer(cells.type):
            y = cells.fill_null(0).to_numpy().astype(np.uint64 if y.max(initial=0) >= 2**63 else np.int64)
        elif kind != "number" and np.all((y == np.floor(y)) & (np.abs(y) < 2**53)):
            y = y.astype(np.int64)
    if not absent.any():
        return y, None
    if strict:
        raise missing_cell(locate(int(absent.argmax())))
    return y, absent


def distinct_names(
    cells: Column, notation: Notation = PLAIN, *, literal: bool = False
) -> tuple[list[str | None], np.ndarray]:
    """The different cells, trimmed and composed, with None for a missing one; and which of them each row holds."""
    texts = as_text(pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(cells.type) else cells)
    encoded = pa.chunked_array(texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts], texts.type)
    encoded = encoded.combine_chunks().fill_null("").dictionary_encode()
    missing = () if literal else {*_MISSING_CLASSES, *notation.na_values}
    names = (normalize("NFC", name if literal else name.strip()) for name in encoded.dictionary.to_pylist())
    return [None if name in missing else name for name in names], encoded.indices.to_numpy()


def _coded(cells: Column) -> np.ndarray:
    if is_number(cells.type) and not pa.types.is_decimal(cells.type):
        return np.zeros(len(cells), bool)
    return mask(pc.match_substring_regex(as_text(cells), _NOT_A_QUANTITY))
