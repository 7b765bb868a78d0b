"""What each column of a table is for, in every format."""

import datetime
import decimal
import json
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_read_support import batches_of, load, rows_of, small_pieces, write  # noqa: F401

from dimred_gpu._errors import DataError, Notice, ParameterError
from dimred_gpu.io import _limits, read

SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, double_precision=15),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=40),
    "arrow": lambda frame, path: frame.to_feather(path, chunksize=40),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
IN_MEMORY = {"pandas": lambda frame: frame, "polars": pl.from_pandas, "pyarrow": pa.table}


@pytest.fixture(params=[*SAVERS, *IN_MEMORY])
def saved(request, tmp_path):
    """From a dict of columns to something that `read` takes."""
    if request.param == "xlsx":
        pytest.importorskip("python_calamine")

    def save(columns):
        if request.param in IN_MEMORY:
            return IN_MEMORY[request.param](pd.DataFrame(columns))
        SAVERS[request.param](pd.DataFrame(columns), path := tmp_path / f"t.{request.param}")
        return path

    return save


def test_identifiers_are_left_out_and_named(saved):
    unique, repeating = [40, 7, 19, 88, 3, 52], [4, 4, 7, 7, 9, 9]
    left_out = {"n": range(1, 7), "PassengerId": unique, "sample no.": unique, "PID": unique, "userid": unique}
    features = {"YEAR": range(1990, 1996), "subject_id": repeating, "acid": unique, "Reynolds number": unique}
    features |= {"index": [1.31, 1.52, 1.44, 1.6, 1.33, 1.5]}
    source = saved(left_out | features)
    with pytest.warns(
        Notice, match="identifiers: 'n', 'PassengerId', 'sample no.', 'PID', 'userid'. columns overrules"
    ):
        assert load(source).columns == list(features)
    assert load(source, columns=["n", "userid"]).X[:2].tolist() == [[1, 40], [2, 7]]


def test_a_counter_that_goes_on_in_the_next_file(tmp_path):
    write(tmp_path / "1.csv", "n,a\n0,5\n1,3\n2,9\n")
    write(tmp_path / "2.csv", "n,a\n3,4\n4,4\n5,1\n")
    with pytest.warns(Notice, match="identifiers: 'n'"):
        assert load(tmp_path).columns == ["a"]
    with pytest.raises(DataError, match=r"no column of numbers.*identifiers: 'n'"):
        read(tmp_path, label="a")


def test_the_index_of_pandas(tmp_path):
    frame = pd.DataFrame({"a": [1.5, 2.5, 0.5]}, index=pd.Index([7.5, 7.5, 9.0], name="depth"))
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        with pytest.warns(Notice, match="identifiers: 'depth'"):
            assert load(source).columns == ["a"]
        assert rows_of(load(source, keep="depth").kept) == [(7.5,), (7.5,), (9.0,)]


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"columns": "nm*"}, "nm1 nm2"),
        ({"columns": ["NM2:900", "a:b"]}, "nm2 x[1] 900 a:b"),
        ({"columns": "899:905"}, "900 902.5"),
        ({"columns": "*[1]"}, "x[1]"),
        ({"columns": ":nm2", "label": "nm1"}, "a:b nm2"),
        ({"columns": "900:", "exclude": "90?"}, "902.5 910"),
        ({"exclude": ["A:B", "nm1:900"]}, "902.5 910"),
    ],
)
def test_ranges_and_patterns(tmp_path, options, columns):
    path = write(tmp_path / "t.csv", "a:b,nm1,nm2,x[1],900,902.5,910\n5,2,3,9,1,6,7\n")
    assert load(path, **options).columns == columns.split()


def test_ranges_of_positions(tmp_path):
    path = write(tmp_path / "t.csv", "5,2,3,9\n4,6,1,8\n")
    assert load(path, columns="2-4", exclude=3).X.tolist() == [[2, 9], [6, 8]]
    for options in ({"exclude": "z*"}, {"columns": "1:z"}):
        with pytest.raises(ParameterError, match="has no column"):
            read(path, **options)


def test_letter_case_counts_only_where_it_tells_columns_apart(tmp_path):
    write(tmp_path / "1.csv", "Mass,t,T,Kind\n1,2,3,x\n")
    write(tmp_path / "2.csv", "KIND,T,t,mass\ny,6,5,4\n")
    table = load(tmp_path, label="kind")
    assert (table.columns, table.X.tolist(), table.y) == (["Mass", "t", "T"], [[1, 2, 3], [4, 5, 6]], ["x", "y"])
    with pytest.raises(ParameterError, match="no column 'ab'"):
        read(write(tmp_path / "3.csv", "Ab,aB\n1,2\n"), label="ab")


