"""Clusters, checkpoints, and commands that are killed."""

import gc
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from test_cli_support import COMMAND, REVIEWS, WORDS, facts, measurements, refusal, saved

from dimred_gpu import ParameterError
from dimred_gpu._backend import places
from dimred_gpu._cli import clusters
from dimred_gpu._data import cluster as tasks
from dimred_gpu.io._tables.parts import TablePart

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")

SMALL_BATCHES = ("--memory", "6MB")
CHECKPOINT = (*SMALL_BATCHES, "--checkpoint", "progress")
# The real command, but saving after every batch and saying so, which lets a test strike in mid-job.
SLOWED = """
import os, sys, time
from dimred_gpu._cli import main
from dimred_gpu._data import checkpoint
from dimred_gpu.io._tables.parts import TablePart

def announced(*arguments, parse=TablePart._batch):
    os.write(1, b".")
    time.sleep(0.02)
    return parse(*arguments)

TablePart._batch = announced
checkpoint._LEAST_SECONDS = checkpoint._WORK_PER_WRITE = 0
sys.exit(main())
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    for number in range(3):
        topics = rng.integers(3, size=3000)
        texts = [" ".join(f"w{word}" for word in row) for row in rng.zipf(1.5, (3000, 60)) % 500 + topics[:, None]]
        saved(pd.DataFrame({"topic": topics, "text": texts}), folder / f"texts{number}.csv")
        saved(measurements(7000, number), folder / f"table{number}.csv")
    facts("pca", folder / "table*.csv", "-k", 2, "-o", folder / "model")
    return {
        "select": ("select", folder / "texts*.csv", *WORDS, "-k", 50, "-o", "out"),
        "pca": ("pca", folder / "table*.csv", "-k", 3, "-o", "out"),
        "lanczos": ("pca", folder / "texts*.csv", "--text", "text", "-k", 2, "--solver", "lanczos"),
        "apply": ("apply", folder / "model", folder / "table*.csv", "-o", "out.npy"),
    }


@pytest.fixture
def parsed(monkeypatch):
    """Grows by one for each batch that this process parses."""
    calls, parse = [], TablePart._batch
    monkeypatch.setattr(TablePart, "_batch", lambda *arguments: calls.append(1) or parse(*arguments))
    return calls


@contextmanager
def started(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def strike(arguments, after_batches, number=signal.SIGKILL, delay=0.0):
    with started(SLOWED, *arguments) as process:
        assert process.stdout.read(after_batches) == b"." * after_batches
        time.sleep(delay)
        process.send_signal(number)
        return process.wait(60), process.stderr.read().decode()


def assert_same(result, expected):
    variances = result.pop("explained_variance", [])
    assert variances == pytest.approx(expected.get("explained_variance", []), rel=1e-8)
    for key in ("n_samples", "n_features", "k", "features", "scores", "top_features"):
        assert result.get(key) == expected.get(key)


@pytest.mark.parametrize("name", ["select", "pca", "apply"])
def test_killed_jobs_resume(jobs, parsed, name):
    expected = facts(*jobs[name], *SMALL_BATCHES)
    (output,) = Path().iterdir()
    before, n_batches, rng = output.read_bytes(), len(parsed), random.Random(name)
    points = [rng.randint(2, 8) for _ in range(2)]
    for point in points:
        assert strike((*jobs[name], *CHECKPOINT), point, delay=rng.uniform(0, 0.03))[0] == -signal.SIGKILL
        assert output.read_bytes() == before
    output.unlink()
    parsed.clear()
    assert facts(*jobs[name], *CHECKPOINT) == expected
    assert 0 < len(parsed) <= n_batches - sum(point - 1 for point in points)
    assert name != "apply" or output.read_bytes() == before
    assert os.listdir("progress") == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_checkpoint_and_earlier_output(jobs, parsed, number):
    facts(*jobs["apply"], *SMALL_BATCHES)
    before, n_batches = Path("out.npy").read_bytes(), len(parsed)
    assert strike((*jobs["apply"], *CHECKPOINT), 5, number) == (128 + number, "dimred: interrupted\n")
    assert (sorted(os.listdir()), Path("out.npy").read_bytes()) == (["out.npy", "progress"], before)
    parsed.clear()
    facts(*jobs["apply"], *CHECKPOINT)
    assert len(parsed) <= n_batches - 4
    assert Path("out.npy").read_bytes() == before


def test_a_full_disk_leaves_the_checkpoint_and_earlier_output(jobs, parsed):
    expected = facts(*jobs["select"], *SMALL_BATCHES)
    before, n_batches = Path("out").read_bytes(), len(parsed)
    strike((*jobs["select"], *CHECKPOINT), 5)
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))" + SLOWED
    for flags in (CHECKPOINT, ()):
        with started(limited, *jobs["select"], *flags) as process:
            err = process.communicate()[1].decode()
        assert (process.returncode, err.count("\n")) == (1, 1)
        assert ("progress" if flags else "out was not written") in err
        assert (sorted(os.listdir()), Path("out").read_bytes()) == (["out", "progress"], before)
    parsed.clear()
    assert facts(*jobs["select"], *CHECKPOINT) == expected
    assert len(parsed) <= n_batches - 4


def test_rows_that_go_to_disk_leave_memory():
    X = np.random.default_rng(0).normal(size=(100_000, 30))
    np.save("X.npy", X)
    np.savetxt("y.txt", X[:, 0])
    command = ("pca", "X.npy", "--target", "y.txt")
    assert "rows into folds needs about 10 MB" in refusal(2, *command, "--shuffle", "--memory", "8MB")
    gc.disable()
    tracemalloc.start()
    try:
        facts(*command, "--memory", "20MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert peak < 20e6 < X.nbytes


def test_changes_are_noticed(monkeypatch, parsed):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    saved(measurements(), "table.csv")
    facts("pca", "table.csv", "-k", 2, "-o", "model")
    fit = ("pca", "table.csv", "-o", "out", "--checkpoint", "fit")
    apply = ("apply", "model", "table.csv", "-o", "out.npy", "--checkpoint", "apply")
    with monkeypatch.context() as patch:
        patch.setattr("dimred_gpu._cli.results.save", interrupt)
        patch.setattr("dimred_gpu.io._writers.arrays._write_header", interrupt)
        for command in (fit, apply):
            assert "interrupted" in refusal(130, *command)
    for flags in (["--standardize"], ["-k", 1], ["--columns", "a,b"], ["--missing", "mean"]):
        assert "another job" in refusal(2, *fit, *flags)
    facts("pca", "table.csv", "-k", 2, "--whiten", "-o", "model")
    assert "another job" in refusal(2, *apply)
    saved(measurements(seed=1), "table.csv")
    assert "another job" in refusal(2, *fit)


@pytest.mark.parametrize(("name", "flags"), [("select", ()), ("pca", ("--checkpoint", "progress"))])
def test_workers_give_the_one_process_result(jobs, parsed, monkeypatch, name, flags):
    monkeypatch.setattr("dimred_gpu._cli.running.shows_progress", lambda quiet: True)
    environment = dict(os.environ)
    result = facts(*jobs[name], "--workers", 2, *flags)
    assert (parsed, dict(os.environ)) == ([], environment)
    assert_same(result, facts(*jobs[name]))


def test_workers_start_with_a_long_temporary_folder(tmp_path):
    (folder := tmp_path / ("t" * 120)).mkdir()
    command = [*COMMAND, "pca", saved(measurements(), "table.csv"), "--workers", "1", "--json"]
    done = subprocess.run(command, env={**os.environ, "TMPDIR": str(folder)}, capture_output=True, check=True)
    assert json.loads(done.stdout)["n_samples"] == 200


SCHEDULER = """
import time
from distributed import LocalCluster
options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}, "silence_logs": 50}
with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options) as cluster:
    print(cluster.scheduler_address, flush=True)
    time.sleep(600)
