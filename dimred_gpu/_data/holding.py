"""Parsed batches kept for further passes: in memory, on disk, or on a cluster's workers."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from .._settings import Settings
from .batches import Batch, HeldPart, Part, Parts, Workspace, bytes_in
from .budget import room_to_hold
from .checkpoint import read_checked, write_checked
from .reading import read_in_order
from .texts import noting_wordless


class _Scratch:
    """A temporary folder that lasts as long as something refers to it."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="dimred-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


@dataclass(frozen=True)
class _Spooled:
    """A file for each batch, and an empty one to say that the part is complete."""

    owner: Workspace
    name: str
    size: int

    def path(self, suffix: int | str) -> Path:
        return self.owner.folder / f"{self.name}.{suffix}"

    def written(self) -> int:
        return next(number for number in count() if not self.path(number).exists())

    def extend(self, batches: Iterable[Batch]) -> None:
        for number, batch in enumerate(batches, self.written()):
            write_checked(self.path(number), batch, durable=False)
        self.path("done").touch()

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        return (read_checked(self.path(number)) for number in range(skip, self.written()))


def _read_parts(data: Parts, wanted: list[tuple[Part, int]], settings: Settings) -> Generator[Iterator[Batch]]:
    """The batches of each part after its first few, parsed here or by the cluster."""
    if data.client is None:
        readers = read_in_order(wanted, data.readers)
    else:
        from . import cluster

        results = cluster.in_order(data.client, [(HeldPart.of, part, skip) for part, skip in wanted])
        readers = (result.batches() for result in results)
    with settings.progress(sum(part.size for part, _ in wanted), "B") as advance, closing(readers):
        for (part, _), batches in zip(wanted, readers, strict=True):
            yield batches
            advance(part.size)


def _spool(data: Parts, stage: str, settings: Settings) -> Parts:
    """Write to the checkpoint whatever an earlier run has not."""
    assert data.checkpoint is not None
    copies = [_Spooled(data.checkpoint, f"{stage}-{index}", part.size) for index, part in enumerate(data.parts)]
    unfinished = [pair for pair in zip(data.parts, copies, strict=True) if not pair[1].path("done").exists()]
    readers = _read_parts(data, [(part, spooled.written()) for part, spooled in unfinished], settings)
    for batches, (_, spooled) in zip(readers, unfinished, strict=True):
        spooled.extend(batches)
    return replace(data, parts=copies, client=None)


def hold(data: Parts, stage: str, settings: Settings) -> Parts:
    """The same batches, parsed once. `stage` tells apart the copies that one job makes."""
    if data.runs_on_dask:
        from . import cluster

        return cluster.persisted(data)
    if data.checkpoint is not None:
        return _spool(data, stage, settings)
    room, scratch = room_to_hold(settings), None
    parts: list[Part] = []
    for part, batches in zip(data.parts, _read_parts(data, [(p, 0) for p in data.parts], settings), strict=True):
        kept = []
        while room > 0 and (batch := next(batches, None)) is not None:
            kept.append(batch)
            room -= bytes_in(batch)
        if room > 0:
            parts.append(HeldPart(kept, part.size))
            continue
        scratch = scratch or _Scratch()
        parts.append(spooled := _Spooled(scratch, str(len(parts)), part.size))
        spooled.extend(kept)
        spooled.extend(batches)
    return replace(data, parts=parts, readers=data.readers if scratch else 0)


def batches_of(data: Parts, verbose: bool) -> Iterator[Batch]:
    settings = Settings(verbose=verbose)
    if data.checkpoint is not None:
        data = _spool(data, "output", settings)
    with closing(_read_parts(data, [(part, 0) for part in data.parts], settings)) as parts:
        yield from noting_wordless(chain.from_iterable(parts))
