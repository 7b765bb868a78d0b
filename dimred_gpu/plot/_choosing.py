"""Plots that show how many components or features to keep."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from .._backend import to_host
from .._errors import Option, ParameterError, counted
from .._estimators.pca import PCA
from .._estimators.regression import PCRegression
from .._estimators.selector import FeatureSelector
from .._parameters import is_count, require
from ._axes import ACCENT, MAIN, MOST_MARKS, MUTED, axes_or_new, count_ticks, extremes
from ._labels import LITERAL, annotate, named, printable
from ._models import REGRESSIONS, Regression, check_model, feature_names, pca_of, target_of

_LEAST_PAST_THE_CUT = 10
_FIGURE_INCHES = 0.35  # the room that a bar needs for its share in writing


def scree(pca: PCA | PCRegression, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance and the running total, with the first that were dropped in grey.

    Parameters
    ----------
    pca : PCA or PCRegression
        A fitted model.
    ax : matplotlib Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        That of the bars. The running total is on its twin.
    """
    model = pca_of(pca, "scree", least=1)
    k, variances = model.n_components_, to_host(model.spectrum_)
    first_share = to_host(model.explained_variance_ratio_)[0]
    shares = variances[: k + max(k // 2, _LEAST_PAST_THE_CUT)] * first_share / (variances[0] or 1)
    numbers, totals = np.arange(1, len(shares) + 1), np.cumsum(shares)
    is_few = len(shares) <= MOST_MARKS

    ax = axes_or_new(ax)
    has_room = ax.bbox.width / ax.figure.dpi >= _FIGURE_INCHES * len(shares)
    for start, stop, colour in [(0, k, MAIN), (k, len(shares), MUTED)][: 1 + (k < len(shares))]:
        if is_few:
            bars = ax.bar(numbers[start:stop], shares[start:stop], color=colour, alpha=0.7)
            if has_room:  # beside a dominant component the other bars are too low to see
                ax.bar_label(bars, fmt=lambda share: f"{share:.1%}" if share >= 1e-3 else "<0.1%", fontsize="x-small")
        else:
            ax.stairs(shares[start:stop], np.arange(start, stop + 1) + 0.5, fill=True, color=colour, linewidth=1)
    if k < len(shares):
        ax.axvline(k + 0.5, color="0.3", linestyle="--", linewidth=1)
    ax.set(xlabel="component", title=f"Kept {counted(k, 'component')}: {totals[k - 1]:.1%} of the variance")
    ax.set_xlim(0.4 - len(shares) / 100, len(shares) + 0.6)
    ax.margins(y=0.1)
    count_ticks(ax)
    right = ax.twinx()
    right.plot(numbers, totals, color=ACCENT, marker="o" if is_few else "", markersize=4)
    right.set_ylim(0, 1.1)
    for side, label, colour in ((ax, "share of the variance", MAIN), (right, "running total", ACCENT)):
        side.set_ylabel(label, color=colour)
        side.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def scores(
    selector: FeatureSelector, *, top: int = 8, names: ArrayLike | None = None, ax: Iterable[Axes] | None = None
) -> tuple[Axes, Axes]:
    """All scores in column order, with the best named, beside the scores by rank with the cut marked.

    Parameters
    ----------
    selector : FeatureSelector
        A fitted selector.
    top : int, default=8
        How many of the best features to name.
    names : array-like of shape (n_features,), optional
        By default those that the model was fitted with.
    ax : pair of matplotlib Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    pair of matplotlib Axes
    """
    check_model(selector, "scores", FeatureSelector)
    require(is_count(top), "top", top, "a count")
    names = feature_names(selector, names)
    values, order, k = to_host(selector.scores_), to_host(selector.order_), selector.k_
    if ax is None:
        ax = pyplot.subplots(1, 2, figsize=(11, 4.2), sharey=True, layout="constrained")[1]
    panels = list(ax) if isinstance(ax, Iterable) else []
    if len(panels) != 2 or not all(isinstance(panel, Axes) for panel in panels):
        raise ParameterError("scores draws two panels, so ax must be a pair of Axes, as from pyplot.subplots(1, 2).")
    left, right = panels

    kept = selector.get_support()
    stem_width = float(np.clip(150 / len(values), 0.8, 6))
    for columns, colour in ((np.flatnonzero(kept), MAIN), (np.flatnonzero(~kept), MUTED)):
        columns = columns[extremes(values[columns])]
        left.vlines(columns, 0, values[columns], color=colour, linewidth=stem_width)
    best = order[:top]
    annotate(left, np.column_stack([best, values[best]]), named(best, names), np.full(len(best), np.pi / 2))
    left.set(xlabel="column", ylabel=_score_name(selector), title="In column order")
    count_ticks(left)

    ranked, is_few = values[order], len(values) <= MOST_MARKS
    for start, stop, colour in ((max(k - 1, 0), len(ranked), MUTED), (0, k, MAIN)):
        ranks = start + extremes(ranked[start:stop], np.geomspace)
        right.plot(ranks + 1, ranked[ranks], color=colour, linewidth=2, marker="o" if is_few else "", markersize=4)
    cut = right.axvline(k + 0.5, color=ACCENT, linestyle="--", linewidth=1, label=f"cut: k = {k:,}")
    right.set(xlabel="rank", title=f"Best first: {k:,} of {len(values):,} kept")
    count_ticks(right, log=not is_few)
    keys = [Line2D([], [], color=MAIN, label="kept"), Line2D([], [], color=MUTED, label="dropped")]
    right.legend(handles=[*keys, cut], loc="upper right", framealpha=1)
    for panel in panels:
        panel.update_datalim([(1, 0)], updatex=False)
        panel.margins(y=0.08)
    return left, right


def cv_curve(model: Regression | FeatureSelector, *, target: int | None = None, ax: Axes | None = None) -> Axes:
    """The cross-validated error, accuracy or R² of each k, its standard error, and the model's k.

    A regression's error is the root of the mean squared error, as in the command's report.

    Parameters
    ----------
    model : PCRegression, PLSRegression or FeatureSelector
        A model that was cross-validated when it was fitted.
    target : int, optional
        One of a regression's several targets, counted from 0. By default their mean error, which chose k.
    ax : matplotlib Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    check_model(model, "cv_curve", *REGRESSIONS, FeatureSelector)
    is_selector = isinstance(model, FeatureSelector)
    folds = to_host(getattr(model, "cv_scores_" if is_selector else "cv_errors_", None))
    if folds is None:
        remedy = Option("k" if is_selector else "n_components", "cv")
        raise ParameterError("This model has no cross-validation to draw. Fit it with ", remedy, ".")
    name, baselines = "", to_host(getattr(model, "cv_baseline_errors_", None))
    if target is not None:
        check_model(model, "cv_curve with a target", *REGRESSIONS)
        name = f" of {printable(target_of(model, target))}"
        if baselines is not None:  # release 0.1.0 saved only the mean error
            folds, baselines = to_host(model.cv_target_errors_)[..., target], baselines[:, target]
    ks, chosen = (
        (to_host(model.cv_k_), model.k_) if is_selector else (1 + np.arange(folds.shape[1]), model.n_components_)
    )
    error = folds.std(axis=0, ddof=1) / len(folds) ** 0.5 if len(folds) > 1 else np.zeros(len(ks))
    band = folds.mean(axis=0) + np.outer([-1, 0, 1], error)
    low, mean, high = band if is_selector else np.sqrt(band.clip(0))

    ax = axes_or_new(ax)
    marker = "o" if len(ks) <= MOST_MARKS else ""
    ax.plot(ks, mean, color=MAIN, marker=marker, markersize=4, label=f"mean of {counted(len(folds), 'fold')}")
    if len(folds) > 1:
        ax.fill_between(ks, low, high, color=MAIN, alpha=0.2, linewidth=0, label="± standard error")
    ax.axvline(chosen, color=ACCENT, linestyle="--", linewidth=1, label=f"chosen: k = {chosen:,}")
    if is_selector and not hasattr(model, "classes_"):
        ax.set(xlabel="features kept", ylabel="R²")
    elif is_selector:
        ax.set(xlabel="features kept", ylabel="accuracy")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        ax.set_xlabel("components")
        ax.set_ylabel(f"root mean squared error{name}", **LITERAL)
        highest = mean.max()
        if baselines is not None:
            baseline = float(baselines.mean()) ** 0.5
            ax.axhline(baseline, color="0.4", linestyle=":", label="predicting the mean")
            highest = max(highest, baseline)
        if highest > 10 * mean.min() > 0:  # or the worst k would flatten the differences that matter
            ax.set(yscale="log", ylim=(mean.min() / 1.5, highest * 1.5))
    count_ticks(ax, log=is_selector and ks[-1] >= 100)
    ax.legend(loc="best", framealpha=1)
    return ax


def _score_name(selector: FeatureSelector) -> str:
    criterion = selector.criterion
    if not isinstance(criterion, str):
        return "score"
    if criterion.startswith("f_"):
        return "F statistic"
    return "information gain (bits)" if criterion in ("impurity", "information_gain") else criterion.replace("_", " ")
