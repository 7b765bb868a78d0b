"""A mapping applied to any kind of input, returning the same kind."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .. import _backend as backend
from .._backend import Array, is_array, move, namespace, place_of, to_host, working_on
from .._data.arrays import ArraySource
from .._data.dataset import Batch, Dataset
from .._data.opening import is_dask
from .._data.parts import PartSource
from .._data.sparse import like_original
from .._data.tally import missing_cells
from .._errors import DataError, ParameterError
from .._settings import Settings
from .._summaries.block import Block
from .mappings import Mapping, Projection


def apply(mapping: Mapping, X: Any, settings: Settings, out: Any = None) -> Any:
    if not is_dask(X):
        return _to_array(mapping, settings, X, out)
    from .._data.dask_collections import map_rows

    _refuse_out(out)
    return map_rows(partial(_to_array, to_host(mapping), settings._replace(verbose=False)), X)


def apply_lazily(mapping: Mapping, dataset: Dataset, settings: Settings, names: np.ndarray, out: Any = None) -> Dataset:
    """A dataset with a row for each of this one's, in which an incomplete row is all NaN."""
    _refuse_out(out)
    mapping, means = to_host(mapping), None
    if dataset.missing == "mean":
        is_centred = isinstance(mapping, Projection) and mapping.mean is not None
        means = mapping.mean if is_centred else PartSource(dataset, settings).gaps().means  # type: ignore[attr-defined]
    function = partial(_to_batch, mapping, settings._replace(verbose=False), means)
    sparse = dataset.sparse and not isinstance(mapping, Projection) and mapping.shape != ()
    single = dataset.single and not getattr(mapping, "returns_float64", mapping.shape == ())
    return dataset.map(
        function, columns=names, sparse=sparse, single=single, absent_is_zero=False, vectorizer=None, missing="drop"
    )


def _refuse_out(out: Any) -> None:
    if out is not None:
        raise ParameterError("The result for a Dataset or a Dask collection is lazy, so it takes no out=.")


def _to_batch(mapping: Mapping, settings: Settings, means: np.ndarray | None, batch: Batch) -> Batch:
    missing = missing_cells(batch.X)
    X = batch.X if missing is None else np.where(missing, 0 if means is None else means, batch.X)
    result = _to_array(mapping, settings, X)
    result = result[:, None] if result.ndim == 1 else result
    if missing is not None and means is None:
        result[missing.any(axis=1)] = np.nan
    return batch._replace(X=result)


def _checked_out(out: Any, X: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    if not is_array(out) or tuple(out.shape) != shape:
        raise ParameterError(f"out must be an array of shape {shape}, not {getattr(out, 'shape', type(out))}.")
    target = move(out, place_of(out).for_computing)
    xp = namespace(target)
    holds = target.dtype in (dtype, xp.float32, xp.float64) or (xp is np and np.can_cast(dtype, target.dtype))
    if not holds or str(out.dtype).endswith("bfloat16"):  # that would be filled through a copy
        raise ParameterError(f"out has dtype {out.dtype}, which cannot hold {dtype} results.")
    if isinstance(target, np.ndarray):
        if not target.flags.writeable:
            raise ParameterError("out is read-only. Pass an array, or a memmap opened with mode 'w+' or 'r+'.")
        if isinstance(X, np.ndarray) and np.may_share_memory(X, target):
            raise ParameterError("out shares memory with X, which is never written to. Pass a separate array.")
    return target


def _to_array(mapping: Mapping, settings: Settings, X: Any, out: Any = None) -> Any:
    source = ArraySource(X, settings=settings)
    home, dtype = source.origin.for_computing, mapping.dtype_for(source)
    with working_on(source.place):
        function, row_bytes = mapping.prepared(source)
    if dtype is None and source.sparse and out is None:
        pieces = []
        source.each_block(lambda block: pieces.append(move(function(block.X, None), home)), row_bytes)
        with working_on(home):
            return like_original(backend.stack_rows(pieces), X)

    shape = (source.rows, *mapping.shape)
    with working_on(home):
        sample = move(np.zeros(1, dtype), home)
        order = {"order": "F"} if dtype is None and source.by_columns else {}
        dtype = source.dtype if dtype is None else sample.dtype
        if out is None:
            result = namespace(sample).empty(shape, dtype=dtype, device=sample.device, **order)
        else:
            result = _checked_out(out, X, shape, dtype)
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

    in_place = has_views and result.dtype == dtype and not (source.sparse and mapping.dtype_for(source) is None)
    source.each_block(visit, row_bytes + (0 if in_place else 16 * int(np.prod(mapping.shape))))
    return move(result, source.origin) if out is None else out
