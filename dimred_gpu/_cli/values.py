"""From the text after a flag to its value."""

from __future__ import annotations

import argparse
import csv
import re
from collections.abc import Callable, Collection
from typing import NoReturn

from .._errors import ParameterError
from .._memory import parse_size


def _refuse(text: str, expected: str) -> NoReturn:
    raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")


def count(text: str) -> int:
    return int(text) if text.isdecimal() and int(text) else _refuse(text, "a count from 1")


def _amount(text: str) -> int | float | None:
    """A count from 1, or a share such as 0.9 or 90%. 1.0 is neither, as it could mean either."""
    if text.isdecimal():
        return int(text) or None
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return share if 0 < share < 1 else None


def k_or(*words: str) -> Callable[[str], int | float | str]:
    expected = f"a count from 1, a share between 0 and 1, or one of {', '.join(words)}"
    return lambda text: text if text in words else _amount(text) or _refuse(text, expected)


def count_or_share(text: str) -> int | float:
    return _amount(text) or _refuse(text, "a count from 1 or a share between 0 and 1")


def confidence(text: str) -> float:
    return share if isinstance(share := _amount(text), float) else _refuse(text, "a share such as 0.95 or 95%")


def threshold(text: str) -> float | str:
    try:
        return text if text in ("mean", "best", "nonzero") else float(text)
    except ValueError:
        _refuse(text, "a number, mean, best or nonzero")


def ngrams(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(?:(\d+)[-,])?(\d+)", text)
    shortest, longest = (int(match[1] or 1), int(match[2])) if match else (0, 0)
    return (
        (shortest, longest) if 1 <= shortest <= longest else _refuse(text, "a length such as 2, or a range such as 2-3")
    )


def names(text: str) -> list[str]:
    cells = next(csv.reader([text.replace("\n", ",")], skipinitialspace=True))
    return cells if cells and all(cells) else _refuse(text, "names with commas between them")


def plot(kinds: Collection[str]) -> Callable[[str], list[tuple[str | None, str]]]:
    def parse(text: str) -> list[tuple[str | None, str]]:
        kind, _, path = text.partition("=")
        if kind in kinds and path:
            return [(kind, path)]
        if re.fullmatch(r"[a-z_]+=[^/]*", text):  # a mistyped kind
            _refuse(text, f"a file, or KIND=FILE with one of {', '.join(kinds)}")
        return [(None, text)]

    return parse


def device(text: str) -> str:
    return text if re.fullmatch(r"auto|cpu|cuda(:\d+)?", text) else _refuse(text, "auto, cpu, cuda or cuda:N")


def address(text: str) -> str:
    match = re.fullmatch(r"(?:(?:tcp|tls|wss?|ucxx?)://)?(?:[\w.-]+|\[[\w:.%]+\]):(\d{1,5})", text)
    return text if match and 0 < int(match[1]) < 2**16 else _refuse(text, "an address such as tcp://head:8786")


def size(text: str) -> int:
    try:
        n_bytes = parse_size(text) or 0
    except ParameterError:
        n_bytes = 0
    return n_bytes if n_bytes >= 10**6 else _refuse(text, "a size of 1MB or more, such as 2GB")
