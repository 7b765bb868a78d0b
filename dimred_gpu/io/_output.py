"""Outputs that appear whole or not at all: on disk, at a URL or on standard output."""

from __future__ import annotations

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, cast

from .._atomic import naming_full_disk, replacing
from .._errors import Option, ParameterError
from . import _urls
from ._files import COMPRESSIONS, PathName, without_compression
from ._formats import BY_NAME, WRITERS, Writer, format_by_name


def is_folder(path: str) -> bool:
    return path.endswith(("/", os.sep)) or os.path.isdir(os.path.expanduser(path))


def check_output(path: str, format: str | None = None, keeps: bool = False) -> None:
    """What can be told of an output from its name, before any work is done."""
    if _urls.is_url(path):
        _urls.check_writable(path)
    if format is not None and format not in WRITERS:
        raise ParameterError(f"{format!r} is not among the formats that can be written: {', '.join(WRITERS)}.")
    if format is not None or not is_folder(path):
        writer_for(path, format, keeps)


def writer_for(path: str, format: str | None, keeps: bool) -> Writer:
    shown = _urls.shown(path)
    plain_name = without_compression(shown)
    named = BY_NAME["csv"] if path == "-" else format_by_name(os.path.basename(plain_name))
    if (writer := WRITERS[format] if format else named and named.writer) is None:
        suffixes = ", ".join(BY_NAME[name].suffixes[0] for name in WRITERS)
        raise ParameterError(f"{shown}: the name must end in one of {suffixes}, or in / for a folder.")
    if plain_name != shown and not writer.is_text:
        raise ParameterError(f"{shown}: only text formats are compressed. Name it {plain_name}.")
    if keeps and not writer.keeps:
        raise ParameterError(f"{shown} has no place for ", Option("keep"), " columns. Write .parquet, .csv or .npz.")
    return writer


@contextmanager
def creating(path: PathName) -> Iterator[IO[bytes]]:
    """A stream whose bytes become this file if the block ends without an error. It is seekable, unless compressed."""
    with drafting(os.fspath(path)) as draft, opened(draft, os.fspath(path)) as stream:
        yield stream


@contextmanager
def drafting(path: str) -> Iterator[Path]:
    """A local file to write, which is moved, uploaded or printed if the block ends without an error."""
    with naming_full_disk(_urls.shown(path)):
        if path != "-" and not _urls.is_url(path):
            with replacing(os.path.expanduser(path)) as draft:
                yield draft
            return
        with tempfile.TemporaryDirectory(prefix="dimred-") as folder:
            yield (draft := Path(folder, "draft"))
            if path == "-":
                with draft.open("rb") as stream:
                    shutil.copyfileobj(stream, sys.stdout.buffer)
                sys.stdout.flush()
            else:
                _urls.upload(draft, path)


@contextmanager
def opened(draft: Path, path: str) -> Iterator[IO[bytes]]:
    """The draft of `path`, compressed if that name says so."""
    suffix = os.path.splitext(_urls.shown(path))[1].lower()
    with draft.open("wb") as stream:
        if suffix not in COMPRESSIONS:
            yield stream
            return
        module = import_module(COMPRESSIONS[suffix][1])
        # gzip's own defaults are slow, and would record the time and the draft's name.
        with gzip.GzipFile("", "wb", 4, stream, mtime=0) if module is gzip else module.open(stream, "wb") as packed:
            yield cast("IO[bytes]", packed)
