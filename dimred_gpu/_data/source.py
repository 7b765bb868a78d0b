"""What the algorithms may ask of their input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._backend import Array, Matrix, Place, stack_rows, to_host
from .._settings import Settings
from .._summaries.block import Block

Job: TypeAlias = Callable[..., Any]
"""A module-level function of a block and further arguments, whose results can be merged."""

ReadTargets: TypeAlias = Callable[[Any, int, int], Array]


class Source(ABC):
    """Rows that can be passed over any number of times. Sizes may be None until it is settled."""

    rows: Any
    width: Any
    stored: Any
    sparse: bool
    single: bool
    """Whether the values are floats of 32 bits or less."""
    place: Place
    """Where a job's arguments and results are."""
    device: str
    """The name of what ran the jobs."""
    settings: Settings
    names: np.ndarray | None = None
    in_memory: bool = False

    @abstractmethod
    def reduce(self, job: Job, *arguments: Any, row_bytes: int = 0) -> Any:
        """Merge job(block, *arguments) over the blocks, in order.

        `row_bytes` is the memory that the job needs for each row, beyond a copy or two of the row.
        """

    @abstractmethod
    def settled(self) -> Source:
        """The same rows, with known sizes and row numbers, kept where further passes are cheapest."""

    def gathered(self) -> tuple[Matrix, Array | None]:
        """X and the weights in one piece."""
        blocks = self.reduce(_whole)
        weights = None if blocks[0][1] is None else stack_rows([block[1] for block in blocks])
        return stack_rows([block[0] for block in blocks]), weights

    def labels(self) -> np.ndarray:
        return np.concatenate(self.reduce(_labels))


def _whole(block: Block) -> list[tuple[Matrix, Array | None]]:
    return [(block.X, block.weights)]


def _labels(block: Block) -> list[Any]:
    return [to_host(block.y)]
