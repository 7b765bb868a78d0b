"""The `dimred` command beside the Python script that it replaces, as whole processes."""

from __future__ import annotations

import json
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from . import data
from .harness import Row
from .processes import DIMRED, best, run

SELECT = ["--label", "1", "--text", "2", "--no-header", "-k", "1000", "--json", "--quiet"]

SELECT_SCRIPT = """
import sys
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
labels, texts = zip(*(line.split("\\t") for line in open(sys.argv[1])))
X = CountVectorizer().fit_transform(texts)
SelectKBest(chi2, k=1000).fit(X, labels)
print(*X.shape)
"""
_PCA_SCRIPT = """
import sys, pandas
from sklearn.decomposition import PCA
X = pandas.read_csv(sys.argv[1], engine="pyarrow")
model = PCA(8).fit(X)
if sys.argv[2:]:
    pandas.DataFrame(model.transform(X)).rename(columns=str).to_parquet(sys.argv[2])
print(model.explained_variance_.tolist())
"""


def _select(size: int, seed: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        data.write_texts(path := Path(folder, "posts.tsv"), size, seed)
        ours, theirs = best(2, *DIMRED, "select", path, *SELECT), run(sys.executable, "-c", SELECT_SCRIPT, path)
        name = f"dimred select, {path.stat().st_size / 1e6:,.0f} MB of text"
    found = json.loads(ours.output)
    if [found["n_samples"], found["n_features"]] != list(map(int, theirs.output.split())):
        raise RuntimeError("the two found different rows or words")
    note = f"The peer peaks at {theirs.peak_bytes / 1e6:,.0f} MB."
    return Row(
        "command", name, ours.seconds, "CountVectorizer + chi2", theirs.seconds, peak_bytes=ours.peak_bytes, note=note
    )


def _table(rows: int, applies: bool, seed: int) -> Row:
    X = data.measurements(rows, 64, float, seed).round(5)
    with tempfile.TemporaryDirectory() as folder:
        columns = {f"column_{number}": column for number, column in enumerate(X.T)}
        pyarrow.csv.write_csv(pa.table(columns), path := Path(folder, "table.csv"))
        model, out = Path(folder, "pca.dimred"), [Path(folder, "out.parquet")] * applies
        ours = fit = best(2, *DIMRED, "pca", path, "-k", "8", "-o", model, "--json", "--quiet")
        if applies:
            ours = best(2, *DIMRED, "apply", model, path, "-o", *out, "--quiet")
        theirs = best(2, sys.executable, "-c", _PCA_SCRIPT, path, *out)
        name = f"dimred {'apply' if applies else 'pca'}, {path.stat().st_size / 1e6:,.0f} MB of CSV"
        found = pd.read_parquet(out[0]).to_numpy() if applies else json.loads(fit.output)["explained_variance"]
    truth = data.true_variances(X, 8)
    errors = (data.variance_error(np.array(values), truth) for values in (found, json.loads(theirs.output)))
    return Row("command", name, ours.seconds, "pandas (pyarrow) + PCA", theirs.seconds, *errors, ours.peak_bytes)


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Row]]]:
    yield "help", lambda: Row("command", "dimred --help", best(3, *DIMRED, "--help").seconds)
    yield "select small", partial(_select, 1, options.seed)
    yield "pca small", partial(_table, 1000, False, options.seed)
    yield "pca", partial(_table, int(1e6 * options.scale), False, options.seed)
    yield "apply", partial(_table, int(1e6 * options.scale), True, options.seed)
