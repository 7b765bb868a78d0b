import numpy as np
import pytest
from scipy import sparse
from test_read_support import batches_of, load

from dimred_gpu.io import read

pytestmark = pytest.mark.filterwarnings("ignore::dimred_gpu._errors.Notice")


@pytest.mark.parametrize(
    ("name", "shape", "n_missing", "variances"),
    [
        ("files/winequality-red.csv", (1599, 12), 0, [1133.828219, 57.943037]),
        ("files/AirQualityUCI.csv", (9357, 13), 0, [587687.18897, 157094.40013]),
        ("files/horse-colic.csv", (300, 28), 1605, None),
        ("tables/USArrests.csv", (50, 4), 0, None),
        ("tables/gasoline.csv", (60, 402), 0, None),
        ("tables/longley.csv", (16, 7), 0, None),
    ],
)
def test_tables(data_dir, name, shape, n_missing, variances):
    X = load(data_dir / name).X
    assert (X.shape, np.isnan(X).sum()) == (shape, n_missing)
    if variances:
        np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(X.T))[:-3:-1], variances, rtol=1e-8)


def test_cars(data_dir):
    names = "wheel-base length width height curb-weight bore stroke compression-ratio horsepower peak-rpm"
    dataset = read(data_dir / "cars/cars2.csv", label="price", columns=[*names.split(), "city-mpg", "highway-mpg"])
    (batch,) = batches_of(dataset)
    X = batch.X[~np.isnan(batch.X).any(axis=1) & ~batch.unlabelled]
    assert len(X) == 195
    np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(X.T))[:-3:-1], [321922.8645, 173884.2151])


@pytest.mark.parametrize(
    ("name", "shape", "n_values"),
    [
        ("heart_scale", (270, 13), 3378),
        ("ultra_qid_train.txt", (119, 136), 2120),
        ("docword.kos.txt.gz", (3430, 6906), 353_160),
        ("pbmc_10x/matrix.mtx", (240, 80), 4814),
    ],
)
def test_sparse_matrices(data_dir, name, shape, n_values):
    X = sparse.vstack([batch.X for batch in batches_of(read(data_dir / "files" / name))])
    assert (X.shape, X.nnz) == (shape, n_values)


def test_newsgroups(data_dir):
    path = data_dir / "newsgroups/train.npz"
    batches = batches_of(read(path))
    assert (sparse.vstack([batch.X for batch in batches]) != sparse.load_npz(path)).nnz == 0
    with np.load(path) as arrays:
        np.testing.assert_array_equal(np.concatenate([batch.y for batch in batches]), arrays["labels"])


@pytest.mark.parametrize(
    ("name", "label", "text", "n_rows", "n_classes"),
    [
        ("reuters_r8/train.tsv.gz", 1, 2, 5485, 8),
        ("sms/SMSSpamCollection", 1, 2, 5574, 2),
        ("files/spam_latin1.csv", "v1", "v2", 5572, 2),
    ],
)
def test_texts(data_dir, name, label, text, n_rows, n_classes):
    dataset = read(data_dir / name, label=label, text=text, encoding="cp1252" if "latin" in name else None)
    y = np.concatenate([batch.y for batch in batches_of(dataset)])
    assert (len(y), len(set(y))) == (n_rows, n_classes)
