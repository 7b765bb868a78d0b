"""Plots with a dot for each row."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score, root_mean_squared_error

from .._backend import to_host
from .._errors import DataError
from .._estimators.pca import PCA
from .._estimators.regression import PCRegression
from .._parameters import is_count, require
from ._axes import ACCENT, MOST_MARKS, axes_or_new
from ._dots import Dots
from ._labels import LITERAL, annotate, named, printable
from ._models import REGRESSIONS, Regression, check_model, chosen_components, feature_names, pca_of, target_of

_MOST_NAMED = 12  # rows, where there is no room to name them all
_FAR_PAST = 10


def biplot(
    pca: PCA | PCRegression,
    X: Any,
    y: ArrayLike | None = None,
    *,
    components: tuple[int, int] = (0, 1),
    top: int = 8,
    names: ArrayLike | None = None,
    labels: ArrayLike | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows on two components, with arrows for the features that load most on them.

    Parameters
    ----------
    pca : PCA or PCRegression
        A fitted model with at least two components.
    X : array, data frame, Dask collection or Dataset
        Anything that the model can transform.
    y : array-like of shape (n_samples,), optional
        Colours the rows: measurements by value, and classes by class. A Dataset brings its own.
    components : pair of int, default=(0, 1)
        Counted from 0.
    top : int, default=8
        The number of arrows.
    names : array-like of shape (n_features,), optional
        By default those that the model was fitted with.
    labels : array-like of shape (n_samples,) or str, optional
        The rows' names, or a column that a Dataset keeps. Of over 60 rows, the outermost 12 are named.
    ax : matplotlib Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    model = pca_of(pca, "biplot", least=2)
    require(is_count(top), "top", top, "a count")
    names = feature_names(model, names)
    pair = chosen_components(components, model.n_components_, count=2)
    dots = Dots.of(model._coordinates(X, pair), y, labels)

    ax = axes_or_new(ax, size=(7.5, 5.5))
    dots.draw(ax, is_target=isinstance(pca, PCRegression))
    reach = np.abs(dots.points).max(axis=0)
    reach = np.where(reach > 1e-9 * reach.max(), reach, reach.max() or 1)
    _draw_arrows(ax, to_host(model.loadings_)[pair].T.astype(np.float64), reach, top, names)
    if labels is not None:
        outermost = np.argsort(-np.hypot(*(dots.points / reach).T), kind="stable")
        dots.name(ax, outermost if len(outermost) <= MOST_MARKS else outermost[:_MOST_NAMED])
    shares = to_host(model.explained_variance_ratio_)
    xlabel, ylabel = (f"component {i + 1} ({shares[i]:.1%} of the variance)" for i in pair)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.margins(0.08)
    return ax


def predicted(
    model: Regression,
    X: Any,
    y: ArrayLike | None = None,
    *,
    target: int = 0,
    labels: ArrayLike | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Predicted against measured values, with their root mean squared error and R².

    Parameters
    ----------
    model : PCRegression or PLSRegression
        A fitted model.
    X : array, data frame, Dask collection or Dataset
        The rows to predict. Those that the model was fitted on flatter it.
    y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
        The measured values. A Dataset brings its own.
    target : int, default=0
        Which of several targets, counted from 0.
    labels : array-like of shape (n_samples,) or str, optional
        The rows' names, or a column that a Dataset keeps. The 12 with the largest errors are named.
    ax : matplotlib Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    check_model(model, "predicted", *REGRESSIONS)
    name = printable(target_of(model, target))
    dots = Dots.of(model.predict(X), y, labels, columns=[target], target=target)
    name = printable(dots.y_name) if name == "y" else name
    if dots.y is None or dots.y.dtype.kind not in "biuf" or not (is_known := np.isfinite(dots.y)).any():
        raise DataError(f"To draw predictions against it, the data must hold measured values of {name}.")
    dots = dots._replace(points=np.column_stack([dots.y, dots.points]), y=None).take(is_known)
    measured, predictions = dots.points.T

    ax = axes_or_new(ax, size=(5.5, 5.5))
    dots.draw(ax)
    ax.update_datalim([(dots.points.min(),) * 2, (dots.points.max(),) * 2])
    ax.axline((measured[0],) * 2, slope=1, color="0.4", linewidth=1, zorder=0)
    ax.margins(0.08)
    if labels is not None:
        dots.name(ax, np.argsort(-abs(predictions - measured), kind="stable")[:_MOST_NAMED])
    fit = f", R² {r2_score(measured, predictions):.3f}" if len(measured) > 1 else ""
    ax.set_title(f"{ax.get_title()}: RMSE {root_mean_squared_error(measured, predictions):.4g}{fit}")
    ax.set_xlabel(f"measured {name}", **LITERAL)
    ax.set_ylabel(f"predicted {name}", **LITERAL)
    return ax


def outliers(
    pca: PCA | PCRegression,
    X: Any,
    y: ArrayLike | None = None,
    *,
    confidence: float = 0.95,
    labels: ArrayLike | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each row's Q residual against its Hotelling's T², with their limits. The 12 furthest past a limit are named.

    A row to the right is extreme in the way that the other rows vary. A row at the top varies in some other way.

    Parameters
    ----------
    pca : PCA or PCRegression
        A fitted model.
    X : array, data frame, Dask collection or Dataset
        Anything that the model can transform.
    y : array-like of shape (n_samples,), optional
        Colours the rows, as in `biplot`.
    confidence : float, default=0.95
        The share of ordinary rows that each limit should hold.
    labels : array-like of shape (n_samples,) or str, optional
        The rows' names, or a column that a Dataset keeps. By default their numbers: from 1 in files, else from 0.
    ax : matplotlib Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    model = pca_of(pca, "outliers", least=1)
    limits = np.array([model.hotelling_t2_limit(confidence), model.q_residuals_limit(confidence)])
    dots = Dots.of(model._outlier_statistics(X), y, labels, columns=[-2, -1])
    excess = (dots.points / np.where(limits > 0, limits, np.inf)).max(axis=1)
    past = np.argsort(-excess, kind="stable")[: np.count_nonzero(excess > 1)]

    ax = axes_or_new(ax, size=(7, 5))
    dots.draw(ax, is_target=isinstance(pca, PCRegression))
    style: dict[str, Any] = {"color": ACCENT, "linestyle": "--", "linewidth": 1}
    ax.axvline(limits[0], **style)
    ax.axhline(limits[1], **style)
    ax.update_datalim([(0, 0), tuple(limits)])
    for set_scale, values, limit in zip((ax.set_xscale, ax.set_yscale), dots.points.T, limits, strict=True):
        if values.max() > _FAR_PAST * limit > 0:  # or one gross outlier would press all other rows onto the axis
            set_scale("log")
    ax.margins(0.08)
    dots.name(ax, past[:_MOST_NAMED])
    ax.set_title(f"{ax.get_title()}, {len(past):,} past a {100 * confidence:g}% limit")
    ax.set(xlabel="Hotelling's T²: distance within the components", ylabel="Q residual: distance from the components")
    return ax


def _draw_arrows(ax: Axes, loadings: np.ndarray, reach: np.ndarray, top: int, names: np.ndarray | None) -> None:
    """The loadings, stretched by one factor so that they reach about as far as the rows."""
    lengths = np.hypot(*loadings.T)
    best = np.argsort(-lengths, kind="stable")[:top]
    best = best[lengths[best] > 0]
    if not len(best):
        return
    tips = loadings[best] * 0.8 / np.abs(loadings[best] / reach).max()
    arrow = {"arrowstyle": "-|>", "color": "0.15", "linewidth": 1, "shrinkA": 0, "shrinkB": 0}
    for tip in tips:
        ax.annotate("", tuple(tip), (0, 0), arrowprops=arrow).set_in_layout(False)
    ax.update_datalim([(0, 0), *tips])
    ax.autoscale_view()
    annotate(ax, tips, named(best, names), np.arctan2(*(tips / reach).T[::-1]))
