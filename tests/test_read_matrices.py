import gzip
import io

import numpy as np
import pytest
import scipy.io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from test_read_support import batches_of, load, rows_of, small_pieces, write  # noqa: F401

from dimred_gpu._errors import DataError, Notice, ParameterError
from dimred_gpu.io import read

RNG = np.random.default_rng(0)
X = RNG.integers(1, 99, (120, 9)) * (RNG.random((120, 9)) < 0.4) / 4
X[40:70] = 0
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def saved(save, *args, **arrays):
    buffer = io.BytesIO()
    save(buffer, *args, **arrays)
    return buffer.getvalue()


def shuffled(matrix):
    entries = sparse.coo_array(matrix)
    order = np.random.default_rng(1).permutation(entries.nnz)
    return sparse.coo_array((entries.data[order], (entries.row[order], entries.col[order])), entries.shape)


FILES = {
    "c.npy": saved(np.save, X),
    "f.npy": saved(np.save, np.asfortranarray(X)),
    "big-endian.npy": saved(np.save, X.astype(">f8")),
    "f.npy.gz": gzip.compress(saved(np.save, np.asfortranarray(X))),
    "dense.npz": saved(np.savez_compressed, X),
    "csr.npz": saved(sparse.save_npz, sparse.csr_array(X)),
    "csc.npz": saved(sparse.save_npz, sparse.csc_matrix(X)),
    "coo.npz": saved(sparse.save_npz, shuffled(X)),
    "sparse.mtx": saved(scipy.io.mmwrite, shuffled(X)),
    "dense.mtx": saved(scipy.io.mmwrite, X),
}


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", FILES)
def test_matrices(tmp_path, name):
    path = write(tmp_path / name, FILES[name])
    assert len(batches_of(read(path))) > 3
    np.testing.assert_array_equal(load(path).X, X, strict=True)
    np.testing.assert_array_equal(load(path, transpose=True).X, X.T)
    np.testing.assert_array_equal(load([path], columns=[9, "2"]).X, X[:, [8, 1]])
    with pytest.raises(ParameterError, match="no column '10'"):
        read(path, columns=[10])


@pytest.mark.parametrize("name", FILES)
def test_truncated_matrices(tmp_path, name):
    with pytest.raises(DataError, match="truncated"):
        load(write(tmp_path / name, FILES[name][:-30]))


@pytest.mark.parametrize(("stored", "given"), [("?", "?"), ("u1", "u1"), ("f2", "f4"), ("f4", "f4")])
def test_npy_keeps_its_type(tmp_path, stored, given):
    path = write(tmp_path / "x.npy", saved(np.save, np.eye(2, dtype=stored)))
    np.testing.assert_array_equal(load(path).X, np.eye(2, dtype=given), strict=True)


