"""The feature scores as functions of (X, y), for use alone or in `SelectKBest`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from scipy.special import fdtrc

from .._backend import Array, Matrix, move, place_of, to_host, working_on
from .._data.inputs import input_of
from .._errors import Option, ParameterError
from .._parameters import is_number, require, require_choice
from .._selection.criteria import CRITERIA, Criterion
from .._selection.summarising import Scoring, Threshold
from .._selection.table import Table, users_criterion
from .._settings import Settings
from .fitted import Seen

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {
    "alpha": (lambda alpha: alpha >= 0, "a number from 0 up"),
    "clip": (lambda clip: 0 < clip < 0.5, "a number between 0 and 0.5"),
}

_PARAMETERS = """

    Parameters
    ----------
    X : array, sparse matrix, data frame, Dask collection or Dataset of shape (n_samples, n_features)
    y : array of shape (n_samples,)
        A Dataset brings its own. With an indicator matrix of several labels a row, a feature gets its best score.
    sample_weight : array of shape (n_samples,), default=None
        How often each row occurs.
"""
_FOR_PRESENCE = """\
    threshold : {None, "best", "nonzero", "mean"}, float or array of shape (n_features,), default=None
        As in `FeatureSelector`: by default a word is present if it is not zero, and a measurement if it is above its
        best split.

    Returns
    -------
    float64 array of shape (n_features,), of X's library and device
"""
_FOR_VALUES = """
    Returns
    -------
    f_statistic, p_values : float64 arrays of shape (n_features,), of X's library and device
        A constant feature has 0 and 1.
"""


def _documented(function: Function) -> Function:
    rest = _FOR_VALUES if CRITERIA[function.__name__].reads_values else _FOR_PRESENCE
    given = [parameter for name, parameter in inspect.signature(function).parameters.items() if name in _OPTIONS]
    options = "".join(f"    {one.name} : float, default={one.default}\n        As described above.\n" for one in given)
    function.__doc__ = (function.__doc__ or "") + _PARAMETERS + options + rest
    return function


def check_option(name: str, value: object) -> None:
    is_valid, expected = _OPTIONS[name]
    require(is_number(value) and is_valid(value), name, value, expected)


def _with_options(criterion: Criterion, **options: float) -> Criterion:
    for name, value in options.items():
        check_option(name, value)
    numbers = {name: float(value) for name, value in options.items()}
    return criterion._replace(score=partial(criterion.score, **numbers)) if options else criterion


def criterion_name(function: object) -> str | None:
    """For a score function of ours, or scikit-learn's of the same name."""
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None) or ""
    return name if name in CRITERIA and module.startswith((__name__, "sklearn.")) else None


def criterion_for(given: object, selector: object) -> Criterion:
    """For a name, a score function of ours, or the user's own function of a table."""
    keywords: dict[str, float] = {}
    if callable(given):
        function, keywords = (given.func, given.keywords) if isinstance(given, partial) else (given, {})
        name = criterion_name(function)
        takes_rows = inspect.isfunction(function) and list(inspect.signature(function).parameters)[:2] == ["X", "y"]
        if name is None and not takes_rows:
            return users_criterion(given)
        if name is None or keywords.keys() - _OPTIONS:
            raise ParameterError(
                Option("criterion"), " must be one of this library's scores, or a function of (counts, class_sizes). "
                "Other functions of (X, y) belong in SelectKBest.",
            )  # fmt: skip
        given = name
    require_choice("criterion", given, CRITERIA)
    criterion = CRITERIA[str(given)]
    return _with_options(criterion, **{name: getattr(selector, name) for name in criterion.options} | keywords)


def _read(
    read: Callable[[Table], Array], scoring: Scoring, X: Matrix, y: Array | None, sample_weight: Array | None
) -> Array:
    source, summary = scoring.summarised(input_of(X).source(y, sample_weight, Settings(), scoring.work))
    seen = Seen.of(source, summary).limited()
    with working_on(place_of(summary.table)):
        return move(read(scoring.table(seen.summary, seen.schema)), source.origin)  # type: ignore[arg-type]


