"""Every way to stop early, as an exit code and one line."""

from __future__ import annotations

import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from .._errors import Explained, ParameterError, spelled
from .arguments import spelling

BAD_DATA, BAD_USAGE = 1, 2


def in_flags(error: BaseException, args: Namespace | None) -> str:
    """The library's messages name keyword arguments, and users of the command know them as flags."""
    return spelled(error.args, partial(spelling, args=args)) if isinstance(error, Explained) else str(error)


def explained(error: BaseException, args: Namespace | None) -> tuple[int, str]:
    if isinstance(error, ParameterError):
        return BAD_USAGE, in_flags(error, args)
    if isinstance(error, Explained):
        return BAD_DATA, in_flags(error, args)
    if isinstance(error, ImportError):
        return BAD_USAGE, f"{error}. The command needs: pip install 'dimred-gpu[cli]', on a cluster's workers too."
    if isinstance(error, MemoryError):
        return BAD_DATA, "Out of memory. Set a smaller --memory, or ask for fewer components or columns."
    if isinstance(error, OSError):
        return BAD_DATA, f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return BAD_DATA, f"Unexpected {type(error).__name__}: {error!s:.500} (DIMRED_TRACEBACK=1 shows where.)"


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Makes a request to terminate unwind as Ctrl-C does, so that drafts and workers are cleared away."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {
        number: signal.signal(number, interrupt) for number in numbers if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
