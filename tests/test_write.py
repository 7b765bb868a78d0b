"""`io.write`, read back by other libraries."""

import datetime
import decimal
import gzip
import json
import os
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.decomposition import PCA as TheirPCA
from test_read_support import small_pieces  # noqa: F401

from dimred_gpu import PCA, DataError, Notice, ParameterError
from dimred_gpu.io import read, write

X = (np.random.default_rng(0).normal(size=(48, 6)) * [6, 5, 4, 3, 2, 1]).astype(np.float32)
SCORES = TheirPCA(2, svd_solver="full").fit_transform(X.astype(float))


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shards(folder="in"):
    os.mkdir(folder)
    for number in range(12):
        rows = slice(4 * number, 4 * number + 4)
        pq.write_table(pa.table({"id": range(48)[rows], "v": X[rows].tolist()}), f"{folder}/part-{number}.parquet")
    return read(folder, keep="id")


def reduced(dataset):
    return PCA(2).fit(dataset).transform(dataset)


def records(path):
    with open(path, encoding="utf-8") as file:
        return [json.loads(line, parse_constant=pytest.fail) for line in file]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_vectors_go_out_as_one_column_in_natural_order(dtype):
    written = write(reduced(shards()), "out.parquet", dtype=dtype)
    table = pq.read_table("out.parquet")
    assert (written.rows, written.carried, table.column_names) == (48, ["id"], ["id", "v"])
    assert (table["v"].type.list_size, table["v"].type.value_type) == (2, pa.from_numpy_dtype(dtype))
    assert table["id"].to_pylist() == list(range(48))
    np.testing.assert_allclose(np.stack(table["v"].to_numpy()), SCORES, rtol=1e-3 if dtype == "float16" else 1e-6)


def test_a_null_vector_stays_null():
    pq.write_table(pa.table({"v": [[1.0, 2.5], None, [3.0, 4.0]]}), "in.parquet")
    for name in ("out.parquet", "out.jsonl"):
        with pytest.warns(Notice, match="1 of 3 rows"):
            write(read("in.parquet"), name)
    expected = [{"v": [1, 2.5]}, {"v": None}, {"v": [3, 4]}]
    assert pq.read_table("out.parquet").to_pylist() == records("out.jsonl") == expected


def test_a_folder_gets_a_file_for_each_shard():
    dataset = reduced(shards())
    for _ in range(2):  # a job can be run again
        assert len(write(dataset, "out/").files) == 12
    assert sorted(os.listdir("out")) == sorted(os.listdir("in"))
    assert pq.read_table("out/part-10.parquet")["id"].to_pylist() == [40, 41, 42, 43]
    write(dataset, "lines/", format="jsonl")
    np.testing.assert_allclose([row["v"] for row in records("lines/part-2.jsonl")], SCORES[8:12], rtol=1e-6)
    with pytest.raises(ParameterError, match=r"already holds .*part-0\.jsonl"):
        write(dataset, "lines")
    for path in ("in", "in/part-3.parquet"):
        with pytest.raises(ParameterError, match="the input"):
            write(dataset, path)


def test_a_folder_appears_whole_or_not_at_all():
    shards()
    pq.write_table(pa.table({"id": [48], "v": [[1e6] * 6]}), "in/part-12.parquet")
    with pytest.raises(DataError, match="too large for float16"):
        write(read("in", keep="id"), "out/deeper/", dtype="float16")
    assert os.listdir() == ["in"]


def test_partitions_keep_their_folders():
    pd.DataFrame({"a": [1.5, 2.5, 4.5], "site": ["x", "y", "y"]}).to_parquet("in", partition_cols=["site"])
    write(read("in", columns="a"), "out/")
    assert pd.read_parquet("out").to_dict("list") == {"a": [1.5, 2.5, 4.5], "site": ["x", "y", "y"]}