def test_categories_flags_groups_and_targets(saved):
    source = saved(
        {
            "make": ["fiat", "audi", None, " audi", "fiat"],
            "mass": [1.5, 2.5, 0.5, 3.5, 1.0],
            "doors": [2, 4, 4, None, 2],
            "turbo": [True, False, False, True, True],
            "plate": list("vwxyz"),
            "site": [10, 10, 2, 2, 2],
            "price": [3.5, 4.0, None, 2.0, 9.0],
        }
    )
    with pytest.warns(Notice, match="not numbers: 'make', 'plate'. To use text as categories, pass categorical='all'"):
        read(source)
    with pytest.warns(Notice, match="identifiers: 'plate'"):
        dataset = read(source, categorical="all", label=["price", "mass"], groups="site", exclude="doors", shuffle=True)
    (batch,) = batches_of(dataset)
    assert dataset.columns.tolist() == ["make=audi", "make=fiat", "turbo"]
    assert batch.X.tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 0], [1, 0, 1], [0, 1, 1]]
    assert (batch.y[:2].tolist(), batch.unlabelled.nonzero()[0].tolist()) == ([[3.5, 1.5], [4, 2.5]], [2])
    assert (batch.groups.tolist(), dataset.shuffle) == ([10, 10, 2, 2, 2], True)
    assert dataset.roles == {"label": ["price", "mass"], "groups": "site", "categorical": ["make"]}
    table = load(source, columns="mass", categorical=["doors", "turbo"])
    assert table.columns == ["mass", "doors=2", "doors=4", "turbo=false", "turbo=true"]
    with pytest.raises(DataError, match="column 'make': the value is missing"):
        load(source, columns="make", categorical="all", missing="error")
    with pytest.raises(DataError, match="column 'make': the group is missing"):
        load(source, columns="mass", groups="make")


@pytest.mark.usefixtures("small_pieces")
def test_categories_far_into_the_rows(saved, monkeypatch):
    rng = np.random.default_rng(0)
    columns = {"a": rng.integers(0, 99, 300), "kind": [*rng.choice(list("bcdefgh"), 299), "a"]}
    source, expected = saved(columns), pd.get_dummies(pd.DataFrame(columns), prefix_sep="=")
    table = load(source, categorical="kind")
    assert (table.columns, table.X.tolist()) == (list(expected), expected.to_numpy(float).tolist())
    monkeypatch.setattr(_limits, "CATEGORIES", 7)
    with pytest.raises(DataError, match=r"more than 7 values.*exclude='kind'"):
        read(source, categorical="kind")


def test_classes_that_differ_only_in_composition_are_one(saved):
    source = saved({"a": [1.5, 2.5], "y": [unicodedata.normalize(form, "thé") for form in ("NFC", "NFD")]})
    assert load(source, label="y").y == ["thé", "thé"]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("late", [["01", "02"], [str(2**60), str(2**60 + 1)]])
def test_classes_are_never_joined_by_being_numbers(tmp_path, late):
    def table(labels):
        return write(tmp_path / "t.csv", "a,y\n" + "".join(f"0.5,{label}\n" for label in labels))

    assert load(table(["1", "2", *late]), label="y").y == ["1", "2", *late]
    path = table(["1", "2"] * 500 + late)
    with pytest.raises(DataError, match=r"row 1002.*label_type='text'"):
        load(path, label="y")
    assert len(set(load(path, label="y", label_type="text").y)) == 4


def test_large_whole_labels_stay_exact():
    y = [5, 2**63 + 1, 2**63 + 2]
    assert load(pa.table({"a": [0.5] * 3, "y": pa.array(y, pa.uint64())}), label="y").y == y


