"""Results as a Markdown table and as a plot."""

from __future__ import annotations

from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

from dimred_gpu._memory import format_size

from .harness import Row

HEADER = (
    "| case | ms | fastest peer | its ms | ratio | error | its error | peak memory | x floor |\n"
    "|---|--:|---|--:|--:|--:|--:|--:|--:|"
)


def _number(value: float | None) -> str:
    """With at least two digits."""
    if not value:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:#.2g}"


def line(row: Row) -> str:
    errors = ("" if error is None else f"{error:.0e}" if error else "0" for error in (row.error, row.peer_error))
    cells = [
        f"{row.name}. {row.note.strip()}" if row.note else row.name,
        _number(1e3 * row.seconds or None),
        row.peer,
        _number(row.peer_seconds and 1e3 * row.peer_seconds),
        _number(row.ratio),
        *errors,
        format_size(row.peak_bytes) if row.peak_bytes else "",
        _number(row.floor_seconds and row.seconds / row.floor_seconds),
    ]
    return f"| {' | '.join(cells)} |"


def summary(rows: list[Row]) -> str:
    ratios = [row.ratio for row in rows if row.ratio]
    if not ratios:
        return ""
    slower = sum(ratio < 1 for ratio in ratios)
    return (
        f"Geometric mean {geometric_mean(ratios):.1f}x, lowest {min(ratios):.2f}x; {slower} of {len(ratios)} below 1."
    )


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    ax = figure.subplots()
    for suite, group in groupby((row for row in rows if row.ratio), key=lambda row: row.suite):
        ax.scatter(*zip(*((row.peer_seconds, row.ratio) for row in group), strict=True), s=18, label=suite)
    ax.axhline(1, color="black", linewidth=0.8)
    ax.axhline(2, color="grey", linewidth=0.8, linestyle="--")
    ax.set(
        xscale="log", yscale="log", xlabel="seconds that the fastest peer takes", ylabel="times as fast as that peer"
    )
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)
