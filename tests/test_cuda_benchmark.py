"""The GPU benchmark at tiny sizes, since the first time on a card must not be spent mending it."""

import importlib
import sys
from argparse import Namespace

import numpy as np
import pytest
import scipy.sparse.linalg
from oracles import centred, documents


@pytest.fixture
def benchmark_module(gpu, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # so that it is put back afterwards
    return importlib.import_module("benchmarks.gpu")


@pytest.mark.parametrize(
    "key",
    [
        "float32/fit_transform 2 GB, 256 columns, k=32",
        "host/128 columns",
        "sparse/100000 words, k=20, constant",
        "selection/61188 words, 20 classes",
    ],
)
def test_cases_give_right_answers(benchmark_module, key):
    case = dict(benchmark_module.builders(seed=0, scale=1e-4))[key]()
    assert case.error(case.ours()) < 1e-4
    for name, peer in case.peers.items():
        if "stand-in" in name or name == "bincount":
            assert case.error(peer()) < 1e-3


@pytest.mark.parametrize("has_time", [True, False])
def test_a_row_is_measured_while_there_is_time(benchmark_module, monkeypatch, has_time):
    monkeypatch.setattr(benchmark_module, "_SECONDS", 1000 if has_time else -1)
    row = dict(benchmark_module.cases(Namespace(seed=0, scale=1e-4, only="")))["host/128 columns"]()
    assert (row.ratio is not None, "out of time" in row.note) == (has_time, not has_time)


@pytest.mark.parametrize("shape", [(300, 80), (80, 300)])
def test_the_recipe_for_eigsh(benchmark_module, monkeypatch, shape):
    """On SciPy, whose interface CuPy copies: only a real card has cuSPARSE."""
    monkeypatch.setattr(benchmark_module.gpu_data, "cupy", np)
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse.linalg", scipy.sparse.linalg)
    X = documents(*shape, dtype=np.float32)[0]
    truth = np.linalg.svd(centred(X), compute_uv=False)[:5] ** 2
    np.testing.assert_allclose(benchmark_module.gpu_data.eigsh_variances(X, 5, 1e-4, truth[-1]), truth, rtol=1e-4)
