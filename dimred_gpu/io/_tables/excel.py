"""A sheet of an Excel or OpenDocument workbook."""

from __future__ import annotations

import csv
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from ..._errors import DataError, Option, ParameterError, listed
from .._files import File
from .._lines import Converted
from .._names import ColumnNames
from .._options import Options
from .dialect import FOR_GRIDS, open_converted
from .model import TableFile, no_rows

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook


def open_excel(file: File, options: Options) -> TableFile:
    options.allow_only("a workbook", *FOR_GRIDS, "sheet")
    with file.open() as stream:
        sizes = [entry.file_size for entry in zipfile.ZipFile(stream).infolist()] if zipfile.is_zipfile(stream) else []
        options.check_fits_whole(file, sum(sizes) or file.size, "it is a workbook")
    with _workbook(file) as book:
        sheets = _likeliest_first(book) if options.sheet is None else [_named(file, book.sheet_names, options.sheet)]
    if not sheets:
        return no_rows(file)
    table = open_converted(file, Converted(partial(_as_text, file, sheets[0])), options)
    if len(sheets) == 1:
        return table
    notice = (f"Read the sheet {sheets[0]!r} of {file}. For {listed(sheets[1:])}, pass ", Option("sheet"), ".")
    return table._replace(notices=[notice, *table.notices])


@contextmanager
def _workbook(file: File) -> Iterator[CalamineWorkbook]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise ParameterError(f"Reading {file} needs python-calamine. Run: pip install 'dimred-gpu[excel]'") from None
    with file.open() as stream:
        try:
            yield CalamineWorkbook.from_filelike(stream)
        except CalamineError as error:
            problem = f"{file} is truncated, protected or not a workbook ({error!s:.300}). If it is text, pass "
            raise DataError(problem, Option("format", "csv"), ".") from error


def _likeliest_first(book: CalamineWorkbook) -> list[str]:
    """The visible sheets that hold anything. A single row or column is more likely a note than the table."""
    visible = (sheet.name for sheet in book.sheets_metadata if str(sheet.visible).endswith(".Visible"))
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
    sides = {sheet.name: min(sheet.height, sheet.width) for sheet in sheets}
    return sorted(filter(sides.get, sides), key=lambda name: sides[name] == 1)


def _named(file: File, names: list[str], asked: str) -> str:
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    if (name := ColumnNames(names, file).get(asked) or by_position.get(asked)) is None:
        raise ParameterError(f"{file} has no sheet {asked!r}. It has {listed(names, 20)}.")
    return name


def _as_text(file: File, name: str) -> bytes:
    with _workbook(file) as book:
        from python_calamine import MergedCellsNotSupported

        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:  # OpenDocument
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
        rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (first, column), (last, last_column) in merged:  # a cell that spans rows holds for each of them
        if column == last_column and first >= top and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    text = io.StringIO()
    text.write("\n" * top)  # so that messages give the sheet's own row numbers
    csv.writer(text).writerows(map(_written, row) for row in rows)
    return text.getvalue().encode()


def _written(cell: object) -> object:
    """Workbooks hold every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
