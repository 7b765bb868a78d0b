"""Users' names on a plot: drawn literally, and kept out of each other's way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST_NAME = 28


def named(columns: np.ndarray, names: np.ndarray | None) -> list[str]:
    return [f"x{column}" if names is None else printable(names[column]) for column in columns]


def printable(name: object) -> str:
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


def annotate(ax: Axes, points: np.ndarray, names: Sequence[str], angles: np.ndarray, **changes: Any) -> None:
    """Names beside points, if possible in the directions `angles`. Earlier ones have the first pick of free spots."""
    style: dict[str, Any] = {
        "textcoords": "offset points",
        "fontsize": "small",
        "ha": "center",
        "va": "center",
        "zorder": 4,
        "in_layout": False,
        "bbox": {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.75, "linewidth": 0},
        "arrowprops": {"arrowstyle": "-", "color": "0.5", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1},
        **changes,
    }
    placer = next((artist for artist in ax.artists if isinstance(artist, _LabelPlacer)), None)
    if placer is None:
        ax.add_artist(placer := _LabelPlacer())
    placer.labels += [
        ax.annotate(n, tuple(xy), (0, 0), **style, **LITERAL) for n, xy in zip(names, points, strict=True)
    ]
    placer.angles += list(angles)


class _LabelPlacer(Artist):
    """Moves each label to the nearest free spot, or hides it, at drawing time: only then are the sizes known."""

    _GAPS = (3, 12, 24, 38, 54)  # points
    _TURNS = np.radians([0, -45, 45, -90, 90, -135, 135, 180])

    def __init__(self) -> None:
        super().__init__()
        self.labels: list[Annotation] = []
        self.angles: list[float] = []
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        ax: Any = self.axes
        point = float(np.asarray(renderer.points_to_pixels(1)))
        anchors = [ax.transData.transform(label.xy) for label in self.labels]
        taken = [Bbox([anchor, anchor]).padded(point) for anchor in anchors]
        for label, anchor, angle in zip(self.labels, anchors, self.angles, strict=True):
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
