"""Timing whole processes."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import time
from typing import Any, NamedTuple

import psutil

import dimred_gpu

# An installed package has its bytecode; a checkout may not, and would be timed compiling it.
compileall.compile_dir(os.path.dirname(dimred_gpu.__file__), quiet=1)

DIMRED = [sys.executable, "-c", "import dimred_gpu._cli as cli; raise SystemExit(cli.main())"]


class Finished(NamedTuple):
    seconds: float
    peak_bytes: int
    """Resident memory of the process itself."""
    output: str


def run(*command: Any, **environment: str) -> Finished:
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        while True:
            try:
                peak = max(peak, _high_water_mark(process))
                output = process.communicate(timeout=0.1)[0]
                break
            except subprocess.TimeoutExpired:
                continue
    if process.returncode:
        raise RuntimeError(f"{command} ended with status {process.returncode}")
    return Finished(time.perf_counter() - start, peak, output)


def _high_water_mark(process: psutil.Popen) -> int:
    """Linux keeps the true peak; elsewhere, sampling may miss it."""
    try:
        with open(f"/proc/{process.pid}/status") as status:
            return 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    except (OSError, StopIteration):
        return process.memory_info().rss


def best(repeats: int, *command: Any, **environment: str) -> Finished:
    return min(run(*command, **environment) for _ in range(repeats))
