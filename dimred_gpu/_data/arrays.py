"""An array, sparse matrix or frame, cut into blocks that fit the memory and the device."""

from __future__ import annotations

import copy
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import numpy as np

from .. import _backend as backend
from .._backend import HOST, Array, Matrix, NotFinite, Place, Sparse, move, place_of, to_host, working_on
from .._backend.places import cuda
from .._settings import Settings
from .._summaries.block import Block, merge
from .matrix import LazyRows, as_matrix, is_frame, is_single, not_finite_error, origin_of
from .source import Job, ReadTargets, Source
from .sparse import is_sparse
from .targets import as_weights

_HOST_BYTES = 2**27
_GPU_BYTES = 2**32
_VALUE_BYTES = 24  # working memory for each value of a block: its copies, and a primitive's scratch
_UPLOAD_BYTES = 24  # more for the blocks that are on their way to the GPU
_VALUES_IN_PLACE = 2**28
_HEAVY_WIDTH = 256  # from here on, PCA's arithmetic outweighs the trip to a GPU


def _require_copy(stored: int, settings: Settings, place: Place) -> None:
    settings.require_memory(16 * stored, place, "Copying X into rows", "Pass it in CSR form, as X.tocsr().")


class ArraySource(Source):
    in_memory = True

    def __init__(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        *,
        settings: Settings,
        read_y: ReadTargets | None = None,
        heavy: bool = False,
        first_row: int | None = 0,
        names: np.ndarray | None = None,
    ) -> None:
        """`heavy` says that the work could repay an upload; `first_row` is None if it is unknown."""
        self.origin = origin_of(X)
        if is_sparse(X) and X.format not in ("csr", "csc"):
            _require_copy(X.nnz, settings, self.origin)
        self._X = as_matrix(X)
        self.rows, self.width = self._X.shape
        self.sparse = isinstance(self._X, Sparse)
        self.stored = self._X.stored if isinstance(self._X, Sparse) else self.rows * self.width
        self.single = is_single(self._X)
        self.settings = settings
        self.names = np.array(list(X.columns), dtype=object) if is_frame(X) else names
        self.place = settings.place_for(self.origin, self.stored if heavy and self.width >= _HEAVY_WIDTH else 0)
        self.device = self.place.name
        self._first_row = first_row
        self._y: Any = None if read_y is None else read_y(y, self.rows, first_row or 0)
        self._weights = None if weights is None else as_weights(weights, self.rows, first_row or 0)

    @property
    def dtype(self) -> Any:
        return self._X.dtype

    @property
    def by_columns(self) -> bool:
        """Whether X is a NumPy array, or a frame, whose columns are stored together."""
        X = self._X
        return self.origin == HOST and (isinstance(X, LazyRows) or (isinstance(X, np.ndarray) and np.isfortran(X)))

    @property
    def _home(self) -> Place:
        return HOST if isinstance(self._X, LazyRows) else place_of(self._X)

    def _by_row(self) -> Matrix:
        if isinstance(self._X, Sparse) and self._X.by_column:
            _require_copy(self.stored, self.settings, self._home)
        with working_on(self._home):
            return backend.by_row(self._X)

    def settled(self) -> ArraySource:
        settled = copy.copy(self)
        settled._X = self._by_row()
        if self.place.on_gpu and self._home != self.place and not isinstance(self._X, LazyRows):
            size = sum(part.nbytes for part in settled._X[:3]) if self.sparse else self.stored * 8 // (1 + self.single)
            if size < self.settings.memory(self.place) / 3:
                settled._X, settled._weights = move((settled._X, self._weights), self.place)
        return settled

    def gathered(self) -> tuple[Matrix, Array | None]:
        return super().gathered() if isinstance(self._X, LazyRows) else (self._X, self._weights)

    def labels(self) -> np.ndarray:
        return to_host(self._y)

    def reduce(self, job: Job, *arguments: Any, row_bytes: int = 0) -> Any:
        total = None
        arguments = move(arguments, self.place)

        def add(block: Block) -> None:
            nonlocal total
            total = merge(total, job(block, *arguments))

        self.each_block(add, row_bytes)
        return total

    def each_block(self, visit: Callable[[Block], None], row_bytes: int) -> None:
        """Visit the blocks in order. When the GPU runs out of memory, go on with smaller ones."""
        out_of_memory = cuda().OutOfMemory if self.place.on_gpu else ()
        budget, done = self._budget(), 0
        with working_on(self.place), self.settings.progress(self.rows, " rows") as advance:
            while done < self.rows:
                try:
                    with closing(self._blocks(done, budget, row_bytes)) as blocks:
                        for block in blocks:
                            self._visit(visit, block)
                            done += block.X.shape[0]
                            advance(block.X.shape[0])
                except out_of_memory:
                    if self._stop(done, budget, row_bytes) == done + 1:
                        raise
                    budget //= 2
                    cuda().release_memory()

    def _visit(self, visit: Callable[[Block], None], block: Block) -> None:
        try:
            with np.errstate(all="ignore"):  # jobs look at their results instead
                visit(block)
        except NotFinite:
            raise not_finite_error(block.X, None if self._first_row is None else block.start, self.names) from None

    def _budget(self) -> int:
        if self.place.on_gpu:
            return min(self.settings.memory(self.place) // 2, _GPU_BYTES)
        return min(_HOST_BYTES, self.settings.max_memory // 2) if self.settings.max_memory else _HOST_BYTES

    def _stop(self, start: int, budget: int, row_bytes: int) -> int:
        """Where the block that begins at `start` ends."""
        value_bytes: float = _VALUE_BYTES + _UPLOAD_BYTES * (self.place.on_gpu and self._home != self.place)
        if self.place == self._home == HOST and not self.settings.max_memory and not row_bytes:
            # The CPU forms read the array where it lies, so blocks only need to feed the progress bar.
            copied = isinstance(self._X, LazyRows) or self.dtype == np.float16
            value_bytes = self.dtype.itemsize if copied else budget / _VALUES_IN_PLACE
        stop = min(self.rows, start + int(budget / (row_bytes + 32 + value_bytes * self.stored / self.rows)))
        if isinstance(self._X, Sparse) and stop < self.rows and not self._X.by_column:
            # Rows differ in length, so a run of long ones may have to end sooner.
            with working_on(self._home):
                ends = self._X.indptr[start + 1 : stop + 1] - self._X.indptr[start]
                stop = start + int((ends <= budget / value_bytes).sum())
        return max(stop, start + 1)

    def _blocks(self, start: int, budget: int, row_bytes: int) -> Generator[Block]:
        stop = self._stop(start, budget, row_bytes)
        if isinstance(self._X, Sparse) and self._X.by_column and (start, stop) != (0, self.rows):
            self._X = self._by_row()
        blocks = self._cut(start, budget, row_bytes)
        if self.place.on_gpu and self._home == HOST:
            yield from cuda().prefetch(blocks, self.place.device)
        else:
            yield from (b._replace(X=move(b.X, self.place), weights=move(b.weights, self.place)) for b in blocks)

    def _cut(self, start: int, budget: int, row_bytes: int) -> Generator[Block]:
        while start < self.rows:
            stop = self._stop(start, budget, row_bytes)
            with working_on(self._home):
                X = (
                    self._X.rows(start, stop)
                    if isinstance(self._X, LazyRows)
                    else backend.slice_rows(self._X, start, stop)
                )
            y, weights = (None if part is None else part[start:stop, ...] for part in (self._y, self._weights))
            yield Block(X, y, weights, (self._first_row or 0) + start)
            start = stop
