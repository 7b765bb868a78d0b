"""Parts as Dask tasks. Data stays where it was read; only summaries travel."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from dask.callbacks import Callback
from dask.delayed import Delayed, delayed

from .._settings import Settings
from .._summaries.block import merge
from .batches import Batch, HeldPart, Part, Parts
from .progress import Progress, summarise_part

if TYPE_CHECKING:
    from distributed import Client, Future

_FAN_IN = 4
_LEAST_RUNS = 32
_HELD_RUN_BYTES = 2**28  # a worker spills, or recomputes, a whole run at a time


@dataclass(frozen=True)
class Remote:
    """A part that exists only inside Dask."""

    delayed: Delayed
    size: int = 1

    def apply(self, function: Callable[..., Part], *arguments: Any) -> Remote:
        return Remote(_task(function, self, *arguments), self.size)

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        return self.delayed.compute().batches(skip)


@dataclass(frozen=True)
class _Run:
    """Consecutive parts for one task, so that the number of summaries does not grow with the input."""

    parts: Sequence[Part]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        return islice((batch for part in self.parts for batch in part.batches()), skip, None)


class Opaque:
    """Keeps Dask from looking inside an argument and rebuilding it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*(argument.value if isinstance(argument, Opaque) else argument for argument in arguments))


def _task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    def wrapped(argument: Any) -> Any:
        if isinstance(argument, Remote):
            return argument.delayed
        return argument if isinstance(argument, Delayed) else Opaque(argument)

    # Dask groups tasks by name, and only deals out the first ones as workers come free if they are a group.
    return delayed(_call)(function, *map(wrapped, arguments), dask_key_name=f"{function.__name__}-{uuid4().hex}")


def _threads(client: Client) -> int:
    return max(1, sum(client.nthreads().values()))


def in_runs(data: Parts, least: int = _LEAST_RUNS) -> Sequence[Part]:
    parts = data.parts
    if data.client is None or not parts or isinstance(parts[0], Remote):
        return parts
    # A power of two, so that losing a worker seldom changes the runs that a checkpoint counts.
    runs = max(least, 1 << (4 * _threads(data.client) - 1).bit_length())
    sizes = np.array([part.size + 1 for part in parts])
    numbers = (np.cumsum(sizes) - sizes / 2) * runs // sizes.sum()
    grouped = groupby(zip(numbers, parts, strict=True), key=lambda pair: pair[0])
    return [_Run([part for _, part in group]) for _, group in grouped]


def _merged(*results: Progress) -> Progress:
    return reduce(merge, results)


def merge_in_tree(calls: Sequence[tuple[Any, ...]], client: Client | None, settings: Settings) -> Progress:
    """The merged results of calls (function, part, step, start, room), which all have the same step."""
    first, step = calls[0][1:3]
    # Steps over held parts carry the solver's vectors, so each worker gets one copy, not one for each task.
    shared = delayed(Opaque(step), traverse=False, pure=False) if isinstance(first, Remote) else step
    level = [_task(function, part, shared, *rest) for function, part, _, *rest in calls]
    while len(level) > 1:
        level = [_task(_merged, *level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
    client = client or current_client()
    if client is None:
        with settings.progress(len(calls), " chunks") as advance:

            def count(key: Any, *_: Any) -> None:
                advance(str(key).startswith(summarise_part.__name__))

            with Callback(posttask=count):
                return level[0].compute()
    future = client.compute(level[0])
    if settings.verbose:
        from distributed.diagnostics.progressbar import TextProgressBar

        with redirect_stdout(sys.stderr):
            TextProgressBar([future], scheduler=client.scheduler.address, complete=True)
    return _result(future)


def _result(future: Future) -> Any:
    """Inside a task, give up the worker's thread while waiting: the work may have no other to run on."""
    from distributed import get_worker, worker_client

    try:
        get_worker()
    except ValueError:
        return future.result()
    with worker_client():
        return future.result()


def in_order(client: Client, calls: Sequence[tuple[Any, ...]]) -> Generator[Any]:
    """The results of (function, *arguments) in turn, with enough under way to keep the workers busy."""
    ahead = 2 * _threads(client)
    futures: deque[Future] = deque()
    for position, call in enumerate(calls):
        futures.append(client.compute(_task(*call), priority=-position))
        if len(futures) > ahead:
            yield _result(futures.popleft())
    while futures:
        yield _result(futures.popleft())


def current_client() -> Client | None:
    try:
        from distributed import get_client

        return get_client()
    except (ImportError, ValueError):
        return None


def persisted(data: Parts) -> Parts:
    """The parts computed and kept on the workers. Without a cluster they might not fit, so they stay lazy."""
    client = data.client or current_client()
    if client is None:
        return data
    parts = in_runs(data, max(_LEAST_RUNS, sum(part.size for part in data.parts) // _HELD_RUN_BYTES))
    kept = client.persist([_task(HeldPart.of, part) for part in parts])
    return replace(data, parts=[Remote(task, part.size) for task, part in zip(kept, parts, strict=True)])
