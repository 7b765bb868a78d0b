"""Run ours and the peers on the same data, and check every answer against float64."""

from __future__ import annotations

import argparse
import importlib
import platform
import re
from importlib.metadata import version
from pathlib import Path

import joblib

from . import report
from .harness import Row, Timer

CPU_SUITES = ["pca", "selection", "searches", "memory", "first_call", "command", "cluster"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(CPU_SUITES)} (the default) and gpu")
    parser.add_argument("--seed", type=int, default=0, help="draws the data, and some of the shapes")
    parser.add_argument("--newsgroups", type=Path, help="a folder with train.npz, as for examples/newsgroups.py")
    parser.add_argument("--only", default="", help="a regular expression for the cases' keys")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes of files and GPU arrays")
    parser.add_argument("--plot", type=Path, help="where to save a plot of the ratios")
    parser.add_argument("--table", type=Path, help="a Markdown file for what is printed, written row by row")
    options = parser.parse_args()
    if unknown := set(options.suites) - {*CPU_SUITES, "gpu"}:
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
    for name in options.suites or CPU_SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        timer, first = getattr(suite, "TIMER", Timer()), len(rows)
        device = f" ({suite.machine()})" if hasattr(suite, "machine") else ""
        show(f"\n### {name}{device}\n\n{report.HEADER}")
        for key, build in suite.cases(options):
            if re.search(options.only, key):
                case = build()
                rows.append(case if isinstance(case, Row) else timer.measure(name, case))
                del case
                show(report.line(rows[-1]))
        if len(rows) - first > 8:
            show(f"\n{report.summary(rows[first:])}")
    if options.plot:
        report.plot(rows, options.plot)


if __name__ == "__main__":
    main()
