"""One pass over a dataset's parts, merged in a fixed order, and resumed if there is a checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from .._backend.threads import thread_limit
from .._settings import Settings
from .._summaries.block import merge
from .dataset import Batch, Dataset, Part
from .reading import read_in_order
from .tally import Tally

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


def _through(batches: Iterator[Batch], step: Step, start: int | None, progress: Progress) -> Iterator[Progress]:
    """Progress after each batch of the next part, and at its end."""
    for batch in batches:
        summary, tally = step(batch, None if start is None else start + progress.tally.rows)
        del batch  # or it would stay in memory while the next is parsed
        progress = Progress(
            merge(progress.summary, summary),
            progress.tally.merge(tally),
            progress.lengths,
            progress.batches + 1,
        )
        del summary
        yield progress
    yield Progress(*progress[:2], [*progress.lengths, progress.tally.rows - sum(progress.lengths)])


def summarise_part(part: Part, step: Step, start: int | None) -> Progress:
    for progress in _through(part.batches(), step, start, NOTHING):  # noqa: B007
        pass
    return progress


def is_spread(dataset: Dataset) -> bool:
    """Whether Dask runs the parts."""
    return dataset.client is not None or any(hasattr(part, "delayed") for part in dataset.parts[:1])


def fold(dataset: Dataset, step: Step, lengths: list[int] | None, settings: Settings) -> tuple[Any, Tally, list[int]]:
    """The merged summaries and tallies, and the parts' lengths, which let a later pass number its rows."""
    parts, checkpoint = dataset.parts, dataset.checkpoint
    if spread := is_spread(dataset):
        from . import cluster

        parts = cluster.in_runs(dataset)
        starts: Any = [None] * len(parts) if lengths is None else [0, *accumulate(lengths)]
        if checkpoint is None:
            return cluster.merge_in_tree(parts, step, starts, dataset.client, settings)[:3]

    sizes = [part.size for part in parts]
    record = checkpoint and checkpoint.record_of((step, sizes, spread))
    progress = record.read() if record else NOTHING
    done = len(progress.lengths)
    if spread:
        calls = [(summarise_part, part, step, start) for part, start in zip(parts, starts, strict=False)]
        results = cluster.in_order(dataset.client, calls[done:])
    else:
        wanted = [(part, 0 if position else progress.batches) for position, part in enumerate(parts[done:])]
        results = read_in_order(wanted, min(dataset.readers, thread_limit()))
    with settings.progress(sum(sizes), "B") as advance, closing(results):
        advance(sum(sizes[:done]))
        for size, result in zip(sizes[done:], results, strict=True):
            for progress in [progress.merge(result)] if spread else _through(result, step, 0, progress):  # noqa: B020
                if record:
                    record.offer(progress)
            advance(size)
    if record and done < len(parts):
        record.write(progress)
    return progress[:3]
