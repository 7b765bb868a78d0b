"""One pool of threads for all CPU work.

BLAS's own threads spin between calls and starve any other pool, so while ours runs BLAS is held to one
thread. The pool is as large as BLAS was allowed to be, which honours threadpoolctl, joblib, Dask
workers and OMP_NUM_THREADS alike.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_turn = threading.Lock()
_held = threading.local()


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _cores() -> int:
    return joblib.cpu_count()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="dimred")


def _forget_parent_threads() -> None:
    global _turn
    _turn = threading.Lock()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)


def thread_limit() -> int:
    return getattr(_held, "threads", 0) or min([_cores(), *(library.num_threads for library in _blas())])


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that we may use instead.

    It nests. A second thread that asks meanwhile gets one, since the cores are taken.
    """
    if getattr(_held, "threads", 0) or not _turn.acquire(blocking=False):
        yield getattr(_held, "threads", 0) or 1
        return
    limits = [(library, library.num_threads) for library in _blas()]
    try:
        _held.threads = thread_limit()
        for library, _ in limits:
            library.set_num_threads(1)
        yield _held.threads
    finally:
        for library, limit in limits:
            library.set_num_threads(limit)
        _held.threads = 0
        _turn.release()


def threads_for(side: int) -> AbstractContextManager[Any]:
    """For a whole fit whose matrices have this side. On small ones BLAS's threads gain nothing, then spin."""
    return own_threads() if 32 < side <= 1024 else nullcontext()


def share_out(work: Callable[[int, int], Result], count: int, most: float) -> list[Result]:
    """Call work(start, stop) on equal shares of range(count), in at most `most` threads."""

    def quietly(start: int, stop: int) -> Result:
        with np.errstate(all="ignore"):  # callers look for NaN and overflow in the results
            return work(start, stop)

    if min(most, count) < 2:
        return [quietly(0, count)]
    with own_threads() as threads:
        shares = int(min(threads, most, count))
        edges = [count * share // shares for share in range(shares + 1)]
        others = [_pool().submit(quietly, *edges[share : share + 2]) for share in range(1, shares)]
        try:
            first = quietly(*edges[:2])
        finally:
            wait(others)
        return [first, *(other.result() for other in others)]


def add_up(parts: list[Any]) -> Any:
    """Add the threads' arrays, or tuples of arrays, into the first."""
    if isinstance(parts[0], tuple):
        return tuple(add_up(list(arrays)) for arrays in zip(*parts, strict=True))
    for part in parts[1:]:
        parts[0] += part
    return parts[0]
