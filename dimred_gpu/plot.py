"""Pictures of fitted models. Each function draws on `ax`, or on a new pyplot figure, and returns the Axes."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._backend import to_host
from ._data.dataset import Dataset
from ._data.opening import is_dask
from ._errors import DataError, ParameterError
from ._estimators.pca import PCA
from ._estimators.regression import PCRegression
from ._estimators.selector import FeatureSelector
from ._parameters import is_count, require
from ._summaries.classes import encode

try:
    from matplotlib import pyplot
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.colors import to_rgba_array
    from matplotlib.font_manager import FontProperties, findfont, get_font
    from matplotlib.lines import Line2D
    from matplotlib.text import Annotation, Text
    from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter
    from matplotlib.transforms import Bbox
except ImportError as error:
    raise ImportError("Plots need matplotlib, from the extra 'plot': pip install 'dimred-gpu[plot]'") from error

__all__ = ["biplot", "cv_curve", "scores", "scree"]

_MAIN, _ACCENT, _MUTED = "tab:blue", "tab:red", "0.72"
_CLASS_COLOURS = [f"tab:{c}" for c in ("blue", "orange", "green", "red", "purple", "brown", "pink", "olive", "cyan")]
_CLASS_COLOURS.append("navy")  # in place of grey, which is for the classes that get no colour
_MOST_MARKS = 60  # bars or markers that can still be told apart
_BUCKETS = 1000  # more than a panel has pixels
_SAMPLED_ROWS = 10_000
_GRID = 100
_LONGEST_NAME = 28
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def scree(pca: PCA | PCRegression, *, ax: Axes | None = None) -> Axes:
    """Each kept component's share of the variance, and their running total on a second axis."""
    shares = to_host(_pca_of(pca, "scree", least=1).explained_variance_ratio_)
    numbers, totals = np.arange(1, len(shares) + 1), np.cumsum(shares)
    is_few = len(shares) <= _MOST_MARKS
    ax = _axes(ax)
    if is_few:
        ax.bar(numbers, shares, color=_MAIN, alpha=0.6)
    else:
        ax.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True, color=_MAIN, edgecolor=_MAIN, linewidth=1)
    ax.set(xlabel="component", title=f"{_counted(len(shares), 'component')}: {totals[-1]:.1%} of the variance")
    ax.set_xlim(0.4 - len(shares) / 100, len(shares) + 0.6)
    _count_ticks(ax)
    right = ax.twinx()
    right.plot(numbers, totals, color=_ACCENT, marker="o" if is_few else "", markersize=4)
    right.set_ylim(0, 1.03)
    for side, label, colour in ((ax, "share of the variance", _MAIN), (right, "running total", _ACCENT)):
        side.set_ylabel(label, color=colour)
        side.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def biplot(
    pca: PCA | PCRegression,
    X: Any,
    y: Any = None,
    *,
    components: tuple[int, int] = (0, 1),
    top: int = 8,
    names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """X's rows on two components (counted from 0), with arrows for the `top` features that load most on them.

    y colours the rows: by value if it has fractions or is a regression's target, and otherwise by class.
    A Dataset brings its own y. `names`, one for each feature, replace those that the model was fitted with.
    """
    model = _pca_of(pca, "biplot", least=2)
    require(is_count(top), "top", top, "a count")
    names = _names_of(model, names)
    pair = list(components) if isinstance(components, Iterable) else []
    is_pair = len(pair) == 2 and all(is_count(i) and i < model.n_components_ for i in pair) and pair[0] != pair[1]
    require(is_pair, "components", components, f"two different numbers from 0 to {model.n_components_ - 1}")
    plane = _restricted(model, pair)
    points, y = _coordinates(plane, X, y)
    shown = _representative_rows(points)

    ax = _axes(ax, size=(7.5, 5.5))
    _draw_rows(ax, points, y, shown, is_target=isinstance(pca, PCRegression))
    _draw_arrows(ax, plane, np.abs(points).max(axis=0), top, names)
    shares = to_host(model.explained_variance_ratio_)
    xlabel, ylabel = (f"component {i + 1} ({shares[i]:.1%} of the variance)" for i in pair)
    rows = _counted(len(points), "row")
    ax.set(xlabel=xlabel, ylabel=ylabel, title=rows if len(shown) == len(points) else f"{len(shown):,} of {rows}")
    ax.margins(0.08)
    return ax


def scores(
    selector: FeatureSelector, *, top: int = 8, names: Any = None, ax: Iterable[Axes] | None = None
) -> tuple[Axes, Axes]:
    """All scores in column order, with the `top` best named, beside the scores by rank with the cut marked.

    `ax` is a pair of Axes, as is the result. `names` is as in `biplot`.
    """
    _check_model(selector, "scores", FeatureSelector)
    require(is_count(top), "top", top, "a count")
    names = _names_of(selector, names)
    values, order, k = to_host(selector.scores_), to_host(selector.order_), selector.k_
    if ax is None:
        ax = pyplot.subplots(1, 2, figsize=(11, 4.2), sharey=True, layout="constrained")[1]
    panels = list(ax) if isinstance(ax, Iterable) else []
    if len(panels) != 2 or not all(isinstance(panel, Axes) for panel in panels):
        raise ParameterError("scores draws two panels, so ax must be a pair of Axes, as from pyplot.subplots(1, 2).")
    left, right = panels

    kept = selector.get_support()
    stem_width = float(np.clip(150 / len(values), 0.8, 6))
    for columns, colour in ((np.flatnonzero(kept), _MAIN), (np.flatnonzero(~kept), _MUTED)):
        columns = columns[_extremes(values[columns], np.linspace)]
        left.vlines(columns, 0, values[columns], color=colour, linewidth=stem_width)
    best = order[:top]
    _label(left, np.column_stack([best, values[best]]), _named(best, names), np.full(len(best), np.pi / 2))
    left.set(xlabel="column", ylabel=_score_name(selector), title="In column order")
    _count_ticks(left)

    ranked, is_few = values[order], len(values) <= _MOST_MARKS
    for start, stop, colour in ((max(k - 1, 0), len(ranked), _MUTED), (0, k, _MAIN)):
        ranks = start + _extremes(ranked[start:stop], np.geomspace)
        right.plot(ranks + 1, ranked[ranks], color=colour, linewidth=2, marker="o" if is_few else "", markersize=4)
    cut = right.axvline(k + 0.5, color=_ACCENT, linestyle="--", linewidth=1, label=f"cut: k = {k:,}")
    right.set(xlabel="rank", title=f"Best first: {k:,} of {len(values):,} kept")
    _count_ticks(right, log=not is_few)
    keys = [Line2D([], [], color=_MAIN, label="kept"), Line2D([], [], color=_MUTED, label="dropped")]
    right.legend(handles=[*keys, cut], loc="upper right", framealpha=1)
    for panel in panels:
        panel.update_datalim([(1, 0)], updatex=False)
        panel.margins(y=0.08)
    return left, right


def cv_curve(model: PCRegression | FeatureSelector, *, ax: Axes | None = None) -> Axes:
    """The cross-validated error or accuracy of each k: its mean, its standard error, and the k that was chosen."""
    _check_model(model, "cv_curve", PCRegression, FeatureSelector)
    is_regression = isinstance(model, PCRegression)
    folds = to_host(getattr(model, "cv_errors_" if is_regression else "cv_scores_", None))
    if folds is None:
        raise ParameterError(f"This model has no cross-validation to draw. Fit it with {model._k_parameter}='cv'.")
    ks = np.arange(1, folds.shape[1] + 1) if is_regression else to_host(model.cv_k_)
    chosen = model.n_components_ if is_regression else model.k_
    mean = folds.mean(axis=0)

    ax = _axes(ax)
    marker = "o" if len(ks) <= _MOST_MARKS else ""
    ax.plot(ks, mean, color=_MAIN, marker=marker, markersize=4, label=f"mean of {_counted(len(folds), 'fold')}")
    if len(folds) > 1:
        error = folds.std(axis=0, ddof=1) / len(folds) ** 0.5
        ax.fill_between(ks, mean - error, mean + error, color=_MAIN, alpha=0.2, linewidth=0, label="± standard error")
    ax.axvline(chosen, color=_ACCENT, linestyle="--", linewidth=1, label=f"chosen: k = {chosen:,}")
    if is_regression:
        ax.set(xlabel="components", ylabel="mean squared error")
        if mean.max() > 20 * mean.min() > 0:  # or the worst k would flatten the differences that matter
            ax.set(yscale="log", ylim=(mean.min() / 2, mean.max() * 2))
    else:
        ax.set(xlabel="features kept", ylabel="naive Bayes accuracy")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    _count_ticks(ax, log=not is_regression and ks[-1] >= 100)
    ax.legend(loc="best", framealpha=1)
    return ax


def _check_model(model: Any, function: str, *kinds: type) -> None:
    if not isinstance(model, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        hint = " Pass that step, such as pipeline[-1]." if hasattr(model, "steps") else ""
        raise ParameterError(f"{function} draws a {wanted} of dimred_gpu, not a {_full_name(type(model))}.{hint}")
    check_is_fitted(model)


def _full_name(kind: type) -> str:
    library = kind.__module__.partition(".")[0]
    return kind.__name__ if library in ("builtins", "dimred_gpu") else f"{kind.__name__} of {library}"


def _pca_of(model: Any, function: str, least: int) -> Any:
    _check_model(model, function, PCA, PCRegression)
    pca = model.pca_ if isinstance(model, PCRegression) else model
    if pca.n_components_ < least:
        raise ParameterError(
            f"{function} needs at least {_counted(least, 'component')}, but the model has {pca.n_components_}. "
            "Fit it with a larger n_components."
        )
    return pca


def _restricted(pca: Any, components: list[int]) -> Any:
    """A copy that projects on these components alone, so that the others cost no time or memory."""
    plane = copy.copy(pca)
    whole = {name: getattr(pca, name, None) for name in ("components_", "_precise_components", "explained_variance_")}
    parts = {name: None if array is None else to_host(array)[components] for name, array in whole.items()}
    plane._publish(**parts, n_components_=len(components))
    return plane


def _coordinates(plane: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray | None]:
    points = plane.transform(X)
    if isinstance(points, Dataset):
        blocks, labels = zip(*points, strict=True)
        points = np.concatenate(blocks)
        y = np.concatenate(labels) if y is None and labels[0] is not None else y
    points, y = (x.compute() if is_dask(x) else x for x in (points, y))
    points = np.asarray(to_host(points), dtype=np.float64)
    if y is None:
        return points, None
    y = np.asarray(y if isinstance(y, list | tuple) else to_host(y))
    if y.shape not in ((len(points),), (len(points), 1)):
        raise DataError(f"y must hold one value for each of X's {len(points):,} rows, but has shape {y.shape}.")
    return points, y.ravel()


def _representative_rows(points: np.ndarray) -> np.ndarray:
    """A sample, and a row from every occupied cell of a grid so that outliers stay; shuffled so no class is on top."""
    shuffled = np.random.default_rng(0).permutation(len(points))
    if len(points) <= 2 * _SAMPLED_ROWS:
        return shuffled
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    cells = ((points - low) / np.where(span > 0, span, 1) * (_GRID - 1)).astype(np.int64) @ [_GRID, 1]
    occupant = np.full(_GRID**2, -1)
    occupant[cells] = np.arange(len(points))
    is_shown = np.zeros(len(points), dtype=bool)
    is_shown[np.concatenate([shuffled[:_SAMPLED_ROWS], occupant[occupant >= 0]])] = True
    return shuffled[is_shown[shuffled]]


def _draw_rows(ax: Axes, points: np.ndarray, y: np.ndarray | None, shown: np.ndarray, is_target: bool) -> None:
    style: dict[str, Any] = {"s": np.clip(25_000 / len(shown), 6, 24), "alpha": 0.7, "linewidths": 0}
    style["rasterized"] = len(shown) > _SAMPLED_ROWS / 2  # keeps PDF and SVG files small
    if y is None:
        ax.scatter(points[shown, 0], points[shown, 1], color=_MAIN, **style)
        return
    has_fractions = y.dtype.kind == "f" and bool((np.floor(y) < y).any())
    if has_fractions or (is_target and y.dtype.kind in "iuf"):
        colours = pyplot.get_cmap("viridis").with_extremes(bad=_MUTED)
        dots = ax.scatter(points[shown, 0], points[shown, 1], c=y[shown], cmap=colours, plotnonfinite=True, **style)
        ax.figure.colorbar(dots, ax=ax, label="y")
        return

    if y.dtype == object:  # of mixed types or missing, they would not sort
        y = np.array([str(label) for label in y], dtype=object)
    classes, codes = np.unique(y, return_inverse=True) if y.dtype.kind == "f" else encode(y)  # encode takes no NaN
    largest = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: len(_CLASS_COLOURS)])
    slot_of = np.full(len(classes), len(largest))
    slot_of[largest] = np.arange(len(largest))
    palette, names = _CLASS_COLOURS[: len(largest)], [_printable(name) for name in classes[largest]]
    if others := len(classes) - len(largest):
        palette, names = [*palette, _MUTED], [*names, f"{others:,} more"]
    shown = shown[np.argsort(slot_of[codes[shown]] < len(largest), kind="stable")]  # grey goes underneath
    ax.scatter(points[shown, 0], points[shown, 1], c=to_rgba_array(palette)[slot_of[codes[shown]]], **style)
    keys = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in palette]
    legend = ax.legend(keys, ["class"] * len(keys), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):  # legend() drops names that start with "_"
        text.set(text=name, **_LITERAL)


