"""Working out how a delimited file is written, from its first rows."""

from __future__ import annotations

import re
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from .._errors import DataError
from . import _limits
from ._cells import MISSING_NUMBERS
from ._csv import CsvSource
from ._lines import Span
from ._names import made_distinct, numbered
from ._options import Options
from ._quoting import Quoting
from ._table import Table, stacked_by_type
from ._transposed import TransposedSource

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
_ROWS = 100

Row = list[str]


def open_csv(path: str, options: Options, *, tabs: bool = False) -> Table:
    span = Span.of(path, options)
    head = span.head()[0].data
    if head.count(b"\0") * 100 > len(head) > 1000:
        raise DataError(f"{path} is not text in a known format. Pass format or encoding.")
    if not head.strip():
        return Table(path, pa.table({}), True, [])
    if declared := re.match(rb'"?sep=([!-~\t])"?\r?\n', head):
        span, head = replace(span, skip_lines=span.skip_lines + 1), head[declared.end() :]
    # A ".tsv" with no tab is misnamed, unless it is one column of text.
    tabs = tabs and (b"\t" in head or options.format is not None or _asked(options) == [options.text])
    sep = options.sep or (declared[1].decode() if declared else "\t" if tabs else _separator(head))
    span = replace(span, quoting=_quoting(head, sep, options.quote))

    lines, rows = _first_rows(span, sep)
    if not rows:
        return Table(path, pa.table({}), True, [])
    top = _first_table_row(rows, lines, options) if options.skip is None and not options.transpose else 0
    notices = [f"Skipped the lines above row {lines[top][0] + 1} of {path} as a title."] if top else []
    rows, lines = rows[top:], lines[top:]
    _limits.check(path, len(rows[0]), _limits.TABLE_COLUMNS, "columns")

    if options.transpose:
        source = CsvSource(replace(span, skip_lines=lines[0][0]), sep, tuple(numbered(len(rows[0]))))
        return _open_transposed(source, options)
    one_short = {len(row) for row in rows[1:]} == {len(rows[0]) + 1}
    row_names = one_short and len(rows[0]) > 1 and _is_wordy(rows[0])
    if row_names and any(row[-1] for row in rows[1:]):
        rows[0].insert(0, "")  # R leaves the corner cell out
    elif row_names:
        rows[0].append("")
    header = _has_header(path, rows, options)
    span = replace(span, skip_lines=lines[0][header])
    source = CsvSource(span, sep, _names(rows[0], header), refuse_totals=header and options.text is None)
    chunk, complete = span.head()
    sample = source.parse(chunk)
    sources = [] if complete and not len(sample) else [replace(source, span=part) for part in span.split()]
    return Table(path, sample, complete, sources, _decimal(path, sample, options), span.encoding, notices=notices)


def _open_transposed(source: CsvSource, options: Options) -> Table:
    n_bytes = 0
    for chunk in source.span.chunks():
        n_bytes += len(chunk.data)
        options.check_fits_whole(source.path, n_bytes, "it is to be transposed")
    rows = TransposedSource(source, (), 0, options.batch_bytes).first_rows(20)
    _limits.check(source.path, len(rows[0]), _limits.TABLE_COLUMNS, "columns once transposed")
    header = _has_header(source.path, rows, options)
    turned = TransposedSource(source, _names(rows[0], header), int(header), options.batch_bytes)
    first = next(turned.rows((), 0), None)
    if first is None:
        return Table(source.path, pa.table({}), True, [])
    decimal = _decimal(source.path, first.table, options)
    return Table(source.path, first.table, False, [turned], decimal, source.span.encoding)


def _separator(head: bytes) -> str:
    sample = head[: head.find(b"\n", max(1 << 15, 5 * head.find(b"\n"))) + 1 or len(head)]
    lines = [line for line in sample.splitlines() if line.strip()]
    # The sniffer is for uneven files. It prefers commas even where they are decimal marks or prose,
    # is slow on wide tables, and never tries spaces.
    for sep in "\t;|,":
        if len(counts := {line.count(sep.encode()) for line in lines}) == 1 and counts != {0}:
            return sep
    if not re.search(rb"[,;|\t]", sample) and re.fullmatch(rb" *[-+.\deE]+( +[-+.\deE]+)+ *", lines[-1]):
        return " "
    return _sniffed_separator(b"\n".join(lines))


