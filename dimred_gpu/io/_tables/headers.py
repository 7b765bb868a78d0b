"""Titles and headers above a delimited table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile

from ..._errors import DataError, Message, Option
from .._files import File
from .._names import folded, numbered
from .._options import Options
from .records import Record, is_numeral, is_word, value_of

_YEAR = re.compile(r"(19|20)\d\d")
_COLUMNS = 200  # enough to tell


def asked_columns(options: Options) -> list[str]:
    """The columns that the options name, less what is no name in the file."""
    features = () if options.text else (*(options.columns or ()), *options.exclude, *options.categorical)
    names = [*options.labels, options.text, options.groups, *options.keep, *features]
    return [name for name in names if name not in (None, "file", "all")]  # type: ignore[misc]


def is_wordy(row: Record) -> bool:
    return not any(map(is_numeral, row))


def count_titles(rows: list[Record], lines: list[range], options: Options) -> int:
    """The first rows that fill at most half of the table, unless they could be incomplete data."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    filled = max(sum(map(bool, row)) for row in rows if len(row) == width)
    if names := {folded(name) for name in asked_columns(options) if not name.isdecimal()}:
        for top, row in enumerate(rows):
            if len(row) >= width - 1 and names <= set(map(folded, row)):
                return top
    full = (top for top, row in enumerate(rows) if len(row) >= width - 1 and 2 * sum(map(bool, row)) > filled)
    top = max(next(full, 0), len(list(takewhile(lambda row: row[0].startswith("#") and len(row) != width, rows[:-1]))))
    if not top:
        return 0
    above_header = not all(map(is_wordy, rows[top:])) and is_wordy(rows[top])
    lone_words = all(is_word(next(filter(None, title), "")) for title in rows[:top])
    lone_words &= all(title[0].startswith("#") or not any(title[1:]) for title in rows[:top])
    set_apart = lines[top].start > lines[top - 1].stop or len(rows[top - 1]) < width - 1
    return top if above_header or (lone_words and set_apart) or _numbers_are_names(rows[top:]) else 0


def has_header(file: File, rows: list[Record], options: Options) -> bool:
    if options.header is not None or options.header_rows:
        return options.header is not False
    first, body, asked = rows[0], _body(rows), asked_columns(options)
    if not all(_is_position(name, len(first)) for name in asked):
        return True
    if not body:
        return not asked and sum(map(is_word, first)) > sum(map(is_numeral, first))
    if _numeric_columns(body):
        verdict = _numbers_are_names(rows)
    else:
        verdict = None if _stands_out(first, body, options) else not asked
    if verdict is None:
        choice = ("Pass ", Option("header", True), " or ", Option("header", False), ".")
        raise DataError(f"{file}: the first row, {first!r:.60}, may be names or data. ", choice)
    return verdict


def fit_names_to_rows(rows: list[Record]) -> None:
    """Mend a header that has a cell more or fewer than the rows under it."""
    names, widths = rows[0], {len(row) for row in rows[1:] if len(row) > 1}
    if len(names) < 2 or not is_wordy(names):
        return
    if widths == {len(names) + 1}:  # R leaves the corner cell out, and some programs end each row with a separator
        names.insert(0 if any(row[-1] for row in rows[1:]) else len(names), "")
    elif widths == {len(names) - 1} and (names[0] == "#" or not names[-1]):  # NumPy writes its header as a comment
        names.pop(0 if names[0] == "#" else -1)


def is_distinctive(rows: list[Record]) -> bool:
    """Whether a line like the header can only be the header again, as where files were joined end to end."""
    names, under = rows[0], rows[-1]
    over_fractions = all(map(str.isdecimal, names)) and all("." in cell for cell in under)
    return len(names) > 1 and (len(names) >= 8 or over_fractions or any(map(is_word, names)))


def second_row_is_names(rows: list[Record]) -> bool:
    """Whether years or wavelengths stand under the header."""
    rows = [row[:_COLUMNS] for row in rows[1:]]
    body = _body(rows) if rows else []
    numeric = [position for position in _numeric_columns(body) if is_numeral(rows[0][position])]
    if len(numeric) < 2 or not all(_is_far(value_of(rows[0][at]), [row[at] for row in body]) for at in numeric):
        return False
    return all(_YEAR.fullmatch(rows[0][position]) for position in numeric) or bool(_numbers_are_names(rows))


