"""What every writer is given, and what it hands back."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse

from ..._errors import Notice, listed
from ..._memory import format_size
from .._names import made_distinct

_WIDE = 1000  # columns


class Written(NamedTuple):
    """What `write` has done.

    Attributes
    ----------
    carried : list of str
        The names in the output of the kept columns and the label.
    classes : list of str or None
        For svmlight, the classes that the labels 0, 1, ... stand for.
    rows, incomplete : int
        How many rows were written, and how many of those have no result.
    files : list of str
        The files that were written.

    Examples
    --------
    >>> from dimred_gpu.io import Written
    >>> Written(carried=["id"], rows=3).incomplete
    0
    """

    carried: Sequence[str]
    classes: Sequence[str] | None = None
    rows: int = 0
    incomplete: int = 0
    files: Sequence[str] = ()


@dataclass(frozen=True)
class Writing:
    """What is the same for every row of an output."""

    names: list[str]
    memory: int
    vector: str | None = None
    """The one column to pack the features into, where the format has lists."""
    sparse: bool = False
    classes: list[str] | None = None
    _said: set[str] = field(default_factory=set)

    def notify(self, message: str) -> None:
        """Once, however many files the output has."""
        if message not in self._said:
            self._said.add(message)
            warnings.warn(message, Notice, stacklevel=2)

    def notify_if_mostly_zeros(self) -> None:
        if self.sparse and (width := len(self.names)) >= _WIDE:
            self.notify(
                f"This format stores every zero of {width:,} columns, up to {format_size(8 * width)} a row. "
                ".npz and .svm are smaller and quicker."
            )

    def apart_from(self, taken: Sequence[str], names: Sequence[str]) -> list[str]:
        """The names, changed where they are taken: a word may well be "id" or "topic"."""
        distinct = made_distinct([*taken, *names])[len(taken) :]
        if changed := [pair for pair in zip(names, distinct, strict=True) if pair[0] != pair[1]]:
            old, new = zip(*changed, strict=True)
            self.notify(f"The output already has {listed(old)}, so it also has {listed(new)} for the same name.")
        return distinct


class OutputRows(NamedTuple):
    X: np.ndarray | scipy.sparse.csr_array
    labels: pa.Table | None
    kept: pa.Table | None

    @property
    def length(self) -> int:
        return self.X.shape[0]

    @property
    def incomplete(self) -> np.ndarray:
        if not isinstance(self.X, np.ndarray):
            return np.zeros(self.length, bool)
        return np.asarray(np.isnan(self.X).any(axis=1))

    @property
    def carried(self) -> dict[str, pa.ChunkedArray]:
        """The kept columns, then the labels that are not among them."""
        columns: dict[str, pa.ChunkedArray] = {}
        for table in (table for table in (self.kept, self.labels) if table is not None):
            for name in table.column_names:
                columns.setdefault(name, table[name])
        return columns

    def dense(self, order: Literal["C", "F"] = "C") -> np.ndarray:
        return np.require(self.X, requirements=order) if isinstance(self.X, np.ndarray) else self.X.toarray(order)

    def cut(self, length: int) -> Iterator[OutputRows]:
        for start in range(0, self.length, length):
            yield OutputRows._make(None if part is None else part[start : start + length] for part in self)


def in_blocks(batches: Iterator[OutputRows], n_bytes: int) -> Iterator[OutputRows]:
    """Long batches cut and short ones joined, so that a block takes about this many bytes once it is dense."""
    waiting: list[OutputRows] = []
    held = 0
    for batch in batches:
        carried_bytes = sum(table.nbytes for table in batch[1:] if table is not None)
        row_bytes = 8 * batch.X.shape[1] + carried_bytes // batch.length + 1
        for rows in batch.cut(max(1, n_bytes // row_bytes)):
            if waiting and held + rows.length * row_bytes > n_bytes:
                yield _joined(waiting)
                waiting, held = [], 0
            waiting.append(rows)
            held += rows.length * row_bytes
    yield _joined(waiting)


def _joined(some: list[OutputRows]) -> OutputRows:
    if len(some) == 1:
        return some[0]
    blocks, *sides = zip(*some, strict=True)
    X = np.concatenate(blocks) if isinstance(blocks[0], np.ndarray) else scipy.sparse.vstack(blocks, format="csr")
    # A label may be whole in one batch and have fractions in the next.
    tables = [None if side[0] is None else pa.concat_tables(side, promote_options="permissive") for side in sides]
    return OutputRows(X, *tables)
