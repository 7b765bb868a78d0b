"""Columns of vectors."""

import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sklearn.decomposition
from test_read_support import batches_of, load, small_pieces, write  # noqa: F401

from dimred_gpu import PCA, DataError, FeatureSelector, Notice, ParameterError
from dimred_gpu._data import matrix
from dimred_gpu.io import read

X = np.random.default_rng(0).normal(size=(120, 5)).astype(np.float16)  # so that every type holds it exactly


def save(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=50)
    elif path.suffix == ".jsonl":
        write(path, "\n".join(map(json.dumps, table.to_pylist())))
    else:
        with (pa.ipc.new_file if "file" in path.name else pa.ipc.new_stream)(str(path), table.schema) as writer:
            writer.write_table(table, max_chunksize=None if "file" in path.name else 3)
        if path.suffix == ".gz":
            write(path, gzip.compress(path.read_bytes()))
    return path


def as_lists(rows):
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["t.parquet", "file.arrow", "stream.arrow", "file.arrow.gz", "t.jsonl"])
@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float16(), 5), pa.list_(pa.float32(), 5), pa.list_(pa.float32()), pa.large_list(pa.float64())]
)
def test_the_only_column_of_vectors_is_the_features(tmp_path, name, kind):
    table = pa.table({"likes": np.arange(120) * 3 % 7, "e": as_lists(X).cast(kind)})
    with pytest.warns(Notice, match="vectors are the features: 'likes'"):
        dataset = read(save(table, tmp_path / name))
    assert (dataset.columns.tolist(), dataset.roles) == ([f"e[{at}]" for at in range(5)], {"vector": "e"})
    dtype = np.float64 if kind.value_type == pa.float64() or "json" in name else np.float32
    batches = batches_of(dataset)
    assert len(batches) > 2
    np.testing.assert_array_equal(np.vstack([batch.X for batch in batches]), X.astype(dtype), strict=True)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["t.parquet", "file.arrow", "t.jsonl"])
def test_null_and_wrong_vectors(tmp_path, name):
    def with_row(row, vector):
        vectors = X.tolist()
        vectors[row] = vector
        return save(pa.table({"e": vectors}), tmp_path / name)

    for row in (0, 101):
        assert np.isnan(load(with_row(row, None)).X).all(axis=1).nonzero()[0].tolist() == [row]
        with pytest.raises(DataError, match=f"row {row + 1}, column 'e': the vector has 2 entries, not 5"):
            load(with_row(row, [0.5, 1.5]))
    assert np.isnan(load(with_row(7, [1, 2, None, 4, 5])).X).sum() == 1
    with pytest.raises(DataError, match="row 102, column 'e': the value is missing"):
        load(with_row(101, None), missing="error")
    with pytest.raises(DataError, match="row 102, column 'e': the vector holds an infinity"):
        load(with_row(101, [np.inf] * 5))


def test_null_vectors_of_a_fixed_size(tmp_path):
    frame = pl.DataFrame({"e": [[1.0, 2.0], None, [3.0, 4.0]]}, {"e": pl.Array(pl.Float32, 2)})
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_ipc(tmp_path / "t.arrow")
    for source in (frame, tmp_path / "t.parquet", tmp_path / "t.arrow"):
        np.testing.assert_array_equal(load(source).X, [[1, 2], [np.nan] * 2, [3, 4]])


def test_a_json_vector_that_is_no_list_of_numbers(tmp_path):
    with pytest.raises(DataError, match=r"row 3, column 'e': \[1, 'x'\] is not a list of numbers"):
        load(write(tmp_path / "t.jsonl", '{"e": [1, 2.5]}\n{"e": [2, 1]}\n{"e": [1, "x"]}\n'))


def test_vectors_of_other_types(tmp_path):
    exact = np.float32([[1.5, -2.0], [0.15625, 2.0**100]])
    halves = pa.array((exact.view(np.uint32) >> 16).astype(np.uint16).ravel()).view(pa.binary(2))
    entry = pa.field("item", pa.binary(2), metadata={"ARROW:extension:name": "lance.bfloat16"})
    for vectors, expected in (
        (pa.FixedSizeListArray.from_arrays(halves, type=pa.list_(entry, 2)), exact),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(exact), exact),
        (as_lists(np.int8([[1, -128], [127, 0]])), np.float32([[1, -128], [127, 0]])),
    ):
        path = save(pa.table({"e": vectors}), tmp_path / "file.arrow")
        np.testing.assert_array_equal(load(path).X, expected, strict=True)


