"""From a `Dataset` to a file, or to a folder with a file for each input file."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import chain, groupby
from typing import Literal, cast

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike

from .._backend.threads import own_threads, thread_limit
from .._data.batches import Batch
from .._data.dataset import Dataset
from .._errors import DataError, Option, ParameterError
from .._memory import parse_size
from . import _urls
from ._files import PathName
from ._formats import imported
from ._output import check_output, creating, drafting, is_folder, opened, writer_for
from ._shards import Shards, check_not_input
from ._writers.rows import OutputRows, Writing, Written

_DEFAULT_MEMORY = 2 * 10**9


def write(
    dataset: Dataset,
    path: PathName,
    *,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    label: bool = True,
    label_type: Literal["number", "text"] | None = None,
    classes: ArrayLike | None = None,
    max_memory: int | str | None = None,
    verbose: bool = False,
) -> Written:
    """Write every row of a dataset in order, with its label and kept columns, a block at a time.

    The output appears whole or not at all. An incomplete row keeps its place, as nulls or NaN.

    Parameters
    ----------
    dataset : Dataset
        From `read`, or from a model's `transform` or `predict` of one.
    path : path or URL
        A file whose name gives the format and any compression, or "-" for standard output. A folder, which exists
        or ends in "/", gets one file for each input file.
    format : {"parquet", "csv", "tsv", "jsonl", "npy", "npz", "svmlight"}, optional
        Overrules the name. By default standard output is CSV, and a folder's files are like the inputs.
    dtype : {"float16", "float32", "float64"}, optional
        The type of the features. By default they stay as they are.
    label : bool, default=True
        Whether to write the label, if the dataset has one.
    label_type : {"number", "text"}, optional
        With "number", the labels are floats even where they are whole.
    classes : array-like, optional
        For svmlight, whose labels are numbers: the named classes to number from 0, such as a selector's `classes_`.
    max_memory : int or str, optional
        Bytes, or a size such as "1GB", which bounds the blocks that are written.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    Written
        The counts of `rows` and `incomplete` rows, the `carried` columns, svmlight's `classes` and the `files`.

    Examples
    --------
    >>> import os, tempfile
    >>> from dimred_gpu import PCA
    >>> from dimred_gpu.io import read, write
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with open(source := os.path.join(folder, "table.csv"), "w") as file:
    ...         print("name,a,b", "x,1,2", "y,3,5", "z,4,4", sep="\\n", file=file)
    ...     table = read(source, keep=["name"])
    ...     written = write(PCA(1).fit(table).transform(table), os.path.join(folder, "scores.parquet"))
    >>> written.rows, written.carried
    (3, ['name'])
    """
    if not isinstance(dataset, Dataset):
        raise ParameterError(f"write takes a Dataset, from read or transform, not {type(dataset).__name__}.")
    path = os.fspath(path)
    check_output(path, format)
    check_not_input(path, dataset.files)
    shards = Shards(path, dataset.files, format) if is_folder(path) else None
    dataset = dataset._with_columns()
    writing = Writing(
        names=dataset.get_feature_names_out().tolist(),
        vector=dataset.roles.get("vector"),
        sparse=dataset.sparse,
        classes=None if classes is None else list(map(str, np.asarray(classes))),
        memory=parse_size(max_memory) or _DEFAULT_MEMORY,
    )
    target = dataset.roles.get("label") if label else None
    float_type, counts = _float_type(dtype, dataset.sparse), Counter[str]()

    def converted(batches: Iterator[Batch]) -> Iterator[OutputRows]:
        for batch in batches:
            rows = _output_rows(batch, target, label_type, float_type)
            counts.update(rows=rows.length, incomplete=int(rows.incomplete.sum()))
            yield rows

    files, written = [], None
    with ExitStack() as stack:
        if dataset.readers == 1 and writing.vector:  # a fit's tall batch and its matrices are not here to need room
            dataset = replace(dataset, readers=2)
        if dataset.client is None and min(dataset.readers, len(dataset.parts)) >= thread_limit():
            stack.enter_context(own_threads())  # each reader has a core, and BLAS's own threads would only spin
        every = stack.enter_context(closing(cast("Generator[Batch]", dataset.batches(verbose))))
        batches = (batch for batch in every if batch.X.shape[0])
        for name, some in groupby(batches, lambda batch: path if shards is None else shards.path_for(batch.file)):
            rows = converted(some)
            first = next(rows)
            writer = imported(writer_for(name, format, keeps=first.kept is not None).function)
            if shards is not None:
                stack.enter_context(shards.making_room(name))
            with opened(stack.enter_context(drafting(name)), name) as stream:
                written = writer(stream, chain([first], rows), writing)
            files.append(name)
        if written is None:
            raise DataError("The input holds no rows.")
        if shards is not None:
            shards.check_holds_only(files)
    if counts["incomplete"]:
        writing.notify(
            f"{counts['incomplete']:,} of {counts['rows']:,} rows are incomplete, and their results are null."
        )
    return written._replace(rows=counts["rows"], incomplete=counts["incomplete"], files=list(map(_urls.shown, files)))


def write_columns(columns: Mapping[str, ArrayLike], path: PathName) -> None:
    """A small table, such as a model's scores."""
    table = pa.table(dict(columns))
    writer = imported(writer_for(os.fspath(path), None, keeps=True).function)
    with creating(path) as stream:
        writer(stream, iter([OutputRows(np.empty((len(table), 0)), None, table)]), Writing([], memory=_DEFAULT_MEMORY))


def _float_type(dtype: DTypeLike | None, sparse: bool) -> np.dtype | None:
    if dtype is None:
        return None
    allowed = (np.float32, np.float64) if sparse else (np.float16, np.float32, np.float64)
    with suppress(TypeError):
        if np.dtype(dtype) in allowed:
            return np.dtype(dtype)
    choices = "float32 or float64 for sparse rows" if sparse else "float16, float32 or float64"
    raise ParameterError(Option("dtype"), f" must be {choices}, not {dtype!r}.")


def _output_rows(
    batch: Batch, target: str | list[str] | None, label_type: str | None, dtype: np.dtype | None
) -> OutputRows:
    X, labels = batch.X, None
    if dtype is not None:
        try:
            with np.errstate(over="raise"):
                X = X.astype(dtype, copy=False)
        except FloatingPointError:
            wider = "float32" if dtype == np.float16 else "float64"
            raise DataError(f"Some values are too large for {dtype}. Pass ", Option("dtype", wider), ".") from None
    if target is not None and batch.y is not None:
        y = batch.y.reshape(len(batch.y), -1)
        y = y.astype(object if y.dtype.kind in "OUT" else np.float64 if label_type == "number" else y.dtype)
        names = [target] if isinstance(target, str) else target
        kind, absent = pa.string() if y.dtype == object else None, batch.unlabelled if len(names) == 1 else None
        labels = pa.table([pa.array(column, kind, absent, from_pandas=True) for column in y.T], names)
    return OutputRows(X, labels, None if batch.kept is None else pa.table(batch.kept))
