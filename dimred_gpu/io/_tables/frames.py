"""A data frame of any library, read by the rules of a file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from uuid import uuid4

import narwhals.stable.v2 as nw
import pyarrow as pa
from narwhals.stable.v2.typing import IntoDataFrame

from ..._errors import ParameterError
from .._cells import Column
from .._files import File
from .._names import made_distinct
from .._options import FOR_TABLES, Options
from .model import Cells, TableFile
from .typed import numbered_rows, sliced, typed_file


def open_frame(frame: IntoDataFrame, options: Options) -> TableFile:
    options.allow_only("a data frame", *FOR_TABLES, "decimal")
    if not nw.dependencies.is_into_dataframe(frame):
        raise ParameterError(f"A {type(frame).__name__} is not a data frame in memory. Compute it, or name its files.")
    index: list[str] = []
    if nw.dependencies.is_pandas_dataframe(frame):
        labelled = list(frame.items())
        if frame.index.names != [None] or frame.index.dtype.kind not in "iu":  # more than row numbers
            levels = map(frame.index.get_level_values, range(frame.index.nlevels))
            labelled += [(level.name or "index", level.to_series()) for level in levels]
        names = made_distinct([str(label) for label, _ in labelled])
        columns = [_column(nw.from_native(series, series_only=True)) for _, series in labelled]
        index = names[frame.shape[1] :]
    else:
        eager = nw.from_native(frame, eager_only=True)
        names, columns = eager.columns, list(map(_column, eager.iter_columns()))
    table = pa.table(columns, names=names)
    file = File("", "The data frame", table.nbytes, uuid4().hex)
    sections = [FrameSection(file, table, options.batch_bytes)] if len(table) else []
    empty = {name for name, column in zip(names, columns, strict=True) if column.null_count == len(column)}
    # Not typed: one "?" turns a whole column of numbers into strings when pandas reads a file.
    found = typed_file(file, table, sections, table.schema)
    return found._replace(typed=False, index_columns=index, empty=empty, decimal=options.decimal or ".")


def _column(series: nw.Series) -> Column:
    try:
        return series.to_native() if series.implementation.is_pyarrow() else series.to_arrow()
    except (pa.ArrowException, TypeError, OverflowError):  # sparse, or objects of several types
        values = series.to_list()
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(list(map(str, values)), mask=series.is_null().to_numpy())


@dataclass(frozen=True)
class FrameSection:
    file: File
    table: pa.Table
    batch_bytes: int

    @property
    def size(self) -> int:
        return self.file.size

    def blocks(self, names: Sequence[str], numbers: Sequence[str], skip: int) -> Iterator[Cells]:
        return islice(numbered_rows(sliced(self.table, self.batch_bytes), self.file), skip, None)
