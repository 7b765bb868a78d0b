"""Imports are most of a small job's time. A process that only runs the command can skip most of it."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import Any


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


class _DeferredStats(ModuleType):
    """Stands in for `scipy.stats`, which is half of scikit-learn's import, until something in it is used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__path__":
            raise AttributeError(name)
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def importing_quickly() -> Iterator[None]:
    """Imports in the block load neither pandas nor `scipy.stats`, and skip the garbage collector, as does the exit.

    scikit-learn and pyarrow load pandas if they find it, in case they are given its frames. The command has none.
    """
    sys.meta_path.insert(0, finder := _NoPandas())
    sys.modules.setdefault("scipy.stats", stats := _DeferredStats("scipy.stats"))
    gc.disable()
    try:
        yield
        with suppress(ImportError):
            import pyarrow

            pyarrow.array([0])  # it looks for pandas once, when it first makes an array
    finally:
        sys.meta_path.remove(finder)
        stats.withdraw()
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)
