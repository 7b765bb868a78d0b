"""Column names, and finding the ones that a user means."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import translate
from functools import cached_property
from unicodedata import normalize

from .._errors import ParameterError, listed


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


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, Unicode form or surrounding spaces."""
    return normalize("NFKC", name).casefold().strip()


def no_such_column(file: object, name: str, names: Sequence[str]) -> ParameterError:
    close = get_close_matches(name, names[:10_000], n=1)
    hint = f"Did you mean {close[0]!r}?" if close and not name.isdigit() else f"It has {listed(names, 20) or 'none'}."
    return ParameterError(f"{file} has no column {name!r}. {hint}")


class ColumnNames:
    """The names of a file's columns, to look up."""

    def __init__(self, names: Iterable[str], file: object, named_only: Iterable[str] = ()) -> None:
        """Ranges and patterns pass over `named_only`."""
        self.file, self._every, hidden = file, dict.fromkeys(names), set(named_only)
        self.names = [name for name in self._every if name not in hidden]

    @cached_property
    def _by_folded(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name in self._every:
            key = folded(name)
            found[key] = None if key in found else name
        return found

    def get(self, name: str) -> str | None:
        """The column with this name, or the only one that has it in another letter case."""
        return name if name in self._every else self._by_folded.get(folded(name))

    def named(self, name: str) -> str:
        if (found := self.get(name)) is None:
            raise no_such_column(self.file, name, list(self._every))
        return found

    def matching(self, patterns: Iterable[str], *, must_exist: bool = True) -> list[str]:
        """The columns for names, ranges such as "first:last" or "3-7", and patterns such as "nm*"; each once."""
        found: list[str] = []
        for pattern in patterns:
            name = self.get(pattern)
            some = [name] if name is not None else self._in_range(pattern) or self._like(pattern)
            if must_exist and not some:
                raise no_such_column(self.file, pattern, list(self._every))
            found += some
        return list(dict.fromkeys(found))

    def _like(self, pattern: str) -> list[str]:
        if not re.search("[*?]", pattern):
            return []
        wanted = re.compile(translate(folded(pattern).replace("[", "[[]")))  # brackets are common in names
        names = self._every if re.match(r"[^*?]+\.", pattern) else self.names  # "meta.*" asks for nested keys
        return [name for name in names if wanted.match(folded(name))]

    def _in_range(self, pattern: str) -> list[str]:
        pattern = re.sub(r"^(\d+)-(\d+)$", r"\1:\2", pattern)
        for colon in re.finditer(":", pattern):
            first, last = pattern[: colon.start()], pattern[colon.end() :]
            ends = self.get(first or self.names[0]), self.get(last or self.names[-1])
            if all(end in self.names for end in ends):
                start, stop = sorted(self.names.index(end or "") for end in ends)
                return self.names[start : stop + 1]
            with suppress(ValueError):  # wavelengths, say, need not be hit exactly
                low, high = sorted((float(first or "-inf"), float(last or "inf")))
                numeric = (name for name in self.names if re.fullmatch(r"-?\d+([.,]\d+)?", name))
                return [name for name in numeric if low <= float(name.replace(",", ".")) <= high]
        return []
