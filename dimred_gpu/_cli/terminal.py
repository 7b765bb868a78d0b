"""Writing to a terminal, which must never be handed control characters from a file."""

from __future__ import annotations

import os
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from .._errors import Message, Notice

_LONGEST_NAME = 40


def safe(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def shortened(name: object) -> str:
    text = safe(str(name))
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."


def table(columns: dict[str, Sequence[Any]]) -> list[str]:
    """Numbers to the right, and text to the left."""
    padded = []
    for title, values in columns.items():
        cells = [title, *map(_cell, values)]
        width, is_text = max(map(_width, cells)), any(isinstance(value, str) for value in values)
        gaps = [" " * (width - _width(cell)) for cell in cells]
        padded.append([cell + gap if is_text else gap + cell for cell, gap in zip(cells, gaps, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _cell(value: Any) -> str:
    return safe(value) if isinstance(value, str) else f"{value:,}" if isinstance(value, int) else f"{value:#.7g}"


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def shows_progress(quiet: bool) -> bool:
    return not quiet and sys.stderr is not None and sys.stderr.isatty()


def say(message: str) -> None:
    """One line on standard error."""
    over_the_bar = "\r\x1b[K" if shows_progress(quiet=False) else ""
    with suppress(OSError):
        _write(sys.stderr, f"{over_the_bar}dimred: {safe(message)}\n")


def print_lines(lines: Iterable[str], stream: TextIO | None) -> None:
    with suppress(BrokenPipeError):  # as after `| head`: the work is done, and the reader has had enough
        _write(stream, "".join(f"{safe(line)}\n" for line in lines))


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        discard(stream)
        raise


def discard(stream: TextIO) -> None:
    """What could not be written, which Python would otherwise try again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def notify(*message: Message) -> None:
    warnings.warn(Notice(*message), stacklevel=2)


@contextmanager
def noting_warnings(quiet: bool, wording: Callable[[Warning], str]) -> Iterator[list[str]]:
    """Shows each warning once, as a plain line, and collects them."""
    notices: list[str] = []

    def show(message: Any, *_: object, **__: object) -> None:
        if (text := wording(message)) not in notices:
            notices.append(text)
            if not quiet:
                say(f"note: {text}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", Notice)
        warnings.showwarning = show
        yield notices
