"""Files as a `Dataset` that every estimator fits in bounded memory, and results as files. Needs the extra `io`."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ._formats import FORMATS

if TYPE_CHECKING:
    from .._data.dataset import Dataset
    from ._read import read
    from ._write import write
    from ._writers.rows import Written

# Imported on first use: model files and `dimred --help` need this package, but neither pyarrow nor NumPy.
_MODULES = {"Dataset": ".._data.dataset", "Written": "._writers.rows", "read": "._read", "write": "._write"}
__all__ = ["FORMATS", "Dataset", "Written", "read", "write"]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec("pyarrow") is None:
        raise ModuleNotFoundError("dimred_gpu.io needs pyarrow. Run: pip install 'dimred-gpu[io]'", name="pyarrow")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
