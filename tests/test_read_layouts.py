"""Tables as people save them: encodings, headers, footers and workbooks."""

import datetime
import gzip

import numpy as np
import pytest
from test_read_support import load, rows_of, small_pieces, write  # noqa: F401

from dimred_gpu._errors import DataError, Notice, Option, ParameterError
from dimred_gpu.io import read

BODY = [[0.31, 0.72, 0.15, 0.44], [0.58, 0.21, 0.93, 0.37], [0.12, 0.66, 0.48, 0.29], [0.87, 0.34, 0.52, 0.71]]
NAMED = "".join(f"{name},{','.join(map(str, row))}\n" for name, row in zip("pqrs", BODY, strict=True))
BARE = "".join(line.partition(",")[2] for line in NAMED.splitlines(True))
TABLE = "name,a,b,c,d\n" + NAMED


def remedies(path, **options):
    """The options with values that the error for this file names."""

    def named(message):
        if isinstance(message, tuple):
            return [option for part in message for option in named(part)]
        return [{message.name: message.value}] if isinstance(message, Option) and message.value is not ... else []

    with pytest.raises((DataError, ParameterError)) as caught:
        load(path, **options)
    return named(caught.value.args)


@pytest.mark.parametrize(("encoding", "where"), [("cp1252", "line 2"), ("utf-16-le", "line 1")])
def test_an_encoding_is_named_and_never_guessed(tmp_path, encoding, where):
    path = write(tmp_path / "t.csv", "a,y\n1,°C\n2,été\n".encode(encoding))
    with pytest.raises(DataError, match=rf"t\.csv, {where}: this is not"):
        read(path, label="y")
    assert remedies(path, label="y") == [{"encoding": encoding}]
    assert load(path, label="y", encoding=encoding).y == ["°C", "été"]


def test_damage_in_utf16_is_reported_with_its_line(tmp_path):
    path = write(tmp_path / "t.csv", "a,y\n1,x\n2,\ud800z\n".encode("utf-16", "surrogatepass"))
    with pytest.raises(DataError, match="line 3: this is not utf-16"):
        read(path, label="y")


@pytest.mark.parametrize(
    "header",
    [
        "1700,1650,1600,1550",
        "2018,2019,2020,2021",
        "400.5,402.1,403.9,405.2",
        "fat,850,852,855",
        "850,852,855,fat",
        "0,1,2,3",
    ],
)
@pytest.mark.filterwarnings("ignore:Left out, as not numbers", "ignore:Skipped the lines")
def test_a_header_of_numbers_is_never_a_row(tmp_path, header):
    for content in (f"{header}\n{BARE}", f"sample,{header}\n{NAMED}", f"Run 4\n\n{header}\n{BARE}"):
        path = write(tmp_path / "t.csv", content)
        options = remedies(path)[0] if header.startswith("400.5") else {}  # one sign is not enough to go by
        table = load(path, **options)
        assert (table.columns, table.X.tolist()) == (header.split(","), BODY)


def test_years_above_counts_of_their_own_size(tmp_path):
    content = "2001,2002,2003,2004,2005\n1900,2500,1200,3100,800\n2700,900,2900,1500,2600\n"
    assert load(write(tmp_path / "t.csv", content)).X.shape == (2, 5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:Left out, as identifiers")
def test_plain_numbers_are_not_taken_for_a_header_or_totals(tmp_path, seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        shape = rng.integers(10, 40), rng.integers(1, 9)
        X = [rng.normal(size=shape) * 10.0 ** rng.integers(0, 4, shape[1]), rng.poisson(3, shape)][rng.integers(2)]
        np.savetxt(tmp_path / "t.csv", X, delimiter=",", fmt="%.17g")
        np.testing.assert_array_equal(load(tmp_path / "t.csv").X, X)


def test_rows_under_the_header(tmp_path):
    path = write(tmp_path / "t.csv", f'a,b,c,d\nkg,m,,s\n"Why, then?",How?,When?,Who?\n{BARE}')
    assert remedies(path)[0] == {"header_rows": 3}
    table = load(path, header_rows=3)
    assert (table.columns, table.X.tolist()) == (list("abcd"), BODY)


@pytest.mark.parametrize(
    "footer",
    [
        ",,,,\n,,,,\nOur own survey,,,,\nMay,,,,\n",
        "Source: our own survey, 2020\n",
        "\nProvisional\n",
        "* estimated,,,,\n",
        "Exported on:,Monday,,,\n",
        "(4 rows)\n",
        '\n"Values are given\nin tonnes",,,,\n',
    ],
)
def test_footers_are_not_rows(tmp_path, footer):
    with pytest.warns(Notice, match="as a footer"):
        assert load(write(tmp_path / "t.csv", TABLE + footer), keep="name").X.tolist() == BODY


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.encode())])
def test_a_footer_is_found_wherever_the_batches_end(tmp_path, pack):
    for extra in range(0, 24, 3):
        content = TABLE + NAMED * 30 + "t,1,2,3,4\n" * extra * 2 + ",,,,\n" * 9 + "Own data,,,,\n" * 9
        with pytest.warns(Notice, match="as a footer"):
            assert len(load(write(tmp_path / "t.csv", pack(content)), keep="name").X) == 124 + 2 * extra


