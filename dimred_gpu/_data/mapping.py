"""Applying a function of rows to an array, a block at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pandas_dataframe

from .. import _backend as backend
from .._backend import Array, DType, Matrix, Sparse, beside, is_array, move, namespace, place_of, working_on
from .._errors import DataError, ParameterError
from .._settings import Settings
from .._summaries.block import Block
from .arrays import ArraySource
from .budget import Needs
from .schema import Fill
from .source import Source
from .sparse import like_original

BlockFunction: TypeAlias = Callable[[Matrix, "Array | None"], Matrix]
"""It may write its result to its second argument, and then returns that."""

_SMALL = 2**17  # values; up to here, setting up blocks costs more than the arithmetic


class RowMapping(Protocol):
    """What a fitted model does to each row. It pickles, to be sent to workers."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the result for one row."""

    @property
    def means(self) -> np.ndarray | None:
        """Of the columns that it was fitted on, if it knows them."""

    def dtype_for(self, single: bool) -> DType | None:
        """Of the result. None stands for X's own, and then sparse input stays sparse."""

    def prepared(self, source: Source) -> tuple[BlockFunction, int]:
        """The function for this source's blocks, and the width of any scratch matrix that it makes for one."""

    def of_small(self, X: Matrix) -> np.ndarray | None:
        """The result for a small matrix on the host, or None where it has no short way or something is amiss."""


def map_array(mapping: RowMapping, fill: Fill | None, settings: Settings, X: Any, out: Any = None) -> Any:
    """The result is of X's kind, or is written to `out`."""
    is_plain = out is None and settings.device in (None, "cpu", "auto") and not settings.max_memory
    if is_plain and (small := _as_small(X, mapping)) is not None and (quick := mapping.of_small(small)) is not None:
        return quick
    source = ArraySource(X, settings)
    home, dtype = source.origin.for_computing, mapping.dtype_for(source.single)
    with working_on(source.place):
        function, scratch_columns = mapping.prepared(source)
    is_filled = fill is not None and not source.sparse
    if fill is not None and is_filled:
        function = _filling(function, fill.means)
    if dtype is None and source.sparse and out is None:
        pieces = []
        source.each_block(lambda block: pieces.append(move(function(block.X, None), home)), Needs(in_place=True))
        with working_on(home):
            return like_original(backend.stack_rows(pieces), X)

    shape, is_selection = (source.rows, *mapping.shape), dtype is None
    with working_on(home):
        sample = move(np.zeros(0, dtype), home)
        dtype = source.dtype if is_selection else sample.dtype
        if out is None:
            order = {"order": "F"} if is_selection and source.by_columns else {}
            result = namespace(sample).empty(shape, dtype=dtype, device=sample.device, **order)
        else:
            result = _checked_out(out, source, shape, dtype)
    target = place_of(result)
    has_views = source.place == target and target.library in ("numpy", "cupy")

    def visit(block: Block) -> None:
        rows = slice(block.start, block.start + block.X.shape[0])
        window = result[rows] if has_views else None
        piece = function(block.X, window)
        if piece is not window:
            piece = move(backend.to_dense(piece, piece.dtype), target)
            with working_on(target):
                cast = namespace(piece).astype(piece, result.dtype, copy=False)
                if cast is not piece and not backend.all_finite(cast):
                    raise DataError(f"The results are too large for {result.dtype}. Use float64, or rescale the data.")
                result[rows, ...] = cast

    is_copied = scratch_columns or is_filled or (source.sparse and is_selection)
    in_place = has_views and result.dtype == dtype and not is_copied
    source.each_block(visit, Needs(in_place, scratch_columns or (0 if in_place else int(np.prod(mapping.shape)))))
    if out is None:
        if result.dtype == namespace(result).float64 and backend.lacks_float64(X):
            with working_on(home):
                result = result.astype(np.float32)
        return move(result, source.origin)
    backend.finish_writing(result, out)
    return out


def _as_small(X: Any, mapping: RowMapping) -> np.ndarray | Sparse | None:
    """X, if it is a small matrix of plain numbers on the host, or one sparse row."""
    if type(X) is not np.ndarray:
        if mapping.dtype_for(False) is None:  # the result has to be of X's own kind
            return None
        if scipy.sparse.issparse(X):
            is_row = X.format == "csr" and X.shape[:-1] == (1,) and X.indptr.tolist() == [0, len(X.data)]
            is_sound = is_row and X.dtype.kind in "iuf" and len(X.data) == len(X.indices) <= _SMALL // 64
            is_sound = is_sound and X.indices.astype(np.uint64).max(initial=0) < X.shape[1]
            return Sparse(X.data, X.indices, X.indptr, X.shape) if is_sound else None
        if not (is_pandas_dataframe(X) and X.shape[0] * X.shape[1] <= _SMALL // 64):
            return None
        X = X.to_numpy()
    return X if X.ndim == 2 and 0 < X.size <= _SMALL and X.dtype.kind in "iuf" else None


def _filling(function: BlockFunction, means: np.ndarray) -> BlockFunction:
    def on_filled(X: Array, out: Array | None) -> Matrix:
        xp = namespace(X)
        is_floating = xp.isdtype(X.dtype, "real floating")
        return function(xp.where(xp.isnan(X), xp.astype(beside(means, X), X.dtype), X) if is_floating else X, out)

    return on_filled


def _checked_out(out: Any, source: ArraySource, shape: tuple[int, ...], dtype: DType) -> Array:
    if not is_array(out) or tuple(out.shape) != shape:
        raise ParameterError(f"out must be an array of shape {shape}, not {getattr(out, 'shape', type(out))}.")
    if (target := backend.writable_view(out)) is None:
        raise ParameterError(
            f"out is read-only, or of a dtype that cannot hold {dtype} results. Pass an array of floats, or a memmap "
            "opened with mode 'w+' or 'r+'."
        )
    xp = namespace(target)
    if not (target.dtype in (dtype, xp.float32, xp.float64) or (xp is np and np.can_cast(dtype, target.dtype))):
        raise ParameterError(f"out has dtype {out.dtype}, which cannot hold {dtype} results.")
    if source.shares_memory_with(target):
        raise ParameterError("out shares memory with X, which is never written to. Pass a separate array.")
    return target
