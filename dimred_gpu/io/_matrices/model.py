"""What the reader of a matrix format finds in a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ..._errors import DataError, Message
from .. import _limits
from .._files import File
from .._lines import Span
from .._options import Options

Numbers: TypeAlias = "np.ndarray | csr_array"


class MatrixSection(Protocol):
    """Some rows of one file, which one process can read alone."""

    @property
    def rows(self) -> range: ...

    def blocks(self, skip: int) -> Iterator[tuple[int, Numbers]]:
        """Each block of one or more rows, after the number of its first row, less the first `skip` blocks."""


class MatrixFile(NamedTuple):
    file: File
    shape: tuple[int, int]
    dtype: np.dtype
    sparse: bool
    sections: Sequence[MatrixSection]
    names: Sequence[str] | None = None
    absent_is_zero: bool = False
    row_values: Mapping[str, Callable[[], pa.Array]] = {}
    """Columns that are stored apart from the matrix, each loaded only if it is asked for."""
    own_label: str | None = None
    other_files: Sequence[File] = ()
    notices: Sequence[Message] = ()


def oriented(file: File, shape: Sequence[int], options: Options) -> tuple[int, int]:
    """The rows and columns that a stored shape is read as."""
    if len(shape) != 2:
        raise DataError(f"{file} has shape {tuple(shape)}. Save a matrix, with a row for each observation.")
    n_rows, width = map(int, shape[::-1] if options.transpose else shape)
    _limits.check(file, n_rows, _limits.MATRIX_ROWS, "rows")
    _limits.check(file, width, _limits.MATRIX_COLUMNS, "columns")
    if n_rows < 0 or width <= 0:
        raise DataError(f"{file} declares a matrix of {n_rows} x {width}.")
    return n_rows, width


def lines_of(file: File, options: Options) -> list[str]:
    """The lines of a small file that goes with a matrix, less any blank ones at its end."""
    text = b"".join(chunk.data for chunk in Span.of(file, options).chunks()).decode().rstrip("\r\n")
    return [line.removesuffix("\r") for line in text.split("\n")] if text else []
