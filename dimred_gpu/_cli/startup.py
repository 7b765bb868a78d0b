"""Imports are most of a small job's time. A process that only runs the command can skip nearly half of it."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


@contextmanager
def importing_quickly() -> Iterator[None]:
    """Spares the imports in the block, and the exit, the garbage collector's searches and the loading of pandas.

    scikit-learn and pyarrow load pandas if they find it, in case they are given its frames. The command has none.
    """
    sys.meta_path.insert(0, finder := _NoPandas())
    gc.disable()
    try:
        yield
        with suppress(ImportError):
            import pyarrow

            pyarrow.array([0])  # it looks for pandas once, when it first makes an array
    finally:
        sys.meta_path.remove(finder)
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)
