"""Where the command reads from and writes to, and what it will not replace."""

import io
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from test_cli_support import COMMAND, REVIEWS, WORDS, facts, measurements, refusal, saved

FEATURES = list("abcd")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(measurements().assign(name=[f"n{row}" for row in range(200)]), "table.csv")


def coordinates():
    return PCA(2, svd_solver="full").fit_transform(measurements()[FEATURES])


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("pca -o a.txt b.txt", "txt"),
        ("pca -o a.data b.data", "data"),
        ("pca --loadings a.csv b.csv", "csv"),
        ("pca --reduced a.csv b.csv", "csv"),
        ("pca table.csv --plot a.png", "png"),
        ("select --label class --scores a.csv b.csv", "csv"),
        ("select --label class --scores a.parquet b.parquet", "parquet"),
        ("apply model -o a.csv b.csv", "csv"),
        ("merge -o a.dimred b.dimred model", "dimred"),
    ],
)
def test_a_name_forgotten_before_a_pattern_costs_no_file(command, files):
    frame = measurements().assign(**{"class": ["x", "y"] * 100})
    facts("pca", "table.csv", "-o", "model")
    for name in (f"a.{files}", f"b.{files}"):
        if files == "dimred":
            facts("pca", "table.csv", "-o", name)
        else:
            frame.to_parquet(name) if files == "parquet" else saved(frame, name)
    before = contents()
    assert f"a.{files}" in refusal(2, *command.split())
    assert contents() == before


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "jsonl", "parquet"])
def test_a_job_replaces_its_own_outputs(suffix):
    Path("model").touch()  # as mktemp leaves it
    for _ in range(2):
        facts("select", REVIEWS, *WORDS, "-o", "model", "--scores", f"scores.{suffix}")
        facts("pca", "table.csv", "--target", "price", "--loadings", f"coefficients.{suffix}")
        facts("pca", "table.csv", "-o", "model", "--loadings", f"loadings.{suffix}", "--reduced", f"out.{suffix}")
        facts("apply", "model", "-o", f"z.{suffix}", "table.csv")


def test_loadings_and_coefficients_have_their_signs():
    X, y = measurements()[FEATURES], measurements().price
    facts("pca", "table.csv", "--label", "price", "-k", 2, "-o", "model")
    facts("show", "model", "--loadings", "loadings.csv")
    written, expected = pd.read_csv("loadings.csv", index_col="feature"), PCA(2, svd_solver="full").fit(X)
    assert (list(written.index), list(written)) == (FEATURES, ["component_1", "component_2"])
    np.testing.assert_allclose(written, expected.components_.T * expected.explained_variance_**0.5)
    facts("pca", "table.csv", "--target", "price", "-k", "all", "--loadings", "coefficients.csv")
    written, line = pd.read_csv("coefficients.csv"), LinearRegression().fit(X, y)
    np.testing.assert_allclose(written.coefficient, line.coef_)
    np.testing.assert_allclose(written.effect, line.coef_ * X.std())


@pytest.mark.parametrize("fit", [("pca", "-k", 2), ("pca", "--target", "price")])
def test_a_fit_writes_the_rows_that_apply_would(fit):
    rows = ("--keep", "name", "--dtype", "float32")
    result = facts(fit[0], "table.csv", *fit[1:], "-o", "model", "--reduced", "fit.parquet", *rows, "--checkpoint", "c")
    facts("apply", "model", "table.csv", "-o", "apply.parquet", *rows)
    written = pd.read_parquet("fit.parquet")
    pd.testing.assert_frame_equal(written, pd.read_parquet("apply.parquet"))
    assert (result["reduced"]["n_samples"], written.name[7], written.dtypes.iloc[-1]) == (200, "n7", np.float32)


def test_a_pipe_in_and_a_pipe_out():
    flags = ["-k", "2", "--label", "price", "--keep", "name", "--reduced", "-", "--output-format", "jsonl", "--json"]
    done = subprocess.run([*COMMAND, "pca", "-", *flags], input=Path("table.csv").read_bytes(), capture_output=True)
    written = pd.read_json(io.BytesIO(done.stdout), lines=True, precise_float=True)
    np.testing.assert_allclose(written[["pca0", "pca1"]], coordinates(), atol=1e-10)
    assert json.loads(done.stderr)["n_samples"] == 200


def test_a_reader_of_the_rows_may_leave_early():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "pca", "table.csv", "--reduced", "-", "-q"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_every_input_and_output_may_be_a_url(tmp_path):
    store, bucket = pytest.importorskip("fsspec").filesystem("memory"), f"memory://{tmp_path.name}"
    store.pipe(f"{bucket}/table.txt", Path("table.csv").read_bytes())
    flags = ("-o", f"{bucket}/model", "--loadings", f"{bucket}/loadings.csv", "--plot", f"{bucket}/scree.svg")
    for _ in range(2):
        facts("pca", "table.csv", "--label", "price", "-k", 2, *flags)
    facts("apply", f"{bucket}/model", "table.csv", "-o", f"{bucket}/out.npy")
    np.testing.assert_allclose(np.load(io.BytesIO(store.cat(f"{bucket}/out.npy"))), coordinates(), atol=1e-10)
    assert store.cat(f"{bucket}/loadings.csv").count(b"\n") == 5
    assert "does not hold a model" in refusal(2, "pca", "table.csv", "-o", f"{bucket}/table.txt")
    assert "no model file" in refusal(2, "show", f"{bucket}/absent")


@pytest.mark.parametrize(
    ("command", "plots"),
    [
        ("pca table.csv -k 2 --keep name", {"scree": "running total", "loadings": "component 2", "biplot": "200 rows"}),
        ("pca table.csv --target price", {"cv": "root mean squared", "coefficients": "change in price"}),
        ("apply model table.csv -o out.csv --keep name", {"predicted": "measured price", "biplot": "<!-- n"}),
    ],
)
def test_each_plot_is_drawn(command, plots):
    facts("pca", "table.csv", "--target", "price", "-k", 2, "-o", "model")
    facts(*command.split(), *(f"--plot={kind}={kind}.svg" for kind in plots))
    for kind, words in plots.items():
        assert words in Path(f"{kind}.svg").read_text()
    assert "shows rows" in refusal(2, "show", "model", "--plot", "biplot=b.png")
