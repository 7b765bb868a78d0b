"""`dimred pca`, and the steps of a fit that `dimred select` shares with it."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import numpy as np

from .._backend import to_host
from .._data.dataset import Dataset
from .._errors import ParameterError
from .._estimators.base import Model
from .._estimators.linear import LinearModel
from .._estimators.pca import PCA
from .._estimators.pls import PLSRegression
from .._estimators.regression import PCRegression
from .._text.bag_of_words import BagOfWords
from . import arguments, results, running
from .applying import reduced
from .flags import given, refuse
from .reports import Report, report_on
from .terminal import notify

_VARIANCE_KEPT = 0.95
_NEARLY_ALL = 0.9
_DWARFS = 2
_SMALL_BYTES = 10**6


def pca(args: Namespace) -> Report:
    k = args.k or (_VARIANCE_KEPT if args.target is None else "cv")
    if k == "cv":
        refuse(args, [arguments.NO_CV], "a -k other than cv")
    else:
        refuse(args, [arguments.RULE], "-k cv")
    if args.target is None or args.cross_validate is False:
        refuse(args, [*arguments.VALIDATING, *arguments.FOLDS], "--target and its cross-validation")
    options = {**given(args, arguments.COMPONENTS), "n_components": None if k == "all" else k, **running.settings(args)}
    model: Model
    if args.target is not None:
        refuse(args, arguments.PCA, "a PCA with no --target")
        if args.pls and not (isinstance(k, int) or k in ("all", "cv")):
            raise ParameterError("With --pls, -k is a count, all or cv: its components are not ordered by variance.")
        kind = PLSRegression if args.pls else PCRegression
        model = kind(**options, **given(args, arguments.VALIDATING), cross_validate=args.cross_validate is None)
    elif k == "cv":
        raise ParameterError("-k cv needs --target, the column whose prediction is cross-validated.")
    else:
        refuse(args, [arguments.NO_CV, arguments.PLS], "--target")
        model = PCA(**options, **given(args, arguments.PCA))
    model._check_options()
    if (vectorizer := vectorizer_for(args)) is None:
        refuse(args, [arguments.MIN_DF], "--text")
    dataset = running.opened(args, keep=args.keep, vectorizer=vectorizer, **labels_for(args, model))
    if dataset.sparse and args.k is None and args.target is None:
        k = 100 if sum(part.size for part in dataset.parts) > _SMALL_BYTES else 2
        raise ParameterError(f"Text and sparse input need a count, such as -k {k}: a share can take thousands.")
    return fit(args, model, dataset)


def labels_for(args: Namespace, model: Model) -> dict[str, object]:
    if results.predicts_numbers(model) and args.label_type == "text":
        raise ParameterError("A target is a number. For classes, use 'dimred select' with --label.")
    return {"label": args.target or args.label} | ({"label_type": "number"} if results.predicts_numbers(model) else {})


def fit(args: Namespace, model: Model, dataset: Dataset) -> Report:
    stop_list = [] if args.stop_words in (None, "english") else [args.stop_words]
    results.check(args, model, [*dataset.files, *stop_list])
    with running.job(args, dataset) as dataset:
        model.fit(dataset)
        model.set_params(verbose=False, max_memory=None)  # they belong to this run, not to the saved model
        results.write(args, model)
        if isinstance(model, PCA | LinearModel) and not (args.standardize or dataset.sparse or args.center is False):
            _note_units(model)
        facts, lines = report_on(model, args.top)
        if args.reduced is not None:
            rows = reduced(args, model, dataset)
            label_type: results.AskedLabelType = "number" if results.predicts_numbers(model) else args.label_type
            written = results.write_rows(args, args.reduced, rows, label_type, getattr(model, "classes_", None))
            facts, lines = {**facts, "reduced": written.facts}, [*lines, "", *written.lines]
        results.draw(args, model, dataset)
    return Report(facts, lines)


def _note_units(model: PCA | LinearModel) -> None:
    """Says so if the first component is little but one column, and that column's spread dwarfs the usual one."""
    first = to_host(model.components_[0] if isinstance(model, PCA) else model.x_loadings_[:, 0])
    shares, deviations = first**2 / (first @ first or 1), to_host(model.var_) ** 0.5
    column = int(shares.argmax())
    others = np.delete(deviations, column)
    if shares[column] >= _NEARLY_ALL and others.any() and deviations[column] >= _DWARFS * np.median(others[others > 0]):
        name = str(model._schema.names_or_default[column])
        notify(
            f"Column {name!r:.60} makes {shares[column]:.0%} of the first component, because its numbers spread the "
            "widest. If the columns are in different units, pass --standardize."
        )


def vectorizer_for(args: Namespace) -> BagOfWords | None:
    if args.text is None and not running.holds_documents(running.input_format(args)):
        refuse(args, [flag for flag in arguments.WORDS if flag is not arguments.MIN_DF], "--text")
        refuse(args, arguments.TFIDF, "--text")
        return None
    options = {"tfidf": args.command == "pca", **given(args, [*arguments.WORDS, *arguments.TFIDF])}
    options["dtype"] = "float32" if options["tfidf"] else None  # which halves the memory, and the solver's time
    options["stop_words"] = _stop_words(args.stop_words)
    return BagOfWords(**options)


def _stop_words(name: str | None) -> str | list[str] | None:
    if name is None or name == "english":
        return name
    try:
        return sorted(set(Path(name).read_text("utf-8-sig").lower().replace(",", " ").split()))
    except (OSError, UnicodeError) as error:
        raise ParameterError(f"--stop-words takes 'english' or a UTF-8 file of words, not {name!r}.") from error
