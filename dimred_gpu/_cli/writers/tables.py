"""Parquet, CSV and TSV: the kept columns, the label, then a column for each feature."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

import polars as pl
import pyarrow.parquet as pq

from ..._errors import ParameterError
from ...io._limits import TABLE_COLUMNS
from .rows import Layout, Rows, apart_from, in_blocks

_NUMBER = r"^\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*$"
_FORMULA = r"^\s*(=|[-+@]\s*\S)"
_FOOTER_BYTES = 1000  # held until the file closes, for each column of each row group
_TOO_WIDE = "Write .npz or .svm, or keep fewer columns with 'dimred merge MODEL -k K'."


class Table(NamedTuple):
    write_frames: Callable[[IO[bytes], Iterator[pl.DataFrame]], None]
    has_footer: bool = False

    def write_rows(self, file: IO[bytes], layout: Layout, batches: Iterator[Rows]) -> dict[str, Any]:
        carried = list(dict.fromkeys([*layout.keep, *filter(None, [layout.label])]))
        if (width := len(carried) + len(layout.names)) > TABLE_COLUMNS:
            raise ParameterError(f"A table takes up to {TABLE_COLUMNS:,} columns, not {width:,}. {_TOO_WIDE}")
        layout.warn_if_mostly_zeros()
        names = apart_from(carried, layout.names)

        def frames() -> Iterator[pl.DataFrame]:
            n_bytes = min(layout.memory // 8, max(2**24, 2**15 * width)) if self.has_footer else layout.memory // 64
            for number, rows in enumerate(in_blocks(batches, width, min(n_bytes, 2**30))):
                if self.has_footer and number * width * _FOOTER_BYTES > layout.memory // 2:
                    raise ParameterError(
                        f"So many rows of {width:,} columns need more --memory as Parquet. {_TOO_WIDE}"
                    )
                yield _frame(rows, names)

        self.write_frames(file, frames())
        return {"carried": carried}


def _frame(rows: Rows, names: list[str]) -> pl.DataFrame:
    columns = [] if rows.kept is None else rows.kept.get_columns()
    if rows.labels is not None and all(column.name != rows.labels.name for column in columns):
        columns.append(rows.labels)
    has_nulls = bool(rows.incomplete.any())
    features = zip(names, rows.dense("F").T, strict=True)
    return pl.DataFrame([*columns, *(pl.Series(name, values, nan_to_null=has_nulls) for name, values in features)])


def _write_parquet(file: IO[bytes], frames: Iterator[pl.DataFrame]) -> None:
    tables = (frame.to_arrow() for frame in frames)
    table = next(tables)
    with pq.ParquetWriter(file, table.schema, compression="zstd") as writer:
        writer.write_table(table)
        del table
        for table in tables:
            writer.write_table(table)


def _write_delimited(separator: str, file: IO[bytes], frames: Iterator[pl.DataFrame]) -> None:
    first = next(frames)
    if nested := [name for name, dtype in first.schema.items() if dtype.is_nested() or dtype == pl.Binary]:
        raise ParameterError(f"Column {nested[0]!r} holds lists, records or bytes. Write .parquet to keep it.")
    names = first.columns
    if all(re.match(_NUMBER, name) for name in names):  # such a header would be read as a row
        names = [f"column_{name}" for name in names]
    header = pl.DataFrame([_as_text(pl.Series(names)).to_list()], orient="row")
    lines = partial(pl.DataFrame.write_csv, separator=separator, include_header=False)
    file.write(lines(header).encode())
    for frame in chain([first], frames):
        file.write(lines(_for_spreadsheets(frame)).encode())


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    columns = [
        _as_text(column.cast(pl.String)) if column.dtype in (pl.String, pl.Categorical, pl.Enum) else column
        for column in frame
    ]
    if columns[-1].has_nulls():
        # Readers skip a row with nothing in it, which would shift all later ones.
        is_empty = frame.select(pl.all_horizontal(pl.all().is_null() | (pl.all().cast(pl.String) == ""))).to_series()
        columns[-1] = columns[-1].clone().scatter(is_empty.arg_true(), float("nan"))
    return pl.DataFrame(columns)


def _as_text(cells: pl.Series) -> pl.Series:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(is_formula.fill_null(False), cells).alias(cells.name)


PARQUET = Table(_write_parquet, has_footer=True)
CSV = Table(partial(_write_delimited, ","))
TSV = Table(partial(_write_delimited, "\t"))
