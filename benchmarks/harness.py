"""Timing one call of ours and of each peer on the same data."""

from __future__ import annotations

import gc
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Call = Callable[[], Any]


@dataclass
class Case:
    name: str
    ours: Call
    peers: dict[str, Call]
    error: Callable[[Any], float] | None = None
    """Of a result, against float64. It judges the peers too, unless they compute something else."""
    floor: Call | None = None
    """The least work that any method must do."""
    peers_are_comparable: bool = True
    allowed_error: float | None = None
    """If set, a peer that errs by more is not counted."""


@dataclass
class Row:
    suite: str
    name: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    error: float | None = None
    peer_error: float | None = None
    peak_bytes: float | None = None
    floor_seconds: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return self.peer_seconds and self.peer_seconds / self.seconds


def traced_peak(call: Call) -> int:
    """The most memory that the call allocates at once, its result included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@dataclass
class Timer:
    synchronise: Call = field(default=lambda: None)
    peak: Callable[[Call], int] = traced_peak

    def best(self, call: Call, to_beat: float = float("inf")) -> tuple[float, Any]:
        """The best of at least three runs. One will do if it takes three seconds, or is long and far behind."""
        once = min(3, max(0.3, 2 * to_beat))
        gc.collect()
        time.sleep(0.2)  # until the last contender's threads have stopped spinning
        times: list[float] = []
        while not times or (sum(times) < 0.3 and len(times) < 500) or (len(times) < 3 and min(times) < once):
            result = None
            self.synchronise()
            start = time.perf_counter()
            result = call()
            self.synchronise()
            times.append(time.perf_counter() - start)
        return min(times), result

    def measure(self, suite: str, case: Case) -> Row:
        seconds, result = self.best(case.ours)
        row = Row(suite, case.name, seconds, error=case.error and case.error(result))
        del result
        row.peak_bytes = self.peak(case.ours)
        row.floor_seconds = case.floor and self.best(case.floor)[0]
        for name, call in case.peers.items():
            try:
                with warnings.catch_warnings(action="ignore"):
                    seconds, result = self.best(call, row.peer_seconds or float("inf"))
            except Exception as error:
                row.note += f"{name} failed ({type(error).__name__}). "
                continue
            wrong = case.error(result) if case.error and case.peers_are_comparable else None
            if case.allowed_error and wrong and wrong > case.allowed_error:
                row.note += f"{name} took {seconds * 1e3:.3g} ms but erred by {wrong:.0e}. "
            elif seconds < (row.peer_seconds or float("inf")):
                row.peer, row.peer_seconds, row.peer_error = name, seconds, wrong
        return row
