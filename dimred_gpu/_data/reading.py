"""Parsing the next parts in threads while this one is summarised. The parsers release the GIL."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from queue import SimpleQueue

from .._backend.threads import thread_limit
from .batches import Batch, Part, bytes_in

_BYTES_AHEAD = 2**25  # for each thread; so results that are much smaller than their input let it finish its part


class _Reader:
    def __init__(self, part: Part, skip: int) -> None:
        self._queue: SimpleQueue[tuple[Batch, int] | BaseException | None] = SimpleQueue()
        self._ahead, self._wanted, self._changed = 0, True, threading.Condition()
        self._thread = threading.Thread(target=self._fill, args=(part, skip), name="dimred-reader", daemon=True)
        self._thread.start()

    def _fill(self, part: Part, skip: int) -> None:
        try:
            for batch in part.batches(skip):
                with self._changed:
                    self._ahead += (size := bytes_in(batch))
                    self._queue.put((batch, size))
                    self._changed.wait_for(lambda: self._ahead <= _BYTES_AHEAD or not self._wanted)
                if not self._wanted:
                    return
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)

    def __iter__(self) -> Iterator[Batch]:
        while (item := self._queue.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            with self._changed:
                self._ahead -= item[1]
                self._changed.notify()
            yield item[0]

    def stop(self) -> None:
        with self._changed:
            self._wanted = False
            self._changed.notify()
        self._thread.join()


def read_in_order(wanted: Sequence[tuple[Part, int]], most: int) -> Generator[Iterator[Batch]]:
    """For each part, its batches after the first few. Each iterator is finished before the next is asked for."""
    threads = min(most, limit) if (limit := thread_limit()) > 1 else 0
    if not threads:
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
