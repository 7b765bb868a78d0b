"""Opening a delimited file: how it is written is worked out from its first rows."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import DataError, Message, Option
from .. import _limits
from .._cells import FLAGS, Notation, stacked_by_type
from .._files import File
from .._lines import Converted, Span
from .._names import ColumnNames, made_distinct, numbered
from .._options import FOR_TABLES, Options
from .._quoting import Quoting
from . import headers
from .delimited import DelimitedSection
from .footers import Footer
from .model import TableFile, no_rows
from .records import Record, cells_of, is_numeral
from .totals import first_total
from .transposed import transposed_text

FOR_GRIDS = (*FOR_TABLES, "decimal", "skip", "header", "header_rows", "footer", "transpose")
_SEPARATORS = "\t;|,"  # commas last, as they are also decimal marks and prose
_ROWS = 100


def open_csv(file: File, options: Options, *, tabs: bool = False) -> TableFile:
    options.allow_only("delimited text", *FOR_GRIDS, "sep", "quote", "encoding")
    span = Span.of(file, options)
    head = span.head()[0].data
    if not head.strip():
        return no_rows(file)
    if declared := re.match(rb'"?sep=([!-~\t])"?\r?\n', head):
        span, head = replace(span, skip_lines=span.skip_lines + 1), head[declared.end() :]
    # A ".tsv" with no tab is misnamed, unless it is one column of text.
    tabs = tabs and (b"\t" in head or options.format is not None or headers.asked_columns(options) == [options.text])
    sep = options.sep or (declared[1].decode() if declared else "\t" if tabs else _separator(head))
    return _open(replace(span, quoting=_quoting(file, head, sep, options.quote)), sep, options)


open_tsv = partial(open_csv, tabs=True)


def open_converted(file: File, text: Converted, options: Options) -> TableFile:
    """A sheet or a transposed file, as comma-separated text, so that the same rules find its table."""
    span = Span(file, options.batch_bytes, skip_lines=options.skip or 0, quoting=Quoting(",", '"'), converted=text)
    return _open(span, ",", options)


def _open(span: Span, sep: str, options: Options) -> TableFile:
    file = span.file
    lines, rows = _first_rows(span, sep)
    if not rows:
        return no_rows(file)
    top = headers.count_titles(rows, lines, options) if options.skip is None and not options.transpose else 0
    notices: list[Message] = [f"Skipped the lines above row {lines[top].start + 1} of {file} as a title."] * bool(top)
    rows, lines = rows[top:], lines[top:]
    _limits.check(file, len(rows[0]), _limits.TABLE_COLUMNS, "columns")
    headers.fit_names_to_rows(rows)

    if options.transpose:
        body = DelimitedSection(replace(span, skip_lines=lines[0].stop), sep, tuple(numbered(len(rows[0]))), Footer())
        text = Converted(partial(transposed_text, rows[0], body, options))
        turned = replace(file, name=f"{file} once transposed")
        return open_converted(turned, text, replace(options, transpose=False, skip=0))._replace(file=file)

    header = headers.has_header(file, rows, options)
    n_header = min(options.header_rows or int(header), len(rows))
    names = made_distinct([name or f"Unnamed: {at}" for at, name in enumerate(rows[0], 1)])
    names = names if header else numbered(len(names))
    span = replace(span, skip_lines=lines[n_header - 1].stop if header else lines[0].start)
    chunk, complete = span.head()
    footer = Footer(options.footer, refuses_totals=options.text is None, may_be_data=options.text is not None)
    if complete:
        chunk, found = footer.removed(chunk, sep, len(names))
        notices += found
    header_line = _line_at(span, lines[0].start) if header and headers.is_distinctive(rows) else b""
    section = DelimitedSection(span, sep, tuple(names), footer, header_line=header_line, announces_footer=not complete)
    sample = section.strings(chunk)
    if complete and not len(sample):
        return no_rows(file)
    if options.text is None:
        _check_first_rows(file, rows[: n_header + len(sample)], lines, n_header, options)

    decimal = options.decimal or _decimal(file, sample, sep, options)
    flags = frozenset(name for row in rows for name, cell in zip(names, row, strict=False) if cell.lower() in FLAGS)
    section = replace(section, notation=Notation(decimal, options.na_values), flags=flags)
    advice = headers.advice_on(rows, lines) if header and not options.header_rows else ""
    sections = [replace(section, span=part) for part in span.split()]
    return TableFile(file, sample, sections, complete, decimal=decimal, notices=notices, advice=advice)


def _check_first_rows(file: File, rows: list[Record], lines: list[range], n_header: int, options: Options) -> None:
    """Refuse rows of numbers that are no observations. Those at the end are the footer's concern."""
    total = first_total(rows[n_header:], len(rows) < _ROWS)
    if n_header and not options.header_rows and (total == 0 or headers.second_row_is_names(rows)):
        raise DataError(
            f"{file}, row {lines[1].start + 1}: this looks like {'totals' if total == 0 else 'more of the header'}. ",
            ("Leave it out with ", Option("header_rows", 2), ", or read it as an observation with "),
            (Option("header_rows", 1), "."),
        )
    if total and options.footer != 0:
        raise DataError(
            f"{file}, row {lines[n_header + total].start + 1}: this looks like a subtotal. Remove such rows, or read ",
            ("them as observations with ", Option("footer", 0), "."),
        )


