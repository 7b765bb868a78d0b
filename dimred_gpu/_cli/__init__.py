"""The `dimred` command. Nothing heavy is imported until the arguments have been parsed."""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Sequence

from . import terminal
from .arguments import parser
from .failures import explained, noting_signals

_MODULES = {"select": "fitting", "pca": "fitting", "apply": "applying", "merge": "models", "show": "models"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    with noting_signals() as signals:
        try:
            _run(argv)
        except SystemExit as stop:
            return int(stop.code or 0)
        except BaseException as error:
            if signals or isinstance(error, KeyboardInterrupt):  # libraries turn an interrupt into their own errors
                terminal.say("interrupted")
                return 128 + signals[0] if signals else 130
            if os.environ.get("DIMRED_TRACEBACK"):
                raise
            code, message = explained(error)
            terminal.say(f"error: {message}")
            return code
    return 0


def _run(argv: Sequence[str] | None) -> None:
    args = parser().parse_args(argv)
    with terminal.noting_warnings(args.quiet) as notices:
        if getattr(args, "workers", None):
            from .clusters import preload_workers

            preload_workers()
        command = getattr(importlib.import_module(f"{__name__}.{_MODULES[args.command]}"), args.command)
        report = command(args)
    if args.json:
        terminal.print_lines([json.dumps({**report.facts, "notices": notices}, default=str)])
    elif not args.quiet:
        terminal.print_lines(report.lines)
