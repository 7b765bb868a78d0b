"""`dimred select`."""

from __future__ import annotations

from argparse import Namespace

from .._errors import ParameterError
from .._estimators.selector import FeatureSelector
from .._selection.criteria import CRITERIA
from . import arguments, running
from .fitting import fit, labels_for, vectorizer_for
from .flags import given, refuse
from .reports import Report


def select(args: Namespace) -> Report:
    if args.k != "cv":
        refuse(args, [arguments.CV, *arguments.FOLDS], "-k cv")
    if args.criterion != "posterior_variance":
        refuse(args, [arguments.ALPHA], "--criterion posterior_variance")
    vectorizer = vectorizer_for(args)
    options = given(args, [*arguments.SELECTOR, *[arguments.MIN_DF] * (vectorizer is None)])
    criterion = options.pop("criterion", "impurity" if args.target is None else "variance_reduction")
    if args.target is not None and not CRITERIA[criterion].numeric:
        numeric = " or ".join(name for name, its in CRITERIA.items() if its.numeric)
        raise ParameterError(f"{criterion} scores classes, which are given with --label. --target takes {numeric}.")
    if len(args.target or ()) > 1:
        raise ParameterError("select takes one --target. Run it once for each.")
    model = FeatureSelector(criterion, **options, **running.settings(args))
    model._check_options()
    dataset = running.opened(args, keep=args.keep, vectorizer=vectorizer, **labels_for(args, model))
    if "label" not in dataset.roles:
        raise ParameterError("select needs --label, the column of classes, or --target, a column of numbers.")
    return fit(args, model, dataset)
