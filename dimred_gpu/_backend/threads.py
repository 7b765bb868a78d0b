"""One pool of threads for all CPU work.

BLAS's own threads spin between calls and starve any other pool, so while ours runs BLAS is held to one
thread. The pool is as large as BLAS was allowed to be, which honours threadpoolctl, joblib, Dask
workers and OMP_NUM_THREADS alike.

Ctrl-C can arrive at any moment, so nothing here takes a lock, and giving the cores back can be repeated.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import joblib
import numpy as np
from threadpoolctl import LibController, ThreadpoolController

Result = TypeVar("Result")


class _Turn(NamedTuple):
    """One thread's claim on the cores, with the limits that BLAS had before it."""

    owner: int
    threads: int
    limits: list[tuple[LibController, int]]


_current: dict[str, _Turn] = {}  # at most one entry; `setdefault` claims it atomically
_jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
_workers: list[threading.Thread] = []


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _cores() -> int:
    return joblib.cpu_count()


def _blas_limits() -> list[tuple[LibController, int]]:
    return [(library, library.num_threads) for library in _blas().lib_controllers]


def thread_limit() -> int:
    """The number of threads that the user allows, whether or not they are free."""
    turn = _current.get("turn")
    return turn.threads if turn else min([_cores(), *(limit for _, limit in _blas_limits())])


def _give_back(turn: _Turn | None) -> None:
    if turn is None or _current.get("turn") is not turn:
        return
    for library, limit in turn.limits:
        if library.num_threads == 1:  # any other limit is not ours
            library.set_num_threads(limit)
    with _blas().limit():
        pass  # threadpoolctl ignores other threads until the one that set a limit has left such a block
    _current.clear()


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that we may use instead.

    It nests. A second thread that asks meanwhile gets one, since the cores are taken.
    """
    if turn := _current.get("turn"):
        yield turn.threads if turn.owner == threading.get_ident() else 1
        return
    limits = _blas_limits()
    threads = min([_cores(), *(limit for _, limit in limits)])
    turn = _Turn(threading.get_ident(), threads, [(library, limit) for library, limit in limits if limit > 1])
    try:
        if _current.setdefault("turn", turn) is not turn:
            yield 1
            return
        for library, _ in turn.limits:
            library.set_num_threads(1)
        yield threads
    finally:
        try:
            _give_back(turn)
        finally:
            _give_back(turn)  # in case the first was interrupted


def threads_for(side: int) -> AbstractContextManager[Any]:
    """For a whole fit whose matrices have this side. On small ones BLAS's threads gain nothing, then spin."""
    return own_threads() if 32 < side <= 1024 else nullcontext()


def _serve(jobs: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        jobs.get()()


def _blas_on_one_thread() -> AbstractContextManager[Any]:
    """For a worker that has a limit of its own, as under OpenMP.

    Use it only within a task. Between tasks the caller may be restoring the shared limit, and this would undo that.
    """
    return _blas().limit(limits=1) if _current and any(limit > 1 for _, limit in _blas_limits()) else nullcontext()


def _ask_for_help(job: Callable[[], None], helpers: int) -> None:
    """The workers are daemons of our own, since `concurrent.futures` stops once the main thread has returned."""
    with suppress(RuntimeError):  # no thread can be started, and the caller does more of the work itself
        while len(_workers) < helpers:
            worker = threading.Thread(target=_serve, args=[_jobs], name="dimred-worker", daemon=True)
            worker.start()
            _workers.append(worker)
    for _ in _workers[:helpers]:
        _jobs.put(job)


def _forget_parent_threads() -> None:
    global _jobs
    _jobs = SimpleQueue()
    _workers.clear()
    _give_back(_current.get("turn"))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)


def run_tasks(task: Callable[[int], Result], count: int) -> list[Result]:
    """[task(0), ..., task(count - 1)], each taken by whichever thread is free. An error skips those not yet begun."""
    waiting = iter(range(count))
    results: list[Any] = [None] * count
    errors: list[BaseException] = []
    finished: SimpleQueue[int] = SimpleQueue()

    def take_tasks(limited: Callable[[], AbstractContextManager[Any]] = _blas_on_one_thread) -> None:
        for index in waiting:
            try:
                if not errors:
                    with limited(), np.errstate(all="ignore"):  # callers look for NaN and overflow in the results
                        results[index] = task(index)
            except BaseException as error:
                errors.append(error)
            finished.put(index)

    with own_threads() if count > 1 else nullcontext(1) as threads:
        _ask_for_help(take_tasks, min(threads, count) - 1)
        take_tasks(nullcontext)
        for _ in range(count):
            finished.get()
    if errors:
        raise next((error for error in errors if not isinstance(error, Exception)), errors[0])  # Ctrl-C first
    return results


def share_out(work: Callable[[int, int], Result], count: int, most: float) -> list[Result]:
    """Call work(start, stop) on equal shares of range(count), in at most `most` threads.

    The shares are the same whether or not the threads are free, so that sums over them repeat exactly.
    """
    if min(most, count) < 2:
        with np.errstate(all="ignore"):
            return [work(0, count)]
    with own_threads():
        shares = int(min(thread_limit(), most, count))
        return run_tasks(lambda share: work(count * share // shares, count * (share + 1) // shares), shares)


def add_up(parts: list[Any]) -> Any:
    """Add the threads' arrays, or tuples of arrays, into the first."""
    if isinstance(parts[0], tuple):
        return tuple(add_up(list(arrays)) for arrays in zip(*parts, strict=True))
    for part in parts[1:]:
        parts[0] += part
    return parts[0]
