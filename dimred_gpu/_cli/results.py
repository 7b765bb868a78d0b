"""What a command writes: the model, its scores or loadings, its plots, and the reduced rows."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from typing import Literal

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from .. import io
from .._data.dataset import Dataset
from .._errors import ParameterError, counted
from .._estimators.pca import PCA
from .._selection.criteria import CRITERIA
from ..io import _urls
from ..io._models import is_model, save
from ..io._output import creating
from . import arguments, outputs
from .flags import refuse
from .outliers import WithOutliers
from .reports import Report, is_selector, loadings_of, ranking_of
from .terminal import shortened, shows_progress

AskedLabelType = Literal["number", "text"] | None
_PANELS_ACROSS = 3


def predicts_numbers(model: BaseEstimator) -> bool:
    return is_regressor(model) or (
        is_selector(model) and model.criterion in CRITERIA and CRITERIA[model.criterion].numeric
    )


def check(args: Namespace, model: BaseEstimator, inputs: Iterable[str], remedy: str = "Choose another name.") -> None:
    """Whether all that is asked for can be written of this model, which need not be fitted yet."""
    outputs.check_replaceable(args, inputs, is_model, remedy)
    kind = type(model).__name__
    if args.output is None:
        refuse(args, [arguments.NO_STATISTICS], "-o")
    if args.scores is not None and not is_selector(model):
        raise ParameterError(f"--scores is for models from select, and this is a {kind}.")
    if args.loadings is not None and not (isinstance(model, PCA) or is_regressor(model)):
        raise ParameterError(f"--loadings is for models from pca, and this is a {kind}.")
    if args.outliers and not isinstance(model, PCA):
        raise ParameterError(f"--outliers is for models from pca with no --target, and this is a {kind}.")
    if not args.outliers and "outliers" not in dict(args.plot or ()):
        refuse(args, [arguments.LIMITS], "--outliers, or the plot of that name")
    drawable = [name for name, plot in arguments.PLOTS.items() if kind in plot.models]
    for name, _ in args.plot or ():
        if find_spec("matplotlib") is None:
            raise ParameterError("--plot needs matplotlib. Run: pip install 'dimred-gpu[plot]'")
        if not drawable:
            raise ParameterError(f"A {kind} has no plots.")
        if name not in (None, *drawable):
            raise ParameterError(f"The plots of a {kind} are {', '.join(drawable)}; not {name}.")
        if name and arguments.PLOTS[name].shows_rows and args.command in ("show", "merge"):
            raise ParameterError(f"The plot {name} shows rows, so it goes with 'dimred pca' or 'dimred apply'.")
    if args.command != "apply" and args.reduced is None:
        refuse(args, [*arguments.WRITING_ROWS, arguments.OUTLIERS], "--reduced")
        if not any(name and arguments.PLOTS[name].shows_rows for name, _ in args.plot or ()):
            refuse(args, [arguments.KEEP], "--reduced, or a plot of rows")


def write(args: Namespace, model: BaseEstimator, names: np.ndarray | None = None) -> None:
    """The model and its tables. `names` are those of its input, where an earlier step of a pipeline knows them."""
    if args.output is not None:
        save(model, args.output, statistics=args.statistics is None)
    if args.scores is not None or args.loadings is not None:
        from ..io._write import write_columns  # so that `show` does not wait for pyarrow

        columns = loadings_of(model, names) if args.scores is None else ranking_of(model, names)
        if args.scores is not None:
            ranks = np.arange(1, model.n_features_in_ + 1)
            columns |= {"rank": ranks, "kept": ranks <= model.k_}
        write_columns(columns, args.scores or args.loadings)


def draw(args: Namespace, model: BaseEstimator, rows: Dataset | None = None, names: np.ndarray | None = None) -> None:
    if not args.plot:
        return
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    from .. import plot

    for name, path in args.plot:
        kind = arguments.PLOTS[name := name or _usual_plot(args, model)]
        options: dict[str, object] = {"names": names} if kind.names_features else {}
        if kind.shows_rows and rows is not None:
            # The checkpoint has room for one set of results, which is the output's.
            options |= {"X": replace(rows, checkpoint=None), "labels": args.keep and args.keep[0]}
        if name == "outliers":
            options["confidence"] = args.confidence or arguments.CONFIDENCE
        function, count = getattr(plot, kind.function), len(getattr(model, "_target_names", ()))
        if kind.is_per_target and count > 1:
            down, across = -(-count // _PANELS_ACROSS), min(count, _PANELS_ACROSS)
            figure = pyplot.figure(figsize=(5.5 * across, 4.5 * down), layout="constrained")
            for target in range(count):
                function(model, target=target, ax=figure.add_subplot(down, across, target + 1), **options)
        else:
            figure = np.ravel(function(model, **options))[0].figure
        if name == "predicted" and args.command != "apply":
            figure.suptitle("The fitted rows themselves, not cross-validated")
        try:
            with creating(path) as file:
                figure.savefig(file, format=_urls.shown(path).rpartition(".")[2].lower(), dpi=150, bbox_inches="tight")
        finally:
            pyplot.close(figure)


def _usual_plot(args: Namespace, model: BaseEstimator) -> str:
    is_new_data = args.command == "apply"
    if is_selector(model):
        return "scores"
    if isinstance(model, PCA):
        return "outliers" if args.outliers else "biplot" if is_new_data else "scree"
    return "predicted" if is_new_data else "cv" if hasattr(model, "cv_errors_") else "coefficients"


def write_rows(
    args: Namespace, path: str, rows: Dataset, label_type: AskedLabelType, classes: np.ndarray | None
) -> Report:
    names = rows.get_feature_names_out().tolist()
    written = io.write(
        rows,
        path,
        format=args.output_format,
        dtype=args.dtype,
        label=not args.no_label,
        label_type=label_type,
        classes=classes,
        max_memory=args.memory,
        verbose=shows_progress(args.quiet),
    )
    facts = {"n_samples": written.rows, "k": len(names), "features": names, "n_incomplete": written.incomplete}
    facts |= {"output": _urls.shown(path), "files": written.files, "carried": written.carried}
    facts |= {} if written.classes is None else {"classes": written.classes}
    carried = f", with {', '.join(map(shortened, written.carried))}" if written.carried else ""
    where = "standard output" if path == "-" else _urls.shown(path)
    lines = [f"Wrote {counted(written.rows, 'row')} of {counted(len(names), 'column')}{carried}, to {where}."]
    more = rows.report() if isinstance(rows, WithOutliers) else Report({}, [])
    return Report(facts | more.facts, lines + more.lines)