def _separator(head: bytes) -> str:
    """The one that divides the most lines into the same number of cells."""
    sample = head[: head.find(b"\n", max(1 << 15, 5 * head.find(b"\n"))) + 1 or len(head)]
    bare = re.sub(rb'(?<![^,;|\t\n ])"(?:[^"]++|"")*+(?:"(?![^,;|\t\r\n ])|\Z)', b"x", sample)

    def share(sep: str, text: bytes) -> float:
        counts = [line.count(sep.encode()) for line in text.splitlines() if line.strip() and line[:1] != b"#"]
        return max(Counter(filter(None, counts)).values(), default=0) / max(len(counts), 1)

    # Tab-separated text may hold quotes that quote nothing.
    shares = {sep: max(share(sep, bare), share(sep, sample) if sep == "\t" else 0) for sep in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    words = bare.rstrip().rpartition(b"\n")[2].decode(errors="replace").split(" ")
    numbers = [word for word in words if is_numeral(word) and not word.endswith(",")]
    n_words, commas = sum(map(bool, words)), sum("," in number for number in numbers)
    if (shares[best] < 0.5 and 2 * len(numbers) > n_words > 1) or (len(numbers) == n_words and commas > 1):
        return " "
    return best if shares[best] >= 0.25 else ","


def _quoting(file: File, head: bytes, sep: str, asked: str | None) -> Quoting | None:
    if asked is None and sep == "\t":
        # Tab-separated text is seldom quoted, and often holds quotes: believe only proper cells.
        cells = re.findall(rb'(?<![^\t\n])"([^"]*+(?:""[^"]*+)*+)"([^\t\r\n]?)', head)
        asked = '"' if cells and not any(after for _, after in cells) else ""
        tabs = {line.count(b"\t") for line in head.splitlines() if line.strip()}
        if asked and len(tabs) == 1 and tabs != {0} and any(b"\n" in cell for cell, _ in cells):
            choice = ("Pass ", Option("quote", ""), " or ", Option("quote", '"'), ".")
            raise DataError(f"{file}: a quoted cell spans lines that could each be a row. ", choice)
    first_line = head.partition(b"\n")[0]
    padded = 0 < first_line.count(f"{sep} ".encode()) == first_line.count(sep.encode())
    return None if asked == "" else Quoting(sep, asked or '"', padded and sep != " ")


def _first_rows(span: Span, sep: str) -> tuple[list[range], list[Record]]:
    """The cells of the first rows that hold any, and the lines that each takes."""
    lines, rows, stop = [], [], span.skip_lines
    for _, record in islice(span.head()[0].records(), _ROWS):
        start, stop = stop, stop + max(record.count(b"\n") + (not record.endswith(b"\n")), 1)
        if cells := cells_of(record, sep, span.quoting):
            lines.append(range(start, stop))
            rows.append(cells)
    return lines, rows


def _line_at(span: Span, line: int) -> bytes:
    (chunk,) = islice(replace(span, skip_lines=line, chunk_bytes=1).chunks(), 1)
    return chunk.data.rstrip(b"\r\n")


def _decimal(file: File, sample: pa.Table, sep: str, options: Options) -> str:
    """Found from the columns that are read as numbers, so that no other can fail the file."""
    columns = ColumnNames(sample.column_names, file)

    def among(patterns: tuple[str, ...]) -> list[str]:
        return columns.matching(patterns, must_exist=False)

    unused = {*among((*options.exclude, *options.keep, *options.categorical)), options.groups}
    names = [] if options.text else among(options.columns) if options.columns else set(columns.names) - unused
    cells = next(stacked_by_type(sample, sorted({*names, *among(options.labels)})), (None, pa.array([""])))[1]

    def like(pattern: str, cells: pa.Array) -> pa.Array:
        return cells.filter(pc.match_substring_regex(cells, rf"^\s*[-+−]?{pattern}\s*$"))

    commas = like(r"\d*,\d+([eE][-+]?\d+)?", cells.filter(pc.match_substring(cells, ",")))
    if not (len(commas) or sep == ";"):
        return "."
    points = like(r"\d*\.\d+([eE][-+]?\d+)?", cells)
    mark, marked = (",", commas) if len(commas) > len(points) else (".", points)
    # Semicolons come from countries that write 1.200 for 1200. Fixed decimals would leave no whole number.
    may_group = mark == "," or (sep == ";" and len(points) > 1 and len(like(r"\d+", cells)))
    if may_group and len(like(rf"[1-9]\d{{0,2}}[{mark}]\d{{3}}", marked)) == len(marked):
        choice = ("Pass ", Option("decimal", mark), " for decimals; otherwise save the numbers without grouping.")
        raise DataError(f"{file}: the {mark!r} in {marked[0].as_py()!r} may mark decimals or thousands. ", choice)
    return mark
