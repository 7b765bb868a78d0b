"""safetensors, fvecs, h5ad and zarr, saved by the libraries that own them; plain text; and finding files."""

import bz2
import gzip
import io
import lzma
import os
import sys
import warnings
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from test_read_support import batches_of, load, small_pieces, word_counts, write  # noqa: F401

from dimred_gpu import DataError, ParameterError
from dimred_gpu.io import read

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

RNG = np.random.default_rng(0)
X = (RNG.integers(1, 99, (120, 9)) * (RNG.random((120, 9)) < 0.4) / 4).astype(np.float32)  # exact in bfloat16


def fvecs(matrix):
    return b"".join(np.int32(len(row)).tobytes() + np.float32(row).tobytes() for row in matrix)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_safetensors(tmp_path, dtype):
    pytest.importorskip("ml_dtypes")
    tensors = {"embeddings": X.astype(dtype), "other": X[:2], "id": np.arange(120)}
    content = pytest.importorskip("safetensors.numpy").save(tensors, metadata={"format": "pt"})
    table = load(path := write(tmp_path / "x.safetensors", content), keep="id")
    np.testing.assert_array_equal(table.X, X, strict=True)
    assert table.kept["id"].to_pylist() == list(range(120))
    np.testing.assert_array_equal(load(path, transpose=True).X, X.T)
    for damaged in (content[:-1], content[:30], content.replace(b"shape", b"shope")):
        with pytest.raises(DataError, match="truncated, damaged"):
            read(write(path, damaged))


@pytest.mark.usefixtures("small_pieces")
def test_fvecs(tmp_path):
    for name, content in {"x.fvecs": fvecs(X), "x.fvecs.gz": gzip.compress(fvecs(X))}.items():
        np.testing.assert_array_equal(load(write(tmp_path / name, content)).X, X, strict=True)
    with pytest.raises(DataError, match="row 101: the vector has 8 numbers"):
        load(write(tmp_path / "x.fvecs", fvecs([*X[:100], np.ones(8), np.ones(10)])))
    with pytest.raises(DataError, match="truncated"):
        read(write(tmp_path / "x.fvecs", fvecs(X)[:-4]))


def save_anndata(root, matrix):
    """As anndata's documentation of its format lays it out."""

    def put(group, name, values):
        values = np.asarray(values)
        text = np.dtypes.StringDType() if hasattr(group, "store") else object
        group[name] = values.astype(text) if values.dtype.kind == "U" else values

    if sparse.issparse(matrix):
        group = root.create_group("X")
        group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": list(matrix.shape)})
        for name in ("data", "indices", "indptr"):
            put(group, name, getattr(matrix, name))
    else:
        put(root, "X", matrix)
    obs, var = root.create_group("obs"), root.create_group("var")
    obs.attrs.update({"_index": "_index", "column-order": ["kind", "age"]})
    var.attrs.update({"_index": "gene", "column-order": []})
    put(obs, "_index", [f"cell{row}" for row in range(120)])
    put(var, "gene", list("abcdefghé"))
    kind, age = obs.create_group("kind"), obs.create_group("age")
    put(kind, "categories", ["B", "T"])
    put(kind, "codes", np.int8([-1, *np.arange(1, 120) % 2]))
    put(age, "values", np.arange(120))
    put(age, "mask", np.arange(120) == 1)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_anndata(tmp_path, suffix, layout):
    path = tmp_path / "cells"  # told by its contents
    if suffix == "zarr":
        save_anndata(pytest.importorskip("zarr").open_group(path), layout(X))
    else:
        with pytest.importorskip("h5py").File(path, "w") as root:
            save_anndata(root, layout(X))
    table = load(path, label="kind", keep=["obs_names", "age"])
    np.testing.assert_array_equal(table.X, X, strict=True)
    assert (table.columns, table.y[:3]) == (list("abcdefghé"), ["", "T", "B"])
    assert table.kept[:2].to_pydict() == {"obs_names": ["cell0", "cell1"], "age": [0, None]}
    table = load(path, transpose=True, columns=["cell7", "cell3"], keep="var_names")
    np.testing.assert_array_equal(table.X, X[[7, 3]].T)


