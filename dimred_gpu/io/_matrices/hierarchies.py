"""HDF5 and zarr, which hold named arrays in groups: an AnnData object, one matrix, or a matrix beside its labels."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from ..._errors import DataError, ParameterError
from .. import _urls
from .._files import File, reading
from .._names import made_distinct
from .._options import Options
from .model import MatrixFile
from .stored import Slicer, as_arrow, dense_matrix, sparse_matrix, the_matrix, with_row_values

Node: TypeAlias = Any
"""A group or an array of h5py or zarr, which have the same interface and no common type."""
Opener: TypeAlias = "Callable[[], AbstractContextManager[Node]]"

_ZARR_SECTIONS = 32  # each lists the whole store, to see that no chunk has changed


def open_h5ad(file: File, options: Options) -> MatrixFile:
    return _matrix(file, partial(_hdf5_root, file), sys.maxsize, options)


def open_zarr(folder: File, options: Options) -> MatrixFile:
    size, stamp = _urls.tree_status(folder.path)
    store = replace(folder, size=size, stamp=stamp)
    return _matrix(store, partial(_zarr_root, store), _ZARR_SECTIONS, options)


def _library(name: str, extra: str, file: File) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise ParameterError(f"Reading {file} needs {name}. Run: pip install 'dimred-gpu[{extra}]'") from None


@contextmanager
def _hdf5_root(file: File) -> Iterator[Node]:
    with file.open() as stream, _library("h5py", "h5ad", file).File(stream, "r") as root:
        yield root


@contextmanager
def _zarr_root(store: File) -> Iterator[Node]:
    zarr = _library("zarr", "zarr", store)
    with _urls.reaching(store.path) if _urls.is_url(store.path) else reading(store):
        try:
            yield zarr.open(store.path, mode="r")
        except RuntimeError as error:  # from a chunk that will not decompress
            raise DataError(f"{store} is damaged: {error}.") from error
        finally:
            store.check_is(_urls.tree_status(store.path))


@dataclass(frozen=True)
class _NamedArray:
    root: Opener
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunk_shape: tuple[int, ...] | None
    most_sections: int
    slices_columns = True

    @contextmanager
    def open(self) -> Iterator[Slicer]:
        with self.root() as root:
            yield (root[self.key] if self.key else root).__getitem__


def _is_array(node: Node) -> bool:
    return hasattr(node, "dtype")


def _matrix(file: File, opener: Opener, most_sections: int, options: Options) -> MatrixFile:
    def arrays_in(group: Node, prefix: str = "") -> dict[str, _NamedArray]:
        nodes = {"": group} if _is_array(group) else {name: group[name] for name in group}
        return {
            name: _NamedArray(opener, prefix + name, node.shape, node.dtype, node.chunks, most_sections)
            for name, node in nodes.items()
            if _is_array(node)
        }

    with opener() as root:
        arrays = arrays_in(root)
        if _is_array(root) or not ("obs" in root and "var" in root):
            matrix = dense_matrix(file, arrays.pop(the_matrix(file, arrays, options)), options)
            return with_row_values(matrix, arrays)
        if "X" not in root or "_index" not in root["obs"].attrs:
            raise DataError(f"{file} has no X, or is from an anndata before 0.7. Save it again, with a matrix in X.")
        if _is_array(X := root["X"]):
            matrix = dense_matrix(file, arrays["X"], options)
        else:
            layout = X.attrs["encoding-type"].removesuffix("_matrix")
            matrix = sparse_matrix(file, layout, tuple(X.attrs["shape"]), arrays_in(X, "X/"), options)
        rows, columns = ("var", "obs") if options.transpose else ("obs", "var")
        keys = {f"{rows}_names": root[rows].attrs["_index"]} | {name: name for name in root[rows].attrs["column-order"]}
        names = _column(opener, columns, root[columns].attrs["_index"]).cast(pa.string()).fill_null("").to_pylist()
    if len(names) != matrix.shape[1]:
        raise DataError(f"{file} has {len(names):,} names for {matrix.shape[1]:,} columns.")
    row_values = {name: partial(_column, opener, rows, key) for name, key in keys.items()}
    return matrix._replace(names=made_distinct(names), row_values=row_values)


def _column(opener: Opener, frame: str, name: str) -> pa.Array:
    """A column of obs or var, in any of the ways that anndata has stored one."""
    with opener() as root:
        group = root[frame]
        if _is_array(node := group[name]):
            if f"__categories/{name}" not in group:
                return as_arrow(node[:])
            codes, categories = node[:], group[f"__categories/{name}"]
        elif "codes" in node:
            codes, categories = node["codes"][:], node["categories"]
        else:
            return as_arrow(node["values"][:], absent=node["mask"][:])
        categories = categories if _is_array(categories) else categories["values"]
        return as_arrow(categories[:]).take(pa.array(codes, mask=codes < 0))
