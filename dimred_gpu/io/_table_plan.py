"""Deciding what each column of a set of tables is for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import polars as pl
import pyarrow as pa

from .._errors import DataError, ParameterError
from . import _cells, _limits
from ._csv import CsvSource
from ._names import listed, no_such_column
from ._options import Options
from ._plan import Plan
from ._table import Layout, Source, Table, TablePart, is_number, series, stacked_by_type

_UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__")


def plan_tables(opened: Iterable[Table], options: Options) -> Plan:
    roles = {role: name for role in ("label", "text") if (name := getattr(options, role)) is not None}
    named = options.columns if options.text is None else None
    if options.label is not None and options.label in (options.text, *(named or ())):
        raise ParameterError(f"Column {options.label!r} cannot be both the label and an input.")

    census = _Census(options)
    tables = [census.add(table) for table in opened]
    files = [table.path for table in tables]
    tables = [table for table in tables if table.sources]
    if not tables:
        raise DataError(f"No rows in {listed(files)}.")
    for name in (*roles.values(), *(named or ()), *options.keep):
        if name not in census.types:
            raise no_such_column(tables[0].path, name, tables[0].sample.column_names)

    notices = [notice for table in tables for notice in table.notices]
    features = named or ()
    presumed_empty: tuple[str, ...] = ()
    if options.text is not None:
        guessed = {table.encoding for table in tables if not table.encoding.startswith("utf")}
        if guessed and options.encoding is None:
            notices.append(f"The text is not Unicode and was read as {listed(sorted(guessed))}; see encoding.")
    elif named is None:
        features, left_out = census.sort_columns({*roles.values(), *options.keep})
        notices += [f"Left out, as {why}: {listed(names)}." for why, names in left_out.items() if names]
        if not all(table.complete for table in tables):
            presumed_empty = tuple(name for name in left_out["empty"] if _all_have(tables, name))
        if not features:
            raise DataError(
                f"{tables[0].path} has no column of numbers among {listed(list(census.types))}. "
                "For text, pass text; if the columns were misread, pass sep, skip or decimal."
            )
    _check_all_have(tables, [*roles.values(), *features, *options.keep])

    layout = Layout(
        features=features,
        presumed_empty=presumed_empty,
        label=options.label,
        label_type=_cells.common_label_type(census.label_types),
        text=options.text,
        vectorizer=options.vectorizer,
        kept=tuple((name, census.common_type(name)) for name in options.keep),
        float32=_fits_float32({kind for name in features for kind in census.types[name]}),
        strict=options.missing == "error",
    )
    numbers = tuple(name for name in features if name not in options.keep)

    def part(source: Source, decimal: str) -> TablePart:
        is_plain = isinstance(source, CsvSource) and decimal == "."
        return TablePart(replace(source, numbers=numbers) if is_plain else source, layout, decimal)  # type: ignore[type-var]

    parts = [part(source, table.decimal) for table in tables for source in table.sources]
    return Plan(parts, files, features or None, roles=roles, notices=notices, single=layout.float32)


class _Census:
    """What the samples of all files hold, column by column."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.types: dict[str, set[pa.DataType]] = {}
        self.numbers = Counter[str]()
        self.others = Counter[str]()
        self.label_types: list[_cells.LabelType | None] = []

    def add(self, table: Table) -> Table:
        """Count a table's sample, and return the table without those rows."""
        options, sample = self.options, table.sample
        _limits.check(table.path, sample.num_columns, _limits.TABLE_COLUMNS, "columns")
        if not table.sources:
            return table
        for column in sample.schema:
            self.types.setdefault(column.name, set()).add(column.type)
            if pa.types.is_nested(column.type) and column.name in (options.label, options.text):
                raise DataError(f"{table.path}, column {column.name!r}: expected single values, not {column.type}.")
        if options.label is not None and options.label in sample.column_names:
            cells = series(sample, options.label)
            self.label_types.append(_cells.label_type(cells, table.decimal, options.label_type))
        if options.text is None and options.columns is None:
            self._count(table)
        return table._replace(sample=sample.schema.empty_table())

    def _count(self, table: Table) -> None:
        names = table.sample.column_names
        if table.typed:
            for name in names:
                dtype = series(table.sample, name).dtype
                (self.numbers if is_number(dtype) else self.others)[name] += dtype != pl.Null
        elif len(table.sample):
            for positions, cells in stacked_by_type(table.sample, names):
                for counter, mask in zip((self.numbers, self.others), _cells.kinds(cells, table.decimal), strict=True):
                    counts = mask.reshape(len(positions), -1).sum(axis=1).tolist()
                    counter.update({names[at]: count for at, count in zip(positions, counts, strict=True)})

    def sort_columns(self, taken: set[str]) -> tuple[tuple[str, ...], dict[str, list[str]]]:
        """The features, and the other columns by the reason to leave them out."""
        features: list[str] = []
        left_out: dict[str, list[str]] = {"not numbers": [], "unnamed": [], "empty": []}
        for name in (name for name in self.types if name not in taken):
            if self.others[name] > self.numbers[name]:
                left_out["not numbers"].append(name)
            elif not self.numbers[name]:
                left_out["empty"].append(name)
            elif _UNNAMED.fullmatch(name):
                left_out["unnamed"].append(name)
            else:
                features.append(name)
        return tuple(features), left_out

    def common_type(self, name: str) -> pl.DataType:
        dtypes = {pl.Series(pa.nulls(0, kind)).dtype for kind in self.types[name]} - {pl.Null()}
        return dtypes.pop() if len(dtypes) == 1 else pl.String()


def _all_have(tables: list[Table], name: str) -> bool:
    return all(table.optional_columns or name in table.sample.column_names for table in tables)


def _check_all_have(tables: list[Table], names: list[str]) -> None:
    for table in tables:
        present = set(table.sample.column_names)
        if not table.optional_columns and (lacking := [name for name in names if name not in present]):
            raise DataError(
                f"{table.path} lacks columns that other files have: {listed(lacking)}. "
                "Pass columns to name those that all files share."
            )


def _fits_float32(types: set[pa.DataType]) -> bool:
    floats = {pa.float32(), pa.float16()}
    return bool(types & floats) and types <= {*floats, pa.int16(), pa.uint16(), pa.int8(), pa.uint8(), pa.bool_()}
