"""`dimred select` and `dimred pca`."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

from .._data.dataset import Dataset
from .._errors import ParameterError
from .._estimators.base import Model
from .._estimators.pca import PCA
from .._estimators.regression import PCRegression
from .._estimators.selector import FeatureSelector
from .._text.bag_of_words import BagOfWords
from . import arguments, paths, results, running
from .flags import given, refuse
from .reports import Report, report_on

_VARIANCE_KEPT = 0.95


def select(args: Namespace) -> Report:
    results.check(args)
    if args.k != "cv":
        refuse(args, [arguments.CV], "-k cv")
    if args.criterion != "posterior_variance":
        refuse(args, [arguments.ALPHA], "--criterion posterior_variance")
    vectorizer = _vectorizer(args)
    options = given(args, [*arguments.SELECTOR, *[arguments.MIN_DF] * (vectorizer is None)])
    model = FeatureSelector(**options, **running.settings(args))
    model._check_parameters()
    dataset = running.opened(args, label=args.label, vectorizer=vectorizer)
    if "label" not in dataset.roles:
        raise ParameterError("select needs --label: the column of classes or, for a matrix, a file with one a line.")
    return _fit(args, model, dataset)


def pca(args: Namespace) -> Report:
    results.check(args)
    k = args.k or (_VARIANCE_KEPT if args.target is None else "cv")
    if k != "cv":
        refuse(args, [arguments.CV, *arguments.CHOOSING_K], "-k cv")
    options = {**given(args, arguments.COMPONENTS), "n_components": None if k == "all" else k, **running.settings(args)}
    model: Model
    if args.target is not None:
        refuse(args, arguments.PCA, "a PCA with no --target")
        if args.label_type == "text":
            raise ParameterError("--target takes numbers. For classes use --label, or 'dimred select'.")
        model = PCRegression(**options, **given(args, [arguments.CV, *arguments.CHOOSING_K]))
        labels = {"label": args.target, "label_type": "number"}
    elif k == "cv":
        raise ParameterError("-k cv needs --target, the column whose prediction is cross-validated.")
    else:
        model = PCA(**options, **given(args, arguments.PCA))
        labels = {"label": args.label}
    model._check_parameters()
    if (vectorizer := _vectorizer(args)) is None:
        refuse(args, [arguments.MIN_DF], "--text")
    dataset = running.opened(args, vectorizer=vectorizer, **labels)
    if dataset.sparse and args.k is None and args.target is None:
        raise ParameterError("Text and sparse input need -k, such as -k 100: 95% of their variance takes thousands.")
    return _fit(args, model, dataset)


def _fit(args: Namespace, model: Any, dataset: Dataset) -> Report:
    stop_list = [] if args.stop_words in (None, "english") else [args.stop_words]
    paths.check_not_inputs(args, [*dataset.files, *stop_list])
    with running.job(args, dataset) as dataset:
        model.fit(dataset)
        model.set_params(verbose=False, max_memory=None)  # they belong to this run, not to the saved model
        results.write(args, model)
        return report_on(model, args.top)


def _vectorizer(args: Namespace) -> BagOfWords | None:
    if args.text is None and running.input_format(args) != "folders":
        refuse(args, [flag for flag in arguments.WORDS if flag is not arguments.MIN_DF], "--text")
        return None
    return BagOfWords(**{**given(args, arguments.WORDS), "stop_words": _stop_words(args.stop_words)})


def _stop_words(name: str | None) -> str | list[str] | None:
    if name is None or name == "english":
        return name
    try:
        return sorted(set(Path(name).read_text("utf-8-sig").lower().replace(",", " ").split()))
    except (OSError, UnicodeError) as error:
        raise ParameterError(f"--stop-words takes 'english' or a UTF-8 file of words, not {name!r}.") from error