def test_arrow_vectors_are_not_copied():
    vectors = as_lists(X.astype(np.float32))
    (batch,) = read(pa.table({"e": vectors})).batches()
    assert np.shares_memory(batch.X, vectors.values.to_numpy())


def test_several_columns_of_vectors():
    frame = pd.DataFrame({"e": list(X[:2, :2]), "a": [7.5, 8.5], "f": [[1, 2], [3, 4]], "tokens": [[1], [2, 3, 4]]})
    with pytest.raises(ParameterError, match=r"several columns of vectors: 'e', 'f'.*columns='e'"):
        read(frame)
    table = load(frame, columns=["f", "a", "e"])
    assert table.columns == ["f[0]", "f[1]", "a", "e[0]", "e[1]"]
    np.testing.assert_array_equal(table.X, np.column_stack([[1, 3], [2, 4], [7.5, 8.5], X[:2, :2]]))


FRAMES = {
    "pandas of arrays": lambda table: table.to_pandas(),
    "pandas of lists": lambda table: pd.DataFrame(table.to_pydict()),
    "pandas of Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "pyarrow": lambda table: pa.concat_tables([table[:50], table[50:]]),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("kind", [pa.list_(pa.float32(), 5), pa.list_(pa.float64())])
@pytest.mark.parametrize("in_blocks", [False, True])
def test_estimators_take_a_column_of_vectors(make, kind, in_blocks, monkeypatch):
    monkeypatch.setattr(matrix, "_CONVERT_AT_ONCE", 0 if in_blocks else 10**6)
    size = np.arange(120) % 7 / 4
    frame, whole = make(pa.table({"e": as_lists(X).cast(kind), "size": size})), np.column_stack([X, size])
    for given, values in ((frame, whole), (frame["e"], whole[:, :5])):
        expected = sklearn.decomposition.PCA(3, svd_solver="full").fit_transform(values)
        np.testing.assert_allclose(abs(PCA(3).fit(given).transform(given)), abs(expected), atol=1e-4)
    model, swapped = PCA(2).fit(frame), make(pa.table({"size": size, "e": as_lists(X).cast(kind)}))
    assert model.feature_names_in_.tolist() == [*(f"e[{at}]" for at in range(5)), "size"]
    np.testing.assert_allclose(model.transform(swapped), model.transform(frame), atol=1e-12)


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_estimators_name_a_wrong_vector(make):
    for vector, message in (([1.0], "'e', row 101: the vector has 1 entries, not 5"), (None, r"'e\[0\]', row 101")):
        vectors = X.tolist()
        vectors[101] = vector
        with pytest.raises(DataError, match=message):
            PCA().fit(make(pa.table({"e": vectors})))
    with pytest.raises(DataError, match="not real numbers: 'tags'"):
        PCA().fit(make(pa.table({"e": X.tolist(), "tags": [["a", "b"]] * 120})))


def test_a_model_of_a_file_takes_its_vectors_in_any_form(tmp_path):
    table = pa.table({"e": as_lists(X.astype(np.float32))})
    model = PCA(2).fit(dataset := read(save(table, tmp_path / "t.parquet")))
    for given in (table, table["e"].chunk(0), table.to_pandas(), X.astype(np.float32)):
        np.testing.assert_allclose(model.transform(given), np.asarray(model.transform(dataset)), atol=1e-5)


def test_selected_entries_come_back_as_a_frame():
    frame = pd.DataFrame({"e": list(X.astype(float))}, index=range(5, 125))
    selector = FeatureSelector(k=1, threshold=0).set_output(transform="pandas").fit(frame, X[:, 3] > 0)
    pd.testing.assert_frame_equal(selector.transform(frame), pd.DataFrame({"e[3]": X[:, 3].astype(float)}, frame.index))
