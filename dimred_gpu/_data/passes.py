"""One pass over an input's parts, merged in a fixed order, and resumed if there is a checkpoint."""

from __future__ import annotations

from contextlib import closing
from itertools import accumulate, repeat
from typing import Any

from .._settings import Settings
from .batches import Parts
from .budget import room_to_join
from .checkpoint import PassRecord
from .progress import NOTHING, Progress, Step, advancing, summarise_part
from .reading import read_in_order


def run_pass(data: Parts, step: Step, lengths: list[int] | None, settings: Settings) -> Progress:
    """With the `lengths` of an earlier pass, tasks on a cluster know the numbers of their rows."""
    parts, on_dask, room = data.parts, data.runs_on_dask, room_to_join(settings)
    if on_dask:
        from . import cluster

        parts = cluster.in_runs(data)
        starts = repeat(None) if lengths is None else [0, *accumulate(lengths)]
        calls = [(summarise_part, part, step, start, room) for part, start in zip(parts, starts, strict=False)]
        if data.checkpoint is None:
            return cluster.merge_in_tree(calls, data.client, settings)

    sizes = [part.size for part in parts]
    record = data.checkpoint and PassRecord(data.checkpoint, (step, sizes, on_dask))
    progress = record.read() if record else NOTHING
    done = len(progress.lengths)
    results: Any
    if on_dask:
        assert data.client is not None  # a Dask collection has no checkpoint
        results = cluster.in_order(data.client, calls[done:])
    else:
        wanted = [(part, 0 if position else progress.batches) for position, part in enumerate(parts[done:])]
        results = read_in_order(wanted, data.readers)
    with settings.progress(sum(sizes), "B") as advance, closing(results):
        advance(sum(sizes[:done]))
        for size, result in zip(sizes[done:], results, strict=True):
            stages = [progress.merge(result)] if on_dask else advancing(result, step, 0, room, progress)
            for progress in stages:
                if record:
                    record.offer(progress)
            advance(size)
    if record and done < len(parts):
        record.write(progress)
    return progress
