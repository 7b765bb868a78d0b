"""What all plots share: colours, the figure, ticks, and thinning long curves."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter

from .._parameters import require

MAIN, ACCENT, MUTED = "tab:blue", "tab:red", "0.72"
# Navy stands in for grey, which is for what gets no colour.
COLOURS = [
    *(f"tab:{c}" for c in ("blue", "orange", "green", "red", "purple", "brown", "pink", "olive", "cyan")),
    "navy",
]
MOST_MARKS = 60  # bars or markers that can still be told apart
_BUCKETS = 1000  # more than a panel has pixels


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    require(ax is None or isinstance(ax, Axes), "ax", ax, "one matplotlib Axes, or None")
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def count_ticks(ax: Axes, log: bool = False) -> None:
    if log:
        ax.set_xscale("log")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.xaxis.set_major_formatter(
        lambda x, _: f"{x / 1e6:g}M" if x >= 1e6 else f"{x / 1e3:g}k" if x >= 1e3 else f"{x:g}"
    )


def extremes(values: np.ndarray, spacing: Callable[..., np.ndarray] = np.linspace) -> np.ndarray:
    """Positions that draw as all of them would: both ends, and the least and greatest of each short stretch."""
    if len(values) <= 2 * _BUCKETS:
        return np.arange(len(values))
    edges = np.unique(np.rint(spacing(1, len(values) + 1, _BUCKETS + 1)).astype(np.int64)) - 1
    found = [start + pick(values[start:stop]) for start, stop in pairwise(edges) for pick in (np.argmin, np.argmax)]
    return np.unique([0, *found, len(values) - 1])
