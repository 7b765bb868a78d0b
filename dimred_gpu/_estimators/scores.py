"""The feature scores as functions of (X, y), for use alone or in `SelectKBest`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from .._backend import Array, move, working_on
from .._data.inputs import input_of
from .._data.source import Work
from .._data.targets import as_labels
from .._parameters import is_number, require
from .._selection import criteria
from .._selection.table import Criterion, Table, count
from .._settings import Settings
from .fitted import Seen

_PARAMETERS = """

    Parameters
    ----------
    X : array, sparse matrix, data frame, Dask collection or Dataset of shape (n_samples, n_features)
    y : array of shape (n_samples,), or an indicator matrix
        The classes; a Dataset brings its own. With several labels a row, a feature gets its best score.
    sample_weight : array of shape (n_samples,), default=None
        How often each row occurs.
    threshold : float, array of shape (n_features,) or "mean", default=None
        A feature is present in a row if its value is above this, or by default if it is not zero.

    Returns
    -------
    float64 array of shape (n_features,), of X's library and device
"""


def _documented(function: Any) -> Any:
    function.__doc__ = (function.__doc__ or "") + _PARAMETERS
    return function


def _from_table(read: Callable[[Table], Array], X: Any, y: Any, sample_weight: Any, threshold: Any) -> Array:
    source = input_of(X).source(y, sample_weight, Settings(), Work(as_labels))
    if source.width is None and threshold is not None:
        source = source.held()
    with working_on(source.place):
        summary = count(source, threshold)
        return move(read(Table(Seen.of(source, summary).limited().summary)), source.origin)


def _scores(criterion: Criterion, *data: Any) -> Array:
    return _from_table(lambda table: table.scores(criterion), *data)


def check_alpha(alpha: Any) -> None:
    require(is_number(alpha) and alpha >= 0, "alpha", alpha, "a number from 0 up")


@_documented
def impurity(X: Any, *, y: Any = None, sample_weight: Any = None, threshold: Any = None) -> Array:
    """The entropy of the class, in bits, that is left once a feature's presence is known.

    Lower is better. `y` is a keyword so that `SelectKBest`, which would keep the worst, fails at once.
    """
    return _from_table(Table.impurity, X, y, sample_weight, threshold)


@_documented
def information_gain(X: Any, y: Any = None, *, sample_weight: Any = None, threshold: Any = None) -> Array:
    """The entropy of the class less the impurity, in bits."""
    return _scores(criteria.information_gain, X, y, sample_weight, threshold)


@_documented
def posterior_variance(
    X: Any, y: Any = None, *, alpha: float = 1.0, sample_weight: Any = None, threshold: Any = None
) -> Array:
    """The variance over the classes of Pr(class | feature), with `alpha` added to every count."""
    check_alpha(alpha)
    return _scores(partial(criteria.posterior_variance, alpha=float(alpha)), X, y, sample_weight, threshold)


@_documented
def chi_square(X: Any, y: Any = None, *, sample_weight: Any = None, threshold: Any = None) -> Array:
    """Pearson's statistic for the table of presence and absence by class."""
    return _scores(criteria.chi_square, X, y, sample_weight, threshold)


@_documented
def gain_ratio(X: Any, y: Any = None, *, sample_weight: Any = None, threshold: Any = None) -> Array:
    """The information gain divided by the entropy of the feature's presence."""
    return _scores(criteria.gain_ratio, X, y, sample_weight, threshold)


@_documented
def bi_normal_separation(
    X: Any, y: Any = None, *, clip: float = 0.0005, sample_weight: Any = None, threshold: Any = None
) -> Array:
    """The largest gap, over the classes, between the probits of the true and false positive rates.

    Rates are held between `clip` and 1 - `clip`.
    """
    require(is_number(clip) and 0 < clip < 0.5, "clip", clip, "a number between 0 and 0.5")
    return _scores(partial(criteria.bi_normal_separation, clip=float(clip)), X, y, sample_weight, threshold)


@_documented
def document_frequency(X: Any, y: Any = None, *, sample_weight: Any = None, threshold: Any = None) -> Array:
    """The number of rows in which a feature is present."""
    return _scores(criteria.document_frequency, X, y, sample_weight, threshold)
