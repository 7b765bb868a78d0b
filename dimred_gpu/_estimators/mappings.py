"""What fitted models do to a block of rows. Each is a `RowMapping`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import Array, DType, Matrix, NotFinite, all_finite, move, namespace
from .._backend.protocol import EPS64
from .._data.mapping import BlockFunction, RowMapping
from .._data.source import Source
from .._solvers.likelihood import Gaussian
from .._summaries.centre import shift_for


class Centring(NamedTuple):
    """The columns' means and units. On the host, so that deciding how to subtract them never waits for a GPU."""

    mean: np.ndarray
    rounding: np.ndarray
    """What `mean` lacks of the exact mean."""
    variances: np.ndarray
    scale: np.ndarray | None
    mean_left_in: np.ndarray | None = None
    """The data's mean, where that is not subtracted and `mean` is zero."""

    @property
    def data_mean(self) -> np.ndarray:
        return self.mean if self.mean_left_in is None else self.mean_left_in


class Memo:
    """A value that is worked out once, since it would take longer than the rest of a call on one row."""

    def __init__(self) -> None:
        self._known: list[np.ndarray | None] = []

    def of(self, work: Callable[[], np.ndarray | None]) -> np.ndarray | None:
        if not self._known:
            self._known = [work()]
        return self._known[0]

    def __reduce__(self) -> tuple[type[Memo], tuple[()]]:
        return Memo, ()


