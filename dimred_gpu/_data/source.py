"""What the algorithms may ask of their input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._backend import HOST, Array, Matrix, Place, stack_rows, to_host
from .._settings import Settings
from .._summaries.block import Block, reads_in_place
from .schema import Schema

Job: TypeAlias = Callable[..., Any]
"""A module-level function of a block and further arguments, whose results can be merged."""


class Work(NamedTuple):
    """What a source has to know about the work that it is opened for."""

    read_y: Callable[[Any, int, int], Array] | None = None
    """Checks y, given the number of rows and the number of the first. Without it, y is ignored."""
    repays_upload: bool = False
    """Whether there is enough arithmetic for each value that `device="auto"` may send host data to a GPU."""
    column_bytes: int = 0
    """The most that solving takes for each column, from which follows how many hashed ones to advise."""


class Source(ABC):
    """Rows that can be passed over any number of times. Sizes may be None until they are held."""

    rows: Any
    width: Any
    stored: Any
    sparse: bool
    single: bool
    """Whether the values are floats of 32 bits or less."""
    place: Place
    """Where a job's arguments and results are."""
    origin: Place = HOST
    """Where the user's data is, and so where results go."""
    device: str
    """The name of what ran the jobs."""
    settings: Settings
    schema: Schema
    """Of the summaries that `reduce` gives. For text, it is known only once a pass has ended."""
    in_memory: bool = False
    groups: Array | None = None
    """For cross-validation, once the rows are held: the group of each."""
    shuffle: bool = False

    @property
    def least_rows(self) -> int:
        """The rows if they have been counted, or else a low guess."""
        return self.rows

    @abstractmethod
    def reduce(self, job: Job, *arguments: Any) -> Any:
        """Merge job(block, *arguments) over the blocks, in order. `budget` says how large a block may be."""

    def held(self) -> Source:
        """The same rows, counted and numbered, and kept where further passes are cheapest."""
        return self

    def gathered(self) -> tuple[Matrix, Array | None]:
        """X and the weights in one piece."""
        blocks = self.reduce(_whole)
        weights = None if blocks[0][1] is None else stack_rows([block[1] for block in blocks])
        return stack_rows([block[0] for block in blocks]), weights

    def with_matrix(self, X: Array) -> Source:
        """The same rows and targets with other columns, for a source that is `in_memory`."""
        raise NotImplementedError

    def labels(self) -> np.ndarray:
        return np.concatenate(self.reduce(_labels))


@reads_in_place
def _whole(block: Block) -> list[tuple[Matrix, Array | None]]:
    return [(block.X, block.weights)]


@reads_in_place
def _labels(block: Block) -> list[Array]:
    return [to_host(block.y)]
