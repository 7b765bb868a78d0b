"""svmlight, with indices from 1 and no comments, which LIBSVM and LIBLINEAR would refuse."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ..._errors import DataError, Option, ParameterError, listed
from .cells import as_lines, joined_by_row, numbers_as_text, side_by_side
from .rows import OutputRows, Writing, Written

_CELLS = 2**19
_REMEDY = "Write .parquet or .npz, or pass ", Option("label", False), "."


def write_svmlight(stream: IO[bytes], batches: Iterator[OutputRows], writing: Writing) -> Written:
    """Not by scikit-learn's writer, whose 16 digits do not give a float64 back."""
    done, named = 0, False
    for batch in batches:
        for rows in batch.cut(max(1, _CELLS * batch.length // max(batch.X.size, 1))):
            if (incomplete := rows.incomplete).any():
                raise DataError(
                    f"Row {done + incomplete.argmax() + 1:,} is incomplete, and svmlight has no nulls. Write .parquet, "
                    ".csv or .npz, or fill the gaps with ",
                    Option("missing", "mean"),
                    ".",
                )
            labels = _labels(rows, writing, done)
            if named := pa.types.is_string(labels.type):
                labels = _numbered(labels, writing)
            X = csr_array(rows.X.astype(np.float32) if rows.X.dtype == np.float16 else rows.X).sorted_indices()
            pairs = side_by_side(" ", numbers_as_text(X.indices + 1), ":", numbers_as_text(X.data))
            stream.write(as_lines(side_by_side(numbers_as_text(labels.to_numpy()), joined_by_row(pairs, X.indptr, ""))))
            done += rows.length
    return Written([] if batch.labels is None else batch.labels.column_names, writing.classes if named else None)


def _labels(rows: OutputRows, writing: Writing, done: int) -> pa.ChunkedArray:
    if rows.labels is None:
        writing.notify("svmlight needs a label on each line and these rows have none, so every label is 0.")
        return pa.chunked_array([np.zeros(rows.length, np.int8)])
    if rows.labels.num_columns > 1:
        raise ParameterError("svmlight has one label on each line, and these rows have several. ", *_REMEDY)
    if (labels := rows.labels[0]).null_count:
        row = done + pc.index(labels.is_null(), True).as_py() + 1
        raise DataError(f"Row {row:,} has no label for svmlight. ", *_REMEDY)
    return labels


def _numbered(labels: pa.ChunkedArray, writing: Writing) -> pa.ChunkedArray:
    """Only a model's own classes give the same numbers in every output, such as a training and a test file."""
    if writing.classes is None:
        raise ParameterError("svmlight labels are numbers, and there are no classes to number. ", *_REMEDY)
    writing.notify(f"svmlight labels are numbers, so the classes are numbered from 0: {listed(writing.classes, 20)}.")
    numbers = pc.index_in(labels, pa.array(writing.classes))
    if numbers.null_count:
        unknown = labels.filter(numbers.is_null())[0].as_py()
        raise DataError(f"There is no class {unknown!r:.60}, so svmlight has no number for it. ", *_REMEDY)
    return numbers
