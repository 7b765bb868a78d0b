"""The files that describe a fitted model: the model itself, its scores and its plot."""

from __future__ import annotations

import zipfile
from argparse import Namespace
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._errors import ParameterError
from .._estimators.pca import PCA
from .._estimators.regression import PCRegression
from .._estimators.selector import FeatureSelector
from .._storage import save
from ..io._files import format_by_name
from ..io._output import creating
from ..io._write import write_columns
from . import paths
from .failures import naming_failures
from .reports import ranking_of

_TABLES = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".csv.gz", ".tsv.gz")
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check(args: Namespace) -> None:
    paths.check_writable(args)
    # `-o *.csv` would otherwise put a model in the place of the first file.
    if args.output is not None and _is_data(args.output):
        raise ParameterError(
            f"-o {args.output} looks like a data file, but -o saves a model. Use a name such as model.dimred; "
            "'dimred apply' then writes the reduced data."
        )
    if args.scores is not None:
        paths.suffix_among(args.scores, _TABLES, "--scores")
    if args.plot is not None:
        paths.suffix_among(args.plot, _PICTURES, "--plot")
        if find_spec("matplotlib") is None:
            raise ParameterError("--plot needs matplotlib. Run: pip install 'dimred-gpu[plot]'")


def _is_data(path: str) -> bool:
    if not zipfile.is_zipfile(path):
        return format_by_name(path) not in (None, "npz")
    with zipfile.ZipFile(path) as archive:  # models are npz files too
        return "outline.npy" not in archive.namelist()


def write(args: Namespace, model: Any) -> None:
    if args.scores is not None and not isinstance(model, FeatureSelector):
        raise ParameterError(f"--scores is for models from select, and this is a {type(model).__name__}.")
    if args.plot is not None and not isinstance(model, FeatureSelector | PCA | PCRegression):
        raise ParameterError(f"A {type(model).__name__} has nothing to plot.")
    if args.output is not None:
        with naming_failures(args.output):
            save(model, args.output, statistics=args.statistics is None)
    if args.scores is not None:
        ranks = np.arange(1, model.n_features_in_ + 1)
        write_columns({**ranking_of(model), "rank": ranks, "kept": ranks <= model.k_}, args.scores)
    if args.plot is not None:
        _plot(model, args.plot)


def _plot(model: Any, path: str) -> None:
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    from .. import plot

    axes: Any
    if isinstance(model, FeatureSelector):
        axes = plot.scores(model)[0]
    elif hasattr(model, "cv_errors_"):
        axes = plot.cv_curve(model)
    else:
        axes = plot.scree(getattr(model, "pca_", model))
    try:
        with creating(path) as file:
            axes.figure.savefig(file, format=path.rpartition(".")[2].lower(), dpi=150, bbox_inches="tight")
    finally:
        pyplot.close(axes.figure)
