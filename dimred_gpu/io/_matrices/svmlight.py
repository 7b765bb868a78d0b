"""svmlight, also known as LIBSVM: a label, then index:value pairs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ..._data.batches import Batch
from ..._errors import DataError, ParameterError, listed
from .. import _labels, _limits
from .._files import File
from .._lines import Chunk, Span, first_bad_line
from .._options import Options
from .._plan import Plan
from .._tables.paths import short_names
from .planning import RowValues, chosen_columns, entry_of, file_column, picked, positions_of

_HAS_ROW = re.compile(rb"(?m)^[ \t]*[^#\s]")
_MOST_DIGITS = 18


class SvmlightFile(NamedTuple):
    span: Span
    lowest: int
    highest: int
    label_types: list[_labels.LabelType | None]


def open_svmlight(file: File, options: Options) -> SvmlightFile:
    """The format has no header, so its width takes a quick pass over the indices."""
    options.allow_only("svmlight", "encoding", "skip", "groups", "exclude")
    if set(options.labels) - {"label"} or {*options.keep, options.groups} - {"label", "file", None}:
        raise ParameterError("svmlight brings its own labels, and has only 'label' and 'file' to keep or group by.")
    span, lowest, highest, label_types = Span.of(file, options), 1, -1, []
    for chunk in span.chunks():
        data = _without_comments(chunk.data)
        indices = _numbers_before_colons(data)
        lowest, highest = int(indices.min(initial=lowest)), int(indices.max(initial=highest))
        _limits.check(file, highest, _limits.MATRIX_COLUMNS, "columns")
        written = pc.list_element(pc.ascii_split_whitespace(_lines(data), max_splits=1), 0)
        label_types.append(_labels.label_type(written, asked=options.label_type or "number"))
    return SvmlightFile(span, lowest, highest, label_types)


def plan_svmlight(found: list[SvmlightFile], options: Options) -> Plan:
    files, highest = [one.span.file for one in found], max(one.highest for one in found)
    if highest < 0 and options.columns is None:
        raise DataError(f"No index:value pairs in {listed(files)}.")
    lowest = min(one.lowest for one in found)
    indices = range(lowest, max(highest, lowest) + 1)
    columns = chosen_columns(indices, files[0], options, absent_is_zero=True)
    label_type = _labels.common_label_type(kind for one in found for kind in one.label_types)
    picks, strict = positions_of(columns, indices), options.missing == "error"
    parts = [
        SvmlightPart(span, name, indices, picks, label_type, options.groups, options.keep, strict)
        for one, name in zip(found, short_names(files), strict=True)
        for span in one.span.split()
    ]
    roles = {"label": "label"} | ({} if options.groups is None else {"groups": options.groups})
    return Plan(parts, files, columns, sparse=True, absent_is_zero=True, roles=roles)


@dataclass(frozen=True)
class SvmlightPart:
    span: Span
    short_name: str
    indices: range
    picks: np.ndarray | None
    label_type: _labels.LabelType
    groups: str | None
    keep: tuple[str, ...]
    strict: bool

    @property
    def file(self) -> File:
        return self.span.file

    @property
    def size(self) -> int:
        return self.span.size

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        for chunk in islice((chunk for chunk in self.span.chunks() if _HAS_ROW.search(chunk.data)), skip, None):
            if (parsed := self._parsed(chunk.data)) is None:
                offset, line = first_bad_line(chunk, lambda data: self._parsed(data) is not None)
                raise DataError(
                    f"{chunk.locate(offset)}: {line!r:.60} is not one numeric label and index:value pairs, "
                    "each index once. The file is truncated or damaged, or not svmlight."
                )
            (X, labels), locate = parsed, partial(_locate, chunk)
            if len(bad := np.flatnonzero(~np.isfinite(X.data))):
                row, column = entry_of(X, int(bad[0]))
                raise DataError(
                    f"{locate(row)}, column {self.indices[column]}: {X.data[bad[0]]} is not a finite number."
                )
            offered = {"label": labels, "file": file_column(self.short_name, len(labels))}
            values = RowValues(labels, offered.get(self.groups or ""), {name: offered[name] for name in self.keep})
            yield values.batch(picked(X, self.picks), self.file, self.label_type, locate, self.strict)

    def _parsed(self, data: bytes) -> tuple[csr_array, pa.Array] | None:
        """Not by scikit-learn's reader, which refuses indices that are out of order."""
        words = pc.ascii_split_whitespace(_lines(_without_comments(data)))
        labels, every = pc.list_element(words, 0), words.flatten()
        is_pair = ~pc.starts_with(every, "qid:").to_numpy(False)
        is_pair[words.offsets.to_numpy()[:-1]] = False
        starts = np.searchsorted(np.flatnonzero(is_pair), words.offsets).astype(np.int32)
        pairs = pc.split_pattern(every.filter(is_pair), ":", max_splits=1)
        try:
            labels.cast(pa.float64())
            indices = pc.list_element(pairs, 0).cast(pa.int32()).to_numpy() - self.indices.start
            values = pc.list_element(pairs, 1).cast(pa.float64()).to_numpy(False, writable=True)
        except pa.ArrowInvalid:
            return None
        if indices.min(initial=0) < 0 or indices.max(initial=0) >= len(self.indices):
            return None
        X = csr_array((values, indices, starts), shape=(len(labels), len(self.indices)))
        X.sort_indices()
        return (X, labels) if X.has_canonical_format else None


def _without_comments(data: bytes) -> bytes:
    return re.sub(rb"#.*", b"", data) if b"#" in data else data


def _lines(data: bytes) -> pa.Array:
    lines = pc.ascii_trim_whitespace(pa.array(data.split(b"\n"), pa.binary()).view(pa.string()))
    return lines.filter(pc.not_equal(lines, ""))


def _numbers_before_colons(data: bytes) -> np.ndarray:
    """Read backwards from every colon at once, a digit at a time. "qid" has none, and is left out."""
    digits = np.frombuffer(b" " + data, np.uint8) - np.uint8(ord("0"))
    ends = np.flatnonzero(digits == ord(":") - ord("0")) - 1
    ends = ends[digits[ends] < 10]
    numbers, going = np.zeros(len(ends), np.int64), np.ones(len(ends), bool)
    for place in range(_MOST_DIGITS):
        digit = digits.take(ends - place, mode="clip")
        if not (going := going & (digit < 10)).any():
            break
        numbers += (digit * going) * np.int64(10**place)
    return numbers


def _locate(chunk: Chunk, row: int) -> str:
    return chunk.locate(next(islice(_HAS_ROW.finditer(chunk.data), row, None)).start())
