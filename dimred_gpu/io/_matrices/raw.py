"""An array whose values lie one after another in a file, or in a member of a zip file."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import IO
from zipfile import ZipFile

import numpy as np

from ..._errors import DataError
from .._files import File
from .._urls import is_url
from .stored import Slicer


@contextmanager
def opened(file: File, member: str | None) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        stream = stack.enter_context(file.open())
        if member is not None:
            try:
                stream = stack.enter_context(stack.enter_context(ZipFile(stream)).open(member))
            except (KeyError, RuntimeError) as error:
                raise ValueError(error) from error
        yield stream


@dataclass(frozen=True)
class RawArray:
    file: File
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    member: str | None = None
    chunk_shape = None

    @property
    def most_sections(self) -> int:
        return 1 if self.member is not None or self.file.compressed else sys.maxsize

    @property
    def slices_columns(self) -> bool:
        return self.most_sections > 1 and not is_url(self.file.path)

    def check_is_whole(self, stored_bytes: int) -> None:
        if min(self.shape, default=0) < 0 or stored_bytes < self.offset + math.prod(self.shape) * self.dtype.itemsize:
            raise EOFError("the array ends early.")

    @contextmanager
    def open(self) -> Iterator[Slicer]:
        if self.dtype.hasobject:
            raise DataError(f"{self.file}: {self.member} is pickled, and so is never loaded. Save numbers or strings.")
        with opened(self.file, self.member) as stream:
            every_row = cache(lambda: self._rows(stream, slice(None)))

            def sliced(index: slice | tuple[slice, slice]) -> np.ndarray:
                if isinstance(index, slice):
                    return self._rows(stream, index)
                if not self.slices_columns:
                    return every_row()[index]
                # A fresh map for each block lets go of the pages that the last one touched.
                return np.memmap(self.file.path, self.dtype, "r", self.offset, self.shape)[index]

            yield sliced

    def _rows(self, stream: IO[bytes], rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0] if self.shape else 1)
        values = np.empty((stop - start, *self.shape[1:]), self.dtype)
        stream.seek(self.offset + start * math.prod(self.shape[1:]) * self.dtype.itemsize)
        if stream.readinto(values.reshape(-1).view(np.uint8)) < values.nbytes:  # type: ignore[attr-defined]
            raise EOFError("the array ends early.")
        return values
