"""Parsing the next parts in threads while this one is summarised. The parsers release the GIL."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from queue import Empty, Queue

from .batches import Batch, Part

_BATCHES_AHEAD = 2  # for each thread


class _Reader:
    def __init__(self, part: Part, skip: int) -> None:
        self._queue: Queue[Batch | BaseException | None] = Queue(_BATCHES_AHEAD)
        self._wanted = True
        self._thread = threading.Thread(target=self._fill, args=(part, skip), name="dimred-reader", daemon=True)
        self._thread.start()

    def _fill(self, part: Part, skip: int) -> None:
        try:
            for batch in part.batches(skip):
                self._queue.put(batch)
                if not self._wanted:
                    return
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)

    def __iter__(self) -> Iterator[Batch]:
        while (item := self._queue.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item

    def stop(self) -> None:
        self._wanted = False
        while self._thread.is_alive():
            with suppress(Empty):
                self._queue.get_nowait()
            self._thread.join(0.01)


def read_in_order(wanted: Sequence[tuple[Part, int]], threads: int) -> Generator[Iterator[Batch]]:
    """For each part, its batches after the first few. Each iterator is finished before the next is asked for."""
    if threads < 2:
        yield from (part.batches(skip) for part, skip in wanted)
        return
    readers: deque[_Reader] = deque()
    try:
        for position in range(len(wanted)):
            readers.extend(_Reader(*pair) for pair in wanted[position + len(readers) : position + threads])
            yield iter(readers[0])
            readers.popleft().stop()
    finally:
        for reader in readers:
            reader.stop()