class Projection(NamedTuple):
    """((X - mean) / scale) @ matrix * factors + bias, where each part but the matrix may be absent."""

    matrix: Array
    centring: Centring | None = None
    factors: Array | None = None
    bias: Array | None = None
    works_in_float64: bool = False
    returns_float64: bool = False
    memo: Memo | None = None
    """Kept by the model, for as long as the matrix and the centring stay the same."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.matrix.shape[1:])

    @property
    def means(self) -> np.ndarray | None:
        return self.centring and self.centring.data_mean

    def dtype_for(self, single: bool) -> DType:
        return np.float32 if single and not self.returns_float64 else np.float64

    def of_small(self, X: Matrix) -> np.ndarray | None:
        values, centring = backend.values_of(X), self.centring
        if type(self.matrix) is not np.ndarray or centring is None or values.itemsize > 8 or not self.matrix.size:
            return None
        dtype = self.dtype_for(values.itemsize < 8 and values.dtype.kind == "f")
        with np.errstate(all="ignore"):
            if values is X:
                Z = X - centring.mean
                Z -= centring.rounding
                if centring.scale is not None:
                    Z /= centring.scale
                product = (Z if self.works_in_float64 else Z.astype(dtype, copy=False)) @ self.matrix
            elif self.memo is None or (offset := self.memo.of(self._mean_product)) is None:
                return None
            else:
                values = values.astype(float) if centring.scale is None else values / centring.scale[X.indices]
                product = values[None, :] @ self.matrix[X.indices] - offset
            if self.factors is not None:
                product *= self.factors
            if self.bias is not None:
                product += self.bias
            product = product.astype(dtype, copy=False)
            return product if np.isfinite(product.sum()) else None

    def _mean_product(self) -> np.ndarray | None:
        """What comes off the product of a sparse row, unless the mean is too large to be left until then."""
        assert self.centring is not None
        mean, _, variances, scale, _ = self.centring
        is_near = shift_for(mean, variances, True, np.float64) is None
        return (mean if scale is None else mean / scale) @ self.matrix if is_near else None

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        is_single = source.single and not self.works_in_float64
        M, factors, bias = move((self.matrix, self.factors, self.bias), source.place)
        xp, M = namespace(M), M if self.shape else M[:, None]
        dtype, shift, offset = xp.float32 if is_single else xp.float64, None, None if bias is None else -bias
        if self.centring is not None and self.centring.scale is not None:
            M = M / move(self.centring.scale[:, None], source.place)
        M = xp.astype(M if factors is None else M * factors, dtype, copy=False)
        if self.centring is not None and M.shape[1]:
            # What the shift leaves of the mean, its rounding included, comes off after the product.
            (mean, rounding, variances, *_), host_dtype = self.centring, np.float32 if is_single else np.float64
            shift = shift_for(mean, variances, source.sparse, host_dtype)
            rest = ((mean if shift is None else mean - shift) + rounding).astype(host_dtype)
            shift, rest = move(shift, source.place), move(rest[None, :], source.place)
            with backend.own_threads():  # BLAS's threads would spin on into the pass
                rest = backend.times(rest, None, M)[0, :]
            offset = rest if offset is None else offset + rest
        offset = None if offset is None else xp.astype(offset, dtype, copy=False)

        def project(X: Matrix, out: Array | None) -> Array:
            if M.shape[1] == 0:
                return xp.zeros((X.shape[0], 0), dtype=dtype, device=M.device)
            fits = out is not None and out.dtype == dtype and out.ndim == 2
            product = backend.times(X, shift, M, offset, out if fits else None)
            if not all_finite(product[:, 0]):  # one bad value spoils its whole row
                raise NotFinite
            return product if self.shape else product[:, 0]

        is_cast = source.single and self.works_in_float64 and not self.returns_float64
        return project, M.shape[1] * is_cast


class UnitRows(NamedTuple):
    """A projection whose results have unit length. One that is zero but for rounding has no direction, and is zero."""

    projection: Projection

    @property
    def shape(self) -> tuple[int, ...]:
        return self.projection.shape

    @property
    def means(self) -> np.ndarray | None:
        return self.projection.means

    def dtype_for(self, single: bool) -> DType:
        return self.projection.dtype_for(single)

    def of_small(self, X: Matrix) -> np.ndarray | None:
        rows = self.projection.of_small(X)
        return None if rows is None else self._normalised(rows)

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        project, _ = self.projection.prepared(source)
        return lambda X, out: self._normalised(project(X, out)), self.shape[0]

    def _floor(self, eps: float) -> float:
        """What rounding can leave of a row that equals the mean. A mean beyond the spread comes off exactly."""
        centring, factors = self.projection.centring, self.projection.factors
        assert centring is not None
        sizes = np.abs(centring.mean)
        errors = 4 * eps * np.minimum(sizes, 4 * np.sqrt(centring.variances)) + EPS64 * sizes
        errors = errors if centring.scale is None else errors / centring.scale
        return float(np.sqrt(errors @ errors) * (1 if factors is None else factors.max(initial=0)))

    def _normalised(self, rows: Array) -> Array:
        xp = namespace(rows)
        wide = xp.astype(rows, xp.float64, copy=False)  # squares can leave float32's range
        lengths = xp.sqrt(xp.vecdot(wide, wide))
        if not all_finite(lengths):
            raise NotFinite
        floor = self._floor(float(xp.finfo(rows.dtype).eps))
        rows /= xp.astype(xp.where(lengths > floor, lengths, xp.inf), rows.dtype)[:, None]
        return rows


class Selection(NamedTuple):
    columns: np.ndarray
    means: None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.columns.shape

    def dtype_for(self, single: bool) -> None:
        return None

    def of_small(self, X: np.ndarray) -> np.ndarray | None:
        return X[:, self.columns] if X.dtype.isnative and X.itemsize <= 8 and np.isfinite(X).all() else None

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
    means: None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.width,)

    def dtype_for(self, single: bool) -> None:
        return None

    def of_small(self, X: np.ndarray) -> None:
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

        return reinsert, 0 if source.sparse else self.width


class RowStatistic(NamedTuple):
    """A method of `Gaussian`."""

    method: Callable[[Gaussian, Matrix], Array]
    model: Gaussian
    means: np.ndarray
    shape: tuple[int, ...] = ()

    def dtype_for(self, single: bool) -> DType:
        return np.float64

    def of_small(self, X: np.ndarray) -> None:
        return None

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        model = move(self.model, source.place)
        return lambda X, out: self.method(model, X), model.components.shape[0] + 1


class SideBySide(NamedTuple):
    """The columns of two mappings, in the dtype of the left one."""

    left: RowMapping
    right: RowMapping

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.left.shape[0] + self.right.shape[0],)

    @property
    def means(self) -> np.ndarray | None:
        return self.left.means

    def dtype_for(self, single: bool) -> DType | None:
        return self.left.dtype_for(single)

    def of_small(self, X: np.ndarray) -> None:
        return None

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        left, right = self.left.prepared(source)[0], self.right.prepared(source)[0]

        def joined(X: Matrix, out: Array | None) -> Array:
            return namespace(first := left(X, None)).concat([first, right(X, None)], axis=1)

        return joined, 2 * self.shape[0]
