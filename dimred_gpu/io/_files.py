"""Finding files and opening them, on disk or at a URL, plain or compressed."""

from __future__ import annotations

import atexit
import glob
import io
import os
import re
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from importlib import import_module
from lzma import LZMAError
from pathlib import Path
from typing import IO, TextIO, TypeAlias
from zipfile import BadZipFile

from .._errors import DataError, Option, ParameterError
from . import _urls

PathName: TypeAlias = "str | os.PathLike[str]"

# By suffix: the first bytes, and the module whose `open` reads and writes it.
COMPRESSIONS = {
    ".gz": (rb"\x1f\x8b", "gzip"),
    ".bz2": (rb"BZh\d1AY", "bz2"),
    ".xz": (rb"\xfd7zXZ", "lzma"),
    ".zst": (
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
    ),
}
_HIDDEN = re.compile(r"\.|_(SUCCESS|(committed|started)_\w+|(common_)?metadata|_MACOSX)$|Thumbs\.db$|desktop\.ini$")
_DAMAGE = (OSError, EOFError, ValueError, OverflowError, NotImplementedError, zlib.error, LZMAError, BadZipFile)


@dataclass(frozen=True)
class File:
    """A file or folder as it was when it was found. It pickles, and prints as its name."""

    path: str = field(repr=False)
    """An absolute path or a URL, which may hold credentials: show and store `name` instead."""
    name: str
    size: int
    stamp: str
    """Changes when the contents do."""
    is_folder: bool = False
    origin: str | None = field(default=None, repr=False)
    """The URL that `path` is a temporary copy of."""

    @classmethod
    def at(cls, path: PathName) -> File:
        """The file with exactly this path. Raises FileNotFoundError if there is none."""
        if _urls.is_url(path := os.fspath(path)):
            size, stamp, is_folder = _urls.status(path)
            if not _urls.serves_ranges(path, size):
                return _downloaded(path, stamp)
            return cls(path, _urls.shown(path), size, stamp, is_folder)
        path = os.path.abspath(os.path.expanduser(path))
        status = os.stat(path)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            raise ParameterError(f"{path} is not a regular file. To read a pipe, send it to standard input, named '-'.")
        return cls(path, path, status.st_size, str(status.st_mtime_ns), stat.S_ISDIR(status.st_mode))

    def __str__(self) -> str:
        return self.name

    @property
    def plain_name(self) -> str:
        """The last part of the name, less the suffix of a compression."""
        return without_compression(os.path.basename(self.name))

    @property
    def is_zarr(self) -> bool:
        """For a folder: whether it is one store of arrays, and so not files to read one by one."""
        is_named = self.name.lower().rstrip("/").endswith(".zarr")
        return is_named or not {"zarr.json", ".zgroup", ".zarray"}.isdisjoint(self._names())

    @cached_property
    def compressed(self) -> bool:
        """If so, seeking reads everything on the way, and so the file cannot be split among workers."""
        with reading(self), self._open_stored() as stream:
            return _decompressor(stream) is not None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes, buffered and seekable. Errors in the block name the file, and so does a change."""
        with reading(self), ExitStack() as stack:
            self.check_unchanged()
            stream = stack.enter_context(self._open_stored())
            if module := _decompressor(stream):
                stream = stack.enter_context(import_module(module).open(stream))
            try:
                yield stream
            except Exception:
                self.check_unchanged()  # the likelier cause
                raise
            self.check_unchanged()

    def check_unchanged(self) -> None:
        if _urls.is_url(self.path):
            self.check_is(_urls.status(self.path)[:2])
        else:
            self.check_is(((status := os.stat(self.path)).st_size, str(status.st_mtime_ns)))

    def check_is(self, size_and_stamp: tuple[int, str]) -> None:
        if size_and_stamp != (self.size, self.stamp):
            raise DataError(f"{self} has changed since it was opened. Start again once nothing writes to it.")

    def entries(self) -> list[File]:
        """What a folder holds, in natural order, less hidden files and the litter of Spark, macOS and Windows."""
        with reading(self):
            visible = sorted((name for name in self._names() if not _HIDDEN.match(name)), key=natural_order)
            return [File.at(f"{self.path.rstrip('/')}/{name}") for name in visible]

    def files_under(self) -> Iterator[File]:
        """Those of a folder and of the folders in it."""
        for entry in self.entries():
            if entry.is_folder and os.path.islink(entry.path):  # it may lead back here
                raise ParameterError(f"{entry} is a link to a folder. Put the folder itself there.")
            yield from entry.files_under() if entry.is_folder else [entry]

    def beside(self, *names: str) -> File | None:
        """The first of these files, plain or gzipped, in the same folder as this one."""
        for name in (name + end for name in names for end in ("", ".gz")):
            # A link that is signed for one file gives no access to its neighbours.
            with suppress(FileNotFoundError, PermissionError):
                return File.at(_urls.sibling(self.origin or self.path, name))
        return None

    def _names(self) -> list[str]:
        with reading(self):
            return _urls.names_in(self.path) if _urls.is_url(self.path) else os.listdir(self.path)

    def _open_stored(self) -> IO[bytes]:
        if _urls.is_url(self.path):
            return io.BufferedReader(_urls.RemoteBytes(self.path, self.size))
        return open(self.path, "rb")


def _decompressor(stream: IO[bytes]) -> str | None:
    head = stream.read(8)
    stream.seek(0)
    return next((module for magic, module in COMPRESSIONS.values() if re.match(magic, head)), None)


def without_compression(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in COMPRESSIONS else name


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key that sorts shard 2 before shard 10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))], name


def find_files(paths: PathName | Iterable[PathName]) -> list[File]:
    """Files in the order given, each once. A pattern or a folder stands for its files, and "-" for standard input."""
    found: list[File] = []
    for path in paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths]:
        if not isinstance(path, str | bytes | os.PathLike):
            raise ParameterError(f"paths must be file names or patterns, not {type(path).__name__}.")
        for match in _matches(os.fsdecode(path)):
            found += _contents(match) if match.is_folder else [match]
    if not found:
        raise ParameterError("paths is empty.")
    return list(dict.fromkeys(found))


def _matches(pattern: str) -> list[File]:
    """A name that exists is never taken as a pattern."""
    if pattern == "-":
        return [_piped(sys.stdin)]
    with reading(_urls.shown(pattern := os.path.expanduser(pattern))):
        if _urls.is_url(pattern):
            paths = [path for path in _urls.matches(pattern) if not _HIDDEN.match(os.path.basename(path))]
        else:
            paths = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        if not paths:
            raise ParameterError(f"No file matches {_urls.shown(pattern)!r}.")
        return [File.at(path) for path in sorted(paths, key=natural_order)]


def _contents(folder: File) -> list[File]:
    """The matrix of a 10x folder, the files of a flat or a partitioned one, or itself if it is a store or a tree."""
    if folder.is_zarr:
        return [folder]
    entries = folder.entries()
    if not entries:
        raise ParameterError(f"{folder} is an empty folder.")
    if matrices := [entry for entry in entries if entry.plain_name == "matrix.mtx"]:
        return matrices[:1]
    inner = [entry for entry in entries if entry.is_folder]
    if not all("=" in entry.plain_name for entry in inner):
        return [folder]
    return [file for entry in entries for file in (_contents(entry) if entry.is_folder else [entry])]


@cache
def _piped(stdin: TextIO) -> File:
    if stdin.isatty():
        raise ParameterError("'-' names standard input, but nothing is piped in.")
    return replace(_temporary(partial(shutil.copyfileobj, stdin.buffer)), name="standard input")


@cache
def _downloaded(url: str, stamp: str) -> File:
    return replace(_temporary(partial(_urls.download, url)), name=_urls.shown(url), origin=url)


def _temporary(fill: Callable[[IO[bytes]], None]) -> File:
    """Input is read more than once, so what can only be streamed is copied to a file that lasts as long as we do."""
    descriptor, path = tempfile.mkstemp(prefix="dimred-")
    atexit.register(Path(path).unlink, missing_ok=True)
    with open(descriptor, "wb") as copy:
        fill(copy)
    return File.at(path)


@contextmanager
def reading(file: File | str) -> Iterator[None]:
    """Turn whatever a library raises about a file into an error that names the file."""
    try:
        yield
    except (DataError, ParameterError, MemoryError):
        raise
    except UnicodeError as error:
        problem = f"{file} is not in the encoding that it was read as ({error}). Name its own, as in "
        raise DataError(problem, Option("encoding", "cp1252"), ".") from error
    except (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise ParameterError(f"{file} cannot be read: {error.strerror}.") from error
    except Exception as error:
        # The errors of these two have no built-in base, and naming them would mean importing them.
        if not isinstance(error, _DAMAGE) and not re.search("pyarrow|zstd", type(error).__module__):
            raise
        raise DataError(f"{file} is truncated, damaged or in another format: {error!s:.300}") from error
