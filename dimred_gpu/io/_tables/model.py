"""What the reader of a table format hands to the planner."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from ..._errors import Message
from .._cells import Locate
from .._files import File


class Cells(NamedTuple):
    """One or more consecutive rows."""

    table: pa.Table
    locate: Locate


class Section(Protocol):
    """A stretch of one file that a process can read alone. It pickles."""

    @property
    def size(self) -> int: ...

    def blocks(self, names: Sequence[str], numbers: Sequence[str], skip: int) -> Iterator[Cells]:
        """Blocks with at least these columns, less the first `skip` blocks.

        Of `numbers` only the values are needed, so they may be parsed straight to floats.
        """


class TableFile(NamedTuple):
    """A file that has been looked at."""

    file: File
    sample: pa.Table
    """The first rows of every column."""
    sections: Sequence[Section]
    """Empty if the file has no rows."""
    complete: bool = True
    """Whether a column that is empty in the sample is known to be empty throughout."""
    typed: bool = False
    """Whether strings are text even if they look like numbers."""
    decimal: str = "."
    optional_columns: bool = False
    """Whether a column that the file lacks is just missing in every row."""
    named_only: Collection[str] = ()
    """Columns that are used only when an option names them."""
    index_columns: Collection[str] = ()
    """Columns that pandas marked as its index."""
    empty: Collection[str] = ()
    """Columns of a typed file that hold only nulls."""
    roles: Mapping[str, str] = {}
    """The label and text that the format brings."""
    literal_labels: bool = False
    """Whether no label stands for a missing one, as with the names of folders."""
    other_files: Sequence[File] = ()
    """If `file` is a folder, those in it that are read."""
    notices: Sequence[Message] = ()
    advice: Message = ""
    """The likeliest remedy if a feature's cell is not a number."""


def no_rows(file: File) -> TableFile:
    return TableFile(file, pa.table({}), [])


def with_nested(table: pa.Table) -> pa.Table:
    """The table and the fields of its structs, under names such as "meta.source"."""
    level = table
    while structs := [field.name for field in level.schema if pa.types.is_struct(field.type)]:
        level, known = level.select(structs).flatten(), set(table.column_names)
        for field, column in zip(level.schema, level.columns, strict=True):
            table = table if field.name in known else table.append_column(field, column)
    return table
