"""Plots with a value for each feature: curves if the features are points on a scale, and otherwise bars."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._backend import to_host
from .._estimators.pca import PCA
from .._estimators.pls import PLSRegression
from .._parameters import is_count, require
from ._axes import COLOURS, axes_or_new, extremes
from ._labels import LITERAL, named, printable
from ._models import REGRESSIONS, Regression, check_model, chosen_components, feature_names, pca_of, target_of

_NUMBERED = re.compile(r"(\D*?)(\d+(?:[.,]\d+)?)(\D*(?:-1)?)")  # such as 900, nm900, 12,5 kHz or 4000 cm-1
_MOST_BARS = 20  # more columns named Q1, Q2... are taken for a scale


def loadings(
    model: PCA | Regression,
    *,
    components: Sequence[int] | None = None,
    top: int = 15,
    names: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The signed loadings of some components.

    Features whose names are numbers, such as the wavelengths `900` or `nm900`, give a curve for each component.
    Any others give bars.

    Parameters
    ----------
    model : PCA, PCRegression or PLSRegression
        A fitted model.
    components : sequence of int, optional
        Counted from 0. By default the first three.
    top : int, default=15
        How many features get bars: those that load most.
    names : array-like of shape (n_features,), optional
        By default those that the model was fitted with.
    ax : matplotlib Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    check_model(model, "loadings", PCA, *REGRESSIONS)
    is_pls = isinstance(model, PLSRegression)
    values = to_host(model.x_loadings_).T if is_pls else to_host(pca_of(model, "loadings", least=1).loadings_)
    chosen = chosen_components(range(min(len(values), 3)) if components is None else components, len(values))
    ax = _draw(ax, values[chosen], feature_names(model, names), top, "loading", [f"component {i + 1}" for i in chosen])
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def coefficients(
    model: Regression, *, target: int = 0, top: int = 15, names: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """A regression's coefficients, each times its feature's standard deviation so that they can be compared.

    They are drawn as a curve or as bars, as in `loadings`.

    Parameters
    ----------
    model : PCRegression or PLSRegression
        A fitted model.
    target : int, default=0
        Which of several targets, counted from 0.
    top : int, default=15
        How many features get bars: those with the largest effects.
    names : array-like of shape (n_features,), optional
        By default those that the model was fitted with.
    ax : matplotlib Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    check_model(model, "coefficients", *REGRESSIONS)
    quantity = f"change in {printable(target_of(model, target))} per standard deviation"
    effects = np.atleast_2d(to_host(model.coef_))[[target]] * np.sqrt(to_host(model.var_))
    return _draw(ax, effects, feature_names(model, names), top, quantity, [""])


def _draw(
    ax: Axes | None, series: np.ndarray, names: np.ndarray | None, top: int, quantity: str, keys: list[str]
) -> Axes:
    require(is_count(top, 1), "top", top, "a count from 1")
    colours = [COLOURS[number % len(COLOURS)] for number in range(len(series))]
    if scale := _scale(names, series.shape[1]):
        positions, unit = scale
        order = np.argsort(positions)
        ax = axes_or_new(ax, size=(7.5, 4.2))
        for values, key, colour in zip(series, keys, colours, strict=True):
            shown = order[extremes(values[order])]
            ax.plot(positions[shown], values[shown], color=colour, linewidth=1.2, label=key)
        ax.axhline(0, color="0.4", linewidth=0.6, zorder=0)
        ax.xaxis.set_inverted(bool(positions[0] > positions[-1]))  # as wavenumbers are listed and drawn
        ax.set_xlabel(printable(unit), **LITERAL)
        ax.set_ylabel(quantity, **LITERAL)
        return ax

    best = np.argsort(-np.linalg.norm(series, axis=0), kind="stable")[:top]
    ax = axes_or_new(ax, size=(6.4, max(3, 1.2 + len(best) * (0.16 + 0.05 * len(series)))))
    rows, height = np.arange(len(best)), 0.8 / len(series)
    for number, (values, key, colour) in enumerate(zip(series, keys, colours, strict=True)):
        ax.barh(rows - 0.4 + (number + 0.5) * height, values[best], height, color=colour, label=key)
    ax.axvline(0, color="0.4", linewidth=0.6)
    ax.set_yticks(rows, named(best, names), **LITERAL)
    ax.set_ylim(len(best) - 0.5, -0.5)
    ax.set_xlabel(quantity, **LITERAL)
    if len(best) < series.shape[1]:
        ax.set_title(f"The largest {len(best):,} of {series.shape[1]:,} features")
    return ax


def _scale(names: np.ndarray | None, width: int) -> tuple[np.ndarray, str] | None:
    """Where each feature lies and in what unit, if the names differ only in a number."""
    if names is None:
        return (np.arange(width), "column") if width > _MOST_BARS else None
    numbers, around = [], None
    for name in names:
        match = _NUMBERED.fullmatch(str(name))
        if match is None or (match[1], match[3]) != (around := around or (match[1], match[3])):
            return None
        numbers.append(float(match[2].replace(",", ".")))
    unit = " ".join(around or ()).strip(" _[]()")
    is_bare = not unit and min(numbers) > 1 and width > 2  # a file with no header numbers its columns from 1
    return (np.array(numbers), unit or "column") if width > _MOST_BARS or is_bare else None
