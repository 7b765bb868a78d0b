"""An array, sparse matrix or frame, cut into blocks that fit the memory and the device."""

from __future__ import annotations

import copy
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import numpy as np

from .. import _backend as backend
from .._backend import HOST, Array, DType, Matrix, NotFinite, Place, Sparse, move, place_of, to_host, working_on
from .._backend.places import cuda
from .._settings import Settings
from .._summaries.block import Block, merge
from .budget import BlockSize, Needs, block_size, fits_on_gpu, room_to_hold
from .frames import is_frame, labels_of, matrix_of_frame
from .matrix import LazyRows, as_matrix, is_single, not_finite_error, origin_of
from .on_disk import is_on_disk, rows_on_disk
from .schema import Schema
from .source import Job, Source, Work
from .sparse import is_sparse
from .targets import as_weights

_GPU_WIDTH = 256  # from here on, PCA's arithmetic outweighs the trip to a GPU
_ONE_BLOCK = 2**21  # values, zeros included, that no job needs cut up


def _require_copy(stored: int, settings: Settings, place: Place) -> None:
    settings.require_memory(16 * stored, place, "Copying X into rows", "Pass it in CSR form, as X.tocsr().")


class ArraySource(Source):
    def __init__(
        self,
        X: Any,
        settings: Settings,
        work: Work = Work(),  # noqa: B008
        y: Any = None,
        weights: Any = None,
        *,
        schema: Schema | None = None,
        first_row: int | None = 0,
    ) -> None:
        """`first_row` is the number of X's first row in a larger input, or None if that is unknown."""
        self.origin, self.settings, self._first_row = origin_of(X), settings, first_row
        if is_sparse(X) and X.format not in ("csr", "csc"):
            _require_copy(X.nnz, settings, self.origin)
        X = rows_on_disk(X, settings) if is_on_disk(X) else X
        has_labels = is_frame(X)
        self._X = as_matrix(matrix_of_frame(X) if has_labels else X)
        self.rows, self.width = self._X.shape
        self.schema = schema or (Schema.of_labels(labels_of(X)) if has_labels else Schema(self.width))
        self.in_memory = not (isinstance(self._X, LazyRows) and self._X.on_disk)
        if isinstance(self._X, LazyRows) and self._X.indptr is not None:
            self.sparse, self.stored = True, int(self._X.indptr[-1])
        else:
            self.sparse = isinstance(self._X, Sparse)
            self.stored = self._X.stored if isinstance(self._X, Sparse) else self.rows * self.width
        self.single = is_single(self._X)
        self.place = settings.place_for(self.origin, self.stored * (work.repays_upload and self.width >= _GPU_WIDTH))
        self.device = self.place.name
        self._y: Any = None if work.read_y is None else work.read_y(y, self.rows, first_row or 0)
        self._weights = None if weights is None else as_weights(weights, self.rows, first_row or 0)
        is_here = self.place is HOST is self._home and (weights is None or place_of(self._weights) is HOST)
        is_plain = is_here and not (settings.max_memory or settings.verbose or isinstance(self._X, LazyRows))
        self._is_one_block = is_plain and self.rows * self.width <= _ONE_BLOCK

    @property
    def dtype(self) -> DType:
        return self._X.dtype

    @property
    def by_columns(self) -> bool:
        """Whether X is a NumPy array, or a frame, whose columns are stored together."""
        X = self._X
        return not X.on_disk if isinstance(X, LazyRows) else isinstance(X, np.ndarray) and np.isfortran(X)

    @property
    def _home(self) -> Place:
        return HOST if isinstance(self._X, LazyRows) else place_of(self._X)

    def shares_memory_with(self, array: Array) -> bool:
        return not isinstance(self._X, LazyRows) and backend.may_share_memory(backend.values_of(self._X), array)

    def _by_row(self) -> Matrix:
        if isinstance(self._X, Sparse) and self._X.by_column:
            _require_copy(self.stored, self.settings, self._home)
        with working_on(self._home):
            return backend.by_row(self._X)

    def held(self) -> ArraySource:
        if self._is_one_block and not self.sparse:
            return self
        held = copy.copy(self)
        held._X = self._by_row()
        if not self.in_memory and self.stored * (self.dtype.itemsize + 4 * self.sparse) < room_to_hold(self.settings):
            held._X, held.in_memory = self._X.rows(0, self.rows), True
        if self.place.on_gpu and self._home != self.place and not isinstance(held._X, LazyRows):
            size = sum(part.nbytes for part in held._X[:3]) if self.sparse else self.stored * 8 // (1 + self.single)
            if fits_on_gpu(size, self):
                held._X, held._weights = move((held._X, self._weights), self.place)
        return held

    def gathered(self) -> tuple[Matrix, Array | None]:
        return super().gathered() if isinstance(self._X, LazyRows) else (self._X, self._weights)

    def with_matrix(self, X: Array) -> Source:
        other = ArraySource(X, self.settings)
        other._y, other._weights = self._y, self._weights
        return other

    def labels(self) -> np.ndarray:
        return to_host(self._y)

    def reduce(self, job: Job, *arguments: Any) -> Any:
        total, arguments = None, move(arguments, self.place)

        def add(block: Block) -> None:
            nonlocal total
            total = merge(total, job(block, *arguments))

        if self._is_one_block:
            self._visit(add, Block(self._X, self._y, self._weights, self._first_row or 0))
        else:
            self.each_block(add, Needs.of(job, arguments))
        return total

    def each_block(self, visit: Callable[[Block], None], needs: Needs) -> None:
        """Visit the blocks in order. When the GPU runs out of memory, go on with smaller ones."""
        out_of_memory = MemoryError if self.place.on_gpu else ()  # CuPy's sorts do not raise its own subclass
        is_converted = isinstance(self._X, LazyRows) or (isinstance(self._X, np.ndarray) and self.dtype == np.float16)
        size = block_size(self, needs, self._home != self.place, self.dtype.itemsize if is_converted else 0)
        done = 0
        with working_on(self.place), self.settings.progress(self.rows, " rows") as advance:
            while done < self.rows:
                try:
                    with closing(self._blocks(done, size)) as blocks:
                        for block in blocks:
                            self._visit(visit, block)
                            done += block.X.shape[0]
                            advance(block.X.shape[0])
                except out_of_memory:
                    if (rows := min(size.rows, self.rows - done)) == 1:
                        raise
                    size = BlockSize(rows // 2, min(size.values, self.stored) / 2)
                    cuda().release_memory()

    def _visit(self, visit: Callable[[Block], None], block: Block) -> None:
        try:
            with np.errstate(all="ignore"):  # jobs look at their results instead
                visit(block)
        except NotFinite:
            first_row = None if self._first_row is None else block.start
            raise not_finite_error(block.X, first_row, self.schema.names) from None

    def _stop(self, start: int, size: BlockSize) -> int:
        """Where the block that begins at `start` ends."""
        stop = min(self.rows, start + size.rows)
        if self.sparse and self.stored > size.values and not (isinstance(self._X, Sparse) and self._X.by_column):
            with working_on(self._home):
                indptr: Array = self._X.indptr
                ends = indptr[start + 1 : stop + 1] - indptr[start]
                stop = start + int((ends <= size.values).sum())
        return max(stop, start + 1)

    def _blocks(self, start: int, size: BlockSize) -> Generator[Block]:
        if isinstance(self._X, Sparse) and self._X.by_column and (start or size.rows < self.rows):
            self._X = self._by_row()
        blocks = self._cut(start, size)
        weights_home = self.place if self._weights is None else place_of(self._weights)
        if self._home == weights_home == self.place:
            yield from blocks
        elif self.place.on_gpu and self._home == HOST and weights_home in (HOST, self.place):
            yield from cuda().prefetch(blocks, self.place.device)
        else:
            yield from (b._replace(X=move(b.X, self.place), weights=move(b.weights, self.place)) for b in blocks)

    def _cut(self, start: int, size: BlockSize) -> Generator[Block]:
        while start < self.rows:
            stop = self._stop(start, size)
            with working_on(self._home):
                is_lazy = isinstance(self._X, LazyRows)
                X = self._X.rows(start, stop) if is_lazy else backend.slice_rows(self._X, start, stop)
            y, weights = (None if part is None else part[start:stop, ...] for part in (self._y, self._weights))
            yield Block(X, y, weights, (self._first_row or 0) + start)
            start = stop