def test_kept_columns_of_any_type(tmp_path):
    odd = {
        "took": pa.array([datetime.timedelta(seconds=3), None]),
        "when": pa.array([0, 1], pa.timestamp("ms", "+05:30")),
        "cost": pa.array([decimal.Decimal("1.10"), None]),
        "blob": pa.array([b"\xff", b""]),
        "tags": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
        "^a$": pa.array(["x", "y"]).dictionary_encode(),
        "void": pa.nulls(2, pa.int8()),
    }
    pq.write_table(pa.table({"a": [1.5, 2.5], **odd}), tmp_path / "t.parquet")
    assert load(tmp_path / "t.parquet", keep=list(odd)).kept.to_pydict() == pa.table(odd).to_pydict()
    with pytest.warns(Notice, match="not numbers: 'took', 'when', 'blob'"):
        assert load(tmp_path / "t.parquet").columns == ["a", "cost"]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_partitioned_folders_and_file_names(tmp_path, suffix):
    for folder, value in (("year=2020/site=a%2Fb", 1.5), ("year=2021/site=__HIVE_DEFAULT_PARTITION__", 2.5)):
        (tmp_path / folder).mkdir(parents=True)
        SAVERS[suffix](pd.DataFrame({"a": [value]}), tmp_path / folder / f"0.{suffix}")
    for source in (tmp_path, tmp_path / "**" / f"*.{suffix}"):
        with pytest.warns(Notice, match="names of folders: 'year', 'site'"):
            assert load(source).columns == ["a"]
        table = load(source, label="year", keep=["site", "file"])
        assert (table.y, rows_of(table.kept)[0]) == ([2020, 2021], ("a/b", f"year=2020/site=a%2Fb/0.{suffix}"))
        assert rows_of(table.kept)[1][0] is None


@pytest.mark.parametrize("suffix", SAVERS)
def test_every_format_keeps_its_file_name(tmp_path, suffix):
    if suffix == "xlsx":
        pytest.importorskip("python_calamine")
    for name in ("10", "2"):
        SAVERS[suffix](pd.DataFrame({"a": [1.5], "b": [2.5]}), tmp_path / f"{name}.{suffix}")
    assert rows_of(load(tmp_path, keep="file").kept) == [(f"2.{suffix}",), (f"10.{suffix}",)]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "mixed.jsonl"])
def test_nested_keys(tmp_path, suffix):
    records = [
        {"a": 1.5, "meta": {"source": "web", "more": {"year": 2020}}},
        {"a": 2.5, "meta": {"source": 7 if "mixed" in suffix else "7", "more": None}},
        {"a": 0.5, "meta": None},
    ]
    path = write(tmp_path / f"t.{suffix}", "\n".join(map(json.dumps, records)))
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    table = load(path, label="meta.source", columns=["a", "meta.more.year"], keep="meta")
    assert (table.y[:2], len(table.kept["meta"].drop_null())) == (["web", "7"], 2)
    np.testing.assert_array_equal(table.X, [[1.5, 2020], [2.5, np.nan], [0.5, np.nan]])
    assert load(path, label="meta.source", columns="a").y[:2] == ["web", "7"]
    with pytest.warns(Notice, match="not numbers: 'meta'.$"):
        assert load(path).columns == ["a"]


def test_frames_as_pandas_reads_and_users_build_them():
    frame = pd.DataFrame({"a": ["1.5", "?", "2"], "odd": [1, "x", object()], 7: pd.arrays.SparseArray([0, 0, 3.0])})
    frame["kind"] = pd.Categorical(["1", "2", "1"])
    with pytest.warns(Notice, match="not numbers: 'odd', 'kind'"):
        table = load(frame.iloc[::-1])
    assert table.columns == ["a", "7"]
    np.testing.assert_array_equal(table.X, [[2, 3], [np.nan, 0], [1.5, 0]])
    with pytest.raises(DataError, match="No rows"):
        read(frame[:0])
    with pytest.raises(ParameterError, match="sep does not apply to a data frame"):
        read(frame, sep=";")
    with pytest.raises(ParameterError, match="LazyFrame is not a data frame in memory"):
        read(pl.LazyFrame({"a": [1]}))


def test_a_wide_parquet_file_is_read_in_bands_when_memory_is_short(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 40))
    frame = pd.DataFrame(X).add_prefix("c").assign(y=pd.Categorical(rng.choice(["p", "q"], 3000)))
    frame.assign(meta=[{"k": row} for row in range(3000)]).to_parquet(tmp_path / "t.parquet", row_group_size=1700)
    widths, iter_batches = [], pq.ParquetFile.iter_batches
    dataset = read(tmp_path / "t.parquet", label="y", columns="c*", keep="meta.k", max_memory="2MB")

    def counting(self, rows, groups, columns):
        widths.append(len(columns))
        return iter_batches(self, rows, groups, columns)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", counting)
    batches = batches_of(dataset)
    assert max(widths) < 20
    np.testing.assert_array_equal(np.vstack([batch.X for batch in batches]), X)
    assert np.concatenate([batch.y for batch in batches]).tolist() == frame.y.tolist()
    assert np.concatenate([batch.kept["meta.k"] for batch in batches]).tolist() == list(range(3000))
