"""Running the command, and the files that its tests share."""

import io
import json
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from dimred_gpu import Notice
from dimred_gpu._cli import main
from dimred_gpu.io import read

REVIEWS = Path(__file__).parents[1] / "examples/data/reviews.csv"
WORDS = ("--label", "topic", "--text", "text")
COMMAND = (sys.executable, "-m", "dimred_gpu._cli")


class Run(NamedTuple):
    code: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = main(list(map(str, arguments)))
    return Run(code, out.getvalue(), err.getvalue())


def facts(*arguments):
    code, out, err = run(*arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def refusal(expected_code, *arguments):
    code, out, err = run(*arguments)
    assert (code, out) == (expected_code, ""), err
    assert "Unexpected" not in err
    return err.splitlines()[-1]


def measurements(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)) * [9, 4, 2, 0.1] @ np.linalg.qr(rng.normal(size=(4, 4)))[0] + 50
    frame = pd.DataFrame(X, columns=list("abcd"))
    return frame.assign(price=X @ [1, -2, 0.5, 3] + rng.normal(size=rows))


def saved(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


def read_back(path, **options):
    """X, y and the column names, incomplete rows included."""
    with warnings.catch_warnings(action="ignore", category=Notice):
        dataset = read(path, **options)
    batches = list(dataset.batches())
    X = np.concatenate([batch.X.toarray() if scipy.sparse.issparse(batch.X) else batch.X for batch in batches])
    y = None if batches[0].y is None else np.concatenate([batch.y for batch in batches])
    return X, y, dataset.get_feature_names_out().tolist()
