"""`dimred apply`: files read as the model's own were, reduced, and handed to a writer."""

from __future__ import annotations

import hashlib
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._errors import DataError, Notice, ParameterError
from .._estimators.regression import PCRegression
from .._estimators.selector import FeatureSelector
from .._text.bag_of_words import BagOfWords
from ..io import write
from ..io._names import listed
from ..io._output import check_output
from . import paths, running
from .models import loaded, steps_of
from .reports import Report, counted
from .terminal import notify, shortened

_TABLES = ("csv", "tsv", "jsonl", "parquet")
_MATRICES = ("npy", "npz", "mtx")


def apply(args: Namespace) -> Report:
    paths.check_writable(args)
    check_output(args.output, keeps=bool(args.keep))
    settings = running.settings(args)
    steps = steps_of(loaded(args.model))
    with open(args.model, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    classes = next((step.classes_ for step in steps if isinstance(step, FeatureSelector)), None)
    label_type = args.label_type or (None if args.label else _label_type(steps[-1], classes))
    dataset = _opened(args, steps[0], label_type)
    paths.check_not_inputs(args, [args.model, *dataset.files])

    n_features = len(dataset.get_feature_names_out())
    with running.job(args, dataset, digest) as dataset:
        for step in steps:
            dataset = _through(step, dataset, settings)
        names = dataset.get_feature_names_out().tolist()
        written = write(
            dataset,
            args.output,
            label=not args.no_label,
            label_type=label_type,
            classes=classes,
            max_memory=args.memory,
            verbose=settings["verbose"],
        )

    on_gpu = args.device.startswith("cuda") and not all(isinstance(s, FeatureSelector | BagOfWords) for s in steps)
    facts = {"n_samples": written.rows, "n_features": n_features, "k": len(names)}
    facts |= {"device": args.device if on_gpu else "cpu", "n_incomplete": written.incomplete}
    facts |= {"carried": written.carried} | ({} if written.classes is None else {"classes": written.classes})
    carried = f", with {', '.join(map(shortened, written.carried))}" if written.carried else ""
    line = f"Wrote {counted(written.rows, 'row')} of {counted(len(names), 'column')}{carried}, to {args.output}."
    return Report({**facts, "output": args.output, "features": names}, [line])


def _label_type(last: Any, classes: np.ndarray | None) -> str | None:
    """That of the model's own labels, so that outputs agree whatever their first rows hold."""
    if classes is not None and classes.dtype.kind in "OUST":
        return "text"
    return "number" if isinstance(last, PCRegression) or (classes is not None and classes.dtype.kind == "f") else None


def _opened(args: Namespace, first: Any, label_type: str | None) -> Dataset:
    format = running.input_format(args)
    is_vectorizer = isinstance(first, BagOfWords)
    roles = {} if is_vectorizer or format not in _TABLES else first._origin.roles
    vectorizer = first if is_vectorizer else getattr(first, "vectorizer_", None)
    options = {"keep": args.keep, "label_type": label_type, "label": args.label}
    if vectorizer is not None and format != "uci":
        text = args.text or roles.get("text")
        if args.columns or (text is None and format != "folders"):
            raise ParameterError("The model counts words. It needs a table and --text, the column of documents.")
        options |= {"text": text, "vectorizer": vectorizer}
    elif args.columns is None and (names := _names_in(first)):
        options["columns"] = names
        if format in (*_TABLES, *_MATRICES) and all(map(str.isdigit, names)):
            _check_positions(args, names, roles.get("label"), format)

    if args.label is None and not args.no_label and "label" in roles:
        try:
            return running.opened(args, **{**options, "label": roles["label"]})
        except ParameterError:
            pass  # new files need not have labels; any other fault comes up again
    return running.opened(args, **options)


def _names_in(first: Any) -> list[str]:
    if isinstance(first, BagOfWords):
        return first.get_feature_names_out().tolist()
    return list(getattr(first, "feature_names_in_", ()))


def _check_positions(args: Namespace, names: list[str], label: str | None, format: str) -> None:
    """Columns that are known only by position may have moved, if the files have more of them."""
    with warnings.catch_warnings(action="ignore", category=Notice):
        found = running.opened(args).get_feature_names_out().tolist()
    known = {*names, label, args.label, *(args.keep or ())}
    if (extra := [name for name in found if name not in known]) and set(found) >= set(names):
        message = f"The model knows its columns by position, and the files have more: {listed(extra)}."
        if format in _MATRICES:
            raise DataError(f"{message} If the model's are still in their places, name them with --columns.")
        notify(f"{message} They are left out.")


def _through(step: Any, dataset: Dataset, settings: dict[str, Any]) -> Dataset:
    if isinstance(step, BagOfWords):  # reading has done its work
        return dataset
    step.set_params(**settings)
    if isinstance(step, PCRegression):
        return step.predict(dataset)
    reduced = step.set_output(transform="default").transform(dataset)
    if hasattr(step, "feature_names_in_"):
        return reduced
    return replace(reduced, columns=step.get_feature_names_out(dataset.columns))
