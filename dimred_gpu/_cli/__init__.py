"""The `dimred` command. NumPy and the rest are imported only once the arguments have been parsed."""

from __future__ import annotations

import importlib
import json
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from . import arguments, outputs, terminal
from .failures import explained, in_flags, noting_signals
from .startup import importing_quickly


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    args = None
    with noting_signals() as signals:
        try:
            args = arguments.parse(sys.argv[1:] if argv is None else argv)
            _run(args, owns_process=argv is None)
        except SystemExit as stop:
            return int(stop.code or 0)
        except BrokenPipeError:  # as after `-o - | head`
            terminal.discard(sys.stdout)
        except BaseException as error:
            if signals or isinstance(error, KeyboardInterrupt):  # libraries turn an interrupt into their own errors
                terminal.say("interrupted")
                return 128 + signals[0] if signals else 130
            if os.environ.get("DIMRED_TRACEBACK"):
                raise
            code, message = explained(error, args)
            terminal.say(f"error: {message}")
            return code
    return 0


def _run(args: Namespace, owns_process: bool) -> None:
    with terminal.noting_warnings(args.quiet, partial(in_flags, args=args)) as notices:
        outputs.check_names(args)
        if args.workers:
            from .clusters import preload_workers

            preload_workers()
        with importing_quickly() if owns_process else nullcontext():
            module = importlib.import_module(f"{__name__}.{arguments.COMMANDS[args.command].module}")
        report = getattr(module, args.command)(args)
    lines = [json.dumps({**report.facts, "notices": notices}, default=str)] if args.json else report.lines
    if args.json or not args.quiet:
        is_taken = any(output.path == "-" for output in outputs.named_in(args))
        terminal.print_lines(lines, sys.stderr if is_taken else sys.stdout)
