"""Files as batches of rows that can be read again and again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

import numpy as np

if TYPE_CHECKING:
    from pathlib import Path

    import pyarrow as pa
    from distributed import Client

    from .._backend import Array, Matrix
    from .._text.bag_of_words import BagOfWords
    from .._text.vocabulary import Vocabulary


class Batch(NamedTuple):
    """Consecutive rows of a file, incomplete ones included."""

    X: Matrix
    """A NumPy matrix with NaN for missing cells, or a SciPy CSR array; in `Parts.texts`, an Arrow column."""
    y: np.ndarray | None = None
    unlabelled: np.ndarray | None = None
    """A mask of the rows whose label is missing; y holds a filler there."""
    words: Vocabulary | None = None
    """The names of X's columns, when each batch has a vocabulary of its own."""
    kept: pa.Table | None = None
    """Columns that only travel with the rows, as the file had them."""
    weights: Array | None = None
    groups: np.ndarray | None = None
    """Rows that share a value stay in one fold of a cross-validation."""
    file: str | None = None
    """The name of the file that the rows came from."""
    wordless: int = 0
    """How many of the texts held no word of a fitted vocabulary."""


class Part(Protocol):
    """A stretch of input that one process can read alone. It pickles to a few hundred bytes."""

    @property
    def size(self) -> int:
        """Bytes on disk, for progress bars and for sharing out work."""

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        """The same batches at every call, less the first `skip`, which are not parsed."""


@dataclass(frozen=True)
class MappedPart:
    part: Part
    function: Callable[[Batch], Batch]

    @property
    def size(self) -> int:
        return self.part.size

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        return map(self.function, self.part.batches(skip))


@dataclass(frozen=True)
class HeldPart:
    """A part that has been parsed into memory."""

    content: Sequence[Batch]
    size: int = 1

    @classmethod
    def of(cls, part: Part, skip: int = 0) -> HeldPart:
        return cls(list(part.batches(skip)), part.size)

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        return iter(self.content[skip:])

    def __sizeof__(self) -> int:  # Dask reads this to decide what to move and what to spill
        return sum(map(bytes_in, self.content))


def bytes_in(batch: Batch) -> int:
    X = batch.X
    size = X.data.nbytes + X.indices.nbytes if hasattr(X, "indices") else getattr(X, "nbytes", 8 * np.prod(X.shape))
    return int(size + 64 * X.shape[0] + sum(side.nbytes for side in (batch.words, batch.kept) if side is not None))


class Workspace(Protocol):
    """A folder for a job's files, which lasts as long as this object."""

    @property
    def folder(self) -> Path: ...


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """All the parts of an input, and what is known of them before they are read."""

    parts: Sequence[Part]
    columns: np.ndarray | range | None
    """Column names; a range for columns known by number; or None for text whose vectorizer is not yet fitted."""
    sparse: bool = False
    single: bool = False
    """Whether the files hold floats of 32 bits or less."""
    absent_is_zero: bool = False
    """Whether a column that these files never mention holds zeros, as with words."""
    vectorizer: BagOfWords | None = None
    texts: Sequence[Part] = ()
    """With a vectorizer, the same rows before their words are counted."""
    roles: Mapping[str, Any] = field(default_factory=dict)
    """What the files' columns were for, as in `Schema`."""
    missing: Literal["drop", "mean", "error"] = "drop"
    shuffle: bool = False
    """Whether cross-validation deals the rows into folds at random, not in order."""
    files: Sequence[str] = ()
    """Every file that is read, as an absolute path."""
    fingerprint: str = ""
    """Changes whenever the files or the way of reading them do."""
    readers: int = 0
    """The most parts that memory allows to be parsed in threads of their own, ahead of their use."""
    client: Client | None = None
    """Its workers read the parts."""
    checkpoint: Workspace | None = None
    reopen: Callable[[Mapping[str, Any]], Parts] | None = None
    """For tables that are still as they were read: opens them again, with a model's `Schema.reading`."""

    @property
    def runs_on_dask(self) -> bool:
        return self.client is not None or any(hasattr(part, "delayed") for part in self.parts[:1])

    def map(self, function: Callable[[Batch], Batch], **changes: Any) -> Self:
        """The same parts, with a function applied to each batch as it is read. It is for the library's own use.

        Parameters
        ----------
        function : callable that pickles
        **changes
            New values for the fields that no longer describe the batches.
        """
        parts = [
            part.apply(MappedPart, function) if hasattr(part, "apply") else MappedPart(part, function)
            for part in self.parts
        ]
        return replace(self, parts=parts, reopen=None, **changes)
