"""Other people's files, against their published shapes and values."""

import numpy as np
import pytest
import scipy.sparse
from test_cli_support import facts, refusal

import dimred_gpu

CARS = (
    "wheel-base,length,width,height,curb-weight,bore,stroke,compression-ratio,horsepower,peak-rpm,city-mpg,highway-mpg"
)


def shape(result):
    return result["n_samples"], result["n_features"]


@pytest.mark.parametrize(
    ("name", "flags", "expected", "variances"),
    [
        ("files/winequality-red.csv", (), (1599, 12), [1133.828219, 57.943037]),
        ("files/AirQualityUCI.csv", (), (9357, 13), [587687.18897, 157094.40013]),
        ("cars/cars2.csv", ("--columns", CARS, "--target", "price"), (195, 12), [321922.8645, 173884.2151, 461.2364]),
    ],
)
def test_variances(data_dir, name, flags, expected, variances):
    result = facts("pca", data_dir / name, *flags, "-k", len(variances))
    assert shape(result) == expected
    assert result["explained_variance"] == pytest.approx(variances, rel=2e-7)


def test_arrests(data_dir, tmp_path):
    result = facts("pca", data_dir / "tables/USArrests.csv", "--standardize", "-k", "all", "-o", tmp_path / "m")
    assert np.sqrt(result["explained_variance"]) == pytest.approx([1.5748783, 0.9948694, 0.5971291, 0.4164494])
    first = dimred_gpu.load(tmp_path / "m").components_[0]
    assert first == pytest.approx([0.5358995, 0.5831836, 0.2781909, 0.5434321])


def test_longley(data_dir):
    columns = "GNPDEFL,GNP,UNEMP,ARMED,POP,YEAR"
    result = facts("pca", data_dir / "tables/longley.csv", "--target", "TOTEMP", "--columns", columns, "-k", "all")
    certified = [15.0618722713733, -0.035819179292591, -2.02022980381683, -1.03322686717359, -0.0511041056535807]
    assert result["coefficients"] == pytest.approx([*certified, 1829.15146461355], rel=1e-8)
    assert result["intercept"] == pytest.approx(-3482258.63459582, rel=1e-8)


def test_gasoline(data_dir, tmp_path):
    path, model, out = data_dir / "tables/gasoline.csv", tmp_path / "m", tmp_path / "out.npz"
    result = facts("pca", path, "--target", "octane", "--cv", 60)
    assert shape(result) == (60, 401)
    assert np.sqrt(result["cv_errors"][:5]) == pytest.approx([1.4470, 1.4744, 1.2549, 0.2501, 0.2503], abs=5e-5)
    facts("pca", path, "--target", "octane", "-k", 4, "-o", model)
    facts("apply", model, path, "-o", out)
    with np.load(out) as arrays:
        assert np.corrcoef(arrays["X"][:, 0], arrays["label"])[0, 1] ** 2 == pytest.approx(0.9769, abs=5e-5)


def test_horse_colic(data_dir):
    path = data_dir / "files/horse-colic.csv"
    message = refusal(1, "pca", path)
    assert all(part in message for part in ("294 of 300", "--missing mean", "--exclude"))
    result = facts("pca", path, "--missing", "mean")
    assert shape(result) == (300, 28)
    assert "1,605" in " ".join(result["notices"])


@pytest.mark.parametrize(
    ("name", "expected", "n_values"),
    [
        ("heart_scale", (270, 13), 3378),
        ("ultra_qid_train.txt", (119, 136), 2120),
        ("docword.kos.txt.gz", (3430, 6906), 353_160),
        ("pbmc_10x/matrix.mtx", (240, 80), 4814),
    ],
)
def test_sparse_matrices(data_dir, tmp_path, name, expected, n_values):
    path, model, out = data_dir / "files" / name, tmp_path / "m", tmp_path / "out.npz"
    result = facts("pca", path, "-k", 2)
    assert shape(result) == expected
    keeps_all = dimred_gpu.FeatureSelector(k="all").fit(scipy.sparse.eye_array(2, expected[1]).tocsr(), [0, 1])
    dimred_gpu.save(keeps_all, model)
    facts("apply", model, path, "-o", out)
    X = scipy.sparse.load_npz(out)
    assert (X.shape, X.nnz) == (expected, n_values)


def test_cells_as_rows(data_dir):
    assert shape(facts("pca", data_dir / "files/pbmc_10x", "--transpose", "-k", 2)) == (80, 240)


def test_newsgroups(data_dir, tmp_path):
    folder = data_dir / "newsgroups"
    vocabulary = (folder / "vocabulary.txt").read_text().split()
    result = facts("select", folder / "train.npz", "-o", tmp_path / "m")
    assert (*shape(result), result["k"]) == (11_269, 61_188, 20_348)
    assert [vocabulary[int(name) - 1] for name in result["features"][:4]] == ["god", "windows", "dod", "government"]
    assert result["impurity"][:4] == pytest.approx([4.168960, 4.172787, 4.195509, 4.198526], abs=1e-6)
    assert facts("merge", tmp_path / "m", "-k", "knee", "-o", tmp_path / "knee")["k"] == 2099
    facts("apply", tmp_path / "knee", folder / "test.npz", "-o", tmp_path / "out.npz")
    assert scipy.sparse.load_npz(tmp_path / "out.npz").shape == (7505, 2099)
    result = facts("select", folder / "train.npz", "--criterion", "posterior_variance", "-k", "knee")
    assert (result["k"], result["scores"][0]) == (3378, pytest.approx(0.038390, abs=1e-6))


def test_reuters(data_dir, tmp_path):
    folder = data_dir / "reuters_r8"
    result = facts("select", folder / "train.tsv.gz", "--label", 1, "--text", 2, "-k", 5, "-o", tmp_path / "m")
    assert (shape(result), result["features"]) == ((5485, 19_956), ["vs", "cts", "net", "shr", "said"])
    assert facts("apply", tmp_path / "m", folder / "test.tsv.gz", "-o", tmp_path / "out.svm")["n_samples"] == 2189


@pytest.mark.parametrize(
    ("name", "label", "text", "n_rows"),
    [("sms/SMSSpamCollection", 1, 2, 5574), ("files/spam_latin1.csv", "v1", "v2", 5572)],
)
def test_messages(data_dir, name, label, text, n_rows):
    flags = ("--encoding", "cp1252") * ("latin1" in name)
    result = facts("select", data_dir / name, "--label", label, "--text", text, *flags)
    assert (result["n_samples"], result["classes"]) == (n_rows, ["ham", "spam"])
