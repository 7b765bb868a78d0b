"""Awkward tables give the clean table's answer: at once, or with the first flag that the error prints, as printed."""

import re
import shlex

import numpy as np
import pytest
from test_cli_support import facts, refusal
from test_read_support import load, write

from dimred_gpu import DataError

X = np.random.default_rng(0).integers(1100, 9900, (8, 3)) / 1000
VARIANCES = np.linalg.eigvalsh(np.cov(X.T))[::-1]


def lines(template, rows=X):
    return "".join(template.format(*row, n=number, far=1001 + number) + "\n" for number, row in enumerate(rows, 1))


BARE, NAMED = lines("{:.3f},{:.3f},{:.3f}"), lines("s{n},{},{},{}")
TOTALS = lines("{:.3f},{:.3f},{:.3f}", [X.sum(axis=0)])
AT_ONCE = {
    "numpy header": "# a b c\n" + lines("{} {} {}"),
    "r table": '"a" "b" "c"\n' + lines('"{n}" {} {} {}'),
    "word vectors": lines("word{n} {} {} {}"),
    "spaces and decimal commas": lines("{}0 {}0 {}0").replace(".", ","),
    "header ends in a tab": "a\tb\tc\t\n" + lines("{}\t{}\t{}"),
    "joined under numbers": "0,1,2\n" + lines("{},{},{}", X[:4]) + "0,1,2\n" + lines("{},{},{}", X[4:]),
    "ids too long for floats": "post_id,a,b,c\n" + lines("100000000000000000{n},{},{},{}"),
    "dos": f"a,b,c\n{BARE}\x1a",
    "counter from 1001": "ticket,a,b,c\n" + lines("{far},{},{},{}"),
    "numbered samples": "Sample #,a,b,c\n" + lines("{n}7,{},{},{}"),
    "lists in cells": "tokens,embedding\n" + lines('{n}3,"[{}, {}, {}]"'),
    "arrays in cells": "embedding\n" + lines('"[ {}  {}\n {}]"'),
    "a short list beside numbers": "a,b,c,place\n" + lines('{},{},{},"[{n}.5, 2]"'),
    "a last row named Max": f"name,a,b,c\n{NAMED}".replace("s8", "Max"),
}
WITH_A_FLAG = {
    "cp1252": f"°C,b,c\n{BARE}".encode("cp1252"),
    "units": f"a,b,c\nmm,kg,s\n{BARE}",
    "years under the names": f",x,x,y\n,2019,2020,2019\n{NAMED}",
    "settings above the table": f"Instrument,FTIR,v2\nScans,32,64\n\na,b,c\n{BARE}",
    "totals first": f"name,a,b,c\nWorld,{TOTALS}{NAMED}",
    "totals with no name": f"a,b,c\n{BARE}{TOTALS}",
    "margins": f"name,a,b,c\n{NAMED}All,{TOTALS}",
    "statistics": f"name,a,b,c\n{NAMED}\nMean,5,5,5\nStd. Dev.,2,2,2\nSource: us\n",
    "dots": f"a,b,c\n{BARE}1,..,3\n",
    "below the limit": f"a,b,c\n{BARE}1,<0.05,3\n",
    "a dash": f"a,b,c\n{BARE}1,-,3\n",
    "minus infinity": f"a,b,c\n{BARE}1,-inf,3\n",
    "a mark with a comma": f'a,b,c\n{BARE}1,"no, none",3\n',
    "commas that may group": "a;b;c\n" + lines("{:.3f};{:.3f};{:.3f}").replace(".", ","),
    "points that may group": "n;a;b;c\n" + lines("{n};{:.3f};{:.3f};{:.3f}"),
    "a stray quote": f'name,a,b,c\n"{NAMED}',
    "a header that may be a row": f"1,2,3\n{BARE}",
    "two columns of vectors": "e,f\n" + lines('"[{}, {}, {}]","[{n}.5, 2]"'),
}


@pytest.mark.parametrize("content", AT_ONCE.values(), ids=AT_ONCE)
def test_read_at_once(tmp_path, content):
    result = facts("pca", write(tmp_path / "t.txt", content), "-k", 3)
    assert result["explained_variance"] == pytest.approx(VARIANCES)


@pytest.mark.parametrize("content", WITH_A_FLAG.values(), ids=WITH_A_FLAG)
def test_the_first_remedy_works_as_printed(tmp_path, content):
    path = write(tmp_path / "t.csv", content)
    code = 2 if content[:3] == "e,f" else 1
    remedy = re.search(r" (--[a-z].*?)(?:, or| or| for|(?<! )\. |\.$)", refusal(code, "pca", path, "-k", 3))[1]
    assert facts("pca", path, "-k", 3, *shlex.split(remedy))["explained_variance"] == pytest.approx(VARIANCES)


def test_subtotals_are_refused_even_once_the_total_is_left_out(tmp_path):
    for name, sums in (("North", TOTALS), ("Subtotal", "1,2,3\n")):
        path = write(tmp_path / "t.csv", f"name,a,b,c\n{NAMED}{name},{sums}{NAMED}Total,9,9,9\n")
        with pytest.raises(DataError, match=r"row 10: this looks like a subtotal.*footer=0"):
            load(path, keep="name", footer=1)
        assert len(load(path, keep="name", footer=0).X) == 18


def test_unnamed_totals_under_a_long_table(tmp_path):
    path = write(tmp_path / "t.csv", "a,b,c\n" + BARE * 50 + lines("{},{},{}", [50 * X.sum(axis=0)]))
    with pytest.raises(DataError, match=r"row 402: this looks like a row of totals"):
        load(path)


def test_a_vector_that_numpy_cut_short(tmp_path):
    path = write(tmp_path / "t.csv", "e\n" + lines("[{} {} {}]") * 200 + "[1.5 ... 2.5]\n")
    with pytest.raises(DataError, match=r"row 1602, column 'e': '\.\.\.' in the vector is not a number"):
        load(path, sep=",")