def _sniffed_separator(sample: bytes) -> str:
    import duckdb

    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    query = """SELECT Delimiter FROM sniff_csv(
        ?, all_varchar=true, null_padding=true, parallel=false, comment='', max_line_size=?)"""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=offline | {"threads": 1}) as database:
        path = Path(folder, "sample.csv")
        path.write_bytes(sample)
        try:
            return str(database.execute(query, [str(path), len(sample) + (1 << 16)]).fetchall()[0][0])
        except duckdb.Error as error:
            raise ValueError("no separator fits its first rows; pass sep.") from error


def _quoting(head: bytes, sep: str, asked: str | None) -> Quoting | None:
    if asked is None and sep == "\t":
        # Tab-separated text is seldom quoted, and often holds quotes: believe only proper cells.
        endings = re.findall(rb'(?<![^\t\n])"(?>[^"]*+(?:""[^"]*+)*)"([^\t\r\n]?)', head)
        asked = '"' if endings and not any(endings) else ""
        tabs = [line.count(b"\t") for line in head.splitlines() if line.strip()]
        cells = re.findall(rb'(?<![^\t\n])"([^"]*+(?:""[^"]*+)*+)"', head) if asked else []
        if len(set(tabs)) == 1 and tabs[0] and any(b"\n" in cell for cell in cells):
            raise ValueError("a quoted cell spans lines that could each be a row. Pass quote='' or quote='\"'.")
    first_line = head.partition(b"\n")[0]
    padded = 0 < first_line.count(f"{sep} ".encode()) == first_line.count(sep.encode())
    return None if asked == "" else Quoting(sep, asked or '"', padded and sep != " ")


def _first_rows(span: Span, sep: str) -> tuple[list[tuple[int, int]], list[Row]]:
    """The cells of the first rows that hold any, and the lines that each starts and stops at."""
    mark = span.quoting.mark if span.quoting else None
    quoted = f"{mark}((?:[^{mark}]++|{mark}{mark})*){mark}" if mark else "((?!))"
    between = " +" if sep == " " else re.escape(sep)
    cell = re.compile(f"{between}(?:{quoted})?([^{re.escape(sep)}]*)")
    lines, rows, stop = [], [], span.skip_lines
    for _, record in islice(span.head()[0].records(), _ROWS):
        start, stop = stop, stop + max(record.count(b"\n") + (not record.endswith(b"\n")), 1)
        text = record.decode().strip(" \r\n")
        if text.strip(f' \t,;"{sep}'):
            lines.append((start, stop))
            rows.append([(inner.replace('""', '"') + bare).strip() for inner, bare in cell.findall(sep + text)])
    return lines, rows


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return not _is_number(cell) and cell.lower() not in MISSING_NUMBERS


def _is_wordy(row: Row) -> bool:
    return not any(map(_is_number, row))


def _asked(options: Options) -> list[str]:
    names = [options.label, options.text, *options.keep, *(() if options.text else options.columns or ())]
    return [name for name in names if name is not None]