def _draw_arrows(ax: Axes, plane: Any, reach: np.ndarray, top: int, names: np.ndarray | None) -> None:
    """The loadings, stretched by one factor so that they reach about as far as the rows."""
    loadings = to_host(plane.loadings_).T.astype(np.float64)
    lengths = np.hypot(*loadings.T)
    best = np.argsort(-lengths, kind="stable")[:top]
    best = best[lengths[best] > 0]
    if not len(best):
        return
    reach = np.where(reach > 1e-9 * reach.max(), reach, reach.max() or 1)
    tips = loadings[best] * 0.8 / np.abs(loadings[best] / reach).max()
    arrow = {"arrowstyle": "-|>", "color": "0.15", "linewidth": 1, "shrinkA": 0, "shrinkB": 0}
    for tip in tips:
        ax.annotate("", tuple(tip), (0, 0), arrowprops=arrow).set_in_layout(False)
    ax.update_datalim([(0, 0), *tips])
    ax.autoscale_view()
    _label(ax, tips, _named(best, names), np.arctan2(*(tips / reach).T[::-1]))


def _extremes(values: np.ndarray, spacing: Any) -> np.ndarray:
    """Positions that draw as all of them would: both ends, and the least and greatest of each short stretch."""
    if len(values) <= 2 * _BUCKETS:
        return np.arange(len(values))
    edges = np.unique(np.rint(spacing(1, len(values) + 1, _BUCKETS + 1)).astype(np.int64)) - 1
    found = [start + pick(values[start:stop]) for start, stop in pairwise(edges) for pick in (np.argmin, np.argmax)]
    return np.unique([0, *found, len(values) - 1])


