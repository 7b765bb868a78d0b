"""Entries of a matrix that come in any order, sorted into blocks of rows through a temporary file."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from .model import Numbers

_ENTRY = np.dtype([("row", np.int32), ("column", np.int32), ("value", np.float64)])


def as_entries(rows: np.ndarray, columns: np.ndarray, values: ArrayLike) -> np.ndarray:
    entries = np.empty(len(rows), _ENTRY)
    entries["row"], entries["column"], entries["value"] = rows, columns, values
    return entries


@dataclass(frozen=True)
class UnorderedEntries:
    entries: Callable[[], Iterator[np.ndarray]]
    count: int
    rows: range
    width: int
    batch_bytes: int
    dense: bool = False

    def blocks(self, skip: int) -> Iterator[tuple[int, Numbers]]:
        n_rows = len(self.rows)
        step = max(1, self.batch_bytes // _ENTRY.itemsize * n_rows // (self.count + n_rows + 1))
        runs: dict[int, list[tuple[int, int]]] = {}
        with tempfile.TemporaryFile() as spill:
            for some in filter(len, self.entries()):
                some = some[np.argsort(some["row"] // step, kind="stable")]
                for run in np.split(some, np.flatnonzero(np.diff(some["row"] // step)) + 1):
                    runs.setdefault(int(run["row"][0]) // step, []).append((spill.tell(), run.nbytes))
                    spill.write(run.tobytes())
            for start in range(skip * step, n_rows, step):
                data = bytearray()
                for offset, n_bytes in runs.get(start // step, []):
                    spill.seek(offset)
                    data += spill.read(n_bytes)
                block = np.frombuffer(data, _ENTRY)
                places = block["row"] - start, block["column"]
                X = csr_array((block["value"], places), shape=(min(step, n_rows - start), self.width))
                yield start, X.toarray() if self.dense else X
