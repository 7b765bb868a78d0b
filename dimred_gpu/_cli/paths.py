"""Checks on where outputs go, made before the work that they would waste."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Collection, Iterable
from pathlib import Path

from .._errors import ParameterError


def suffix_among(path: str, suffixes: Collection[str], option: str) -> str:
    for suffix in suffixes:
        if path.lower().endswith(suffix):
            return suffix
    raise ParameterError(f"{option} {path}: the name must end in one of {', '.join(suffixes)}.")


def identity(path: str) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _outputs(args: Namespace) -> dict[str, str]:
    named = {"-o": args.output, "--scores": args.scores, "--plot": args.plot}
    return {option: path for option, path in named.items() if path is not None}


def check_writable(args: Namespace) -> None:
    seen: dict[object, str] = {}
    for option, path in _outputs(args).items():
        target = Path(os.path.realpath(path))
        if path.endswith(os.sep) or (target.exists() and not target.is_file()):
            raise ParameterError(f"{option} {path} is not a regular file. Name a file to write.")
        if not target.parent.is_dir():
            raise ParameterError(f"{option} {path}: there is no folder {target.parent}. Create it first.")
        if not os.access(target.parent, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise ParameterError(f"{option} {path} may not be written. Change its permissions, or choose another.")
        if (other := seen.setdefault(identity(path), option)) != option:
            raise ParameterError(f"{other} and {option} both name {path}. Give each a file of its own.")


def check_not_inputs(args: Namespace, inputs: Iterable[str], remedy: str = "Choose another name.") -> None:
    existing = {identity(path): (option, path) for option, path in _outputs(args).items() if os.path.exists(path)}
    for file in inputs if existing else ():
        if clash := existing.get(identity(file)):
            raise ParameterError(f"{' '.join(clash)} would overwrite the input {file}. {remedy}")


def check_checkpoint(args: Namespace, folder: Path) -> None:
    """`folder` is the part of --checkpoint that a finished job deletes."""
    folder = folder.resolve()
    if folder.parent.exists() and not folder.parent.is_dir():
        raise ParameterError(f"--checkpoint {args.checkpoint} is a file. Name a folder.")
    for path in (*_outputs(args).values(), *args.files):
        if (other := Path(path).resolve()).is_relative_to(folder):
            raise ParameterError(f"{path} is in {folder}, which is deleted when the job ends. Choose another place.")
        if folder.is_relative_to(other):
            raise ParameterError(
                f"--checkpoint {args.checkpoint} would be written inside {path}. Choose another place."
            )