@pytest.mark.parametrize("layout", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize(("symmetry", "sign"), [("symmetric", 1), ("skew-symmetric", -1)])
def test_symmetric_matrix_market(tmp_path, layout, symmetry, sign):
    square = X[:9] + sign * X[:9].T
    path = write(tmp_path / "x.mtx", saved(scipy.io.mmwrite, layout(square), symmetry=symmetry))
    np.testing.assert_array_equal(load(path).X, square)


def test_labels_of_matrices(tmp_path):
    path = write(tmp_path / "x.npz", saved(np.savez, X=np.eye(2), y=[3, 4], name=["u", "v"]))
    table = load(path, keep=["label", "name"])
    assert (table.y, rows_of(table.kept), read(path).roles) == (
        [3, 4],
        [(3, "u"), (4, "v")],
        {"label": "label"},
    )
    assert load(path, label="name").y == ["u", "v"]
    assert load(path, label=write(tmp_path / "y.txt", "1.5\r\n2\r\n\r\n")).y == [1.5, 2]
    with pytest.raises(DataError, match="1 values for the 2 rows"):
        read(path, label=write(tmp_path / "y.txt", "a\n"))
    with pytest.raises(ParameterError, match="one of 'y', 'name'"):
        read(path, label="kind")


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("first", [0, 1])
def test_svmlight(tmp_path, first):
    path, y = tmp_path / "train", np.arange(120) % 3 - 1
    dump_svmlight_file(X, y, str(path), zero_based=not first, comment="made up", query_id=np.ones(120, int))
    table = load(path, keep="label")
    np.testing.assert_array_equal(table.X, X)
    assert (table.columns, table.y) == ([str(first + i) for i in range(9)], y.tolist())
    assert table.kept["label"].to_pylist() == [str(label) for label in y]
    np.testing.assert_array_equal(load(path, columns=[99, first + 1]).X, np.c_[np.zeros(120), X[:, 1]])


def test_bags_of_words_align_by_word(tmp_path):
    write(tmp_path / "docword.a.txt", "2\n2\n2\n1 1 3\n2 2 4\n")
    write(tmp_path / "vocab.a.txt", "cat\ndog\n")
    write(tmp_path / "docword.b.txt.gz", gzip.compress(b"1\n2\n2\n1 1 5\n1 2 6\n"))
    write(tmp_path / "vocab.b.txt", "ant\ncat\n")
    table = load(tmp_path / "docword.*")
    assert (table.columns, table.X.tolist()) == (["cat", "dog", "ant"], [[3, 0, 0], [0, 4, 0], [6, 0, 5]])


def test_10x_folder(tmp_path):
    write(tmp_path / "matrix.mtx.gz", gzip.compress(f"{BANNER}%\n2 1 1\n2 1 7\n".encode()))
    write(tmp_path / "features.tsv", "E1\tTP53\tGene\nE2\tTP53\tGene\n")
    write(tmp_path / "barcodes.tsv", "ACGT-1\n")
    table = load(tmp_path, transpose=True, keep="barcode")
    assert (table.columns, table.X.tolist(), table.kept[0][0].as_py()) == (["TP53", "TP53.1"], [[0, 7]], "ACGT-1")
    with pytest.warns(Notice, match="pass transpose"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", saved(np.save, np.array([[{}]])), "never loaded"),
        ("x.npy", saved(np.save, np.ones(3)), "Save a matrix"),
        ("x.npy", saved(np.save, [[1, 2], [3, np.inf]]), "row 2, column 2: inf"),
        ("x.npz", saved(np.savez, X=np.eye(2), y=np.array([{}, {}])), "never loaded"),
        ("x.npz", saved(np.savez, a=np.eye(2), b=np.eye(2)), "one named 'X'"),
        (
            "x.npz",
            saved(np.savez, format="csr", shape=[1, 2], data=[1], indices=[5], indptr=[0, 1]),
            "damaged",
        ),
        ("x.mtx", BANNER + "2 99999999999 1\n1 1 1\n", "the limit is"),
        ("x.mtx", BANNER + "2 2 2\n1 1 1\n3 1 1\n", "row 4: '3 1 1'"),
        ("x.mtx", BANNER + "2 2 1\n1 1 1\n2 1 1\n", "more than the 1 entries"),
        ("x.mtx", BANNER + "2 2 1\n2 1 nan\n", "row 2, column 1: nan"),
        ("docword.x.txt", "2\n2\n2\n1 1 1\n", "1 of the 2 entries"),
        ("x.svm", "1 1:2\n\n0 1:2 3:", "row 3: '0 1:2 3:'"),
        ("x.svm", "1 1:2\n0 3:1 1:2 3:1\n", "row 2.*each index once"),
        ("x.svm", "1 1:2\n# note\n0 1:inf\n", "row 3, column 1: inf"),
        ("x.svm", "1 99999999999:2\n", "the limit is"),
    ],
    ids=range(15),
)
def test_bad_matrices(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        load(write(tmp_path / name, content))


def test_a_layout_that_must_be_held_whole_obeys_the_budget(tmp_path):
    with pytest.raises(DataError, match="raise max_memory"):
        read(write(tmp_path / "x.npz", FILES["csc.npz"]), max_memory=9000)


@pytest.mark.parametrize("name", FILES)
def test_damage_gives_only_our_errors(tmp_path, name):
    rng, refused = np.random.default_rng(2), 0
    for _ in range(25):
        content = bytearray(FILES[name])
        content[rng.integers(120) * rng.choice([1, -1])] = rng.integers(256)
        try:
            batches_of(read(write(tmp_path / name, bytes(content))))
        except DataError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("name", "content"), [("x.svm", "1 2:3\n0 4194304:1\n"), ("x.mtx", BANNER + "2 4194304 2\n1 2 3\n2 4194304 1\n")]
)
def test_one_huge_index_is_refused_early_and_the_remedies_work(tmp_path, name, content):
    with pytest.raises(ParameterError, match=r"4,194,304 columns.*max_memory='1074MB'.*columns"):
        read(path := write(tmp_path / name, content), max_memory="200MB")
    assert len(read(path, max_memory="1074MB").columns) == 2**22
    assert load(path, max_memory="200MB", columns=[2, 2**22]).X.tolist() == [[3, 0], [0, 1]]


def test_matrices_as_people_save_them(tmp_path):
    expected = [[1, 3], [0, 2]]
    files = {
        "tabs.txt": "1\t1:1\t2:3\n0\t2:2\n",
        "unsorted.svm": "1 2:3 1:1\n0 2:2\n",
        "one_percent.mtx": BANNER[1:] + "2 2 3\n1 1 1\n2 2 2\n1 2 3\n",
    }
    for name, content in files.items():
        assert load(write(tmp_path / name, content)).X.tolist() == expected
    write(tmp_path / "matrix.mtx", files["one_percent.mtx"])
    write(tmp_path / "features.tsv", "id\tsymbol\nE1\tGENA\nE2\tGENB\n")
    assert load(tmp_path, transpose=True).columns == ["GENA", "GENB"]
    write(tmp_path / "features.tsv", "E0\tGEN0\nE1\tGENA\nE2\tGENB\n")
    with pytest.raises(DataError, match="3 names for the 2 genes"):
        read(tmp_path, transpose=True)
