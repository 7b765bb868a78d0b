"""Finding files, opening them and telling their format."""

from __future__ import annotations

import bz2
import glob
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any
from zipfile import BadZipFile

import pyarrow as pa
from polars.exceptions import PolarsError

from .._errors import DataError, ParameterError

_DECOMPRESSORS: dict[bytes, Callable[[str], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_SIGNATURES = {
    "parquet": rb"PAR1[\x00-\x1f]",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04",
    "mtx": rb"(?i)(\xef\xbb\xbf)?%%MatrixMarket",
}
_SUFFIXES = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq"),
    "svmlight": (".svm", ".svmlight", ".libsvm"),
    "mtx": (".mtx",),
    "npy": (".npy",),
    "npz": (".npz",),
}
_FIRST_LINES = {
    "jsonl": rb'(\xef\xbb\xbf)?\s*\{\s*"',
    "svmlight": rb"(\xef\xbb\xbf)?(#.*\n|[-+.\deE]*[ \t\r]*\n)*"  # comments, and rows of zeros
    rb"[-+.,\deE]+( +(qid|\d+):[-+.\deE]+)+[ \t]*([#\r\n]|.{0,30}\Z)",
}
_LIBRARY_ERRORS = (OSError, EOFError, ValueError, OverflowError, zlib.error, lzma.LZMAError, BadZipFile)


def find(paths: Any) -> list[str]:
    """Absolute paths in the order given, each once. A name that exists is never taken as a pattern."""
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    found: list[str] = []
    for path in paths if several else [paths]:
        if not isinstance(path, str | bytes | os.PathLike):
            raise ParameterError(f"paths must be file names or patterns, not {type(path).__name__}.")
        name = os.path.expanduser(os.fsdecode(path))
        matches = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
        if not matches:
            raise ParameterError(f"No file matches {name!r}.")
        for match in map(os.path.abspath, matches):
            if not (os.path.isfile(match) or os.path.isdir(match)):
                raise ParameterError(f"{match} is not a regular file, and input is read more than once.")
            found += _contents(match) if os.path.isdir(match) else [match]
    if not found:
        raise ParameterError("paths is empty.")
    return list(dict.fromkeys(found))


def visible(folder: str) -> list[str]:
    with reading(folder):
        names = sorted(os.listdir(folder))
    hidden = re.compile(r"\.|_(SUCCESS|(common_)?metadata|_MACOSX)$|Thumbs\.db$|desktop\.ini$")
    return [os.path.join(folder, name) for name in names if not hidden.match(name)]


def _contents(folder: str) -> list[str]:
    """The matrix of a 10x folder, the files of a flat one, or itself if it holds class folders."""
    entries = visible(folder)
    if not entries:
        raise ParameterError(f"{folder} is an empty folder.")
    if matrix := beside(os.path.join(folder, ""), "matrix.mtx"):
        return [matrix]
    return [folder] if any(map(os.path.isdir, entries)) else entries


def beside(path: str, *names: str) -> str | None:
    """The first of these files, plain or gzipped, in the same folder as `path`."""
    candidates = (os.path.join(os.path.dirname(path), name + end) for name in names for end in ("", ".gz"))
    return next(filter(os.path.isfile, candidates), None)


def plain_name(path: str) -> str:
    return re.sub(r"(?i)\.(gz|bz2|xz)$", "", os.path.basename(path))


def format_by_name(path: str) -> str | None:
    name = plain_name(path).lower()
    by_suffix = (format for format, suffixes in _SUFFIXES.items() if name.endswith(suffixes))
    return next(by_suffix, "uci" if name.startswith("docword.") else None)


def format_of(path: str) -> str:
    if os.path.isdir(path):
        return "folders"
    with reading(path), open_bytes(path) as stream:
        head = stream.read(1 << 16)
    signed = (format for format, pattern in _SIGNATURES.items() if re.match(pattern, head))
    by_first_line = (format for format, pattern in _FIRST_LINES.items() if re.match(pattern, head))
    return next(signed, None) or format_by_name(path) or next(by_first_line, "csv")


def decompressor(path: str) -> Callable[[str], Any] | None:
    with open(path, "rb") as stream:
        head = stream.read(8)
    return next((opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, head)), None)


def open_bytes(path: str) -> IO[bytes]:
    opener = decompressor(path)
    return opener(path) if opener else open(path, "rb")


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn whatever a library raises about a file into an error that names the file."""
    try:
        yield
    except (DataError, ParameterError, MemoryError):
        raise
    except UnicodeError as error:
        raise DataError(f"{path} is not in the encoding that it was read as ({error}). Pass encoding.") from error
    except (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise ParameterError(f"{path} cannot be read: {error.strerror}.") from error
    except (*_LIBRARY_ERRORS, pa.ArrowException, PolarsError) as error:
        raise DataError(f"{path} is truncated, damaged or in another format: {error!s:.300}") from error
