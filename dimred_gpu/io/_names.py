"""Column names, and how messages show them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from .._errors import ParameterError


def numbered(count: int, first: int = 1) -> list[str]:
    return list(map(str, range(first, first + count)))


def made_distinct(names: Sequence[str]) -> list[str]:
    """Repeats become "name.1", "name.2" and so on."""
    taken, repeats, distinct = set(names), Counter[str](), []
    for name in names:
        new = name
        while repeats[name] and new in taken:
            new = f"{name}.{repeats[name]}"
            repeats[name] += new in taken
        repeats[name] += 1
        taken.add(new)
        distinct.append(new)
    return distinct


def listed(names: Sequence[str], most: int = 20) -> str:
    shown = ", ".join(f"{name!r:.60}" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def no_such_column(path: str, name: str, names: Sequence[str]) -> ParameterError:
    close = get_close_matches(name, names[:10_000], n=1)
    hint = f"Did you mean {close[0]!r}?" if close and not name.isdigit() else f"It has {listed(names) or 'none'}."
    return ParameterError(f"{path} has no column {name!r}. {hint}")
