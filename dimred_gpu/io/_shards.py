"""An output folder with a file for each input file."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .._errors import ParameterError
from . import _urls
from ._files import File, without_compression
from ._formats import BY_NAME, format_by_name


def check_not_input(path: str, inputs: Sequence[str]) -> None:
    exists = os.path.isfile(local := os.path.expanduser(path))
    for file in inputs if exists or _urls.is_url(path) else ():
        if file == _urls.shown(path) or (exists and os.path.exists(file) and os.path.samefile(file, local)):
            raise ParameterError(f"{_urls.shown(path)} would overwrite the input {file}. Choose another name.")


class Shards:
    """Outputs have their inputs' names, and any folders that tell those apart, such as year=2024."""

    def __init__(self, folder: str, inputs: Sequence[str], format: str | None) -> None:
        if not _urls.is_url(folder):
            folder = os.path.abspath(os.path.expanduser(folder))
        self._folder, self._inputs, self._format = folder.rstrip("/"), inputs, format
        shared = os.path.commonprefix(list(inputs))  # noqa: RUF071 (commonpath would spoil URLs)
        self._root = shared.removesuffix(os.path.basename(shared))
        self._made_from: dict[str, str] = {}
        self.check_holds_only(list(map(self._named, inputs)))

    def path_for(self, file: str | None) -> str:
        if file is None:
            raise ParameterError("These rows come from no file, so they cannot go to a folder. Name a file.")
        path = self._named(file)
        if (other := self._made_from.setdefault(path, file)) != file:
            raise ParameterError(f"{other} and {file} would both go to {_urls.shown(path)}. Write each by itself.")
        return path

    def _named(self, file: str) -> str:
        name = file.removeprefix(self._root) if file.startswith(self._root) else os.path.basename(file)
        name = "/".join(part for part in name.replace(os.sep, "/").split("/") if part.strip("."))
        plain_name = without_compression(name)
        own = format_by_name(os.path.basename(plain_name))
        format = BY_NAME[self._format or (own.name if own and own.writer else "parquet")]
        if format is not own:
            name = (os.path.splitext(plain_name)[0] if own else plain_name) + format.suffixes[0]
        elif format.writer and not format.writer.is_text:
            name = plain_name
        return f"{self._folder}/{name}"

    def check_holds_only(self, paths: Collection[str]) -> None:
        """Shards that an earlier job left would later be read as if they were this job's."""
        try:
            found = [file.path for file in File.at(self._folder).files_under()]
        except FileNotFoundError:
            return
        if others := sorted(set(found).difference(paths)):
            raise ParameterError(
                f"{_urls.shown(self._folder)} already holds {_urls.shown(others[0])}, which this job would not "
                "replace. Name a new or empty folder."
            )
        if found and not set(self._inputs).isdisjoint({*map(_urls.shown, found), *map(os.path.realpath, found)}):
            raise ParameterError(f"{_urls.shown(self._folder)} holds the input. Name another folder.")

    @contextmanager
    def making_room(self, path: str) -> Iterator[None]:
        """Makes the folders above a shard, and removes them again if the job fails."""
        check_not_input(path, [self._made_from[path]])
        with ExitStack() as on_failure:
            for folder in () if _urls.is_url(path) else reversed(Path(path).parents):
                if not folder.exists():
                    folder.mkdir()
                    on_failure.callback(_remove_if_empty, folder)
            yield
            on_failure.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
