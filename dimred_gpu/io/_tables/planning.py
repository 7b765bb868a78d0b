"""From opened tables and the options to parts that give batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from ..._errors import DataError, Message, Option, ParameterError, listed
from .. import _limits
from .._cells import Notation
from .._labels import LabelType, common_label_type, label_type
from .._names import ColumnNames
from .._options import Options
from .._plan import Plan
from .categories import find_categories
from .census import Census, count, fits_float32
from .features import choose_inputs
from .model import TableFile
from .parts import ColumnUses, TablePart
from .paths import FILE, partitions_of, short_names


class _Counted(NamedTuple):
    """A file whose sample has been counted, and cut down to the columns that may be labels or groups."""

    table: TableFile
    notation: Notation
    names: list[str]
    spellings: dict[str, str]
    constants: dict[str, str | None]


def plan_tables(opened: Iterable[TableFile], options: Options) -> Plan:
    census: Census = {}
    counted = [_counted(table, census, options) for table in opened]
    files = [file for each in counted for file in each.table.other_files or [each.table.file]]
    for each, name in zip(counted, short_names([each.table.file for each in counted]), strict=True):
        if FILE in each.constants:
            each.constants[FILE] = name
    if not (counted := [each for each in counted if each.table.sections]):
        raise DataError(f"No rows in {listed(files)}.")

    named_only = [name for name, evidence in census.items() if evidence.named_only]
    columns = ColumnNames(census, counted[0].table.file, named_only)
    uses = _besides_features(counted, census, columns, options)
    notices: list[Message] = [notice for each in counted for notice in each.table.notices]
    if uses.text is None:
        choice = choose_inputs(census, columns, uses, options)
        notices += choice.notices
        numeric = [name for name in choice.inputs if name not in choice.categorical]
        is_known = all(each.table.complete for each in counted)
        uses = replace(
            uses,
            inputs=choice.inputs,
            widths={name: census[name].width for name in numeric if census[name].width},
            categories=dict.fromkeys(choice.categorical, ()),
            presumed_empty=tuple(name for name in choice.empty if not (is_known or _lacking(counted, [name]))),
            float32=fits_float32(census[name] for name in numeric),
        )
    if lacking := _lacking(counted, [*uses.inputs, *uses.as_written]):
        raise DataError(lacking, " Name those that all files share with ", Option("columns"), ".")
    if uses.categories:
        uses = replace(uses, categories=_categories(counted, uses))
    features = [feature for name in uses.inputs for feature in uses.features_of(name)]
    if uses.categories:
        _limits.check("With its categories, the table", len(features), _limits.TABLE_COLUMNS, "columns")
    parts = [part for each in counted for part in _parts(each, uses)]
    return Plan(parts, files, features or None, roles=_roles(uses, options), notices=notices, single=uses.float32)


def _counted(table: TableFile, census: Census, options: Options) -> _Counted:
    sample, notation = table.sample, Notation(table.decimal, options.na_values)
    _limits.check(table.file, sample.num_columns, _limits.TABLE_COLUMNS, "columns")
    if not table.sections:
        return _Counted(table, notation, [], {}, {})
    own, spellings = dict.fromkeys(sample.column_names), {}
    if new := [name for name in own if census and name not in census]:
        absent, candidates = ColumnNames((name for name in census if name not in own), ""), ColumnNames(new, "")
        spellings = {known: name for name in new if (known := absent.get(name)) and candidates.get(known) == name}
        sample = sample.rename_columns({name: known for known, name in spellings.items()})
    from_path = {**partitions_of(table.file), FILE: table.file.plain_name} if table.file.path else {}
    constants = {name: value for name, value in from_path.items() if name not in own and name not in spellings}
    for name, value in constants.items():
        sample = sample.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(sample)))
    table = table._replace(sample=sample, named_only={*table.named_only, *constants})
    has_text = options.text is not None or "text" in table.roles
    count(census, table, notation, cells_too=not has_text)
    for name in constants.keys() - {FILE}:
        census[name].folder_values.add(constants[name])
    wanted = [*options.labels, *filter(None, (options.groups, table.roles.get("label")))]
    wanted = ColumnNames(sample.column_names, "").matching(wanted, must_exist=False)
    return _Counted(table._replace(sample=sample.select(wanted)), notation, sample.column_names, spellings, constants)


def _besides_features(
    counted: Sequence[_Counted], census: Census, columns: ColumnNames, options: Options
) -> ColumnUses:
    first = counted[0].table
    labels = columns.matching(options.labels or filter(None, [first.roles.get("label")]))
    text, groups = (name and columns.named(name) for name in (options.text or first.roles.get("text"), options.groups))
    for name in filter(None, (*labels, text, groups)):
        if nested := [kind for kind in census[name].types if pa.types.is_nested(kind)]:
            raise DataError(f"{first.file}, column {name!r}: expected single values, not {nested[0]}.")
    if options.vectorizer is not None and not text:
        raise ParameterError("Counting words needs ", Option("text"), ", the column that holds the documents.")
    if text in labels:
        raise ParameterError(f"Column {text!r} cannot be both the label and an input.")
    for option in ("exclude", "categorical") if text else ():
        if getattr(options, option):
            raise ParameterError(Option(option), " does not apply to text, whose features are its words.")
    if len(labels) > 1 and options.label_type == "text":
        raise ParameterError("Several labels are the targets of a regression, and so cannot be text.")

    def type_of(name: str, asked: str | None) -> LabelType:
        samples = ((each.table.sample, each.notation) for each in counted if name in each.table.sample.column_names)
        return common_label_type(label_type(sample[name], notation, asked) for sample, notation in samples)

    kind = type_of(labels[0], options.label_type) if len(labels) == 1 else "number"
    return ColumnUses(
        text=text,
        labels=tuple(labels),
        label_type="literal" if first.literal_labels and options.label_type != "number" else kind,
        groups=groups,
        group_type=type_of(groups, None) if groups else "text",
        kept={name: census[name].common_type for name in columns.matching(options.keep)},
        strict=options.missing == "error",
        batch_bytes=options.batch_bytes,
    )


def _lacking(counted: Sequence[_Counted], names: Sequence[str]) -> str | None:
    for each in counted:
        present = set(each.names)
        if not each.table.optional_columns and (lacking := [name for name in names if name not in present]):
            return f"{each.table.file} lacks columns that other files have: {listed(lacking)}."
    return None


def _parts(each: _Counted, uses: ColumnUses) -> Iterator[TablePart]:
    for section in each.table.sections:
        yield TablePart(
            each.table.file, section, uses, each.notation, each.spellings, each.constants, each.table.advice
        )


def _categories(counted: Sequence[_Counted], uses: ColumnUses) -> dict[str, tuple[str, ...]]:
    """They decide the columns, so it takes a pass over the files to open them."""
    names = list(uses.categories)
    blocks = (
        (cells, each.notation)
        for each in counted
        for part in _parts(each, uses)
        for cells in part.blocks([*names, each.names[0]] if each.constants.keys() >= set(names) else names)
    )
    return find_categories(blocks, names)


def _roles(uses: ColumnUses, options: Options) -> dict[str, str | list[str]]:
    is_one_vector = len(uses.inputs) == len(uses.widths) == 1
    roles = {
        "label": uses.labels[0] if len(uses.labels) == 1 else list(uses.labels),
        "text": uses.text,
        "groups": uses.groups,
        "vector": uses.inputs[0] if is_one_vector else None,
        "vectors": None if is_one_vector else list(uses.widths),
        "categorical": list(uses.categories),
        "na_values": list(options.na_values),
    }
    return {role: value for role, value in roles.items() if value}