def _first_table_row(rows: list[Row], lines: list[tuple[int, int]], options: Options) -> int:
    """Skip a title: rows that fill at most half of the table, unless they could be incomplete data."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    filled = max(sum(map(bool, row)) for row in rows if len(row) == width)
    if names := {name for name in _asked(options) if not name.isdecimal()}:
        for top, row in enumerate(rows):
            if names <= set(row) and len(row) >= width - 1:
                return top
    full = (top for top, row in enumerate(rows) if len(row) >= width - 1 and 2 * sum(map(bool, row)) > filled)
    if not (top := next(full, 0)):
        return 0
    above_header = _is_wordy(rows[top]) and not all(map(_is_wordy, rows[top:]))
    lone_words = all(_is_word(title[0]) and not any(title[1:]) for title in rows[:top])
    set_apart = lines[top][0] > lines[top - 1][1] or len(rows[top - 1]) < width - 1
    return top if above_header or (lone_words and set_apart) else 0


def _has_header(path: str, rows: list[Row], options: Options) -> bool:
    if options.header is not None:
        return options.header
    first, body = rows[0], [row for row in rows[1:] if len(row) == len(rows[0])]
    asked_names = _asked(options)
    if any(not (name.isdecimal() and 1 <= int(name) <= len(first)) for name in asked_names):
        return True
    if not body:
        return not asked_names and sum(map(_is_word, first)) > sum(map(_is_number, first))

    columns = list(zip(*body, strict=True))
    numeric = [at for at, cells in enumerate(columns) if sum(map(_is_number, cells)) > sum(map(_is_word, cells))]
    words = sum(_is_word(first[at]) for at in numeric)
    numbers = [first[at] for at in numeric if _is_number(first[at])]
    if words and 2 * words >= len(numbers) + words:
        return True
    if len(numbers) >= 2 and _counts_up(numbers) and not _counts_up([body[0][at] for at in numeric if first[at]]):
        fractions = any(re.search("[.,]", row[at]) for row in body for at in numeric)
        unlike_data = len(numbers) >= 5 or (fractions and all(map(str.isdecimal, numbers)))
        if numbers == numbered(len(numbers), 0) and (unlike_data or not first[0]):
            return True  # as pandas names columns
        if unlike_data and len(numbers) >= 3:
            raise _ambiguous_header(path, first)
    if len(numbers) >= 2 and _counts_up(numbers) and all(_is_far(first[at], columns[at]) for at in numeric):
        raise _ambiguous_header(path, first)
    if numeric:
        return False
    if _stands_out(first, body, options):
        raise _ambiguous_header(path, first)
    return not asked_names


def _stands_out(first: Row, body: list[Row], options: Options) -> bool:
    """In a table of words only: whether the first row's label never recurs, or its text is unlike the rest."""
    classes = Counter(row[int(options.label) - 1] for row in body) if options.label else Counter()
    if options.label and first[int(options.label) - 1] in classes:
        return False
    if classes and len(body) >= 20 and min(classes.values()) >= 5:
        return True
    if not options.text:
        return False
    is_phrase = [" " in row[int(options.text) - 1] for row in (first, *body)]
    return not is_phrase[0] and 2 * sum(is_phrase) > len(body)


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").replace("−", "-"))


def _is_far(cell: str, others: tuple[str, ...]) -> bool:
    """Whether a number lies well outside the range of its column, as a year above counts does."""
    values = [_value(other) for other in others if _is_number(other)]
    low, high = min(values), max(values)
    reach = 3 * (high - low)
    return _is_number(cell) and len(values) >= 3 and not low - reach <= _value(cell) <= high + reach


def _counts_up(cells: Row) -> bool:
    """Whether these are evenly rising numbers, as years, wavelengths and positions are."""
    if not all(map(_is_number, cells)):
        return False
    values = list(map(_value, cells))
    steps = {round(after - before, 6) for before, after in pairwise(values)}
    return len(steps) == 1 and steps.pop() > 0


def _ambiguous_header(path: str, first: Row) -> DataError:
    return DataError(f"{path}: the first row, {first!r:.60}, may be names or data. Pass header=True or False.")


def _names(first: Row, header: bool) -> tuple[str, ...]:
    if not header:
        return tuple(numbered(len(first)))
    return tuple(made_distinct([name or f"Unnamed: {at}" for at, name in enumerate(first, 1)]))


def _decimal(path: str, sample: pa.Table, options: Options) -> str:
    if options.decimal is not None:
        return options.decimal
    used = {*(() if options.text else options.columns or sample.column_names), options.label}
    names = [name for name in sample.column_names if name in used]
    cells = pl.concat([pl.Series(dtype=pl.String), *(cells for _, cells in stacked_by_type(sample, names))])
    commas = cells.filter(cells.str.contains(r"^\s*[-+−]?\d*,\d+([eE][-+]?\d+)?\s*$"))
    if len(commas) <= cells.str.contains(r"^\s*[-+−]?\d*\.\d+([eE][-+]?\d+)?\s*$").sum():
        return "."
    if commas.str.contains(r"^\s*[-+−]?[1-9]\d{0,2},\d{3}\s*$").all():
        raise DataError(
            f"{path}: the comma in {commas[0]!r} may mark decimals or thousands. "
            "Pass decimal=',' for decimals; otherwise save the numbers without grouping."
        )
    return ","
