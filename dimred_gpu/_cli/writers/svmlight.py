"""svmlight, with indices from 1 and no comments, which LIBSVM and LIBLINEAR would refuse."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO, Any

import polars as pl
import pyarrow as pa
import scipy.sparse

from ..._errors import DataError, ParameterError
from ...io._names import listed
from ..terminal import notify
from .rows import Layout, Rows

_CELLS = 2**19
_REMEDY = "Write .parquet or .npz, or pass --no-label."


def write(file: IO[bytes], layout: Layout, batches: Iterator[Rows]) -> dict[str, Any]:
    written: dict[str, Any] = {"carried": [] if layout.label is None else [layout.label]}
    if layout.label is None:
        notify("svmlight needs a label on each line and these rows have none, so every label is 0.")
    done = 0
    for batch in batches:
        for rows in batch.cut(max(1, _CELLS * batch.count // max(batch.X.size, 1))):
            if (incomplete := rows.incomplete).any():
                raise DataError(
                    f"Row {done + incomplete.argmax() + 1:,} is incomplete, and svmlight has no nulls. Write .parquet, "
                    ".csv or .npz, or fill the gaps with --missing mean."
                )
            labels = pl.zeros(rows.count, pl.Int8, eager=True) if rows.labels is None else rows.labels
            if labels.has_nulls():
                raise DataError(
                    f"Row {done + labels.is_null().arg_true()[0] + 1:,} has no label for svmlight. {_REMEDY}"
                )
            if labels.dtype == pl.String:
                if "classes" not in written:
                    written["classes"] = _classes(layout)
                labels = _numbered(labels, written["classes"])
            file.write(_lines(labels, rows.X))
            done += rows.count
    return written


def _classes(layout: Layout) -> list[str]:
    """Only the model's own classes give the same numbers in every output, such as a training and a test file."""
    if layout.classes is None:
        raise ParameterError(f"svmlight labels are numbers, and the model has no classes to number. {_REMEDY}")
    classes = list(map(str, layout.classes))
    notify(f"svmlight labels are numbers, so the model's classes are numbered from 0: {listed(classes)}.")
    return classes


def _numbered(labels: pl.Series, classes: list[str]) -> pl.Series:
    numbers = labels.replace_strict(classes, range(len(classes)), default=None, return_dtype=pl.Int64)
    if numbers.has_nulls():
        unknown = labels.filter(numbers.is_null())[0]
        raise DataError(f"The model has no class {unknown!r:.60}, so svmlight has no number for it. {_REMEDY}")
    return numbers


def _lines(labels: pl.Series, X: Any) -> bytes:
    """Not scikit-learn's writer, whose 16 digits do not give a float64 back."""
    X = scipy.sparse.csr_array(X).sorted_indices()
    values = X.data.astype("i1") if X.dtype == bool else X.data
    pairs = pl.select(pl.format(" {}:{}", pl.Series(X.indices + 1), pl.Series(values))).to_series()
    rows = pl.Series(pa.LargeListArray.from_arrays(X.indptr.astype("i8"), pairs.to_arrow()))
    return (labels.cast(pl.String) + rows.list.join("") + "\n").str.join("").item().encode()
