"""safetensors and fvecs, in which embeddings are often kept."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ..._errors import DataError, Option, ParameterError
from .._files import File
from .._options import Options
from .model import MatrixFile
from .raw import RawArray
from .stored import Slicer, dense_matrix, the_matrix, with_row_values

_LONGEST_HEADER = 10**8  # the format's own limit
_TYPES = {"BOOL": "?", "BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}


def open_safetensors(file: File, options: Options) -> MatrixFile:
    """Not through the safetensors package, which opens only local files and has no bfloat16 for NumPy."""
    with file.open() as stream:
        start = 8 + int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(min(start - 8, _LONGEST_HEADER)))
    arrays = {}
    try:
        for name, tensor in header.items():
            if name != "__metadata__":
                if tensor["dtype"] not in _TYPES:
                    raise DataError(f"{file}: {name!r} holds {tensor['dtype']} values. Save it as float16 or wider.")
                first, stop = (start + int(offset) for offset in tensor["data_offsets"])
                array = RawArray(file, first, tuple(map(int, tensor["shape"])), np.dtype(_TYPES[tensor["dtype"]]))
                array.check_is_whole(stop if file.compressed else min(stop, file.size))
                arrays[name] = (
                    _Bfloat16(file, first, array.shape, np.dtype("f4")) if tensor["dtype"] == "BF16" else array
                )
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("its header does not describe tensors.") from error
    matrix = dense_matrix(file, arrays.pop(the_matrix(file, arrays, options)), options)
    return with_row_values(matrix, arrays)


@dataclass(frozen=True)
class _Bfloat16(RawArray):
    """Each value is the upper half of a float32."""

    @contextmanager
    def open(self) -> Iterator[Slicer]:
        with RawArray.open(replace(self, dtype=np.dtype("<u2"))) as sliced:
            yield lambda index: np.left_shift(sliced(index), 16, dtype=np.uint32).view(np.float32)


def open_fvecs(file: File, options: Options) -> MatrixFile:
    if options.transpose:
        raise ParameterError(Option("transpose"), " does not apply to fvecs.")
    with file.open() as stream:
        width = int.from_bytes(stream.read(4), "little")
        n_rows, rest = divmod(stream.seek(0, io.SEEK_END), 4 * (width + 1))
    if rest:
        raise EOFError(f"it does not hold whole vectors of {width:,} numbers, as its first is.")
    return dense_matrix(file, _Fvecs(file, 0, (n_rows, width), np.dtype("<f4")), options)


@dataclass(frozen=True)
class _Fvecs(RawArray):
    """Each vector follows its length, a 32-bit integer."""

    @contextmanager
    def open(self) -> Iterator[Slicer]:
        n_rows, width = self.shape

        def vectors(rows: slice) -> np.ndarray:
            values = sliced(rows)
            lengths = values[:, 0].view("<i4")
            if len(wrong := np.flatnonzero(lengths != width)):
                row, length = rows.start + wrong[0] + 1, lengths[wrong[0]]
                raise DataError(f"{self.file}, row {row}: the vector has {length:,} numbers, and the first {width:,}.")
            return values[:, 1:].copy()

        with RawArray.open(replace(self, shape=(n_rows, width + 1))) as sliced:
            yield vectors  # type: ignore[misc]
