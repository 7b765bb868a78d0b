"""`dimred apply`: files read as the model's own were, reduced, and handed to a writer."""

from __future__ import annotations

import hashlib
import warnings
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from .._data.dataset import Dataset
from .._data.schema import Schema
from .._errors import DataError, Notice, ParameterError, listed
from .._text.bag_of_words import BagOfWords
from ..io._files import File
from ..io._formats import MATRIX, TABLE, Format
from . import results, running
from .arguments import CONFIDENCE
from .models import loaded, steps_of
from .outliers import WithOutliers
from .reports import Report, is_selector
from .terminal import notify


def apply(args: Namespace) -> Report:
    steps = steps_of(loaded(args.model))
    running.settings(args)
    classes = next((step.classes_ for step in steps if hasattr(step, "classes_")), None)
    label_type = args.label_type or (None if args.label else _label_type(steps[-1], classes))
    dataset = _opened(args, steps[0], label_type)
    results.check(args, steps[-1], [args.model, *dataset.files])

    n_features = len(dataset.get_feature_names_out())
    with running.job(args, dataset, _digest(args.model) if args.checkpoint else "") as dataset:
        for step in steps[:-1]:
            dataset = _through(args, step, dataset)
        facts, lines = results.write_rows(args, args.output, reduced(args, steps[-1], dataset), label_type, classes)
        names = dataset.get_feature_names_out() if args.plot else None
        results.draw(args, steps[-1], dataset, names)
    on_gpu = args.device.startswith("cuda") and not all(is_selector(s) or isinstance(s, BagOfWords) for s in steps)
    return Report({**facts, "n_features": n_features, "device": args.device if on_gpu else "cpu"}, lines)


def _digest(path: str) -> str:
    with File.at(path).open() as stream:
        return hashlib.sha256(stream.read()).hexdigest()


def _label_type(last: BaseEstimator, classes: np.ndarray | None) -> results.AskedLabelType:
    """That of the model's own labels, so that outputs agree whatever their first rows hold."""
    if classes is not None and classes.dtype.kind in "OUST":
        return "text"
    return "number" if results.predicts_numbers(last) or (classes is not None and classes.dtype.kind == "f") else None


def _opened(args: Namespace, first: BaseEstimator, label_type: str | None) -> Dataset:
    format = running.input_format(args)
    is_vectorizer = isinstance(first, BagOfWords)
    is_table = format.planner == TABLE and not running.holds_documents(format)
    roles = {} if is_vectorizer or not is_table else first._schema.roles
    vectorizer = first if is_vectorizer else getattr(first, "vectorizer_", None)
    options = {"keep": args.keep, "label_type": label_type, "label": args.label}
    options["na_values"] = [*roles.get("na_values", ()), *(args.na_values or ())]
    if vectorizer is not None and format.name != "uci":
        text = args.text or roles.get("text")
        if args.columns or (text is None and not running.holds_documents(format)):
            raise ParameterError("The model counts words. It needs a table and --text, the column of documents.")
        options |= {"text": text, "vectorizer": vectorizer}
    elif args.columns is None and (names := _names_in(first)):
        if format.planner in (TABLE, MATRIX) and all(map(str.isdigit, names)):
            _check_positions(args, names, roles.get("label"), format)
        if is_vectorizer:
            return running.opened(args, **options, columns=names)
        try:
            return _with_label(args, options | first._schema.reading(), roles.get("label"))
        except ParameterError:  # queries may be stored in another way than the fitted vectors were
            with suppress(ParameterError, DataError), warnings.catch_warnings(action="ignore", category=Notice):
                dataset = _with_label(args, options, roles.get("label"))
                if first._schema.is_same_vector(Schema.of_parts(dataset)):
                    return dataset
            raise
    return _with_label(args, options, roles.get("label"))


def _with_label(args: Namespace, options: dict[str, object], label: str | None) -> Dataset:
    if args.label is None and not args.no_label and label is not None:
        try:
            return running.opened(args, **{**options, "label": label})
        except ParameterError:
            pass  # new files need not have labels; any other fault comes up again
    return running.opened(args, **options)


def _names_in(first: BaseEstimator) -> list[str]:
    if isinstance(first, BagOfWords):
        return first.get_feature_names_out().tolist()
    return list(getattr(first, "feature_names_in_", ()))


def _check_positions(args: Namespace, names: list[str], label: str | None, format: Format) -> None:
    """Columns that are known only by position may have moved, if the files have more of them."""
    with warnings.catch_warnings(action="ignore", category=Notice):
        found = running.opened(args).get_feature_names_out().tolist()
    known = {*names, label, args.label, *(args.keep or ())}
    if (extra := [name for name in found if name not in known]) and set(found) >= set(names):
        message = f"The model knows its columns by position, and the files have more: {listed(extra)}."
        if format.planner == MATRIX:
            raise DataError(f"{message} If the model's are still in their places, name them with --columns.")
        notify(f"{message} They are left out.")


def reduced(args: Namespace, last: BaseEstimator, dataset: Dataset) -> Dataset:
    if args.outliers:
        return WithOutliers.of(last.set_params(**running.settings(args)), dataset, args.confidence or CONFIDENCE)
    return _through(args, last, dataset)


def _through(args: Namespace, step: BaseEstimator, dataset: Dataset) -> Dataset:
    if isinstance(step, BagOfWords):  # reading has done its work
        return dataset
    step.set_params(**running.settings(args))
    if is_regressor(step):
        return step.predict(dataset)
    result = step.set_output(transform="default").transform(dataset)
    if hasattr(step, "feature_names_in_"):
        return result
    return replace(result, columns=step.get_feature_names_out(dataset.get_feature_names_out()))
