"""The rows of any kind of data as dots: gathered, thinned, coloured and named."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from .._backend import to_host
from .._data.dataset import Dataset
from .._data.inputs import computed
from .._errors import DataError, Option, ParameterError, counted
from .._summaries.classes import encode
from ._axes import COLOURS, MAIN, MUTED
from ._labels import LITERAL, annotate, printable

_SAMPLED_ROWS = 10_000
_GRID = 100


class Dots(NamedTuple):
    points: np.ndarray
    y: np.ndarray | None
    labels: np.ndarray
    """Where none were given, the rows' numbers: from 0 in an array, and from 1 in files."""
    y_name: str

    @classmethod
    def of(
        cls,
        result: Any,
        y: ArrayLike | None,
        labels: ArrayLike | str | None,
        columns: Sequence[int] = (0, 1),
        target: int = 0,
    ) -> Dots:
        """Some columns of what a model made of the rows, beside one column of y. Incomplete rows are left out."""
        y_name, first = getattr(y, "name", None) if hasattr(y, "iloc") else None, 0
        if isinstance(result, Dataset):
            points, own_y, kept = _gathered(result, columns, labels if isinstance(labels, str) else None)
            if y is None:
                y, y_name = own_y, np.atleast_1d(result.roles.get("label", "y"))[target if own_y is not None else 0]
            labels, first = labels if kept is None else kept, 1
        else:
            points = _on_host(result)
            points = points.reshape(len(points), -1)[:, columns]
        y = None if y is None else _one_a_row("y", y, len(points), target)
        labels = first + np.arange(len(points)) if labels is None else _one_a_row("labels", labels, len(points), 0)
        dots = cls(points.astype(np.float64), y, labels, str(y_name or "y")).take(~np.isnan(points).any(axis=1))
        if not len(dots.points):
            raise DataError("There is no complete row to draw.")
        return dots

    def take(self, rows: np.ndarray) -> Dots:
        return Dots(self.points[rows], None if self.y is None else self.y[rows], self.labels[rows], self.y_name)

    def draw(self, ax: Axes, is_target: bool = False) -> None:
        """Also counts the rows in the title."""
        shown, rows = _representative_rows(self.points), counted(len(self.points), "row")
        ax.set_title(rows if len(shown) == len(self.points) else f"{len(shown):,} of {rows}")
        style: dict[str, Any] = {"s": np.clip(25_000 / len(shown), 6, 24), "alpha": 0.7, "linewidths": 0}
        style["rasterized"] = len(shown) > _SAMPLED_ROWS / 2  # keeps PDF and SVG files small
        if self.y is None:
            ax.scatter(*self.points[shown].T, color=MAIN, **style)
        elif self.y.dtype.kind in "iuf" and (is_target or _is_measurement(self.y)):
            colours = pyplot.get_cmap("viridis").with_extremes(bad=MUTED)
            across, up = self.points[shown].T
            dots = ax.scatter(across, up, c=self.y[shown], cmap=colours, plotnonfinite=True, **style)
            ax.figure.colorbar(dots, ax=ax).set_label(printable(self.y_name), **LITERAL)
        else:
            _draw_classes(ax, self.points, self.y, shown, style)

    def name(self, ax: Axes, rows: np.ndarray) -> None:
        names = [printable(label) for label in self.labels[rows]]
        annotate(
            ax, self.points[rows], names, np.full(len(rows), np.pi / 2), fontsize="x-small", color="0.3", bbox=None
        )


def _on_host(values: Any) -> np.ndarray:
    values = computed(values)
    return np.asarray(values if isinstance(values, list | tuple) else to_host(values))


def _one_a_row(name: str, values: ArrayLike, rows: int, column: int) -> np.ndarray:
    array = _on_host(values)
    if array.shape[:1] != (rows,) or array.ndim > 2 or array.size <= rows * column:
        raise DataError(f"{name} must hold a value for each of X's {rows:,} rows, but has shape {array.shape}.")
    return array.reshape(rows, -1)[:, column]


def _gathered(
    dataset: Dataset, columns: Sequence[int], kept: str | None
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    points, y, labels = [], [], []
    for batch in dataset.batches():
        points.append(batch.X[:, columns])
        if batch.y is not None:
            y.append(batch.y.astype(float if batch.y.dtype.kind in "iuf" else object, copy=False))
            y[-1] = batch.y if batch.unlabelled is None else np.where(batch.unlabelled, np.nan, y[-1].T).T
        if kept is not None:
            if batch.kept is None or kept not in batch.kept.column_names:
                raise ParameterError("To name the rows, read them with ", Option("keep", [kept]), ".")
            labels.append(np.array(batch.kept[kept].to_pylist(), dtype="O"))
    return np.concatenate(points), np.concatenate(y) if y else None, np.concatenate(labels) if labels else None


def _is_measurement(y: np.ndarray) -> bool:
    """Whole numbers are classes if they are few, or if they number the classes from 0 or 1."""
    values = np.unique(y[np.isfinite(y)])
    if (np.floor(values) < values).any():
        return True
    return len(values) > len(COLOURS) and not (values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1)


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


def _draw_classes(ax: Axes, points: np.ndarray, y: np.ndarray, shown: np.ndarray, style: dict[str, Any]) -> None:
    if y.dtype == object:  # of mixed types or missing, they would not sort
        y = np.array([str(label) for label in y], dtype=object)
    classes, codes = np.unique(y, return_inverse=True) if y.dtype.kind == "f" else encode(y)  # encode takes no NaN
    largest = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: len(COLOURS)])
    slot_of = np.full(len(classes), len(largest))
    slot_of[largest] = np.arange(len(largest))
    palette, names = COLOURS[: len(largest)], [printable(name) for name in classes[largest]]
    if others := len(classes) - len(largest):
        palette, names = [*palette, MUTED], [*names, f"{others:,} more"]
    shown = shown[np.argsort(slot_of[codes[shown]] < len(largest), kind="stable")]  # grey goes underneath
    ax.scatter(points[shown, 0], points[shown, 1], c=to_rgba_array(palette)[slot_of[codes[shown]]], **style)
    keys = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in palette]
    legend = ax.legend(keys, ["class"] * len(keys), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):  # legend() drops names that start with "_"
        text.set(text=name, **LITERAL)
