"""A remedy works as printed: each is cut out of its message as a shell would read it, and added to the command."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_cli_support import facts, run

import dimred_gpu
from dimred_gpu._cli import arguments
from dimred_gpu._errors import Option

FLAGS = {name: flag for flag in arguments.FLAGS for name in (flag.name, flag.short)}
ROWS = "1.5,2,7\n2.5,9,1\n4,4,4.5\n0.5,3,3\n6,1,2\n"
VARIANCE = np.linalg.eigvalsh(np.cov(np.loadtxt(ROWS.split(), delimiter=",").T))[-1]
TABLE = f"a,b,c\n{ROWS}"
GAPS = "a,b,c,d\n" + "".join(f"{row},{'' if at else 1}\n" for at, row in enumerate(ROWS.split()))
CODES = "a,code\n" + "".join(f"{at % 2},{at % 2}\n" for at in range(400))


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def remedies(message):
    """Each flag that is ready to use, with its value."""
    for name, value in re.findall(r"(?<!\S)(--?[a-z-]+)(?=[ =]('[^']*'|\S*[^\s.,;:])|)", message):
        if FLAGS[name].metavar is None:
            yield [name]
        elif value and value not in ("or", "and", "overrules"):
            yield [f"{name}={shlex.split(value)[0]}"]


def followed(*command, which=0):
    message = run(*command).err.splitlines()[-1]
    assert "Unexpected" not in message
    return facts(*command, *list(remedies(message))[which])


@pytest.mark.parametrize(
    ("content", "flags", "which"),
    [
        (TABLE.replace("a", "°C").encode("cp1252"), "", 0),
        (TABLE.encode("utf-16-le"), "", 0),
        (TABLE + "1,..,2\n", "", 0),
        (TABLE + "1,--,2\n", "", 0),
        (TABLE + "1,not taken,2\n", "", 0),
        (TABLE.replace("c\n", "c\nHow calm?,How warm?,How loud?\nid 1,id 2,id 3\n"), "", 0),
        (TABLE + "1,,2\n", "--missing error", None),
        (GAPS, "", 1),
        (GAPS.replace("d", "-d, e").replace("-d, e", '"-d, e"'), "", 1),
        (GAPS.replace(",1\n", ",\n", 1).replace("2.5,9,\n", "2.5,9,1\n"), "--columns a:d --missing mean", 0),
    ],
)
def test_a_table_then_gives_the_answer_of_a_clean_one(content, flags, which):
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    if which is None:  # the remedy takes the place of the flag
        result = facts("pca", "t.csv", *next(remedies(run("pca", "t.csv", *flags.split()).err)))
    else:
        result = followed("pca", "t.csv", *flags.split(), which=which)
    assert (result["n_samples"], result["n_features"]) == (5, 3)
    assert result["explained_variance"][0] == pytest.approx(VARIANCE)


def test_gaps_can_be_filled():
    Path("t.csv").write_text(GAPS)
    assert followed("pca", "t.csv")["n_samples"] == 5


@pytest.mark.parametrize(("which", "n_samples"), [(0, 5), (1, 6)])
def test_a_first_row_that_may_be_names(which, n_samples):
    Path("t.csv").write_text(f"100,200,300\n{ROWS}")
    assert followed("pca", "t.csv", which=which)["n_samples"] == n_samples


def test_notices():
    frame = pd.read_csv(Path(__file__).parents[1] / "examples/data/reviews.csv")[["topic"]]
    frame.assign(a=np.arange(60) % 7 * 1e3, b=np.arange(60) % 5, c=np.arange(60) % 3).to_csv("t.csv", index=False)
    categories, units = (next(remedies(notice)) for notice in facts("pca", "t.csv")["notices"])
    result = facts("pca", "t.csv", *categories, *units)
    assert (result["n_features"], result["notices"]) == (3 + frame.topic.nunique(), [])


def test_labels_that_turn_out_to_be_codes(monkeypatch):
    monkeypatch.setattr("dimred_gpu.io._limits.SAMPLE_BYTES", 500)
    Path("t.csv").write_text(CODES + "1,x\n")
    assert followed("select", "t.csv", "--label", "code")["classes"] == ["0", "1", "x"]
    assert followed("pca", "t.csv", "--target", "code")["n_samples"] == 400


def test_cells_of_a_10x_folder(tmp_path):
    (tmp_path / "x").mkdir()
    Path("x/matrix.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 3 3\n1 1 4\n2 3 5\n2 2 1\n")
    Path("x/genes.tsv").write_text("g1\tAAA\ng2\tBBB\n")
    assert followed("pca", "x", "-k", 1, "-o", "m")["n_samples"] == 3
    assert followed("apply", "m", "x", "-o", "out.csv")["n_samples"] == 3


def test_outputs():
    Path("t.csv").write_text(TABLE.replace("6,", "6e6,"))
    Path("gaps.csv").write_text(TABLE + "1,,2\n")
    Path("named.csv").write_text("a,b,c,kind\n1,2,3,x\n4,5,7,y\n")
    facts("pca", "t.csv", "-k", 1, "-o", "m")
    assert followed("apply", "m", "gaps.csv", "-o", "out.svm")["n_incomplete"] == 0
    facts("pca", "named.csv", "--label", "kind", "-k", 1, "-o", "named")
    assert followed("apply", "named", "named.csv", "-o", "out.svm")["carried"] == []
    (wider,) = remedies(run("apply", "m", "t.csv", "-o", "out.npy", "--dtype", "float16").err)
    facts("apply", "m", "t.csv", "-o", "out.npy", *wider)
    assert np.load("out.npy").max() == pytest.approx(4.8e6, rel=1e-5)


def test_vectors_and_sparse_input():
    pd.DataFrame({"title": [[1.0, 2.0], [3.0, 5.0]], "body": [[1.0, 2, 3], [0.0, 1, 9]]}).to_parquet("t.parquet")
    assert followed("pca", "t.parquet")["n_features"] == 2
    Path("t.svm").write_text("1 1:2 3:4\n0 2:1\n1 3:9\n")
    assert followed("pca", "t.svm", which=-1)["k"] >= 1


def library_nodes():
    root = Path(dimred_gpu.__file__).parent
    for path in root.rglob("*.py"):
        if not path.is_relative_to(root / "_cli") and not path.is_relative_to(root / "plot"):
            yield from ast.walk(ast.parse(path.read_text("utf-8")))


def test_every_value_that_the_library_advises_is_parsed_back():
    advised = [
        Option(*(argument.value for argument in node.args))
        for node in library_nodes()
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Option" and len(node.args) == 2
        if all(isinstance(argument, ast.Constant) for argument in node.args)
    ]
    assert len(advised) > 30
    for option in advised:
        if not (typed := arguments.spelling(option, None)).startswith("-") or typed == "--no-label":
            continue  # only Python has the option, or the remedy is to leave a flag out
        flag = next(flag for flag in arguments.FLAGS if flag.parameter == option.name and typed.startswith(flag.name))
        command = next(name for name, its in arguments.COMMANDS.items() if any(flag in g for g in its.groups.values()))
        files = ["model", "file", "-o", "out"] if command == "apply" else ["file"]
        found = getattr(arguments.parse([command, *files, *shlex.split(typed)]), flag.dest)
        assert found in (option.value, [option.value]) or typed == "-k all"


def test_no_message_spells_a_flag_as_python():
    keywords = "|".join({flag.parameter for flag in arguments.FLAGS})
    spelled_out = [
        node.value
        for call in library_nodes()
        if isinstance(call, ast.Call) and re.search("Error|Notice|warn|notify", ast.unparse(call.func))
        for node in ast.walk(call)
        if isinstance(node, ast.Constant) and re.search(rf"\b({keywords})=('|True|False|None|\d)", str(node.value))
    ]
    assert spelled_out == []
