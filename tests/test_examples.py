import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import create_autospec

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.metrics import mutual_info_score
from sklearn.utils import Bunch

matplotlib.use("Agg")
EXAMPLES = Path(__file__).parents[1] / "examples"
CARS = {
    "no PCA": (12, 14025991.431, "+0.00%"),
    "published": (2, 10636449.4596, "-24.17%"),
    "no leak, best": (6, 16325322.73, "+16.39%"),
    "no leak, one standard error": (3, 12380237.37, "-11.73%"),
    "standardised, best": (10, 13947388.29, "-0.56%"),
    "standardised, one standard error": (5, 11592213.44, "-17.35%"),
}


def run(name, *arguments):
    runpy.run_path(EXAMPLES / f"{name}.py")["main"]([str(argument) for argument in arguments])


def mock_fetch(monkeypatch, name, **behaviour):
    fetch = create_autospec(getattr(datasets, name), **behaviour)
    monkeypatch.setattr(datasets, name, fetch)
    return fetch


def has_colour(picture):
    return np.ptp(matplotlib.image.imread(picture)[..., :3], axis=2).max() > 0.5


@pytest.fixture(scope="module")
def quickstart_findings():
    X, y = datasets.load_digits(return_X_y=True)
    gains = np.array([max(mutual_info_score(y, pixel > level) for level in range(16)) for pixel in X.T])
    order = np.argsort(-gains)
    return [
        f"PCA: {PCA(0.9).fit(X).n_components_} components",
        f"Selection: {1 + np.argmax(gains[order].cumsum() >= 0.8 * gains.sum())} pixels",
        ", ".join(f"pixel_{column // 8}_{column % 8}" for column in order[:3]),
    ]


def test_quickstart_needs_only_the_base_install(quickstart_findings):
    code = f"""
import runpy, sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("cupy", "dask", "duckdb", "matplotlib", "pandas", "pyarrow", "torch"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
runpy.run_path({str(EXAMPLES / "quickstart.py")!r})
"""
    output = subprocess.check_output([sys.executable, "-W", "error", "-c", code], text=True)
    for finding in ["Running on cpu", *quickstart_findings]:
        assert finding in output


def test_quickstart_takes_the_gpu(gpu, quickstart_findings, capsys):
    runpy.run_path(EXAMPLES / "quickstart.py")
    output = capsys.readouterr().out
    for finding in ["Running on cuda", *quickstart_findings]:
        assert finding in output


def test_quickstart_with_cupy_but_no_driver(gpu, monkeypatch, capsys):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr("cupy.cuda.runtime.getDeviceCount", no_driver)
    runpy.run_path(EXAMPLES / "quickstart.py")
    assert "Running on cpu" in capsys.readouterr().out


def assert_known_cars(output):
    assert "195 complete cars; first variances 321922.8645, 173884.2151, 461.2364" in output
    rows = [line.rsplit(maxsplit=3) for line in output.splitlines()[3:]]
    assert {name: (int(k), pytest.approx(float(error), abs=0.006), change) for name, k, error, change in rows} == CARS


def test_cars(data_dir, tmp_path, capsys):
    run("cars", data_dir / "cars" / "cars2.csv", "--figure", tmp_path / "cars.png")
    assert_known_cars(capsys.readouterr().out)
    assert has_colour(tmp_path / "cars.png")


def test_cars_from_a_mock_of_openml(data_dir, monkeypatch, capsys):
    table = pd.read_csv(data_dir / "cars" / "cars2.csv", na_values="?").select_dtypes("number").iloc[:, ::-1]
    autos = Bunch(data=table.to_numpy(float), feature_names=list(table))
    fetch = mock_fetch(monkeypatch, "fetch_openml", return_value=autos)
    run("cars")
    assert_known_cars(capsys.readouterr().out)
    fetch.assert_called_once()


def test_newsgroups(data_dir, tmp_path, capsys):
    run("newsgroups", data_dir / "newsgroups", "--figures", tmp_path)
    head, impurity, variance = (re.sub(" +", " ", part) for part in capsys.readouterr().out.split("\n\n"))
    assert "11,269 training and 7,505 test posts, 61,188 words\nEntropy of the classes: 4.314105 bits" in head
    assert "god 4.168960, windows 4.172787, dod 4.195509, government 4.198526" in impurity
    assert "encryption 0.038390, bike 0.037166, athos 0.036804, hockey 0.036510" in variance
    expected = {
        "1600": ("1,600 2.6% 71.2%", "1,600 2.6% 72.4%"),
        "3200": ("3,200 5.2% 74.0%", "3,200 5.2% 76.2%"),
        "knee": ("2,099 3.4% 72.4%", "3,378 5.5% 76.4%"),
        "0.8": ("20,348 33.3% 78.8%", "16,920 27.7% 80.0%"),
        "cv": ("11,585 18.9% 78.1%", "11,585 18.9% 79.6%"),  # from StratifiedKFold and MultinomialNB at every rung
        "all": ("61,188 100.0% 78.1%", "61,188 100.0% 78.1%"),
    }
    for column, table in enumerate((impurity, variance)):
        assert table.splitlines()[2:] == [f" {k} {cells[column]}" for k, cells in expected.items()]
    assert has_colour(tmp_path / "newsgroups-scores.png")
    assert has_colour(tmp_path / "newsgroups-accuracy.png")


def test_newsgroups_from_a_mock_of_the_fetch(monkeypatch, capsys):
    def posts(subset):
        topics = np.arange(40 if subset == "train" else 10) % 2
        fillers = [" ".join(f"{subset}{row}n{word}" for word in range(100)) for row in range(len(topics))]
        return Bunch(
            data=[f"{('puck', 'orbit')[t]} {text}" for t, text in zip(topics, fillers, strict=True)], target=topics
        )

    mock_fetch(monkeypatch, "fetch_20newsgroups", side_effect=posts)
    run("newsgroups")
    output = capsys.readouterr().out
    assert "40 training and 10 test posts, 4,002 words" in output
    assert "impurity: orbit 0.000000, puck 0.000000" in output
    assert re.search(r"cv +2 +0.0% +100.0%", output)


@pytest.mark.parametrize(
    ("name", "path", "message"),
    [("cars", "absent.csv", "absent.csv"), ("cars", "other.csv", "lacks wheel-base"), ("newsgroups", "", "vocabulary")],
)
def test_a_wrong_path_is_explained(name, path, message, tmp_path, capsys):
    (tmp_path / "other.csv").write_text("length,price\n1,2\n")
    with pytest.raises(SystemExit, match="1"):
        run(name, tmp_path / path)
    assert message in capsys.readouterr().err


def test_recall_is_whole_when_nothing_is_cut(tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(1, np.arange(1, 7), (200, 6)))
    run("recall", tmp_path / "x.npy", 6)
    plain, *others = map(float, re.findall(r"\d\.\d+", capsys.readouterr().out))
    assert plain == 1 > max(others)  # only a rotation keeps every cosine
