"""What the samples of all files hold, column by column, and so which columns are features."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._data import vectors
from ..._errors import DataError
from .. import _limits
from .._cells import (
    Column,
    Notation,
    as_text,
    is_number,
    is_text,
    looks_like_number,
    parse,
    stacked_by_type,
    unpacked,
    written_vectors,
)
from .model import TableFile

_UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__")
_OBSERVED = "sample|serial|row|record|case|obs|patient|subject|participant|respondent|user|customer"
_IDENTIFIER = re.compile(
    r"ids? .*|(.* )?(ids?|[cfopsu]id|objectid|geoid|uuid|guid|identifier|key|idx)|"
    rf"index|level 0|rows|row ?names?|no|nr|#|({_OBSERVED})|"
    rf"(.* )?({_OBSERVED}|line|run|item|order|account|doc) ?(id|no|nr|num|number|code|index|#)"
)
_VECTOR = r"^\s*(\[[-+.,\deE\s]*\d[-+.,\deE\s]*\]\s*)?$"
_FEWEST_STEPS = 4  # 1, 2, 3 may as well be measurements

NOT_NUMBERS, IDENTIFIERS, UNNAMED, EMPTY = "not numbers", "identifiers", "unnamed", "empty"
IN_FOLDER_NAMES = "given by the names of folders"


@dataclass
class Evidence:
    """About one column. What concerns identifiers comes from as many first rows as every format's sample has."""

    types: set[pa.DataType] = field(default_factory=set)
    numbers: int = 0
    others: int = 0
    has_strings: bool = False
    width: int = 0
    """Of its vectors."""
    is_ragged: bool = False
    is_written: bool = False
    """Whether its vectors are texts, such as "[0.5, 1.5]"."""
    is_index: bool = False
    named_only: bool = False
    folder_values: set[str | None] = field(default_factory=set)
    steps: int = 0
    """From one row to the next."""
    never_repeats: bool = True
    is_whole: bool = True
    rises_by_one: bool = True
    starts_as_counter: bool = False
    """At 0 or 1, or at 1000 or more but not at a year."""

    @property
    def is_text(self) -> bool:
        return self.has_strings and self.others > self.numbers

    @property
    def common_type(self) -> pa.DataType:
        kinds = self.types - {pa.null()}
        return kinds.pop() if len(kinds) == 1 else pa.string()

    def is_identifier(self, name: str) -> bool:
        if self.is_index or not (self.steps and self.never_repeats and self.is_whole):
            return self.is_index
        words = " ".join(re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()
        tells_rows_apart = self.is_text or (self.rises_by_one and self.starts_as_counter)
        return _IDENTIFIER.fullmatch(words) is not None or (tells_rows_apart and self.steps >= _FEWEST_STEPS)

    def why_left_out(self, name: str) -> str | None:
        """None for a column of measurements."""
        if len(self.folder_values) > 1:
            return IN_FOLDER_NAMES
        if self.others > self.numbers or self.width:
            return NOT_NUMBERS
        if not self.numbers:
            return EMPTY
        return UNNAMED if _UNNAMED.fullmatch(name) else IDENTIFIERS if self.is_identifier(name) else None

    def add_vectors(self, cells: Column) -> None:
        width, lengths = vectors.usual_length(cells), vectors.lengths_of(cells)
        self.width = self.width or width
        if np.count_nonzero(lengths == width) < 0.8 * np.count_nonzero(lengths >= 0):
            self.is_ragged |= not (parse(pc.list_flatten(cells))[0] % 1 > 0).any()  # tags or tokens

    def add_strings(self, cells: Column) -> None:
        first = as_text(cells.slice(0, _limits.SAMPLE_ROWS))
        if pc.all(pc.match_substring_regex(first, _VECTOR)).as_py():
            with suppress(DataError):
                self.add_vectors(written_vectors(first, str))
                self.is_written = True
        self.has_strings |= (
            not self.width and not pc.all(pc.match_substring_regex(first, r"(?s)^(\{.*\}|\[.*\])$")).as_py()
        )  # not JSON
        self.steps += len(first) - 1
        self.never_repeats &= pc.count_distinct(first).as_py() == len(first)


Census: TypeAlias = dict[str, Evidence]


def count(census: Census, table: TableFile, notation: Notation, *, cells_too: bool) -> None:
    """Add a file's sample. Without `cells_too`, only types and the lengths of vectors are noted."""
    sample, scalars, index, uncounted = table.sample, [], set(table.index_columns), {*table.empty, *table.named_only}
    for name, cells in zip(sample.column_names, sample.columns, strict=True):
        evidence = census.setdefault(name, Evidence())
        evidence.types.add(kind := cells.type)
        evidence.is_index |= name in index
        evidence.named_only |= name in table.named_only
        if vectors.entry_dtype(kind) is not None:
            evidence.add_vectors(cells)
        elif not cells_too or name in uncounted or pa.types.is_null(kind):
            continue
        elif is_number(unpacked(cells).type) or (is_text(kind) and not table.typed):
            scalars.append(name)
        else:
            evidence.others += 1
            if is_text(unpacked(cells).type):
                evidence.add_strings(cells)
    for positions, cells in stacked_by_type(sample, scalars):
        _count_cells([census[scalars[position]] for position in positions], cells, notation)


def _count_cells(columns: list[Evidence], cells: pa.Array, notation: Notation) -> None:
    values, bad = parse(cells, notation, flags=True)
    numeric, other = ~np.isnan(values) | is_number(cells.type), np.zeros(len(cells), bool)
    if len(bad):
        numeric[bad] = looks_like_number(cells.take(bad))
        other[bad] = ~numeric[bad]
    numbers, others = (flags.reshape(len(columns), -1).sum(axis=1).tolist() for flags in (numeric, other))
    n_rows = len(cells) // len(columns)
    first = values.reshape(len(columns), -1)[:, : _limits.SAMPLE_ROWS].astype(float, copy=False)
    with np.errstate(invalid="ignore"):
        whole, rising = (first == np.floor(first)) | np.isnan(first), np.diff(first) == 1
        ordered = np.sort(first)
        differ = (np.diff(ordered) != 0) | (ordered[:, 1:] >= 2**53)  # floats cannot tell the largest ids apart
        starts = np.isin(start := first[:, 0], (0, 1)) | ((start >= 1000) & ((start < 1500) | (start > 2200)))
        facts = whole.all(axis=1), rising.all(axis=1), differ.all(axis=1), starts
    for at, (is_whole, rises, differs, starts) in enumerate(np.transpose(facts).tolist()):
        evidence = columns[at]
        evidence.numbers += numbers[at]
        evidence.others += others[at]
        if others[at] > numbers[at]:
            evidence.add_strings(cells.slice(at * n_rows, n_rows))
        else:
            evidence.steps += first.shape[1] - 1
            evidence.is_whole &= is_whole
            evidence.rises_by_one &= rises
            evidence.never_repeats &= differs
            evidence.starts_as_counter |= starts


def fits_float32(columns: Iterable[Evidence]) -> bool:
    kinds = {kind for evidence in columns for kind in evidence.types}
    kinds = {kind if (dtype := vectors.entry_dtype(kind)) is None else pa.from_numpy_dtype(dtype) for kind in kinds}
    floats = {pa.float32(), pa.float16()}
    return bool(kinds & floats) and kinds <= {*floats, pa.int16(), pa.uint16(), pa.int8(), pa.uint8(), pa.bool_()}