def _axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    require(ax is None or isinstance(ax, Axes), "ax", ax, "one matplotlib Axes, or None")
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _count_ticks(ax: Axes, log: bool = False) -> None:
    if log:
        ax.set_xscale("log")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.xaxis.set_major_formatter(
        lambda x, _: f"{x / 1e6:g}M" if x >= 1e6 else f"{x / 1e3:g}k" if x >= 1e3 else f"{x:g}"
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _score_name(selector: FeatureSelector) -> str:
    criterion = selector.criterion
    if not isinstance(criterion, str):
        return "score"
    return "information gain (bits)" if criterion in ("impurity", "information_gain") else criterion.replace("_", " ")


def _names_of(model: Any, names: Any) -> np.ndarray | None:
    if names is None:
        return getattr(model, "feature_names_in_", None)
    names = np.asarray(names, dtype=object)
    if names.shape != (model.n_features_in_,):
        raise ParameterError(f"names must name each of {model.n_features_in_:,} features, but has shape {names.shape}.")
    return names


def _named(columns: np.ndarray, names: np.ndarray | None) -> list[str]:
    return [f"x{column}" if names is None else _printable(names[column]) for column in columns]


def _printable(name: object) -> str:
    """One short line, with escapes for control characters and for those that none of the chosen fonts has."""
    families = pyplot.rcParams["font.family"]
    fonts = [get_font(findfont(FontProperties(family=[one]))) for one in families]

    def spelled(character: str) -> str:
        is_drawn = character.isprintable() and any(font.get_char_index(ord(character)) for font in fonts)
        return character if is_drawn else character.encode("unicode_escape").decode()

    def shortened(text: str) -> str:  # in the middle, because long names often differ only at the end
        half = _LONGEST_NAME // 2
        return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"

    return shortened("".join(map(spelled, shortened(str(name)))))


def _label(ax: Axes, points: np.ndarray, names: Sequence[str], angles: np.ndarray) -> None:
    style: dict[str, Any] = {
        "textcoords": "offset points",
        "fontsize": "small",
        "ha": "center",
        "va": "center",
        "zorder": 4,
        "in_layout": False,
        "bbox": {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.75, "linewidth": 0},
        "arrowprops": {"arrowstyle": "-", "color": "0.5", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1},
    }
    labels = [ax.annotate(name, tuple(xy), (0, 0), **style, **_LITERAL) for name, xy in zip(names, points, strict=True)]
    ax.add_artist(_LabelPlacer(labels, angles))


class _LabelPlacer(Artist):
    """Moves each label to the nearest free spot, or hides it, at drawing time: only then are the sizes known."""

    _GAPS = (3, 12, 24, 38, 54)  # points
    _TURNS = np.radians([0, -45, 45, -90, 90, -135, 135, 180])

    def __init__(self, labels: list[Annotation], angles: np.ndarray) -> None:
        super().__init__()
        self._labels, self._angles = labels, angles
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        point = renderer.points_to_pixels(1)
        anchors = [ax.transData.transform(label.xy) for label in self._labels]
        taken = [Bbox([anchor, anchor]).padded(point) for anchor in anchors]
        for label, anchor, angle in zip(self._labels, anchors, self._angles, strict=True):
            label.set_visible(True)
            half = np.array(Text.get_window_extent(label, renderer).size) / 2 + point  # without the leader line
            directions = np.column_stack([np.cos(angle + self._TURNS), np.sin(angle + self._TURNS)])
            beyond = half * directions / np.abs(directions).max(axis=1, keepdims=True)
            for offset in np.concatenate([beyond + directions * gap * point for gap in self._GAPS]):
                box = Bbox([anchor + offset - half, anchor + offset + half])
                if ax.bbox.count_contains(box.corners()) == 4 and not box.count_overlaps(taken):
                    label.xyann = tuple(offset / point)
                    taken.append(box)
                    break
            else:
                label.set_visible(False)
