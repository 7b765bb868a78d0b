"""Plain text as a table: a document on each line, or a folder for each class with a file for each document."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import pyarrow as pa

from .._errors import DataError, Option, ParameterError, listed
from . import _limits
from ._files import File
from ._formats import format_by_name
from ._lines import Chunk, Span, decoded
from ._options import Options
from ._tables.model import Cells, TableFile, no_rows


def open_lines(file: File, options: Options) -> TableFile:
    """A blank line is an empty document, so that row and line numbers agree."""
    options.allow_only("plain text", "text", "vectorizer", "groups", "encoding", "skip")
    span = Span.of(file, options)
    if not (head := span.head()[0]).data:
        return no_rows(file)
    sections = [_Lines(part) for part in span.split()]
    return TableFile(file, _as_cells(head).table[:100], sections, typed=True, roles={"text": "text"})


@dataclass(frozen=True)
class _Lines:
    span: Span

    @property
    def size(self) -> int:
        return self.span.size

    def blocks(self, names: Sequence[str], numbers: Sequence[str], skip: int) -> Iterator[Cells]:
        return map(_as_cells, islice(self.span.chunks(), skip, None))


def _as_cells(chunk: Chunk) -> Cells:
    lines = chunk.data.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n")

    def locate(row: int) -> str:
        return chunk._replace(lines_before=chunk.lines_before + row).locate(0)

    return Cells(pa.table({"text": pa.array(lines, pa.binary()).view(pa.string())}), locate)


def open_folders(root: File, options: Options) -> TableFile:
    options.allow_only("class folders", "text", "vectorizer", "groups", "encoding")
    entries = root.entries()
    documents = [document for entry in entries if entry.is_folder for document in entry.files_under()]
    if not documents:
        raise DataError(f"{root} has no folders with documents in them.")
    for document in documents if options.format is None else ():
        if format_by_name(document.plain_name):
            raise ParameterError(
                f"{document} does not look like a document. Name data files with a pattern, or pass ",
                Option("format", "folders"),
                " to read each as one text.",
            )
    sections = [
        _Documents(root, list(_runs(run, options.batch_bytes)), options.encoding)
        for run in _runs(documents, _limits.PART_BYTES)
    ]
    loose = [os.path.basename(entry.name) for entry in entries if not entry.is_folder]
    one_of_each = list({_name_in(root, document).partition("/")[0]: document for document in documents}.values())
    return TableFile(
        root,
        _table(root, one_of_each, [""] * len(one_of_each)),
        sections,
        typed=True,
        named_only={"file"},
        roles={"label": "label", "text": "text"},
        literal_labels=True,
        other_files=documents,
        notices=[f"Left out, as in no class folder: {listed(loose)}."] if loose else [],
    )


@dataclass(frozen=True)
class _Documents:
    root: File
    batches: Sequence[Sequence[File]]
    encoding: str | None

    @property
    def size(self) -> int:
        return sum(file.size for files in self.batches for file in files)

    def blocks(self, names: Sequence[str], numbers: Sequence[str], skip: int) -> Iterator[Cells]:
        for files in self.batches[skip:]:
            texts = list(map(self._text, files))
            yield Cells(_table(self.root, files, texts), partial(lambda files, row: files[row].name, files))

    def _text(self, file: File) -> str:
        with file.open() as stream:
            data = stream.read(min(file.size, _limits.RECORD_BYTES) + 1)
            if len(data) > file.size:  # it is compressed
                data += stream.read(_limits.RECORD_BYTES + 1 - len(data))
        _limits.check(file, len(data), _limits.RECORD_BYTES, "bytes or more in one document")
        return decoded(data, file, self.encoding)


def _name_in(root: File, document: File) -> str:
    name = document.name.removeprefix(root.name).replace(os.sep, "/").lstrip("/")
    return os.fsencode(name).decode(errors="backslashreplace")


def _table(root: File, documents: Sequence[File], texts: list[str]) -> pa.Table:
    names = [_name_in(root, document) for document in documents]
    return pa.table({"label": [name.partition("/")[0] for name in names], "text": texts, "file": names})


def _runs(files: list[File], n_bytes: int) -> Iterator[list[File]]:
    start = total = 0
    for stop, file in enumerate(files, 1):
        total += file.size + 256
        if total >= n_bytes or stop == len(files):
            yield files[start:stop]
            start, total = stop, 0
