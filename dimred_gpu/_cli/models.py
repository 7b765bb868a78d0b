"""`dimred merge` and `dimred show`, and opening a saved model."""

from __future__ import annotations

from argparse import Namespace

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from .._errors import DataError, ParameterError
from .._estimators.base import Model
from ..io._files import File
from ..io._models import load
from ..io._urls import shown
from . import outputs, results
from .reports import Report, is_selector, report_on
from .terminal import notify

_NIGHTLY = "Merge into a new file, then move that over the old one: -o next.dimred && mv next.dimred all.dimred"


def loaded(path: str) -> BaseEstimator:
    try:
        if not File.at(path).is_folder:
            return load(path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    raise ParameterError(f"There is no model file {shown(path)}.")


def steps_of(model: BaseEstimator) -> list[BaseEstimator]:
    if not isinstance(model, Pipeline):
        return [model]
    return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in steps_of(step)]


def show(args: Namespace) -> Report:
    *earlier, model = steps_of(loaded(args.model))
    results.check(args, model, [args.model])
    results.write(args, model, names := _names_after(earlier))
    results.draw(args, model, names=names)
    facts, lines = report_on(model, args.top, names)
    if not earlier:
        return Report(facts, lines)
    kinds = [type(step).__name__ for step in (*earlier, model)]
    return Report({**facts, "steps": kinds}, [f"Pipeline of {', '.join(kinds)}. Its last step:", *lines])


def _names_after(steps: list[BaseEstimator]) -> np.ndarray | None:
    names = None
    for step in steps:
        names = step.get_feature_names_out(names)
    return names


def merge(args: Namespace) -> Report:
    seen: dict[object, int] = {}
    for position, path in enumerate(args.models):
        if seen.setdefault(outputs.identity(path), position) != position:
            raise ParameterError(f"{shown(path)} is named twice, which would count its rows twice.")

    merged = None
    for path in args.models:
        model = loaded(path)
        if merged is None:
            results.check(args, model, args.models, _NIGHTLY)
        try:
            merged = _started(model, args.k, len(args.models) == 1) if merged is None else _added(merged, model, path)
        except (DataError, ParameterError) as error:
            kind = DataError if isinstance(error, DataError) else ParameterError
            raise kind(f"{shown(path)} cannot be merged. ", *error.args) from error
    report = report_on(merged, args.top)
    results.write(args, merged)
    results.draw(args, merged)
    return report


def _started(model: BaseEstimator, k: float | str | None, is_alone: bool) -> Model:
    if not isinstance(model, Model):
        raise ParameterError(f"A {type(model).__name__} keeps no statistics of its own. Fit it on all the files.")
    name = model._k_option
    if k is None and getattr(model, name) == "cv":
        raise ParameterError("It chose k by cross-validation, which needs the rows themselves. Say how many with -k.")
    options = {} if k is None else {name: None if (name, k) == ("n_components", "all") else k}
    if is_alone and is_selector(model):
        return model.reselect(**options)
    return clone(model).set_params(**options).merge(model)


def _added(merged: Model, model: Model, path: str) -> Model:
    merged.merge(model)
    ours, theirs = merged.get_params(), model.get_params()
    ignored = (merged._k_option, "verbose", "max_memory", "cv", "rule", "svd_solver")
    if differing := [name for name in ours if name not in ignored and repr(ours[name]) != repr(theirs[name])]:
        notify(f"{shown(path)} differs from the first model in {', '.join(differing)}. The first one's options hold.")
    return merged
