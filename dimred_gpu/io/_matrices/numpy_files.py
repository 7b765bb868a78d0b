"""npy and npz. Nothing is ever unpickled."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from tokenize import TokenError
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from scipy.sparse import csr_array, load_npz

from ..._errors import DataError
from .._files import File
from .._names import made_distinct
from .._options import Options
from .model import MatrixFile, oriented
from .raw import RawArray, opened
from .stored import dense_matrix, require_numbers, row_cuts, sparse_matrix, the_matrix, whole, with_row_values

_SPARSE_ARRAYS = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets")


def _array(file: File, member: str | None = None) -> tuple[RawArray, bool]:
    """The array as it is laid out, and whether that is the transpose of the one saved, as in Fortran order."""
    with opened(file, member) as stream:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        try:
            shape, flipped, dtype = read_header(stream)
        except (SyntaxError, TokenError, TypeError) as error:
            raise ValueError("the array's header is unreadable.") from error
        return RawArray(file, stream.tell(), shape[:: -1 if flipped else 1], dtype, member), flipped


def open_npy(file: File, options: Options) -> MatrixFile:
    array, flipped = _array(file)
    matrix = dense_matrix(file, array, options, flipped)
    if not file.compressed:
        array.check_is_whole(file.size)
    return matrix


def open_npz(file: File, options: Options) -> MatrixFile:
    with file.open() as stream, ZipFile(stream) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    if not members:
        raise DataError(f"{file} is a zip file with no arrays. Unpack it.")
    arrays, flipped = {}, {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        arrays[name], flipped[name] = _array(file, member.filename)
        if not arrays[name].dtype.hasobject:
            arrays[name].check_is_whole(member.file_size)
    if {"format", "shape", "data"} <= arrays.keys():
        matrix = _sparse(file, {name: arrays.pop(name) for name in _SPARSE_ARRAYS if name in arrays}, options)
    else:
        name = the_matrix(file, arrays, options)
        matrix = dense_matrix(file, arrays.pop(name), options, flipped[name])
    names = arrays.get("features")
    if names and names.dtype.kind == "U" and names.shape == matrix.shape[1:] and not options.transpose:
        matrix = matrix._replace(names=made_distinct(whole(names).tolist()))
    return with_row_values(matrix, arrays)


def _sparse(file: File, arrays: dict[str, RawArray], options: Options) -> MatrixFile:
    layout, stored_shape = whole(arrays["format"]).astype(str).item(), whole(arrays["shape"]).astype(np.int64).tolist()
    if layout == ("csc" if options.transpose else "csr"):
        return sparse_matrix(file, layout, stored_shape, arrays, options)
    shape = oriented(file, stored_shape, options)
    require_numbers(file, arrays["data"])
    n_bytes = 8 * shape[0] + sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays.values())
    options.check_fits_whole(file, n_bytes, f"its layout is {layout!r}")
    return MatrixFile(
        file, shape, arrays["data"].dtype.newbyteorder("="), True, [_WholeSparse(file, range(shape[0]), options)]
    )


@dataclass(frozen=True)
class _WholeSparse:
    file: File
    rows: range
    options: Options

    def blocks(self, skip: int) -> Iterator[tuple[int, csr_array]]:
        with self.file.open() as stream:
            try:
                stored = load_npz(stream)
            except KeyError as error:
                raise ValueError(error) from error
        if hasattr(stored, "check_format"):
            stored.check_format(full_check=True)
        X = csr_array(stored.T if self.options.transpose else stored)
        for start, stop in pairwise(row_cuts(X.indptr, self.options)[skip:]):
            yield start, X[start:stop]
