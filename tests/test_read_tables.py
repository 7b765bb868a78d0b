import csv
import gzip
import io
import json
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from test_read_support import batches_of, load, rows_of, small_pieces, word_counts, write  # noqa: F401

from dimred_gpu._errors import DataError, Notice, ParameterError
from dimred_gpu._text.bag_of_words import BagOfWords
from dimred_gpu.io import _limits, read

CLEAN = "größe,weight,kind\n1.5,20,été\n-2.25,31,b\n3,4e2,été\n"
VALUES = [[1.5, 20], [-2.25, 31], [3, 400]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n3,", f"\n{CLEAN.split()[0]}\n3,"),
        gzip.compress(CLEAN.encode("utf-16")),
    ],
    ids=range(16),
)
def test_ways_to_save_one_table(tmp_path, content):
    table = load(write(tmp_path / "it's [a] table*.csv", content), label="kind")
    assert (table.columns, table.X.tolist(), table.y) == (["größe", "weight"], VALUES, ["été", "b", "été"])


@pytest.mark.parametrize("title", ["Report\n\n", "Report,,\n,,\n", "Report\nExported on\n"])
@pytest.mark.parametrize("table", ["a,b,c\n1,5,3\n4,2,6\n", "1,5,3\n4,2,6\n"])
def test_titles_are_skipped(tmp_path, title, table):
    with pytest.warns(Notice, match="title"):
        assert load(write(tmp_path / "t.csv", title + table)).X.tolist() == [[1, 5, 3], [4, 2, 6]]


@pytest.mark.parametrize(
    ("content", "options", "columns", "values"),
    [
        ("1,5;2,5\n3,5;4,5\n", {}, ["1", "2"], [[1.5, 2.5], [3.5, 4.5]]),
        (" 1.5   2\n-3    4.5\n", {}, ["1", "2"], [[1.5, 2], [-3, 4.5]]),
        ("?,,7\n1,NA,3\n1,2,3\n", {}, ["1", "2", "3"], [[np.nan, np.nan, 7], [1, np.nan, 3], [1, 2, 3]]),
        ("0,1,2\n.5,.1,.3\n", {}, ["0", "1", "2"], [[0.5, 0.1, 0.3]]),
        ("a,a,a.1\n1,2,3\n", {}, ["a", "a.2", "a.1"], [[1, 2, 3]]),
        ("7,8,9\n4,5,6\n", {"columns": [3, "1"]}, ["3", "1"], [[9, 7], [6, 4]]),
        ("7,8\n4,5\n", {"header": True}, ["7", "8"], [[4, 5]]),
        ("1;2\nx;y\n1,234;5\n", {"skip": 1, "decimal": ","}, ["x", "y"], [[1.234, 5]]),
        ("x:y\n1:2\n", {"sep": ":"}, ["x", "y"], [[1, 2]]),
        ("g,s1,s2\nu,1,2\nv,3,5\n", {"transpose": True, "keep": "g"}, ["u", "v"], [[1, 3], [2, 5]]),
    ],
)
def test_layouts(tmp_path, content, options, columns, values):
    table = load(write(tmp_path / "t.txt", content), **options)
    assert table.columns == columns
    np.testing.assert_array_equal(table.X, values)


@pytest.mark.parametrize("header", [",a,name,void,b", "a,name,void,b"])
def test_one_notice_names_the_columns_left_out(tmp_path, header):
    path = write(tmp_path / "t.csv", f"{header}\n0,1.5,x,,2\n1,2.5,y,,3\n")
    with pytest.warns(Notice, match="not numbers: 'name'.*unnamed: 'Unnamed: 1'.*empty: 'void'") as caught:
        assert load(path).X.tolist() == [[1.5, 2], [2.5, 3]]
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n\n3,oops\n5,6\n", {}, r"t\.csv, row 4, column 'b': 'oops' is not a number"),
        ('a,t\n1,"x\ny"\ninf,z\n', {"keep": "t"}, "row 4, column 'a': 'inf' is not a finite"),
        ("a,b\n1,2\n3,?\n", {"missing": "error"}, "row 3, column 'b': the value is missing"),
        ("a,b\n1,x\n3,\n", {"missing": "error", "label": "b"}, "row 3, column 'b': the value is missing"),
        ("a,b\n1,1.5\n2,2.5\n3,oops\n", {"label": "b"}, "row 4, column 'b'.*na_values='oops'"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", {}, "row 4: 2 cells, not 3"),
        ("1,2\n4,5,6\n7,8,9\n7,8,9\n", {}, "row 2: 3 cells, not 2"),
        ('a,t\n1,"cut sho', {"text": "t"}, "row 2: a quote opens"),
        ('a,t\n1,"stray\n2,x\n3,"y"\n', {"text": "t"}, "row 2: a quote opens"),
        ("a;b\n1,234;2\n", {}, "decimals or thousands"),
        ('a,b\n"1,234.5",2\n"2,234.5",3\n', {}, "row 2, column 'a'.*groups of digits"),
        ("900,902,904\n.1,.5,.2\n", {}, "header=True or header=False"),
        ("n,a\nx,1\ny,2\nTotal,3\n", {"columns": "a"}, "row 4: this looks like a row of totals"),
        ("a,b\nx,y\n", {}, "no column of numbers"),
        ("a,b\n", {}, "No rows"),
        ("", {}, "No rows"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "truncated"),
        (b"a,t\n1,x\n2,\xe9\n", {"encoding": "utf-8"}, "line 3: this is not utf-8"),
    ],
)
def test_bad_tables(tmp_path, content, options, message):
    with pytest.raises(DataError, match=message):
        load(write(tmp_path / "t.csv", content), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "kinds"}, "Did you mean 'kind'"),
        ({"columns": ["weight", "weight"]}, "more than once"),
        ({"label": "weight", "columns": ["weight"]}, "both"),
        ({"vectorizer": BagOfWords()}, "needs text"),
        ({"text": "kind", "vectorizer": CountVectorizer()}, "BagOfWords"),
        *(({name: "nonsense"}, name) for name in ("missing", "format", "sep", "encoding", "skip", "max_memory")),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(ParameterError, match=message):
        read(write(tmp_path / "t.csv", CLEAN), **options)


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(_limits, "TABLE_COLUMNS", 2)
    with pytest.raises(DataError, match="3 columns; the limit is 2"):
        read(write(tmp_path / "t.csv", CLEAN))
    with pytest.raises(DataError, match="row 2: the line is longer"):
        read(write(tmp_path / "t.csv", "a\n" + "1" * (18 << 20)))


