"""A column of categories as one feature for each of its values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ..._errors import DataError, Option
from .. import _limits
from .._cells import FLAGS, Column, Locate, Notation, missing_cell
from .._labels import distinct_names
from .model import Cells


def find_categories(blocks: Iterable[tuple[Cells, Notation]], names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The sorted values of each of these columns."""
    found: dict[str, set[str]] = {name: set() for name in names}
    for cells, notation in blocks:
        for name, values in found.items():
            values.update(filter(None, _values(cells.table[name], notation)[0]))
            if len(values) > _limits.CATEGORIES:
                problem = f"Column {name!r} has more than {_limits.CATEGORIES:,} values, the limit for categories."
                raise DataError(problem, " Leave it out with ", Option("exclude", name), ".")
    return {name: tuple(sorted(values)) for name, values in found.items()}


def fill_indicators(
    out: np.ndarray, cells: Column, categories: Sequence[str], notation: Notation, locate: Locate, *, strict: bool
) -> None:
    """A missing or unseen value is all zeros."""
    values, codes = _values(cells, notation)
    if strict and None in values:
        raise missing_cell(locate(int(np.array([value is None for value in values])[codes].argmax())))
    known = {category: position for position, category in enumerate(categories)}
    positions = np.array([known.get(value or "", -1) for value in values])[codes]
    rows = np.flatnonzero(positions >= 0)
    out[:] = 0
    out[rows, positions[rows]] = 1


def _values(cells: Column, notation: Notation) -> tuple[list[str | None], np.ndarray]:
    names, codes = distinct_names(cells, notation)
    return [name and _as_any_format_has_it(name) for name in names], codes


def _as_any_format_has_it(value: str) -> str:
    """One program writes 4, true and a date where another writes 4.0, True and the date's midnight."""
    value = re.sub(r"^(\d{4}-\d\d-\d\d)(?:[ T]00:00:00|([ T]\d\d:\d\d:\d\d))(?:\.0+)?$", r"\1\2", value)
    return value.lower() if value.lower() in FLAGS else re.sub(r"^(-?\d+)\.0+$", r"\1", value)