def _scores(
    name: str, X: Matrix, y: Array | None, sample_weight: Array | None, threshold: Threshold, **options: float
) -> Array:
    criterion = _with_options(CRITERIA[name], **options)
    return _read(lambda table: table.scores(criterion), Scoring(criterion, threshold), X, y, sample_weight)


def _f_test(name: str, X: Matrix, y: Array | None, sample_weight: Array | None) -> tuple[Array, Array]:
    def read(table: Table) -> tuple[Array, Array]:
        statistic, groups = to_host(table.scores(CRITERIA[name])), table.y.lines
        return statistic, fdtrc(groups - 1, table.y.weight - groups, statistic)

    return _read(read, Scoring(CRITERIA[name]), X, y, sample_weight)


@_documented
def impurity(
    X: Matrix, *, y: Array | None = None, sample_weight: Array | None = None, threshold: Threshold = None
) -> Array:
    """The entropy of the class, in bits, that is left once a feature's presence is known.

    Lower is better. `y` is a keyword so that `SelectKBest`, which would keep the worst, fails at once.
    """
    return _read(Table.impurity, Scoring(CRITERIA["impurity"], threshold), X, y, sample_weight)


@_documented
def information_gain(
    X: Matrix, y: Array | None = None, *, sample_weight: Array | None = None, threshold: Threshold = None
) -> Array:
    """The entropy of the class less the impurity, in bits."""
    return _scores("information_gain", X, y, sample_weight, threshold)


@_documented
def posterior_variance(
    X: Matrix,
    y: Array | None = None,
    *,
    alpha: float = 1.0,
    sample_weight: Array | None = None,
    threshold: Threshold = None,
) -> Array:
    """The variance over the classes of Pr(class | feature), with `alpha` added to every count."""
    return _scores("posterior_variance", X, y, sample_weight, threshold, alpha=alpha)


@_documented
def chi_square(
    X: Matrix, y: Array | None = None, *, sample_weight: Array | None = None, threshold: Threshold = None
) -> Array:
    """Pearson's statistic for the table of presence and absence by class."""
    return _scores("chi_square", X, y, sample_weight, threshold)


@_documented
def gain_ratio(
    X: Matrix, y: Array | None = None, *, sample_weight: Array | None = None, threshold: Threshold = None
) -> Array:
    """The information gain divided by the entropy of the feature's presence."""
    return _scores("gain_ratio", X, y, sample_weight, threshold)


@_documented
def bi_normal_separation(
    X: Matrix,
    y: Array | None = None,
    *,
    clip: float = 0.0005,
    sample_weight: Array | None = None,
    threshold: Threshold = None,
) -> Array:
    """The largest gap, over the classes, between the probits of the true and false positive rates.

    Rates are held between `clip` and 1 - `clip`.
    """
    return _scores("bi_normal_separation", X, y, sample_weight, threshold, clip=clip)


@_documented
def document_frequency(
    X: Matrix, y: Array | None = None, *, sample_weight: Array | None = None, threshold: Threshold = None
) -> Array:
    """The number of rows in which a feature is present."""
    return _scores("document_frequency", X, y, sample_weight, threshold)


@_documented
def variance_reduction(
    X: Matrix, y: Array | None = None, *, sample_weight: Array | None = None, threshold: Threshold = None
) -> Array:
    """How far the variance of a numeric y falls once a feature's presence is known, as in a regression tree."""
    return _scores("variance_reduction", X, y, sample_weight, threshold)


@_documented
def f_classif(X: Matrix, y: Array | None = None, *, sample_weight: Array | None = None) -> tuple[Array, Array]:
    """The analysis of variance of each feature by class, as scikit-learn's function of this name."""
    return _f_test("f_classif", X, y, sample_weight)


@_documented
def f_regression(X: Matrix, y: Array | None = None, *, sample_weight: Array | None = None) -> tuple[Array, Array]:
    """The F test of a straight line through each feature and a numeric y, as scikit-learn's function of this name."""
    return _f_test("f_regression", X, y, sample_weight)
