"""Reduced rows, cut to a size that is safe to make dense."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse

from ..._memory import format_size
from ...io._names import listed, made_distinct
from ..terminal import notify

_DEFAULT_MEMORY = 2 * 10**9
_WIDE = 1000  # columns


class Layout(NamedTuple):
    names: list[str]
    label: str | None
    keep: Sequence[str]
    classes: np.ndarray | None
    sparse: bool
    max_memory: int | None

    @property
    def memory(self) -> int:
        return self.max_memory or _DEFAULT_MEMORY

    def warn_if_mostly_zeros(self) -> None:
        if self.sparse and (width := len(self.names)) >= _WIDE:
            notify(
                f"This format stores every zero of {width:,} columns, up to {format_size(8 * width)} a row. "
                ".npz and .svm are smaller and quicker."
            )


class Rows(NamedTuple):
    X: Any
    labels: pl.Series | None
    kept: pl.DataFrame | None

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.X.shape[0]

    @property
    def incomplete(self) -> np.ndarray:
        return np.zeros(self.count, bool) if scipy.sparse.issparse(self.X) else np.isnan(self.X).any(axis=1)

    def dense(self, order: str) -> np.ndarray:
        return self.X.toarray(order) if scipy.sparse.issparse(self.X) else np.asarray(self.X, order=order)  # type: ignore[call-overload]

    def cut(self, size: int) -> Iterator[Rows]:
        for start in range(0, self.count, size):
            yield Rows._make(None if part is None else part[start : start + size] for part in self)


def in_blocks(batches: Iterator[Rows], width: int, n_bytes: int) -> Iterator[Rows]:
    """Long batches cut and short ones joined, so that a dense block takes about this many bytes."""
    row_bytes = 8 * max(width, 1)
    waiting: list[Rows] = []
    held = 0
    for batch in batches:
        for rows in batch.cut(max(1, n_bytes // row_bytes)):
            size = rows.count * row_bytes + sum(int(part.estimated_size()) for part in rows[1:] if part is not None)
            if waiting and held + size > n_bytes:
                yield _joined(waiting)
                waiting, held = [], 0
            waiting.append(rows)
            held += size
    if waiting:
        yield _joined(waiting)


def _joined(some: list[Rows]) -> Rows:
    if len(some) == 1:
        return some[0]
    blocks, labels, kept = zip(*some, strict=True)
    X = scipy.sparse.vstack(blocks, format="csr") if scipy.sparse.issparse(blocks[0]) else np.concatenate(blocks)
    return Rows(X, None if labels[0] is None else pl.concat(labels), None if kept[0] is None else pl.concat(kept))


def apart_from(taken: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names, changed where they are taken: a word may well be "id" or "topic"."""
    distinct = made_distinct([*taken, *names])[len(taken) :]
    if changed := [pair for pair in zip(names, distinct, strict=True) if pair[0] != pair[1]]:
        old, new = zip(*changed, strict=True)
        notify(f"The output already has {listed(old)}, so it also has {listed(new)} for the same name.")
    return distinct