def test_a_plain_zarr_array_and_a_changed_chunk(tmp_path):
    array = pytest.importorskip("zarr").create_array(tmp_path / "x.zarr", data=X, chunks=(50, 4))
    np.testing.assert_array_equal(load(tmp_path / "x.zarr").X, X)
    dataset = read(tmp_path / "x.zarr")
    array[60] = 1
    with pytest.raises(DataError, match="has changed"):
        list(dataset)
    write(tmp_path / "x.zarr/c/0/0", b"no chunk")
    with pytest.raises(DataError, match="damaged"):
        load(tmp_path / "x.zarr")


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ParameterError, match=r"dimred-gpu\[h5ad\]"):
        read(write(tmp_path / "x.h5ad", b"\x89HDF\r\n\x1a\n"))


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
def test_a_document_on_each_line(tmp_path, module):
    content = module.compress(b'one, "two\r\n\r\n') + module.compress("două\ttwo".encode())
    dataset = read(path := write(tmp_path / "texts", content), format="lines")
    assert word_counts(dataset) == [{"one": 1, "two": 1}, {}, {"două": 1, "two": 1}]
    with pytest.raises(DataError, match="truncated"):
        batches_of(read(write(path, content[:-3]), format="lines"))


def test_prose_that_is_read_as_a_table_names_its_format(tmp_path):
    for prose in ("Well, so it goes.\nIt does.\nYes, yes, yes.\n", "So it goes.\nIt does.\n"):
        with pytest.raises(DataError, match="format='lines'"):
            batches_of(read(write(tmp_path / "prose.txt", prose)))


def test_a_file_of_lines_for_each_class(tmp_path):
    paths = write(tmp_path / "good.txt", "fine day\nfine\n"), write(tmp_path / "bad.txt", "awful\n")
    (first, second) = batches_of(read(paths, format="lines", label="file"))
    assert [*first.y, *second.y] == ["good.txt", "good.txt", "bad.txt"]


def test_a_class_folder_is_never_guessed_to_be_chinese(tmp_path):
    (tmp_path / "fr").mkdir()
    write(tmp_path / "fr/1.txt", "un\nété".encode("cp1252"))
    with pytest.raises(DataError, match=r"1\.txt, line 2.*encoding='cp1252'"):
        batches_of(read(tmp_path))
    assert word_counts(read(tmp_path, encoding="cp1252")) == [{"un": 1, "été": 1}]


def test_standard_input_can_be_read_again(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a,b\n1.5,2\n3,5\n"))))
    assert load("-").X.tolist() == load("-").X.tolist() == [[1.5, 2], [3, 5]]
    with pytest.raises(ParameterError, match="standard input has no column 'c'"):
        read("-", label="c")


SAVERS = {
    "csv": lambda path, X: pd.DataFrame(X).add_prefix("x").to_csv(path, index=False),
    "jsonl": lambda path, X: pd.DataFrame(X).add_prefix("x").to_json(path, orient="records", lines=True),
    "parquet": lambda path, X: pd.DataFrame(X).add_prefix("x").to_parquet(path),
    "npy": np.save,
    "npz": lambda path, X: sparse.save_npz(path, sparse.csr_array(X)),
    "mtx": lambda path, X: import_module("scipy.io").mmwrite(path, X),
    "svm": lambda path, X: dump_svmlight_file(X, np.ones(len(X)), str(path)),
    "fvecs": lambda path, X: path.write_bytes(fvecs(X)),
}


@pytest.mark.parametrize("suffix", SAVERS)
def test_shards_come_in_natural_order_with_their_names(tmp_path, suffix):
    numbers = [0, 2, 10, 11]
    for number in numbers:
        SAVERS[suffix](tmp_path / f"part-{number}.{suffix}", X[:2] + 0.5 + number)
    for paths in (tmp_path, tmp_path / "part-*"):
        table = load(paths, keep="file")
        np.testing.assert_array_equal(table.X, np.vstack([X[:2] + 0.5 + number for number in numbers]))
        assert table.kept["file"].to_pylist() == [f"part-{number}.{suffix}" for number in numbers for _ in range(2)]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("batches_before", [0, 1])
@pytest.mark.parametrize("suffix", SAVERS)
def test_a_file_that_changes_stops_the_job(tmp_path, suffix, batches_before):
    SAVERS[suffix](path := tmp_path / f"x.{suffix}", X + 0.5)
    with warnings.catch_warnings(action="ignore"):
        batches = (batch for part in read(path).parts for batch in part.batches())
    for _ in range(batches_before):
        next(batches)
    if suffix == "mtx" and batches_before:  # all of it has been read by now
        assert sum(batch.X.shape[0] for batch in batches) < len(X)
        return
    SAVERS[suffix](path, X[::-1] + 0.5)
    os.utime(path, ns=(2, 2))
    with pytest.raises(DataError, match="has changed"):
        list(batches)