KEPT = {  # a value, and its text
    "duration": (pa.array([datetime.timedelta(seconds=-90.5)]), "-PT90.5S"),
    "nanoseconds": (pa.array([7], pa.duration("ns")), "PT0.000000007S"),
    "day": (pa.array([datetime.date(2024, 2, 29)]), "2024-02-29"),
    "moment": (pa.array([0], pa.timestamp("ms", "+02:00")), "1970-01-01 02:00:00.000+0200"),
    "time": (pa.array([datetime.time(8, 30)]), "08:30:00.000000"),
    "money": (pa.array([decimal.Decimal("12345678901234567890.10")]), "12345678901234567890.10"),
    "category": (pa.array(['a,"b"\nc']).dictionary_encode(), 'a,"b"\nc'),
    "uuid": (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
}


@pytest.mark.parametrize("format", ["parquet", "csv", "tsv", "jsonl", "npz"])
def test_kept_columns_of_every_type(format):
    table = pa.table(
        {name: pa.concat_arrays([value, value.take(pa.nulls(1, pa.int8()))]) for name, (value, _) in KEPT.items()}
    )
    pq.write_table(table.append_column("x", [[1.5, 2.5]]), "in.parquet")
    write(read("in.parquet", keep=list(KEPT)), path := f"out.{format}")
    if format == "parquet":
        assert pq.read_table(path).drop(["x"]).to_pylist() == table.to_pylist()
    elif format == "jsonl":
        assert records(path) == [
            {name: text for name, (_, text) in KEPT.items()} | {"x": 1.5},
            dict.fromkeys(KEPT) | {"x": 2.5},
        ]
    elif format == "npz":
        with np.load(path) as arrays:
            assert all(arrays[name].tolist() == [text, ""] for name, (_, text) in KEPT.items())
    else:
        frame = pd.read_csv(path, sep="," if format == "csv" else "\t", dtype=str, keep_default_na=False)
        assert all(frame[name].str.lstrip("'").tolist() == [text, ""] for name, (_, text) in KEPT.items())


def test_lists_and_records_are_kept_where_there_is_a_place():
    rows = [{"tags": ["é", "b"], "meta": {"page": 3}, "x": 1.5}, {"tags": None, "meta": {"page": None}, "x": 2.5}]
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    write(dataset := read("in.parquet", keep=["tags", "meta"], columns="x"), "out.jsonl")
    assert records("out.jsonl") == rows
    with pytest.raises(ParameterError, match=r"'tags' holds lists.*\.parquet"):
        write(dataset, "out.csv")


@pytest.mark.parametrize("seed", range(3))
def test_text_gives_every_number_back(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(30, 5)) * 10.0 ** rng.integers(-300, 300, (30, 5))
    np.savez("in.npz", X=values, y=np.arange(30) / 7)
    for name in ("out.csv.gz", "out.jsonl", "out.svm"):
        write(read("in.npz"), name)
    with gzip.open("out.csv.gz") as file:
        np.testing.assert_array_equal(np.loadtxt(file, delimiter=",", skiprows=1)[:, 1:], values)
    assert [list(row.values())[1:] for row in records("out.jsonl")] == values.tolist()
    matrix, labels = load_svmlight_file("out.svm")
    assert (matrix.toarray().tolist(), labels.tolist()) == (values.tolist(), (np.arange(30) / 7).tolist())


@pytest.mark.usefixtures("small_pieces")
def test_a_late_fraction_among_whole_labels():
    labels = [*range(400), 0.5]
    with open("in.csv", "w") as file:
        print("y,x", *(f"{label},1.5" for label in labels), sep="\n", file=file)
    dataset = read("in.csv", label="y")
    write(dataset, "out.npz")
    with np.load("out.npz") as arrays:
        assert arrays["label"].tolist() == labels
    with pytest.raises(DataError, match="label_type='number'"):
        write(dataset, "out.parquet", max_memory="50kB")
    write(dataset, "out.parquet", max_memory="50kB", label_type="number")
    assert pq.read_table("out.parquet")["y"].to_pylist() == labels


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_the_names_in_an_npz_are_read_back_and_checked(to_matrix):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = PCA(2).fit(frame)

    def saved(frame):
        frame.to_parquet("in.parquet")
        dataset = read("in.parquet")
        write(
            dataset.map(lambda batch: batch._replace(X=to_matrix(batch.X)), sparse=to_matrix is not np.asarray), "x.npz"
        )
        return read("x.npz")

    np.testing.assert_allclose(np.asarray(model.transform(saved(frame[list("fedcba")]))), SCORES, atol=1e-4)
    with pytest.raises(DataError, match=r"lacks columns.*'a'"):
        model.transform(saved(frame.rename(columns={"a": "z"})))


def test_several_targets_and_standard_output(capfd):
    with open("in.csv", "w") as file:
        file.write("u,x,v\n1.5,2.5,3.5\n4.5,5.5,6.5\n")
    write(dataset := read("in.csv", label=["u", "v"]), "-")
    assert capfd.readouterr().out == "u,v,x\n1.5,3.5,2.5\n4.5,6.5,5.5\n"
    assert write(dataset, "out.npz").carried == ["u", "v"]
    with pytest.raises(ParameterError, match="label=False"):
        write(dataset, "out.svm")


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [("out.npy.gz", {}, "Name it out.npy"), ("out", {}, "must end in"), ("out.csv", {"dtype": "int8"}, "dtype must be"),
     ("out/", {"format": "mtx"}, "can be written")],
)  # fmt: skip
def test_refusals(path, options, message):
    np.save("in.npy", X)
    with pytest.raises(ParameterError, match=message):
        write(read("in.npy"), path, **options)
    assert os.listdir() == ["in.npy"]


def test_a_row_that_lacks_one_target_keeps_its_others(tmp_path):
    (tmp_path / "in.csv").write_text("x,u,v\n1.5,2,\n2.5,,7\n3.5,4,9\n")
    write(read(tmp_path / "in.csv", label=["u", "v"]), tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet", columns=["u", "v"]).to_pydict() == {
        "u": [2, None, 4],
        "v": [None, 7, 9],
    }
