"""Files as batches of rows that can be read again and again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    weights: Any = None
    groups: np.ndarray | None = None
    """Rows that share a value stay in one fold of a cross-validation."""


class Part(Protocol):
    """A stretch of input that one process can read alone. It pickles to a few hundred bytes."""

    @property
    def size(self) -> int:
        """Bytes on disk, for progress bars and for sharing out work."""

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        """The same batches at every call, less the first `skip`, which are not parsed."""


@dataclass(frozen=True)
class _Mapped:
    part: Part
    function: Callable[[Batch], Batch]

    @property
    def size(self) -> int:
        return self.part.size

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        return map(self.function, self.part.batches(skip))


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Blocks of rows with named columns, made by `dimred_gpu.io.read`.

    Iterating gives the `(X, y)` blocks that `fit` would use, and can be done again and again.
    """

    parts: Sequence[Part]
    columns: np.ndarray | None
    """Column names, or None for text whose vocabulary is still to be found."""
    sparse: bool = False
    single: bool = False
    """Whether the files hold floats of 32 bits or less."""
    absent_is_zero: bool = False
    """Whether a column that these files never mention holds zeros, as with words."""
    vectorizer: Any = None
    roles: Mapping[str, Any] = field(default_factory=dict)
    """The names of the "label" and "text" columns, where there are any."""
    missing: Literal["drop", "mean", "error"] = "drop"
    shuffle: bool = False
    """Whether cross-validation deals the rows into folds at random, not in order."""
    files: Sequence[str] = ()
    """Every file that is read, as an absolute path."""
    fingerprint: str = ""
    """Changes whenever the files or the way of reading them do."""
    readers: int = 1
    """The most parts that memory allows to be parsed at once."""
    client: Any = None
    """A `distributed.Client` whose workers read the parts."""
    checkpoint: Any = None

    def __repr__(self) -> str:
        width = "words" if self.columns is None else f"{len(self.columns):,} columns"
        return f"<Dataset of {width} from {len(self.files):,} file(s)>"

    def __iter__(self) -> Iterator[tuple[Any, np.ndarray | None]]:
        from .parts import usable_batches

        return ((batch.X, batch.y) for batch in usable_batches(self))

    def get_feature_names_out(self) -> np.ndarray:
        """The column names. For text, finding them takes a pass over the files."""
        from .parts import with_vocabulary

        return np.asarray(with_vocabulary(self).columns)

    def on(self, client: Any) -> Dataset:
        """The same data, to be read and summarised by the workers of a Dask cluster."""
        return replace(self, client=client)

    def batches(self, verbose: bool = False) -> Iterator[Batch]:
        """Every row in order, incomplete ones included."""
        from .holding import batches_of

        return batches_of(self, verbose)

    def map(self, function: Callable[[Batch], Batch], **changes: Any) -> Dataset:
        """A lazy dataset of the function's results, with some fields changed to describe them."""
        wrap: Any = _Mapped
        parts = [part.apply(wrap, function) if hasattr(part, "apply") else wrap(part, function) for part in self.parts]
        return replace(self, parts=parts, **changes)
