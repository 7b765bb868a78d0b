"""Cells as numbers and as text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import DataError, Message, Option

Column: TypeAlias = "pa.Array | pa.ChunkedArray"
Locate: TypeAlias = Callable[[int], str]
"""Says where a row or a cell is, for a message."""

MISSING_NUMBERS = ("", "?", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "\\n")
FLAGS = ("false", "true")
NUMBER = r"(?i)^(?:[-+−]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|[-+]?inf(?:inity)?)$"
# Not read as numbers, but a column of them is meant as numbers: an error, not a column to leave out.
_DRESSED_NUMBER = r"^\s*[-+−(]?(\pN{1,3}([,.'\pZ]\pN{3})+|\pN+)([.,]\pN+)?[-)]?\s*$"


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers."""

    decimal: str = "."
    na_values: tuple[str, ...] = ()

    def without_marks(self, values: np.ndarray) -> np.ndarray:
        """With NaN for the numbers that stand for a missing value, however they were spelled."""
        marks = parse(pa.array(self.na_values, pa.string()))[0] if self.na_values else ()
        return np.where(np.isin(values, np.asarray(marks, values.dtype)), np.nan, values) if len(marks) else values


PLAIN = Notation()


def is_number(kind: pa.DataType) -> bool:
    return (
        any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)) or kind == "bool"
    )


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def unpacked(cells: Column) -> Column:
    """The values of a dictionary-encoded column."""
    if not pa.types.is_dictionary(cells.type):
        return cells
    kind = pa.large_string() if is_text(cells.type.value_type) else cells.type.value_type
    return cells.cast(pa.dictionary(cells.type.index_type, kind)).cast(kind)


def as_text(cells: Column) -> Column:
    if cells.type in (pa.string(), pa.large_string()):
        return cells
    try:
        return unpacked(cells).cast(pa.large_string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structs, and bytes that are no text
        texts = [None if value is None else json.dumps(value, default=str) for value in cells.to_pylist()]
        return pa.array(texts, pa.large_string())


def mask(flags: Column) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def parse(cells: Column, notation: Notation = PLAIN, *, flags: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Floats with NaN where a cell is missing or no number, and the positions of the latter.

    With `flags`, true and false are 1 and 0.
    """
    bad = np.zeros(0, np.intp)
    if not is_number((cells := unpacked(cells)).type):
        cells = pc.utf8_trim_whitespace(as_text(cells))
        lower = pc.ascii_lower(cells)
        absent = pc.is_in(lower, pa.array([*MISSING_NUMBERS, *(mark.lower() for mark in notation.na_values)]))
        if notation.na_values:
            absent = pc.or_(absent, pc.is_in(cells, pa.array(notation.na_values)))
        cells = pc.if_else(absent, None, cells)
        if notation.decimal == ",":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
        try:
            cells = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            if flags:
                cells = pc.coalesce(pc.index_in(lower, pa.array(FLAGS)).cast(cells.type), cells)
            fits = pc.match_substring_regex(cells, NUMBER)
            bad = np.flatnonzero(mask(pc.invert(fits)))
            cells = pc.replace_substring(pc.if_else(fits, cells, None), "−", "-")
    floats = cells if pa.types.is_floating(cells.type) else cells.cast(pa.float64(), safe=False)
    return notation.without_marks(floats.to_numpy(zero_copy_only=False)), bad


def written_vectors(cells: Column, locate: Locate) -> Column:
    """Texts such as "[0.5, 1.5]" or "[0.5 1.5]", as pandas saves a column of lists or arrays, as lists."""
    texts = pc.ascii_trim(pc.replace_substring(as_text(cells), ",", " "), "[] \t\r\n")
    absent = pc.is_in(pc.ascii_lower(texts), pa.array(MISSING_NUMBERS))
    lists = pc.ascii_split_whitespace(pc.if_else(absent, None, texts))
    try:
        return lists.cast(pa.list_(pa.float64()))
    except pa.ArrowInvalid:
        entries = pc.list_flatten(lists)
        first = int(mask(pc.invert(pc.match_substring_regex(entries, NUMBER))).argmax())
        where = locate(pc.list_parent_indices(lists)[first].as_py())
        raise DataError(f"{where}: {entries[first].as_py()!r:.60} in the vector is not a number.") from None


def looks_like_number(cells: Column) -> np.ndarray:
    return mask(pc.match_substring_regex(as_text(cells), _DRESSED_NUMBER))


def check_numbers(
    cells: Column,
    values: np.ndarray,
    bad: np.ndarray,
    locate: Locate,
    *,
    width: int = 1,
    advice: Message = "",
    last_resort: Message = "",
) -> None:
    """Refuse the topmost cell that `parse` found bad or infinite, in `width` columns laid end to end."""
    if not len(bad := np.concatenate([bad, np.flatnonzero(np.isinf(values))])):
        return
    first = int(bad[np.argmin(bad % (len(cells) // width))])
    cell = as_text(cells.slice(first, 1))[0].as_py().strip()
    missing = (" If it marks a missing value, pass ", Option("na_values", cell), ".") if len(cell) <= 20 else ""
    if np.isinf(values[first]):
        problem: Message = ("a finite number.", missing)
    elif looks_like_number(pa.array([cell]))[0]:
        simple = re.fullmatch(r"[-+]?[0-9]+([.,])[0-9]+", cell)
        decimals = simple and (
            f" If {simple[1]!r} marks decimals in all cells, pass ",
            Option("decimal", simple[1]),
            ".",
        )
        problem = ("a number.", decimals or "", " Save numbers plainly, with no brackets or groups of digits.")
    else:
        problem = ("a number.", advice, missing)
    raise DataError(f"{locate(first)}: {cell!r:.60} is not ", problem, last_resort)


def missing_cell(where: str) -> DataError:
    return DataError(f"{where}: the value is missing. Fill it in, or pass ", Option("missing", "drop"), ".")


def stacked_by_type(table: pa.Table, names: Sequence[str]) -> Iterator[tuple[list[int], pa.Array]]:
    """Columns of one type laid end to end, so that a wide table costs no more calls than a narrow one."""
    columns = [unpacked(column) for column in table.select(list(names)).columns]
    groups: dict[pa.DataType, list[int]] = {}
    for position, column in enumerate(columns):
        groups.setdefault(column.type, []).append(position)
    for kind, positions in groups.items():
        chunks = [chunk for position in positions for chunk in columns[position].chunks]
        yield positions, pa.concat_arrays(chunks or [pa.array([], kind)])
