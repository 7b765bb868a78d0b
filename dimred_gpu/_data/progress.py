"""Summarising parts one batch after another, in a form that can be merged or stored at any point."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from .._summaries.block import merge
from .batches import Batch, Part
from .gaps import Tally
from .joining import joined

Step: TypeAlias = Callable[[Batch, "int | None"], tuple[Any, Tally]]
"""Summarises a batch, given the number of its first row if that is known."""


class Progress(NamedTuple):
    """What some consecutive parts came to."""

    summary: Any
    tally: Tally
    lengths: list[int]
    """The rows used from each finished part."""
    batches: int = 0
    """How many batches of the next part are in the summary too."""

    def merge(self, other: Progress) -> Progress:
        return Progress(merge(self.summary, other.summary), self.tally.merge(other.tally), self.lengths + other.lengths)


NOTHING = Progress(None, Tally(), [])


def advancing(
    batches: Iterator[Batch], step: Step, start: int | None, room: int, progress: Progress
) -> Iterator[Progress]:
    """Progress after each batch of the next part, and at its end. `room` is the bytes for `joined`."""
    for batch, count in joined(batches, room):
        summary, tally = step(batch, None if start is None else start + progress.tally.rows)
        del batch  # or it would stay in memory while the next is parsed
        progress = Progress(
            merge(progress.summary, summary),
            progress.tally.merge(tally),
            progress.lengths,
            progress.batches + count,
        )
        del summary
        yield progress
    yield Progress(*progress[:2], [*progress.lengths, progress.tally.rows - sum(progress.lengths)])


def summarise_part(part: Part, step: Step, start: int | None, room: int) -> Progress:
    for progress in advancing(part.batches(), step, start, room, NOTHING):  # noqa: B007
        pass
    return progress
