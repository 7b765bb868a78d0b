"""Files as batches of rows that can be read again and again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    import polars as pl


class Batch(NamedTuple):
    """Consecutive rows of a file, incomplete ones included."""

    X: Any
    """A NumPy matrix with NaN for missing cells, or a SciPy CSR array."""
    y: np.ndarray | None = None
    unlabelled: np.ndarray | None = None
    """A mask of the rows whose label is missing; y holds a filler there."""
    words: pl.Series | None = None
    """The names of X's columns, when each batch has a vocabulary of its own."""
    kept: pl.DataFrame | None = None
    """Columns that only travel with the rows, as the file had them."""


class Part(Protocol):
    """A stretch of input that one process can read alone. It pickles to a few hundred bytes."""

    @property
    def size(self) -> int:
        """Bytes on disk, for progress bars and for sharing out work."""

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        """The same batches at every call, less the first `skip`, which are not parsed."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Blocks of rows with named columns, made by `dimred_gpu.io.read`."""

    parts: Sequence[Part]
    columns: np.ndarray | None
    """Column names, or None for text whose vocabulary is still to be found."""
    sparse: bool = False
    absent_is_zero: bool = False
    """Whether a column that these files never mention holds zeros, as with words."""
    vectorizer: Any = None
    roles: Mapping[str, str] = field(default_factory=dict)
    """The names of the "label" and "text" columns, where there are any."""
    missing: Literal["drop", "mean", "error"] = "drop"
    files: Sequence[str] = ()
    """Every file that is read, as an absolute path."""
    fingerprint: str = ""
    """Changes whenever the files or the way of reading them do."""
