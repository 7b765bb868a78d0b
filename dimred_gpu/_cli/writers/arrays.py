"""npy and npz, written as the rows come. Nothing in them is pickled."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import polars as pl
from numpy.lib import format as npy

from ..._errors import DataError, ParameterError
from ..terminal import notify
from .rows import Layout, Rows, apart_from, in_blocks

_BLOCK_BYTES = 2**22
_RESERVED = ("X", "x", "data", "indices", "indptr", "format", "shape", "row", "col", "coords", "offsets", "features")


def _write_header(file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> None:
    npy.write_array_header_1_0(file, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape})


class _Growing:
    """An npy file whose length is known only at its end. NumPy pads the header so that it can be rewritten."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.length = file, 0
        self._empty: Any = None

    def extend(self, values: np.ndarray) -> None:
        if self._empty is None:
            self._empty = values[:0].copy()
            _write_header(self.file, values.dtype, self._empty.shape)
        self.file.write(np.ascontiguousarray(values.astype(self._empty.dtype, casting="safe", copy=False)).data)
        self.length += len(values)

    def finish(self) -> None:
        self.file.seek(0)
        _write_header(self.file, self._empty.dtype, (self.length, *self._empty.shape[1:]))

    def copy_to(self, member: IO[bytes]) -> None:
        self.finish()
        self.file.seek(0)
        shutil.copyfileobj(self.file, member, _BLOCK_BYTES)
        self.file.close()


class _Column:
    """Values put aside until their NumPy type is known: the longest text and any nulls decide it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.sizes = file, list[int]()
        self.length, self.longest, self.has_nulls = 0, 1, False

    def extend(self, values: pl.Series) -> None:
        if values.dtype.is_nested() or values.dtype == pl.Binary:
            raise ParameterError(f"Column {values.name!r} holds lists, records or bytes. Write .parquet to keep it.")
        if not (values.dtype.is_integer() or values.dtype.is_float() or values.dtype == pl.Boolean):
            values = values.cast(pl.String).fill_null("")
            self.longest = max(self.longest, values.str.len_chars().to_numpy().max())
        self.sizes.append(self.file.write(values.to_frame().write_ipc(None).getvalue()))
        self.length, self.has_nulls = self.length + len(values), self.has_nulls or values.has_nulls()

    def copy_to(self, member: IO[bytes]) -> None:
        self.file.seek(0)
        for number, size in enumerate(self.sizes):
            values = pl.read_ipc(self.file.read(size)).to_series()
            if self.has_nulls and not values.dtype.is_float():
                if values.dtype.is_integer() and (values.cast(pl.Float64).abs() >= 2**53).any():
                    raise DataError(f"Column {values.name!r} has nulls among very long integers. Write .parquet.")
                values = values.cast(pl.Float64)
            dtype = np.dtype(f"U{self.longest}") if values.dtype == pl.String else values.to_numpy().dtype
            if number == 0:
                _write_header(member, dtype, (self.length,))
            step = max(1, _BLOCK_BYTES // dtype.itemsize)
            for start in range(0, len(values), step):
                member.write(values[start : start + step].to_numpy().astype(dtype).tobytes())


def write_npy(file: IO[bytes], layout: Layout, batches: Iterator[Rows]) -> dict[str, Any]:
    if layout.label is not None:
        notify(f"An .npy file holds one matrix, so the label {layout.label!r} is not in it. An .npz file has it.")
    layout.warn_if_mostly_zeros()
    matrix = _Growing(file)
    for rows in in_blocks(batches, len(layout.names), _BLOCK_BYTES):
        matrix.extend(rows.dense("C"))
    matrix.finish()
    return {"carried": []}


def write_npz(file: IO[bytes], layout: Layout, batches: Iterator[Rows]) -> dict[str, Any]:
    """`X`, or SciPy's CSR arrays; then `label`, the kept columns and the names in `features`."""
    keep = [name for name in layout.keep if not name == layout.label == "label"]
    labels = [] if layout.label is None else ["label"]
    carried = apart_from([*_RESERVED, *labels], keep)
    with ExitStack() as stack:

        def spool() -> IO[bytes]:  # beside the output, where there must be room; /tmp may be memory
            return stack.enter_context(tempfile.TemporaryFile(dir=os.path.dirname(file.name)))

        matrix = {name: _Growing(spool()) for name in (("data", "indices", "indptr") if layout.sparse else ("X",))}
        columns = {name: _Column(spool()) for name in (*carried, *labels, "features")}
        columns["features"].extend(pl.Series(layout.names, dtype=pl.String))
        n_rows = 0
        for rows in filter(lambda rows: rows.count, batches):
            if layout.sparse:
                X = rows.X.sorted_indices()
                matrix["indptr"].extend(X.indptr[bool(n_rows) :].astype(np.int64) + matrix["data"].length)
                matrix["indices"].extend(X.indices.astype(np.int32))
                matrix["data"].extend(X.data)
            else:
                matrix["X"].extend(rows.X)
            if rows.labels is not None:
                columns["label"].extend(rows.labels)
            for name, stored_as in zip(keep, carried, strict=True):
                columns[stored_as].extend(rows.kept[name])  # type: ignore[index]
            n_rows += rows.count

        with ZipFile(file, "w", compresslevel=1) as archive:
            arrays: dict[str, _Growing | _Column] = {**matrix, **columns}
            for name, array in arrays.items():
                archive.compression = ZIP_STORED if name in matrix else ZIP_DEFLATED  # texts are mostly padding
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    array.copy_to(member)
            for name, value in (
                {"format": b"csr", "shape": (n_rows, len(layout.names))}.items() if layout.sparse else ()
            ):
                with archive.open(f"{name}.npy", "w") as member:
                    npy.write_array(member, np.array(value))
    return {"carried": [*carried, *labels]}
