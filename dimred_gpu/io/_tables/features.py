"""Which columns make the features, and what to say about the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._errors import DataError, Message, Option, ParameterError, listed
from .._names import ColumnNames
from .._options import Options
from .census import EMPTY, IDENTIFIERS, IN_FOLDER_NAMES, NOT_NUMBERS, UNNAMED, Census
from .parts import ColumnUses

_BESIDE_VECTORS = "the vectors are the features"


class Choice(NamedTuple):
    inputs: tuple[str, ...]
    categorical: Sequence[str]
    empty: Sequence[str] = ()
    notices: Sequence[Message] = ()


def choose_inputs(census: Census, columns: ColumnNames, uses: ColumnUses, options: Options) -> Choice:
    all_text = options.categorical == ("all",) and "all" not in census
    named = [] if all_text else columns.matching(options.categorical)
    for name in filter(None, map(columns.get, (*(options.columns or ()), *options.categorical))):
        if name in uses.labels:
            raise ParameterError(f"Column {name!r} cannot be both the label and an input.")
    # A range or a pattern passes over the columns that have another use. A name is meant.
    meant = {columns.get(name) for name in (*(options.columns or ()), *options.categorical)}
    taken = {*uses.labels, uses.groups, *uses.kept} - meant | {*columns.matching(options.exclude)}
    named = [name for name in named if name not in taken]
    if options.columns is None:
        return _by_default(census, [name for name in census if name not in taken], set(named), all_text, columns)
    inputs = tuple(name for name in dict.fromkeys([*columns.matching(options.columns), *named]) if name not in taken)
    if not inputs:
        raise ParameterError("No column is left of ", Option("columns"), ": each is excluded or has another use.")
    return Choice(inputs, [name for name in inputs if name in named or (all_text and census[name].is_text)])


def _by_default(census: Census, free: list[str], categorical: set[str], all_text: bool, columns: ColumnNames) -> Choice:
    n_numeric = sum(census[name].why_left_out(name) is None for name in free)
    # A short list in a cell, such as a pair of coordinates, does not displace the table's numbers.
    vectors = [name for name in free if census[name].width > n_numeric * census[name].is_written]
    vectors = [name for name in vectors if not census[name].is_ragged]
    if len(vectors) > 1:
        problem = f"{columns.file} has several columns of vectors: {listed(vectors)}. Choose, as with "
        raise ParameterError(problem, Option("columns", vectors[0]), ".")
    texts = [name for name in free if census[name].is_text and not census[name].is_identifier(name)]
    categorical |= set(texts if all_text else ())
    inputs: list[str] = []
    reasons = (NOT_NUMBERS, IDENTIFIERS, _BESIDE_VECTORS, IN_FOLDER_NAMES, UNNAMED, EMPTY)
    left_out: dict[str, list[str]] = {why: [] for why in reasons}
    for name in free:
        why = census[name].why_left_out(name)
        if name in categorical or name in vectors or not (why or vectors):
            inputs.append(name)
        elif why == IN_FOLDER_NAMES or not census[name].named_only:
            why = IDENTIFIERS if all_text and census[name].is_text else why
            left_out[why if why and not (vectors and why == EMPTY) else _BESIDE_VECTORS].append(name)

    as_categories = (" To use text as categories, pass ", Option("categorical", "all"), ", or name the columns.")
    remedies: dict[str, Message] = {
        NOT_NUMBERS: as_categories if set(texts) - categorical and not vectors else "",
        IDENTIFIERS: (" ", Option("columns"), " overrules that."),
    }
    notices = [
        (f"Left out, as {why}: {listed(names, 20)}.", remedies.get(why, "")) for why, names in left_out.items() if names
    ]
    if not inputs:
        raise DataError(
            f"{columns.file} has no column of numbers to use. ",
            *((notice, " ") for notice in notices),
            ("For documents, pass ", Option("text"), ". If the columns were misread, pass ", Option("sep"), ", "),
            (Option("skip"), ", ", Option("header_rows"), " or ", Option("decimal"), "."),
        )
    return Choice(tuple(inputs), [name for name in inputs if name in categorical], left_out[EMPTY], notices)