def advice_on(rows: list[Record], lines: list[range]) -> Message:
    """What may help if there are words under the header, where the rest of the table has numbers."""
    rows = [row[:_COLUMNS] for row in rows]
    wordy = [position for position, row in enumerate(rows) if position and is_wordy(row)]
    if not wordy or len(wordy) > 10:
        return ""
    numeric = _numeric_columns(_body([rows[0], *rows[wordy[-1] + 1 :]]))
    if not any(is_word(row[at]) for row in _body([rows[0], *map(rows.__getitem__, wordy)]) for at in numeric):
        return ""
    if wordy[-1] == len(wordy):
        return " If the header goes on under the names, pass ", Option("header_rows", len(wordy) + 1), "."
    top = lines[wordy[-1]].start
    return f" If the table begins at row {top + 1}, pass ", Option("skip", top), "."


def _is_position(name: str, width: int) -> bool:
    return all(end.isdecimal() and 1 <= int(end) <= width for end in re.split("[-:]", name, maxsplit=1) if end)


def _body(rows: list[Record]) -> list[Record]:
    return [row for row in rows[1:] if len(row) == len(rows[0])]


def _numeric_columns(body: list[Record]) -> list[int]:
    columns = enumerate(zip(*body[:: 1 + len(body) // 12], strict=True))  # a few rows are enough
    return [position for position, cells in columns if sum(map(is_numeral, cells)) > sum(map(is_word, cells))]


def _numbers_are_names(rows: list[Record]) -> bool | None:
    """Whether the first row names the columns of numbers under it, even with numbers; None if it may."""
    first, body = rows[0], _body(rows)
    numeric = _numeric_columns(body)
    words = sum(is_word(first[position]) for position in numeric)
    numeric = [position for position in numeric if is_numeral(first[position])]
    if words and words >= len(numeric):
        return True
    if len(numeric) < 2:
        return False
    cells = [first[position] for position in numeric]
    values = [value_of(cell) for cell in cells]
    under = [[value_of(row[position]) for position in numeric if is_numeral(row[position])] for row in body]
    ordered = _is_ordered(values)
    even = ordered and len({round(after - before, 6) for before, after in pairwise(values)}) == 1
    far = sum(_is_far(value, [row[position] for row in body]) for position, value in zip(numeric, values, strict=True))
    fractions = sum(value % 1 != 0 for row in under for value in row) > 0.5 * sum(map(len, under))
    whole_over_fractions = fractions and all(map(str.isdecimal, cells))

    is_unlike_data = 2 * sum(map(_is_ordered, under)) <= len(under) or len(under) < 3
    is_sequence = ordered and is_unlike_data and len(values) >= (5 if even else 8)
    if cells == numbered(len(cells), 0):  # as pandas names columns
        never_recurs = len(under) >= 5 and not any(row[at] == first[at] for row in body for at in numeric)
        if is_sequence or whole_over_fractions or not first[0]:
            return True
        if (is_unlike_data and len(cells) >= 3) or (never_recurs and not _is_ordered([row[0] for row in under if row])):
            return None
    signs = [
        words > 0,
        is_sequence,
        far >= 0.8 * len(values) and (even or (len(set(values)) == len(values) >= 3 and (ordered or len(body) >= 5))),
        whole_over_fractions and (ordered or len(set(values)) == len(values) >= 5) and len(values) >= 3,
        ordered and all(_YEAR.fullmatch(cell) for cell in cells) and (even or is_unlike_data),
    ]
    if sum(signs) >= 2 and (words or (ordered and len(values) >= 3)):
        return True
    return None if any(signs) else False


def _is_ordered(values: Sequence[float]) -> bool:
    steps = [after - before for before, after in pairwise(values)]
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def _is_far(value: float, column: list[str]) -> bool:
    """Whether a number lies well outside the range of its column, as a year above counts does."""
    values = [value_of(cell) for cell in column if is_numeral(cell)]
    low, high = min(values), max(values)
    return len(values) >= 3 and not low - 3 * (high - low) <= value <= high + 3 * (high - low)


def _stands_out(first: Record, body: list[Record], options: Options) -> bool:
    """In a table of words only: whether the first row's label never recurs, or its text is unlike the rest."""
    asked = (options.labels[0] if options.labels else "", options.text or "")
    label, text = (int(name) - 1 if name.isdecimal() else None for name in asked)
    if label is not None:
        classes = Counter(row[label] for row in body)
        if first[label] in classes:
            return False
        if len(body) >= 20 and min(classes.values()) >= 5:
            return True
    return text is not None and " " not in first[text] and 2 * sum(" " in row[text] for row in body) > len(body)
