"""A folder for each class, with a text file for each document."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from .._errors import DataError, ParameterError
from . import _limits
from ._files import format_by_name, open_bytes, reading, visible
from ._lines import encoding_of
from ._names import listed, no_such_column
from ._options import Options
from ._plan import Plan
from ._table import Layout, Rows, TablePart

_COLUMNS = ("label", "text", "file")


def plan_folders(roots: Sequence[str], options: Options) -> Plan:
    options.refuse("class folders", "sep", "decimal", "quote", "skip", "header", "transpose")
    if options.label not in (None, "label") or options.text not in (None, "text"):
        raise ParameterError("Class folders bring their own label and text. Leave those options out.")
    for name in set(options.keep).difference(_COLUMNS):
        raise no_such_column(roots[0], name, _COLUMNS)
    layout = Layout(
        features=(),
        presumed_empty=(),
        label="label",
        label_type="number" if options.label_type == "number" else "class",
        text="text",
        vectorizer=options.vectorizer,
        kept=tuple((name, pl.String()) for name in options.keep),
        float32=False,
        strict=False,
    )
    parts, files, loose = [], [], []
    for root in roots:
        entries = visible(root)
        loose += [os.path.basename(entry) for entry in entries if not os.path.isdir(entry)]
        documents = [file for entry in entries if os.path.isdir(entry) for file in _files_under(entry)]
        if not documents:
            raise DataError(f"{root} has no folders with documents in them.")
        if data_file := next(filter(format_by_name, documents), None) if options.format is None else None:
            raise ParameterError(
                f"{data_file} does not look like a document. Name data files with a pattern, or pass "
                "format='folders' to read each as one text."
            )
        files += documents
        for run in _runs(documents, _limits.PART_BYTES):
            batches = [[os.path.relpath(file, root) for file in some] for some in _runs(run, options.batch_bytes)]
            source = FolderSource(root, sum(map(os.path.getsize, run)), batches, options.encoding)
            parts.append(TablePart(source, layout))
    notices = [f"Left out, as in no class folder: {listed(loose)}."] if loose else []
    return Plan(parts, files, roles={"label": "label", "text": "text"}, notices=notices)


@dataclass(frozen=True)
class FolderSource:
    path: str
    size: int
    batches: Sequence[Sequence[str]]
    encoding: str | None

    def rows(self, names: Sequence[str], skip: int) -> Iterator[Rows]:
        for files in self.batches[skip:]:
            printable = [os.fsencode(file).decode(errors="backslashreplace") for file in files]
            labels = [file.partition(os.sep)[0] for file in printable]
            frame = pl.DataFrame([labels, list(map(self._text, files)), printable], _COLUMNS, orient="col")
            yield Rows(frame.to_arrow(), partial(self._place, files))

    def _text(self, file: str) -> str:
        path = os.path.join(self.path, file)
        with reading(path), open_bytes(path) as stream:
            data = b""
            while len(data) <= _limits.RECORD_BYTES and (block := stream.read(1 << 18)):
                data += block
            _limits.check(path, len(data), _limits.RECORD_BYTES, "bytes or more in one document")
            encoding = self.encoding or encoding_of(path, data[: _limits.SAMPLE_BYTES])
            return data.decode(encoding).removeprefix("\ufeff")

    def _place(self, files: Sequence[str], row: int) -> str:
        return os.path.join(self.path, files[row])


def _files_under(folder: str) -> Iterator[str]:
    for entry in visible(folder):
        if os.path.isfile(entry):
            yield entry
        elif os.path.isdir(entry) and not os.path.islink(entry):
            yield from _files_under(entry)
        else:
            raise ParameterError(f"{entry} is neither a regular file nor a plain folder.")


def _runs(files: list[str], n_bytes: int) -> Iterator[list[str]]:
    start = total = 0
    for stop, file in enumerate(files, 1):
        total += os.path.getsize(file) + 256
        if total >= n_bytes or stop == len(files):
            yield files[start:stop]
            start, total = stop, 0