"""


def test_a_running_cluster_gives_the_one_process_result(jobs, parsed, monkeypatch):
    with started(SCHEDULER) as process:
        cluster = ("--scheduler", process.stdout.readline().decode().strip())
        results = {name: facts(*job, *cluster) for name, job in jobs.items()}
        assert parsed == []
        reduced = np.load("out.npy")
        for name, job in jobs.items():
            assert_same(results[name], facts(*job))
        np.testing.assert_allclose(reduced, np.load("out.npy"), atol=1e-10)

        bad = saved(measurements().astype(str).replace({str(measurements().a[150]): "1..5"}), "bad.csv")
        assert "'1..5' is not a number" in refusal(1, "pca", bad, *cluster)

        def kill_cluster(*arguments, merge_in_tree=tasks.merge_in_tree):
            os.killpg(process.pid, signal.SIGKILL)
            return merge_in_tree(*arguments)

        monkeypatch.setattr(tasks, "merge_in_tree", kill_cluster)
        monkeypatch.setattr(clusters, "CONNECT_SECONDS", 1)
        assert "cluster was lost" in refusal(1, *jobs["pca"], *cluster)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_dead_scheduler_times_out(is_frozen):
    hasty = "from dimred_gpu._cli import clusters, main; clusters.CONNECT_SECONDS = 0.3; exit(main())"
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        if is_frozen:
            unanswered.listen()
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with started(hasty, "select", REVIEWS, *WORDS, "--scheduler", address) as process:
            err = process.communicate(timeout=20)[1]
    assert (process.returncode, err.count(b"\n")) == (1, 1)
    assert b"No Dask scheduler answers" in err


BUSY = """
import os, sys, time
from dimred_gpu._cli import main

def busy(self, dataset):
    def threads():
        import pyarrow, threadpoolctl
        return {pyarrow.cpu_count(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())}

    print(list(dataset.client.run(threads).values()), flush=True)
    dataset.client.submit(time.sleep, 600).result()

import dimred_gpu
dimred_gpu.PCA.fit = busy
sys.exit(main())
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_workers_listen_on_loopback_and_end_with_the_command(jobs, number):
    with started(BUSY, *jobs["pca"], "--workers", 2) as process:
        assert process.stdout.readline() == b"[{1}, {1}]\n"
        command = psutil.Process(process.pid)
        family = [command, *command.children(recursive=True)]
        listening = [c.laddr.ip for one in family for c in one.net_connections() if c.status == psutil.CONN_LISTEN]
        assert set(listening) == {"127.0.0.1"}
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # Ctrl-C goes to the whole group
        err = process.communicate(timeout=20)[1]  # it waits for every process that has the pipes open
        assert (process.returncode, err) == ((130, b"dimred: interrupted\n") if number == signal.SIGINT else (-9, b""))


@pytest.mark.parametrize(("visible", "expected"), [(None, ["0", "1"]), ("3, GPU-ab,5", ["3", "GPU-ab"])])
def test_each_worker_has_its_own_gpu(monkeypatch, visible, expected):
    monkeypatch.setattr(places, "cuda", lambda: SimpleNamespace(device_count=lambda: 3))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        with clusters.started(2, "cuda", None) as client:
            assert sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == expected
    assert [each["CUDA_VISIBLE_DEVICES"] for each in clusters.worker_environments(2, "cuda")] == expected
    with pytest.raises(ParameterError, match="3 can be used"):
        clusters.worker_environments(4, "cuda")
