"""Running with none of the extras, as on a borrowed GPU machine. Only the tests that use one are skipped."""

import builtins
import doctest
import importlib.util
from contextlib import nullcontext
from unittest import mock

OPTIONAL = str.split("""
aiohttp backports dask distributed filelock fsspec h5py jax matplotlib ml_dtypes onnxruntime openpyxl pandas polars
pyarrow python_calamine safetensors skl2onnx torch zarr
""")
ABSENT = {name for name in OPTIONAL if not importlib.util.find_spec(name)}


def absent_cause(error):
    """The optional library for want of which the error was raised, if any."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and (name := str(error.name).partition(".")[0]) in ABSENT:
            return name
        is_example = isinstance(error, doctest.UnexpectedException)
        error = error.exc_info[1] if is_example else error.__cause__ or error.__context__
    return None


class _Absent:
    """Stands for an absent library and for anything in it, until that is used."""

    def __init__(self, library):
        self._library = library

    def __getattr__(self, name):
        if name.startswith(("__", "_pytest", "pytest")):
            raise AttributeError(name)
        return self

    def __call__(self, *arguments, **options):
        raise ModuleNotFoundError(name=self._library)

    __contains__ = __getitem__ = __instancecheck__ = __iter__ = __len__ = __call__


def imported_on_use():
    """Lets a test file import an absent library, so that its other tests still run. The product is not affected."""
    real_import = builtins.__import__

    def lenient_import(name, globals=None, locals=None, fromlist=(), level=0):
        try:
            return real_import(name, globals, locals, fromlist, level)
        except ImportError as error:
            importer = (globals or {}).get("__name__", "")
            needs_extras = importer.startswith(("test_cli", "test_read"))  # for every test
            if importer.startswith("test_") and not needs_extras and (library := absent_cause(error)):
                return _Absent(library)
            raise

    return mock.patch("builtins.__import__", lenient_import) if ABSENT else nullcontext()
