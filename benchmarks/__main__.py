"""Run ours and the peers on the same data, and check every answer against float64."""

from __future__ import annotations

import argparse
import importlib
import platform
import re
import sys
import time
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import joblib

from . import report
from .harness import Call, Row, Timer

CPU_SUITES = ["pca", "pls", "selection", "text", "searches", "memory", "first_call", "command", "embeddings", "cluster"]


def _groups(cases: Iterable[tuple[str, Call]]) -> dict[str, list[tuple[str, Call]]]:
    """A key such as "small/fit 200 x 8" puts its case in a group, which has a table of its own and can run alone."""
    groups: dict[str, list[tuple[str, Call]]] = {}
    for key, build in cases:
        groups.setdefault(key.partition("/")[0] if "/" in key else "", []).append((key, build))
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(CPU_SUITES)} (the default) and gpu; or pca/GROUP")
    parser.add_argument("--seed", type=int, default=0, help="draws the data, and some of the shapes")
    parser.add_argument("--newsgroups", type=Path, help="a folder with train.npz, as for examples/newsgroups.py")
    parser.add_argument("--only", default="", help="a regular expression for the cases' keys")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes of files and GPU arrays")
    parser.add_argument("--plot", type=Path, help="where to save a plot of the ratios")
    parser.add_argument("--table", type=Path, help="a Markdown file for what is printed, written row by row")
    options = parser.parse_args()
    if unknown := {name.partition("/")[0] for name in options.suites} - {*CPU_SUITES, "gpu"}:
        parser.error(f"there is no suite {unknown.pop()!r}")

    lines: list[str] = []

    def show(text: str) -> None:
        print(text, flush=True)
        lines.append(text)
        if options.table:
            options.table.write_text("\n".join(lines) + "\n", encoding="utf-8")

    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn", "numba"))
    show(f"{platform.machine()}, {joblib.cpu_count()} cores, Python {platform.python_version()}, {libraries}")
    rows: list[Row] = []
    for request in options.suites or CPU_SUITES:
        name, _, wanted = request.partition("/")
        suite, start = importlib.import_module(f"benchmarks.{name}"), time.perf_counter()
        groups = _groups(suite.cases(options))
        if wanted and wanted not in groups:
            parser.error(f"{name} has no group {wanted!r}, only {', '.join(groups) or 'one list of cases'}")
        timer, outside = getattr(suite, "TIMER", Timer()), getattr(suite, "OUTSIDE_THE_MEAN", ())
        show(f"\n### {name}" + (f" ({suite.machine()})" if hasattr(suite, "machine") else ""))
        counted: list[Row] = []
        for group in [wanted] if wanted else groups:
            first = len(rows)
            for build in (build for key, build in groups[group] if re.search(options.only, key)):
                if len(rows) == first:
                    show((f"\n#### {group}\n\n" if group else "\n") + report.HEADER)
                case = build()
                rows.append(case if isinstance(case, Row) else timer.measure(name, case))
                del case
                show(report.line(rows[-1]))
            if len(rows) - first > 1:
                show(f"\n{report.summary(rows[first:])}")
            counted += [] if group in outside else rows[first:]
        if len(groups) > 1 and not wanted:
            show(f"\nAll of {name}{' but ' if outside else ''}{' and '.join(outside)}: {report.summary(counted)}")
        print(f"({request} took {time.perf_counter() - start:.0f} s)", file=sys.stderr)
    if options.plot:
        report.plot(rows, options.plot)


if __name__ == "__main__":
    main()
