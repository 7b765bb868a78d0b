"""Parsed batches kept for further passes: in memory, on disk, or on a cluster's workers."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import HOST
from .._backend.threads import thread_limit
from .._settings import Settings
from . import archive
from .checkpoint import read_checked
from .dataset import Batch, Dataset, Part
from .passes import is_spread
from .reading import read_in_order

_MOST_IN_MEMORY = 2**31


@dataclass(frozen=True)
class Held:
    content: Sequence[Batch]
    size: int = 1

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        return iter(self.content[skip:])

    def __sizeof__(self) -> int:  # Dask reads this to decide what to move and what to spill
        return sum(map(_bytes_in, self.content))


def held(part: Part, skip: int = 0) -> Held:
    return Held(list(part.batches(skip)), part.size)


def _bytes_in(batch: Batch) -> int:
    X = batch.X
    size = X.data.nbytes + X.indices.nbytes if hasattr(X, "indices") else getattr(X, "nbytes", 8 * np.prod(X.shape))
    return int(size + 64 * X.shape[0] + (0 if batch.words is None else 16 * len(batch.words)))


class _Scratch:
    """A temporary folder that lasts as long as something refers to it."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="dimred-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


@dataclass(frozen=True)
class _Spooled:
    """A file for each batch, and an empty one to say that the part is complete."""

    owner: Any
    name: str
    size: int

    def path(self, suffix: int | str) -> Path:
        return self.owner.folder / f"{self.name}.{suffix}"

    def written(self) -> int:
        return next(number for number in count() if not self.path(number).exists())

    def extend(self, batches: Iterable[Batch]) -> None:
        for number, batch in enumerate(batches, self.written()):
            archive.write(self.path(number), batch, durable=False)
        self.path("done").touch()

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        return (read_checked(self.path(number)) for number in range(skip, self.written()))


def _read_parts(dataset: Dataset, wanted: list[tuple[Part, int]], settings: Settings) -> Iterator[Iterator[Batch]]:
    """The batches of each part after its first few, parsed here or by the cluster."""
    if dataset.client is None:
        readers = read_in_order(wanted, min(dataset.readers, thread_limit()))
    else:
        from . import cluster

        results = cluster.in_order(dataset.client, [(held, part, skip) for part, skip in wanted])
        readers = (result.batches() for result in results)
    with settings.progress(sum(part.size for part, _ in wanted), "B") as advance, closing(readers):
        for (part, _), batches in zip(wanted, readers, strict=True):
            yield batches
            advance(part.size)


def _spool(dataset: Dataset, stage: str, settings: Settings) -> Dataset:
    """Write to the checkpoint whatever an earlier run has not."""
    copies = [_Spooled(dataset.checkpoint, f"{stage}-{index}", part.size) for index, part in enumerate(dataset.parts)]
    unfinished = [pair for pair in zip(dataset.parts, copies, strict=True) if not pair[1].path("done").exists()]
    readers = _read_parts(dataset, [(part, spooled.written()) for part, spooled in unfinished], settings)
    for batches, (_, spooled) in zip(readers, unfinished, strict=True):
        spooled.extend(batches)
    return replace(dataset, parts=copies, client=None)


def hold(dataset: Dataset, stage: str, settings: Settings) -> Dataset:
    """The same batches, parsed once. `stage` tells apart the copies that one job makes."""
    if is_spread(dataset):
        from . import cluster

        return cluster.persisted(dataset)
    if dataset.checkpoint is not None:
        return _spool(dataset, stage, settings)
    # Tidying and joining each copy what is held, and the solver needs room too.
    room, scratch = min(_MOST_IN_MEMORY, settings.memory(HOST) // 8), None
    parts: list[Part] = []
    for part, batches in zip(
        dataset.parts, _read_parts(dataset, [(p, 0) for p in dataset.parts], settings), strict=True
    ):
        kept = []
        while room > 0 and (batch := next(batches, None)) is not None:
            kept.append(batch)
            room -= _bytes_in(batch)
        if room > 0:
            parts.append(Held(kept, part.size))
            continue
        scratch = scratch or _Scratch()
        parts.append(spooled := _Spooled(scratch, str(len(parts)), part.size))
        spooled.extend(kept)
        spooled.extend(batches)
    return replace(dataset, parts=parts, readers=dataset.readers if scratch else 1)


def batches_of(dataset: Dataset, verbose: bool) -> Iterator[Batch]:
    settings = Settings(verbose=verbose)
    if dataset.checkpoint is not None:
        dataset = _spool(dataset, "output", settings)
    for batches in _read_parts(dataset, [(part, 0) for part in dataset.parts], settings):
        yield from batches
