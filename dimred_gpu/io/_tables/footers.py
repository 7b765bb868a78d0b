"""Notes under a delimited table."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..._errors import DataError, Message, Option
from .._lines import Chunk
from .records import Record, cells_of, is_word
from .totals import count_last_totals

TAIL_BYTES = 64 << 10
_MOST_LINES = 100
_NOTE = re.compile(r"(?i)[#*©†]|[^\W\d][\w ]*:(\s|$)|\(?\d+ (rows?|records?)\b|(sources?|notes?|end of|data from)\b")


class _Line(NamedTuple):
    offset: int
    cells: Record
    after_gap: bool


class Footer(NamedTuple):
    """What to leave out at the end of a file."""

    lines: int | None = None
    """None to find out."""
    refuses_totals: bool = False
    may_be_data: bool = False
    """Whether a lone sentence could be a row, as it could in a table of documents."""

    def removed(self, chunk: Chunk, sep: str, width: int) -> tuple[Chunk, list[Message]]:
        """The file's last chunk without the footer, and a notice of what was found."""
        lines = list(islice(_from_the_end(chunk, sep), self.lines or _MOST_LINES))
        if self.lines is not None:
            return chunk._replace(data=chunk.data[: lines[-1].offset]) if self.lines and lines else chunk, []
        count = 0 if width < 2 else self._count_notes(lines, width)
        data = chunk.data[: lines[count - 1].offset] if count else chunk.data
        if count and chunk.span.quoting and chunk.span.quoting.unclosed(data) >= 0:  # lines of a quoted cell
            return chunk, []
        rows = [line.cells for line in reversed(lines[count:])]
        if self.refuses_totals and (totals := count_last_totals(rows, len(lines) < _MOST_LINES)):
            raise DataError(
                f"{chunk.locate(lines[count + totals - 1].offset)}: this looks like a row of totals or statistics. ",
                ("End the table above it with ", Option("footer", count + totals), ", or read it as an observation "),
                ("with ", Option("footer", count), "."),
            )
        if not count:
            return chunk, []
        first = next(filter(None, lines[count - 1].cells))
        return chunk._replace(data=data), [f"Skipped the end of {chunk.span.file}, from {first!r:.40}, as a footer."]

    def _count_notes(self, lines: list[_Line], width: int) -> int:
        """A lone name may be a row of gaps, so notes must be set apart from the table or read like notes."""
        count = 0
        for position, line in enumerate(lines[:-1]):
            first, *others = [cell for cell in line.cells if cell] or [""]
            is_note = _NOTE.match(first) is not None
            is_spilt = is_note and (len(line.cells) != width or (first.endswith(":") and len(others) == 1 < width - 1))
            if not is_word(first) or (others and not is_spilt):
                break
            set_apart = line.after_gap and not all(above.after_gap for above in lines[position + 1 : -1] or [line])
            longest = max(len(cell) for above in lines[position + 1 :] for cell in above.cells)
            is_sentence = first.count(" ") >= 3 and len(first) > 2 * longest
            if set_apart or (not self.may_be_data and (is_note or is_sentence)):
                count = position + 1
        return count


def _from_the_end(chunk: Chunk, sep: str) -> Iterator[_Line]:
    stop, held = len(chunk.data), None
    while stop > 0:
        start = chunk.data.rfind(b"\n", 0, stop - 1) + 1
        if cells := cells_of(chunk.data[start:stop], sep, chunk.span.quoting):
            if held:
                yield held
            held = _Line(start, cells, False)
        elif held:
            held = held._replace(after_gap=True)
        stop = start
    if held:
        yield held
