"""What a second worker gains, what checkpoints cost, and what travels between processes."""

from __future__ import annotations

import json
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import psutil
from distributed import Client, LocalCluster

from dimred_gpu import FeatureSelector
from dimred_gpu.io import read

from . import data
from .command import SELECT
from .harness import Row, Timer
from .processes import DIMRED, run


def _compare(
    name: str, paths: Callable[[], list[Path]], ours: list[str], peer: str, theirs: list[str], repeats: int
) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        ours = [option.format(folder) for option in ours]
        # In turns, so that a slow spell of the machine hits both.
        turns = [
            [run(*DIMRED, "select", *paths(), *SELECT, *options) for options in (ours, theirs)] for _ in range(repeats)
        ]
        first, second = map(min, zip(*turns, strict=True))
    found = [json.loads(finished.output) for finished in (first, second)]
    error = float(np.abs(np.subtract(found[0]["scores"], found[1]["scores"])).max())
    size = sum(path.stat().st_size for path in paths())
    name = f"dimred select {name}, {found[0]['n_samples']:,} documents in {size / 1e6:,.0f} MB"
    return Row("cluster", name, first.seconds, peer, second.seconds, error)


def _traffic(paths: Callable[[], list[Path]], count: int) -> Row:
    """Everything that crosses the loopback interface: between workers, and to and from the scheduler."""

    def sent() -> int:
        return sum(c.bytes_sent for name, c in psutil.net_io_counters(pernic=True).items() if name.startswith("lo"))

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        dataset = read(paths()[:count], label=1, text=2, header=False).on(client)
        volumes = []

        def fit() -> FeatureSelector:
            before = sent()
            model = FeatureSelector().fit(dataset)
            volumes.append(sent() - before)
            return model

        seconds, model = Timer().best(fit)
    note = f"{min(volumes) / 1e6:,.0f} MB sent; one table is {model.counts_.nbytes / 1e6:,.0f} MB."
    return Row("cluster", f"traffic of two workers, {model.n_samples_:,} documents", seconds, note=note)


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Row]]]:
    folder = tempfile.TemporaryDirectory()  # it lasts as long as the cases that refer to it

    @cache
    def paths() -> list[Path]:
        files = [Path(folder.name, f"posts{number}.tsv") for number in range(128)]
        data.write_texts(files[0], int(2e7 * options.scale), options.seed, words=100_000)
        for file in files[1:]:
            file.write_bytes(files[0].read_bytes())
        return files

    yield (
        "workers",
        partial(_compare, "--workers 2", paths, ["--workers", "2"], "--workers 1", ["--workers", "1"], 2),
    )
    yield (
        "checkpoint",
        partial(_compare, "--checkpoint", lambda: paths()[:48], ["--checkpoint", "{}"], "no checkpoint", [], 4),
    )
    for count in (32, 128):
        yield f"traffic {count}", partial(_traffic, paths, count)
