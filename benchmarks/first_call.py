"""Imports and the first call in a new process, with Numba's cache empty and then filled."""

from __future__ import annotations

import pickle
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from . import data
from .harness import Row
from .processes import run

_PROGRAM = """
import pickle, sys, time, scipy.sparse
X, y = pickle.load(open(sys.argv[1], "rb"))
start = time.perf_counter()
{}.fit(X, y)
print(time.perf_counter() - start, int("llvmlite" in sys.modules))
"""
_PCA = "from dimred_gpu import PCA; PCA(20)", "from sklearn.decomposition import PCA; PCA(20)"
_SELECT = (
    "from dimred_gpu import FeatureSelector; FeatureSelector(k=100)",
    "from sklearn.feature_selection import SelectKBest, chi2; SelectKBest(chi2, k=100)",
)


def _first(name: str, programs: tuple[str, str], make: Callable[[], Any]) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "data.pickle")).write_bytes(pickle.dumps(make()))
        cache = Path(folder, "cache")

        def once(program: str) -> list[float]:
            done = run(sys.executable, "-c", _PROGRAM.format(program), path, NUMBA_CACHE_DIR=str(cache))
            return list(map(float, done.output.split()))

        cold, compiles = once(programs[0])
        cached = sorted(cache.rglob("*.nbc"))
        # In turns, so that both sides meet the same changes in the machine's load.
        ours, theirs = map(min, zip(*([once(program)[0] for program in programs] for _ in range(5)), strict=True))
        if sorted(cache.rglob("*.nbc")) != cached:
            raise RuntimeError("a later process compiled again")
    note = "Compiles in each process." if compiles else "Compiles nothing."
    if cached:
        note = f"Compiles once, in {cold - ours:.1f} s."
    return Row("first_call", name, ours, "scikit-learn", theirs, note=note)


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Row]]]:
    jobs = [
        ("PCA, 2,000 x 64", _PCA, lambda: (data.measurements(2000, 64), None)),
        ("PCA, 20,000 x 384", _PCA, lambda: (data.measurements(20_000, 384), None)),
        ("PCA, 200,000 x 768", _PCA, lambda: (data.measurements(200_000, 768), None)),
        ("PCA, 1,000,000 x 128", _PCA, lambda: (data.measurements(1_000_000, 128), None)),
        ("PCA, sparse, 1,000 x 5,000", _PCA, lambda: data.corpus(1000, 5000, 5, 60)),
        ("PCA, sparse, 100,000 x 30,000", _PCA, lambda: data.corpus(100_000, 30_000, 50, 80)),
        ("selection, 5,000 x 20,000", _SELECT, lambda: data.corpus(5000, 20_000, 8)),
        ("selection, 240,000 x 61,188", _SELECT, lambda: data.corpus(240_000, 61_188, 20)),
    ]
    for job in jobs:
        yield job[0], partial(_first, *job)
