"""Files as a `Dataset` that every estimator fits in bounded memory. Needs the extra `io`."""

from importlib.util import find_spec

if _absent := [name for name in ("charset_normalizer", "duckdb", "pyarrow") if find_spec(name) is None]:
    raise ImportError(f"dimred_gpu.io needs {', '.join(_absent)}. Run: pip install 'dimred-gpu[io]'")

from .._data.dataset import Dataset
from ._options import FORMATS
from ._read import read

__all__ = ["FORMATS", "Dataset", "read"]
