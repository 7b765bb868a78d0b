"""Memory maps and files many times the budget: time should follow the rows, and memory should not."""

from __future__ import annotations

import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from dimred_gpu import PCA

from . import data, memory_jobs
from .harness import Case, Row, Timer

_BUDGET = 20_000_000


def _mapped(times: int, solver: str, seed: int) -> Row:
    block = data.measurements(_BUDGET * 10 // (4 * 128), 128, seed=seed)
    repeats, n = times // 10, times // 10 * len(block)
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(Path(folder, "X.npy"), "w+", np.float32, (n, 128))
        X.reshape(repeats, *block.shape)[:] = block
        X.flush()
        out = np.lib.format.open_memmap(Path(folder, "out.npy"), "w+", np.float32, (n, 8))
        model = PCA(8, svd_solver=solver, max_memory=_BUDGET)
        truth = data.true_variances(block, 8) * (n - repeats) / (n - 1)
        name = f"fit and transform into out=, {solver}, a memmap {times} times max_memory=20MB"
        case = Case(name, lambda: model.fit(X).transform(X, out=out), {}, partial(data.variance_error, truth=truth))
        return Timer().measure("memory", case)


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Row]]]:
    for solver in ("auto", "lanczos"):
        for times in (10, 100):
            yield f"arrays/{solver} {times}", partial(_mapped, times, solver, options.seed)
    yield from memory_jobs.cases(options)
