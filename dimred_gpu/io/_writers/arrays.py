"""npy and npz, written as the rows come. Nothing in them is pickled."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import format as npy

from ..._errors import DataError, listed
from .cells import is_plain_number, output_text, unwrapped
from .rows import OutputRows, Writing, Written, in_blocks

_BLOCK_BYTES = 2**22
_RESERVED = ("X", "x", "data", "indices", "indptr", "format", "shape", "row", "col", "coords", "offsets", "features")


def _write_header(stream: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> None:
    npy.write_array_header_1_0(stream, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape})


class _GrowingArray:
    """An npy file whose length is known only at its end. NumPy pads the header so that it can be rewritten."""

    def __init__(self, stream: IO[bytes], like: np.ndarray) -> None:
        self.stream, self.dtype, self.row_shape, self.length = stream, like.dtype, like.shape[1:], 0
        self.write_header()

    def extend(self, values: np.ndarray) -> None:
        self.stream.write(np.ascontiguousarray(values.astype(self.dtype, casting="safe", copy=False)).data)
        self.length += len(values)

    def write_header(self) -> None:
        self.stream.seek(0)
        _write_header(self.stream, self.dtype, (self.length, *self.row_shape))

    def copy_to(self, member: IO[bytes]) -> None:
        self.write_header()
        self.stream.seek(0)
        shutil.copyfileobj(self.stream, member, _BLOCK_BYTES)
        self.stream.close()


class _GrowingColumn:
    """Values put aside until their NumPy type is known: the longest text and any nulls decide it."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.stream, self.name, self.sizes = stream, name, list[int]()
        self.length, self.dtype, self.has_long_integers = 0, np.dtype(bool), False

    def extend(self, values: pa.ChunkedArray) -> None:
        if is_plain_number((values := unwrapped(values)).type):
            dtype = values.drop_null().to_numpy().dtype
            self.has_long_integers |= dtype.kind in "iu" and bool((abs(values.to_numpy() / 2**53) >= 1).any())
            dtype = np.dtype(np.float64) if values.null_count and dtype.kind != "f" else dtype
        else:
            values = output_text(values, self.name).fill_null("")
            dtype = np.dtype(f"U{pc.max(pc.utf8_length(values)).as_py() or 1}")
        self.dtype = np.result_type(self.dtype, dtype) if self.length else dtype
        if self.has_long_integers and self.dtype.kind == "f":
            raise DataError(f"Column {self.name!r} has nulls among very long integers. Write .parquet.")
        start, table = self.stream.tell(), pa.table({"values": values})
        with pa.ipc.new_stream(self.stream, table.schema) as writer:
            writer.write_table(table)
        self.sizes.append(self.stream.tell() - start)
        self.length += len(values)

    def copy_to(self, member: IO[bytes]) -> None:
        _write_header(member, self.dtype, (self.length,))
        self.stream.seek(0)
        step = max(1, _BLOCK_BYTES // self.dtype.itemsize)
        for size in self.sizes:
            values = pa.ipc.open_stream(self.stream.read(size)).read_all()[0]
            for start in range(0, len(values), step):
                member.write(values[start : start + step].to_numpy().astype(self.dtype).tobytes())


def write_npy(stream: IO[bytes], batches: Iterator[OutputRows], writing: Writing) -> Written:
    first = next(batches)
    if first.labels is not None:
        label = listed(first.labels.column_names)
        writing.notify(f"An .npy file holds one matrix, so the label {label} is not in it. An .npz file has it.")
    writing.notify_if_mostly_zeros()
    matrix = _GrowingArray(stream, first.X)
    for rows in in_blocks(chain([first], batches), _BLOCK_BYTES):
        matrix.extend(rows.dense())
    matrix.write_header()
    return Written([])


def write_npz(stream: IO[bytes], batches: Iterator[OutputRows], writing: Writing) -> Written:
    """`X`, or SciPy's CSR arrays; then the kept columns, `label`, and the names in `features`."""
    first = next(batches)
    label = ["label"] if _only_label(first) is not None else []
    keep = [name for name in (first._replace(labels=None) if label else first).carried if name not in label]
    if label and "label" in first.carried and first.labels and first.labels.column_names != label:
        keep.append("label")  # a kept column that is not the label, despite its name
    carried = [*writing.apart_from([*_RESERVED, *label], keep), *label]
    with ExitStack() as stack:

        def spool() -> IO[bytes]:  # beside the output, where there must be room; /tmp may be memory
            return stack.enter_context(tempfile.TemporaryFile(dir=os.path.dirname(stream.name)))

        matrix = {name: _GrowingArray(spool(), like) for name, like in _matrix_arrays(first, 0).items()}
        columns = {name: _GrowingColumn(spool(), name) for name in (*carried, "features")}
        columns["features"].extend(pa.chunked_array([writing.names], pa.string()))
        if writing.sparse:
            matrix["indptr"].extend(np.zeros(1, np.int64))
        for rows in chain([first], batches):
            for name, values in _matrix_arrays(rows, matrix["data"].length if writing.sparse else 0).items():
                matrix[name].extend(values)
            for name, cells in zip(carried, [*map(rows.carried.get, keep), _only_label(rows)], strict=False):
                columns[name].extend(cells)

        with ZipFile(stream, "w", compresslevel=1) as archive:
            arrays: dict[str, _GrowingArray | _GrowingColumn] = {**matrix, **columns}
            for name, array in arrays.items():
                archive.compression = ZIP_STORED if name in matrix else ZIP_DEFLATED  # texts are mostly padding
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    array.copy_to(member)
            if writing.sparse:
                for name, value in (("format", b"csr"), ("shape", (matrix["indptr"].length - 1, len(writing.names)))):
                    with archive.open(f"{name}.npy", "w") as member:
                        npy.write_array(member, np.array(value))
    return Written(carried)


def _only_label(rows: OutputRows) -> pa.ChunkedArray | None:
    """Several targets keep their own names."""
    return rows.labels[0] if rows.labels is not None and rows.labels.num_columns == 1 else None


def _matrix_arrays(rows: OutputRows, entries_before: int) -> dict[str, np.ndarray]:
    if isinstance(rows.X, np.ndarray):
        return {"X": rows.X}
    X = rows.X.sorted_indices()
    return {"data": X.data, "indices": X.indices.astype(np.int32), "indptr": X.indptr[1:] + np.int64(entries_before)}
