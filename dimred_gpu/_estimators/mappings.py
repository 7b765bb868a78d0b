"""What fitted models do to a block of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from .. import _backend as backend
from .._backend import Array, Matrix, NotFinite, all_finite, move, namespace
from .._data.source import Source
from .._solvers.likelihood import Gaussian
from .._summaries.centre import shift_for

BlockFunction: TypeAlias = Callable[[Matrix, "Array | None"], Matrix]
"""It may write its result to its second argument, and then returns that."""


class Mapping(Protocol):
    @property
    def shape(self) -> tuple[int, ...]:
        """Of the result for one row."""

    def dtype_for(self, source: Source) -> Any:
        """None stands for X's own, and then sparse input stays sparse."""

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        """The function for this source's blocks, and the bytes that it needs for each row."""


class Projection(NamedTuple):
    """(X - mean) @ matrix + bias."""

    matrix: Array
    mean: Array | None = None
    variances: Array | None = None
    mean_rounding: Array | None = None
    bias: Array | None = None
    works_in_float64: bool = False
    returns_float64: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.matrix.shape[1:])

    def dtype_for(self, source: Source) -> Any:
        return np.float32 if source.single and not self.returns_float64 else np.float64

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        matrix = move(self.matrix, source.place)
        mean, variances, bias = move((self.mean, self.variances, self.bias), source.place)
        xp = namespace(matrix)
        dtype = xp.float32 if source.single and not self.works_in_float64 else xp.float64
        M = xp.astype(matrix if self.shape else matrix[:, None], dtype, copy=False)
        shift, offset = None, None if bias is None else -bias
        if mean is not None and M.shape[1]:
            # What the shift leaves of the mean, its rounding included, comes off after the product.
            shift = shift_for(mean, variances, source.sparse, dtype)
            rest = mean if shift is None else mean - xp.astype(shift, xp.float64)
            rest = xp.astype(rest + move(self.mean_rounding, source.place), dtype)
            rest = backend.times(rest[None, :], None, M)[0, :]
            offset = rest if offset is None else offset + rest
        offset = None if offset is None else xp.astype(offset, dtype)

        def project(X: Matrix, out: Array | None) -> Array:
            if M.shape[1] == 0:
                return xp.zeros((X.shape[0], 0), dtype=dtype, device=M.device)
            fits = out is not None and out.dtype == dtype and out.ndim == 2
            product = backend.times(X, shift, M, offset, out if fits else None)
            if not all_finite(product[:, 0]):  # one bad value spoils its whole row
                raise NotFinite
            return product if self.shape else product[:, 0]

        is_cast = source.single and self.works_in_float64 and not self.returns_float64
        return project, 8 * M.shape[1] * is_cast


class Selection(NamedTuple):
    columns: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.columns.shape

    def dtype_for(self, source: Source) -> None:
        return None

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        columns = move(self.columns, source.place)

        def select(X: Matrix, out: Array | None) -> Matrix:
            fits = out is not None and not source.sparse and out.dtype == X.dtype
            return backend.take_columns(X, columns, out if fits else None)

        return select, 0


class Reinsertion(NamedTuple):
    """Selected columns back in their places, with zeros between."""

    columns: np.ndarray
    width: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.width,)

    def dtype_for(self, source: Source) -> None:
        return None

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        origins = np.full(self.width, len(self.columns))
        origins[self.columns] = np.arange(len(self.columns))
        columns, origins = move((self.columns, origins), source.place)
        xp = namespace(columns)

        def reinsert(X: Matrix, out: Array | None) -> Matrix:
            if not source.sparse:
                return xp.take(xp.concat([X, xp.zeros_like(X[:, :1])], axis=1), origins, axis=1)
            X = backend.by_row(X)
            index = X.indices.dtype if self.width < 2**31 else xp.int64
            indices, indptr = columns[X.indices].astype(index), X.indptr.astype(index)
            return backend.Sparse(X.data.copy(), indices, indptr, (X.shape[0], self.width))

        return reinsert, 0 if source.sparse else 8 * self.width


class LogDensity(NamedTuple):
    model: Gaussian

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    def dtype_for(self, source: Source) -> Any:
        return np.float64

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        model = move(self.model, source.place)
        return lambda X, out: model.log_density(X), 24 * (model.components.shape[0] + 1)
