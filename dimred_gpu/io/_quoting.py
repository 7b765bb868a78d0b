"""Where records end in a file whose quoted cells may hold line breaks."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Quoting:
    """The parser's rule: a quote opens a cell only at its start, and is doubled inside it."""

    sep: str
    mark: str
    padded: bool = False
    """Whether a space follows each separator."""

    def unpadded(self, data: bytes) -> bytes:
        if not self.padded:
            return data
        return data.replace(f"{self.sep} {self.mark}".encode(), f"{self.sep}{self.mark}".encode())

    def unclosed(self, data: bytes, position: int = 0) -> int:
        """The first quote that opens a cell which does not end properly in `data`, or -1.

        A cell of several lines must close just before a separator; if not, a stray quote has
        swallowed rows.
        """
        mark = self.mark.encode()
        if data.find(mark, position) < 0:
            return -1
        whole = r"Q(?>[^Q]*+(?:QQ[^Q]*+)*)Q(?= *[S\r\n]|\Z)"
        within_a_line = r"Q(?>[^Q\n]*+(?:QQ[^Q\n]*+)*)Q"
        sound = self._compiled(rf"(?:[^Q]*+(?:(?<![^S\r\n])(?:{whole}|{within_a_line})|(?<=[^S\r\n])Q)){{1,999}}")
        while match := sound.match(data, position):
            position = match.end()
        return data.find(mark, position)

    def closes(self, data: bytes, position: int = 0) -> bool:
        """Whether a cell that is open at `position` ends in `data`."""
        return self._compiled(r"(?>[^Q]*+(?:QQ[^Q]*+)*)Q").match(data, position) is not None

    def outside(self, data: bytes) -> int | None:
        """A position that is outside quotes, whatever came before `data`.

        An odd run of quotes in mid-cell either closes a quoted cell or is text in a bare one.
        """
        match = self._compiled(r"Q(?<=[^QS\r\n]Q)(?:QQ)*(?=[^Q])").search(data)
        return match.end() if match else None

    def _compiled(self, template: str) -> re.Pattern[bytes]:
        return re.compile(template.translate({ord("Q"): self.mark, ord("S"): rf"\x{ord(self.sep):02x}"}).encode())
