"""A flag is declared once. From that it is parsed, passed to the library, and named in the library's messages."""

from __future__ import annotations

import argparse
import csv
import io
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from .._errors import Option, ParameterError


@dataclass(frozen=True)
class Flag:
    """An option of the command. Left out, it is None and is not passed on, so the library's default holds."""

    name: str
    metavar: str | None
    help: str
    parse: Callable[[str], object] = str
    choices: Collection[str] | None = None
    keyword: str = ""
    """What the library calls it, if not by the flag's name."""
    value: object = None
    """What a switch, which has no metavar, stands for."""
    short: str | None = None

    @property
    def parameter(self) -> str:
        return self.keyword or self.name.lstrip("-").replace("-", "_")

    @property
    def dest(self) -> str:
        return self.parameter if self.metavar is None else self.name.lstrip("-").replace("-", "_")

    def add_to(self, group: argparse._ActionsContainer) -> None:
        names = filter(None, [self.short, self.name])
        takes: dict[str, Any] = {"type": self.parse, "choices": self.choices, "metavar": self.metavar}
        options = {"nargs": 0, "const": self.value} if self.metavar is None else takes
        group.add_argument(*names, action=_KeepingEveryValue, dest=self.dest, help=self.help, **options)


@dataclass(frozen=True)
class NamesIn(Collection[str]):
    """The names in one of the library's tables, which is imported only when they are needed."""

    module: str
    table: str
    first: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[str]:
        return iter([*self.first, *getattr(import_module(f"..{self.module}", __package__), self.table)])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in list(self)


def switch(name: str, help: str, keyword: str = "", value: object = True, short: str | None = None) -> Flag:
    return Flag(name, None, help, keyword=keyword, value=value, short=short)


def choice(name: str, choices: Collection[str], help: str, keyword: str = "") -> Flag:
    """In the help, `%(choices)s` lists them."""
    metavar = "|".join(choices) if isinstance(choices, list) else "NAME"
    return Flag(name, metavar, help, lambda text: text.replace("-", "_"), choices, keyword)


class _KeepingEveryValue(argparse.Action):
    """Lists add up when a flag is repeated. Any other second value would replace the first, so it is refused."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, name: Any = None) -> None:
        value, earlier = self.const if self.nargs == 0 else value, getattr(args, self.dest)
        if isinstance(earlier, list):
            value = earlier + value
        elif earlier is not None and earlier != value:
            clash = "contradicts an earlier option" if self.nargs == 0 else "is given twice, with different values"
            parser.error(f"{name} {clash}")
        setattr(args, self.dest, value)


def given(args: argparse.Namespace, flags: Iterable[Flag]) -> dict[str, Any]:
    """Those of the flags that the user gave, as keyword arguments for the library."""
    return {flag.parameter: value for flag in flags if (value := getattr(args, flag.dest)) is not None}


def refuse(args: argparse.Namespace, flags: Iterable[Flag], needed: str) -> None:
    """A flag that would do nothing is a mistake worth hearing of."""
    for flag in flags:
        if (value := getattr(args, flag.dest)) is not None and (flag.metavar or flag.value == value):
            raise ParameterError(f"{flag.name} only goes with {needed}.")


def as_typed(option: Option, flags: Iterable[Flag]) -> str:
    """A keyword argument of the library as it is typed in a shell, or in Python if no flag stands for it."""
    named = [flag for flag in flags if flag.parameter == option.name]
    if not named:
        return str(option)
    if option.value is ...:
        return named[0].name
    for flag in named:
        if flag.metavar is None and flag.value == option.value:
            return flag.name
    flag, value = named[0], "all" if (option.name, option.value) == ("n_components", None) else option.value
    if flag.metavar is None or value is None:
        return f"no {flag.name}"
    if option.name == "ngram_range" and isinstance(value, list | tuple):
        value = "-".join(map(str, value))
    elif isinstance(value, list | tuple) or flag.metavar in ("COLS", "MARKS"):
        cells = value if isinstance(value, list | tuple) else [value]
        csv.writer(line := io.StringIO(), lineterminator="").writerow(cells)
        value = line.getvalue()
    text = "tab" if value == "\t" else str(value)
    quoted = shlex.quote(text)
    if quoted.endswith((".", ",", ":")):  # or the sentence's own full stop would seem to belong to it
        quoted = f"'{text}'"
    return f"{flag.name}{'=' if text.startswith('-') else ' '}{quoted}"