@pytest.mark.parametrize(
    ("content", "options", "last"),
    [
        (TABLE + "Costa Rica,,,,\n", {}, "Costa Rica"),
        (TABLE.replace("\n", "\n\n") + "Costa Rica,,,,\n", {}, "Costa Rica"),
        (TABLE + "Note: a name,,,,\n", {"footer": 0}, "Note: a name"),
        ("name,y\nso good,a\nRe: no label here,\n", {"text": "name", "columns": ["so"]}, "Re: no label here"),
        ('a,name\n1,x\n2,"one\n\nSource: two"\n', {}, "one\n\nSource: two"),
    ],
)
def test_last_rows_that_only_look_like_footers(tmp_path, content, options, last):
    assert rows_of(load(write(tmp_path / "t.csv", content), keep="name", **options).kept)[-1] == (last,)


@pytest.mark.parametrize("last", ["Total,1,2,3,4\n", "Average,1,2,3,4\n\nProvisional\n", ",1.88,1.93,2.08,1.81\n"])
def test_totals_are_refused_with_both_remedies(tmp_path, last):
    path = write(tmp_path / "t.csv", TABLE + last)
    without, kept = (load(path, keep="name", **remedy).X for remedy in remedies(path))
    assert (without.tolist(), len(kept)) == (BODY, 5)


@pytest.mark.parametrize(("mark", "cell"), [("..", ".."), ("-", " - "), (-200, "-200.0"), ("n.d.", "n.d.")])
def test_marks_for_missing_values(tmp_path, mark, cell):
    path = write(tmp_path / "t.csv", f"a,y\n{cell},1.5\n2,{cell}\n3,2.5\n4,0.5\n")
    if isinstance(mark, str):
        assert remedies(path, label="y") == [{"na_values": mark}]
    (batch,) = read(path, label="y", na_values=[mark]).batches()
    np.testing.assert_array_equal(batch.X[:, 0], [np.nan, 2, 3, 4])
    assert batch.unlabelled.tolist() == [False, True, False, False]


def test_a_column_that_is_not_used_cannot_fail_the_file(tmp_path):
    path = write(tmp_path / "t.csv", 'a,sales,^odd$\n1,"1,234",inf\n5,"2,500",x\n')
    for options in ({"columns": "a"}, {"exclude": ["sales", "^odd$"]}, {"keep": "sales", "label": "^odd$"}):
        options = {**options, "label_type": "text"}
        assert load(path, **options).X.tolist() == [[1], [5]]


def test_transposed_tables(tmp_path):
    path = write(tmp_path / "t.csv", '"s;1";s2\ng1;1,5;2\n"g""2";3;4,5\n\nSource: none\n')  # R omits the corner
    table = load(path, transpose=True, keep="Unnamed: 1")
    assert (table.columns, table.X.tolist()) == (["g1", 'g"2'], [[1.5, 3], [2, 4.5]])
    assert rows_of(table.kept) == [("s;1",), ("s2",)]


@pytest.fixture
def workbook(tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.title = "About"
    book.active.append(["Measured by us"])
    sheets = {
        "Old": [["a", "b"], [9, 9]],
        "Runs": [[], ["Report"], [], ["code", "mass\nin g", "b", "day"], ["007", 1 / 3, 2, datetime.date(2020, 1, 2)],
                 [12, 1e-300, "?", None], [], ["Source: us"]],
        "Bad": [[], ["a", "two\nlines"], [1, 2], [4, 2], [3, "oops"]],
    }  # fmt: skip
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book["Old"].sheet_state = "hidden"
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


def test_a_workbook_gives_its_first_table(workbook):
    with pytest.warns(Notice, match="sheet 'Runs'.*For 'Bad', 'About', pass sheet.*title.*footer"):
        table = load(workbook, keep=["code", "day"])
    assert (table.columns, rows_of(table.kept)) == (["mass\nin g", "b"], [("007", "2020-01-02"), ("12", "")])
    np.testing.assert_array_equal(table.X, [[1 / 3, 2], [1e-300, np.nan]])


def test_sheets_by_name_or_position(workbook):
    assert load(workbook, sheet="old").X.tolist() == load(workbook, sheet=2).X.tolist() == [[9, 9]]
    with pytest.raises(DataError, match=r"row 5, column 'two\\nlines': 'oops'"):
        load(workbook, sheet="Bad")
    with pytest.raises(ParameterError, match=r"no sheet 'New'.*'Runs'"):
        read(workbook, sheet="New")
    with pytest.raises(DataError, match="truncated"):
        read(write(workbook, workbook.read_bytes()[:-50]))


def test_a_cell_that_spans_rows_holds_for_each(tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [[], [None, "site", "a"], [None, "north", 1.5], [None, None, 2.5], [None, None, 9], [None, "south", 4]]:
        book.active.append(row)
    book.active.merge_cells("B3:B5")
    book.save(tmp_path / "t.xlsx")
    assert load(tmp_path / "t.xlsx", label="site").y == ["north", "north", "north", "south"]


@pytest.mark.parametrize("width", [2, 3, 4])
def test_the_numbers_that_pandas_gives_columns_are_never_a_row(tmp_path, width):
    X = np.random.default_rng(width).integers(5, 60, (9, width))
    np.savetxt(path := tmp_path / "t.csv", [range(width), *X], "%d", ",")
    np.testing.assert_array_equal(load(path, **remedies(path)[0]).X, X)
