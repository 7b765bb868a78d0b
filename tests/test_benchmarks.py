"""The benchmark's cases build, and check their answers. Nothing here is timed."""

import importlib
from argparse import Namespace

import pytest


@pytest.mark.parametrize(
    ("suite", "keys"),
    [
        ("pca", ["small/fit 200 x 8 float64, k=2", "small/fit 1,000 x 5,000 float32 CSR, k=5"]),
        ("pca", ["transform/transform 2,000 x 64 float64, k=10", "float64/fit 8,000 x 600 float64, k=0.9"]),
        ("pca", ["one_row/predict one row of 2,000 x 100 float64, k=10"]),
        (
            "selection",
            [
                "small/200 1000 2 CSR fit",
                "small/200 1000 2 dense float32 fit_transform",
                "small/200 30 float64 impurity",
            ],
        ),
    ],
)
def test_cases_give_right_answers(suite, keys):
    cases = dict(importlib.import_module(f"benchmarks.{suite}").cases(Namespace(seed=0, scale=1e-4, newsgroups=None)))
    for case in (cases[key]() for key in keys):
        assert case.error(case.ours()) < 1e-4
        for name, peer in case.peers.items():
            if "stand-in" in name or name in ("bincount", "PCA", "covariance_eigh"):
                assert case.error(peer()) < 1e-3