def test_several_files_align_by_name(tmp_path):
    write(tmp_path / "1.csv", "a,b,y,id\n1,2,7,007\n")
    write(tmp_path / "2.jsonl", '{"y": "x", "b": 4, "a": 3, "id": "08"}\n')
    pl.DataFrame({"id": [9], "b": [6.0], "a": [5], "y": [8]}).write_parquet(tmp_path / "3.parquet")
    for paths in (tmp_path, tmp_path / "*", [tmp_path / "1.csv", tmp_path / "*"]):
        table = load(paths, label="y", keep=["id", "y"])
        assert (table.X.tolist(), table.y) == ([[1, 2], [3, 4], [5, 6]], ["7", "x", "8"])
        assert rows_of(table.kept) == [("007", "7"), ("08", "x"), ("9", "8")]
    write(tmp_path / "4.csv", "a,y\n1,2\n")
    with pytest.raises(DataError, match=r"4\.csv lacks .*'b'"):
        read(tmp_path, label="y")
    with pytest.raises(ParameterError, match="No file matches"):
        read(tmp_path / "*.npy")


@pytest.mark.parametrize(
    ("cells", "options", "y", "dtype"),
    [
        ("1 2.0 ?", {}, [1, 2, 0], np.int64),
        ("1 2.5 NA", {}, [1, 2.5, 0], np.float64),
        ("1 none ?", {"label_type": "text"}, ["1", "none", ""], object),
    ],
)
def test_labels(tmp_path, cells, options, y, dtype):
    path = write(tmp_path / "t.csv", "a,y\n" + "".join(f"1,{cell}\n" for cell in cells.split()))
    (batch,) = batches_of(read(path, label="y", **options))
    assert (batch.y.tolist(), batch.y.dtype, batch.unlabelled.tolist()) == (y, dtype, [False, False, True])


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "a,b\n" + "1,2\n" * 2000 + "3,x\n", "row 2002, column 'b': 'x'"),
        ("t.csv", "a,b\n" + "1,\n" * 2000 + "3,4\n", "row 2002, column 'b'.*exclude='b'"),
        ("t.jsonl", '{"a":1}\n' * 2000 + '{"a":1,"b":2}\n', "row 2001, column 'b'.*exclude='b'"),
        ("t.jsonl", '{"a":1}\n' * 2000 + '\n{"a":"x"}\n', "row 2002, column 'a': 'x'"),
        ("t.jsonl", '{"a":1}\n' * 2000 + '{"a":1', "row 2001.*truncated"),
        ("t.jsonl", '{"a":1}\n' * 2000 + "7\n", "row 2001.*JSON object"),
        ("t.jsonl", '{"a":1}\n' * 2000 + '{"a":1}{"a":2}\n', "row 2001.*JSON object"),
    ],
    ids=range(7),
)
@pytest.mark.filterwarnings("ignore:Left out, as empty")
def test_faults_far_into_a_file(tmp_path, name, content, message):
    dataset = read(write(tmp_path / name, content))
    assert len(dataset.parts) > 1
    with pytest.raises(DataError, match=message):
        batches_of(dataset)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("seed", range(12))
