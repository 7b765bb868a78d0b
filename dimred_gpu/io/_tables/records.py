"""Single records of delimited text, for looking at the top and the bottom of a table."""

from __future__ import annotations

import math
import re
from typing import TypeAlias

from .._cells import MISSING_NUMBERS, NUMBER
from .._quoting import Quoting

Record: TypeAlias = list[str]

FILLER = " \t\r\n,;\"'\x1a"  # spreadsheets save an empty row as some of these, and DOS ends a file with the last
_NUMBER = re.compile(NUMBER)


def cells_of(record: bytes, sep: str, quoting: Quoting | None) -> Record:
    """The trimmed cells; none for an empty row."""
    text = record.decode(errors="replace").strip(" \r\n")
    if not text.strip(FILLER + sep):
        return []
    mark = quoting.mark if quoting else "(?!)"
    if sep != " " and mark not in text:
        return list(map(str.strip, text.split(sep)))
    quoted = f"{mark}((?:[^{mark}]++|{mark}{mark})*){mark}"
    cell = f"{' +' if sep == ' ' else re.escape(sep)}(?:{quoted})?([^{re.escape(sep)}]*)"
    return [(inner.replace(mark * 2, mark) + bare).strip() for inner, bare in re.findall(cell, sep + text)]


def is_numeral(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.replace(",", ".")) is not None


def is_word(cell: str) -> bool:
    return any(map(str.isalnum, cell)) and not is_numeral(cell) and cell.lower() not in MISSING_NUMBERS


def value_of(cell: str) -> float:
    """NaN if it is no number."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan
