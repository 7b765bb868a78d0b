"""Checks on where outputs go, made before the work that they would waste and the files that they would destroy."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from .._errors import DataError, ParameterError
from ..io import _urls
from ..io._files import File, without_compression
from ..io._formats import TABLE, WRITERS, format_by_name
from ..io._output import check_output, is_folder

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_PICTURE_START = rb"\x89PNG|%PDF|\xff\xd8\xff|(?s:.*)<svg"
_HEADERS = {"scores": rb"feature\W.*\bscore\b", "loadings": rb"feature\W.*\b(component_1|coefficient)"}


class Output(NamedTuple):
    flag: str
    path: str
    holds: str
    """One of "model", "rows", "scores", "loadings" and "picture"."""

    def __str__(self) -> str:
        return f"{self.flag} {_urls.shown(self.path)}"

    @property
    def is_local(self) -> bool:
        return self.path != "-" and not _urls.is_url(self.path)


def named_in(args: Namespace) -> list[Output]:
    outputs = [
        Output("-o", args.output, "rows" if args.command == "apply" else "model"),
        Output("--reduced", args.reduced, "rows"),
        Output("--scores", args.scores, "scores"),
        Output("--loadings", args.loadings, "loadings"),
        *(Output("--plot", path, "picture") for _, path in args.plot or ()),
    ]
    return [output for output in outputs if output.path is not None]


def identity(path: str) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    if path == "-" or _urls.is_url(path):
        return _urls.shown(path)
    try:
        status = os.stat(path := os.path.expanduser(path))
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def check_names(args: Namespace) -> None:
    seen: dict[object, Output] = {}
    for output in named_in(args):
        if output.is_local:
            _check_writable(output)
        elif output.path != "-":
            _urls.check_writable(output.path)
        _check_suffix(output, args)
        if (other := seen.setdefault(identity(output.path), output)) is not output:
            raise ParameterError(f"{other} and {output} both name one file. Give each a file of its own.")


def _check_writable(output: Output) -> None:
    target = Path(os.path.realpath(os.path.expanduser(output.path)))
    is_special = output.path.endswith(os.sep) or (target.exists() and not target.is_file())
    if is_special and not (output.holds == "rows" and is_folder(output.path) and not target.is_file()):
        raise ParameterError(f"{output} is not a regular file. Name a file to write.")
    if not target.parent.is_dir():
        raise ParameterError(f"{output}: there is no folder {target.parent}. Create it first.")
    folder = target if target.is_dir() else target.parent
    if not os.access(folder, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise ParameterError(f"{output} may not be written. Change its permissions, or choose another.")


def _check_suffix(output: Output, args: Namespace) -> None:
    name = os.path.basename(_urls.shown(output.path))
    format = format_by_name(without_compression(name))
    if output.holds == "rows":
        check_output(output.path, args.output_format, keeps=bool(args.keep))
        writer = WRITERS.get(args.output_format) or (format and format.writer)
        if args.outliers and writer and not writer.keeps:
            raise ParameterError(f"{output} has no place for the columns of --outliers. Write .parquet, .csv or .npz.")
    elif output.holds == "model":
        if format is not None and format.name != "npz":
            raise ParameterError(
                f"{output} looks like a data file, but -o saves a model. Use a name such as model.dimred; "
                "--reduced or 'dimred apply' writes the reduced data."
            )
    elif output.holds == "picture":
        if not name.lower().endswith(_PICTURES):
            raise ParameterError(f"{output}: the name must end in one of {', '.join(_PICTURES)}.")
    elif output.path != "-" and not (format and format.planner == TABLE and format.writer):
        raise ParameterError(f"{output}: the name must end in .csv, .tsv, .jsonl or .parquet.")
    else:
        check_output(output.path)


def check_replaceable(args: Namespace, inputs: Iterable[str], is_model: Callable[[str], bool], remedy: str) -> None:
    """With the name left out before a pattern, as in `-o *.txt`, the output's name is that of the first input."""
    existing = {identity(output.path): (output, file) for output in named_in(args) if (file := _existing(output))}
    for name in inputs if existing else ():
        if clash := existing.get(identity(name)):
            raise ParameterError(f"{clash[0]} would overwrite the input {_urls.shown(name)}. {remedy}")
    for output, file in existing.values():
        if output.holds != "rows" and not (is_model(output.path) if output.holds == "model" else _holds(output, file)):
            what = output.holds if output.holds in _HEADERS else f"a {output.holds}"
            raise ParameterError(
                f"{output} would replace a file that does not hold {what}. Choose another name, or delete it first."
            )
        is_like_inputs = output.holds == ("model" if args.command == "merge" else "rows")
        if is_like_inputs and _could_share_a_pattern(output.path, args.inputs_after.get(output.path)):
            raise ParameterError(
                f"{output} looks like the first of the inputs, as when its name is left out before a pattern. "
                f"To replace it, put {output.flag} after the inputs."
            )


def _existing(output: Output) -> File | None:
    try:
        file = None if output.path == "-" else File.at(output.path)
    except (FileNotFoundError, PermissionError):  # a store may let its users write and not read
        return None
    return file if file and file.size and not file.is_folder else None


def _holds(output: Output, file: File) -> bool:
    try:
        with file.open() as stream:
            head = stream.read(4096)
            if head.startswith(b"PAR1"):
                from pyarrow.parquet import read_schema

                head = ",".join(read_schema(stream).names).encode()
    except DataError:
        return False
    return bool(re.match(_PICTURE_START if output.holds == "picture" else rb"\W*" + _HEADERS[output.holds], head))


def _could_share_a_pattern(first: str, second: str | None) -> bool:
    if second is None:
        return False
    one, other = Path(first), Path(second)
    are_alike = one.suffix == other.suffix and (one.parent == other.parent or one.name == other.name)
    letters = [re.sub(r"[\W_]", "", name).casefold() for name in (first, second)]
    return are_alike and (first < second or letters[0] <= letters[1])  # shells sort by bytes or by the locale


def check_checkpoint(args: Namespace, folder: Path) -> None:
    """`folder` is the part of --checkpoint that a finished job deletes."""
    if _urls.is_url(args.checkpoint):
        raise ParameterError("--checkpoint takes a folder on a disk, not a URL.")
    folder = folder.resolve()
    if folder.parent.exists() and not folder.parent.is_dir():
        raise ParameterError(f"--checkpoint {args.checkpoint} is a file. Name a folder.")
    for path in (*(output.path for output in named_in(args)), *args.files):
        if (other := Path(path).resolve()).is_relative_to(folder):
            raise ParameterError(f"{path} is in {folder}, which is deleted when the job ends. Choose another place.")
        if folder.is_relative_to(other):
            raise ParameterError(
                f"--checkpoint {args.checkpoint} would be written inside {path}. Choose another place."
            )
