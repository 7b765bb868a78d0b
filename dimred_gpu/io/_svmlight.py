"""svmlight, also known as LIBSVM: a label, then index:value pairs."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from .._data.dataset import Batch
from .._errors import DataError, ParameterError
from .._text.vocabulary import positions
from . import _cells, _limits
from ._lines import Chunk, Span, first_bad_line
from ._matrix import entry_of, picked
from ._names import listed, numbered
from ._options import Options
from ._plan import Plan

_HAS_ROW = re.compile(rb"(?m)^[ \t]*[^#\s]")


def plan_svmlight(paths: Sequence[str], options: Options) -> Plan:
    options.refuse("svmlight", "text", "vectorizer", "sep", "decimal", "quote", "header", "transpose")
    if options.label not in (None, "label") or set(options.keep) - {"label"}:
        raise ParameterError("svmlight brings its own labels, and has only 'label' to keep.")
    spans = [Span.of(path, options) for path in paths]
    first, last, label_types = 1, -1, []
    for span in spans:
        for chunk in span.chunks():
            lowest, highest, labels = _scan(chunk)
            first, last = min(first, lowest), max(last, highest)
            _limits.check(span.path, last, _limits.MATRIX_COLUMNS, "columns")
            label_types.append(_cells.label_type(labels, asked=options.label_type or "number"))
    if last < 0 and options.columns is None:
        raise DataError(f"No index:value pairs in {listed(paths)}.")

    last = max(last, first)
    columns, picks = numbered(last + 1 - first, first), None
    if options.columns is not None and list(options.columns) != columns:
        if named := [name for name in options.columns if not re.fullmatch("0|[1-9][0-9]*", name)]:
            raise ParameterError(f"The columns of svmlight are its indices, not {listed(named)}.")
        columns, picks = list(options.columns), positions(pl.Series(options.columns), pl.Series(columns))
    label_type, strict = _cells.common_label_type(label_types), options.missing == "error"
    parts = [
        SvmlightPart(part, first, last, picks, label_type, bool(options.keep), strict)
        for span in spans
        for part in span.split()
    ]
    return Plan(parts, paths, columns, sparse=True, absent_is_zero=True, roles={"label": "label"})


@dataclass(frozen=True)
class SvmlightPart:
    span: Span
    first_index: int
    last_index: int
    picks: np.ndarray | None
    label_type: _cells.LabelType
    keep_label: bool
    strict: bool

    @property
    def size(self) -> int:
        return self.span.size

    def batches(self, skip: int = 0) -> Iterator[Batch]:
        for chunk in islice((chunk for chunk in self.span.chunks() if _HAS_ROW.search(chunk.data)), skip, None):
            X, written, place = self._matrix(chunk), _scan(chunk)[2], partial(_place, chunk)
            y, unlabelled = _cells.labels(written, self.label_type, ".", place, strict=self.strict)
            yield Batch(
                picked(X, self.picks),
                y,
                unlabelled,
                kept=written.to_frame("label") if self.keep_label else None,
            )

    def _matrix(self, chunk: Chunk) -> csr_array:
        if (X := self._parse(chunk.data)) is None:
            offset, line = first_bad_line(chunk, lambda data: self._parse(data) is not None)
            raise DataError(
                f"{chunk.place(offset)}: {line!r:.60} is not one numeric label and index:value pairs "
                "with rising indices. The file is truncated or damaged, or not svmlight."
            )
        if len(bad := np.flatnonzero(~np.isfinite(X.data))):
            row, column = entry_of(X, int(bad[0]))
            raise DataError(f"{_place(chunk, row)}, column {column}: {X.data[bad[0]]} is not a finite number.")
        arrays = X.data, (X.indices - self.first_index).astype(np.int32), X.indptr.astype(np.int32)
        return csr_array(arrays, shape=(X.shape[0], self.last_index + 1 - self.first_index))

    def _parse(self, data: bytes) -> Any:
        from sklearn.datasets import load_svmlight_file

        try:
            X, _ = load_svmlight_file(io.BytesIO(data), n_features=self.last_index + 1, zero_based=True)
        except (ValueError, OverflowError):
            return None
        return X if X.indices.min(initial=1) >= self.first_index else None


def _scan(chunk: Chunk) -> tuple[int, int, pl.Series]:
    """Whether indices start at 0 or 1, the highest, and the labels as written. Only line ends are read."""
    lowest, highest, labels = 1, -1, []
    for line in io.BytesIO(chunk.data):
        line = line.partition(b"#")[0]
        if start := line.split(None, 3):
            labels.append(start[0].decode())
            if any(pair.startswith(b"0:") for pair in start[1:3]):
                lowest = 0
            index, colon, _ = line.rsplit(None, 1)[-1].partition(b":")
            if colon and index.isdigit():
                highest = max(highest, int(index[:30]))
    return lowest, highest, pl.Series(labels, dtype=pl.String)


def _place(chunk: Chunk, row: int) -> str:
    return chunk.place(next(islice(_HAS_ROW.finditer(chunk.data), row, None)).start())