def test_cuts_never_change_the_rows(tmp_path, seed):
    rng = random.Random(seed)
    fragments = ["aa", "bé ", " ", '"', '""', ",", "\t", "\n", "\n\n", '",\n"', "NA", "\r\n"]
    rows = [(str(i), "".join(rng.choices(fragments, k=rng.randrange(9)))) for i in range(400)]
    buffer = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(buffer, delimiter=rng.choice(",;\t"), quoting=quoting)
    writer.writerow(["id", "text"])
    for at, row in enumerate(rows):
        if rng.random() < 0.05:  # a quote inside a bare cell upsets any count of quotes
            rows[at] = (row[0], '5" disk')
            buffer.write(writer.dialect.delimiter.join(rows[at]) + "\n" * rng.choice([1, 700]))
        else:
            writer.writerow(row)
    dataset = read(write(tmp_path / "t.csv", buffer.getvalue()), text="text", keep=["id", "text"])
    assert len(dataset.parts) > 2
    assert rows_of(pa.concat_tables(batch.kept for batch in batches_of(dataset))) == rows


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.jsonl", "t.parquet"])
def test_numbers_survive_exactly(tmp_path, name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-30, 30, (300, 3))
    X[rng.random(X.shape) < 0.1] = np.nan
    frame, path = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=np.arange(300)), tmp_path / name
    if name == "t.jsonl":
        lines = [json.dumps(record) for record in frame.to_dict("records")]
        write(path, "\n".join(lines[:150]) + "\n" + "\n".join(lines[150:]).replace("NaN", "null"))
    elif name == "t.parquet":
        frame.to_parquet(path, row_group_size=40)
    else:
        frame.to_csv(path, index=False)
    table = load(path, label="y")
    np.testing.assert_array_equal(table.X, X)
    assert table.y == list(range(300))


def test_parquet_types(tmp_path):
    path = tmp_path / "t.parquet"
    frame = pl.DataFrame(
        {"a": [1.5, None], "on": [True, False], "code": ["007", "8"], "void": [None, None], "y": ["u", None]},
        schema_overrides={"a": pl.Float32, "void": pl.Float64, "y": pl.Categorical},
    )
    frame.with_columns(nested=pl.Series([[1, 2], [3]]), day=pl.date(2020, 1, 2)).write_parquet(path)
    with pytest.warns(Notice, match="not numbers: 'code', 'nested'.*empty: 'void'"):
        (batch,) = batches_of(read(path, label="y", keep="day"))
    np.testing.assert_array_equal(batch.X, np.float32([[1.5, 1], [np.nan, 0]]), strict=True)
    assert (batch.y[0], batch.unlabelled.tolist(), batch.kept.schema.types) == ("u", [False, True], [pa.date32()])
    with pytest.raises(DataError, match="truncated"):
        read(write(path, path.read_bytes()[:-20]))


DOCUMENTS = ["NA", "", "null", 'say "hi" twice, hi', '"open ended']


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.jsonl", "t.parquet"])
def test_text_columns(tmp_path, name):
    frame, path = pl.DataFrame({"y": list("ababa"), "text": DOCUMENTS}), tmp_path / name
    {
        "t.csv": frame.write_csv,
        "t.tsv": lambda path: frame.write_csv(path, separator="\t", quote_style="never"),
        "t.jsonl": frame.write_ndjson,
        "t.parquet": frame.write_parquet,
    }[name](path)
    dataset = read(path, label="y", text="text")
    assert (dataset.columns, dataset.sparse, dataset.roles) == (None, True, {"label": "y", "text": "text"})
    expected = [{"na": 1}, {}, {"null": 1}, {"say": 1, "hi": 2, "twice": 1}, {"open": 1, "ended": 1}]
    assert word_counts(dataset) == expected
    for fixed in ({"vectorizer": BagOfWords(vocabulary=["null", "hi"])}, {"columns": ["null", "hi"]}):
        table = load(path, text="text", **fixed)
        assert (table.columns, table.X.tolist()) == (["null", "hi"], [[0, 0], [0, 0], [1, 0], [0, 2], [0, 0]])


def test_class_folders(tmp_path):
    files = {"b/1": "bb bb", "b/deep/2": "café".encode("utf-16"), "NA/3.txt": "", "NA/.DS_Store": "junk"}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(tmp_path / name, content)
    dataset = read(tmp_path, keep=["label", "file"])
    (batch,) = batches_of(dataset)
    assert word_counts(dataset) == [{}, {"bb": 2}, {"café": 1}]
    assert (batch.y.tolist(), batch.unlabelled, len(dataset.files)) == (["NA", "b", "b"], None, 3)
    assert rows_of(batch.kept)[1] == ("b", os.path.join("b", "1"))
    write(tmp_path / "b/table.csv", CLEAN)
    with pytest.raises(ParameterError, match="format='folders'"):
        read(tmp_path)


def test_fingerprint_follows_files_and_options(tmp_path):
    path = write(tmp_path / "t.csv", "t\naa\n")
    choices = [{}, {"max_memory": "9MB"}, {"keep": "t"}, {"vectorizer": BagOfWords(binary=True)}]
    prints = [read(path, text="t", **options).fingerprint for options in choices]
    assert read(path, text="t").fingerprint == prints[0]
    assert len(pickle.dumps(read(path, text="t").parts[0])) < 2000
    os.utime(path, ns=(1, 1))
    assert len({*prints, read(path, text="t").fingerprint}) == 5


def test_import_names_the_extra():
    script = "import sys; sys.modules['pyarrow'] = None; from dimred_gpu.io import read"
    assert "dimred-gpu[io]" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
