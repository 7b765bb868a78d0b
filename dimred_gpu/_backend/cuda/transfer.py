"""Moving arrays to and from a GPU.

CuPy's pool reuses freed memory in the order of the stream that allocated it. So arrays are allocated on
the caller's stream, the copying stream first waits for the work queued there, and an array is handed
over only when its copy has ended. From then on it is an ordinary array of the caller's.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import cupy as cp
import cupyx
import numpy as np

from ..portable import is_by_columns
from ..standard import Array, map_arrays
from .devices import use_device

Block = TypeVar("Block", bound=Any)

_PIECE_BYTES = 2**22
_MOST_THREADS = 8  # one thread copies into pinned memory at a fraction of the rate of the bus


@cache
def _copying_stream(device: int) -> cp.cuda.Stream:
    with use_device(device):
        return cp.cuda.Stream(non_blocking=True)


def _pieces(source: np.ndarray, target: Array) -> Iterator[tuple[np.ndarray, Array]]:
    """Matching parts of two arrays, small and as contiguous as the target."""
    rows = _PIECE_BYTES * len(source) // source.nbytes
    for start in range(0, len(source), max(1, rows)):
        if rows:
            yield source[start : start + rows], target[start : start + rows]
        else:
            yield from _pieces(source[start], target[start])


def _copy_piece(source: np.ndarray, target: Array, stream: cp.cuda.Stream) -> None:
    with use_device(target.device.id):
        pinned = cupyx.empty_pinned(source.shape, target.dtype)  # from a pool, so a few are reused
        np.copyto(pinned, source)
        target.set(pinned, stream=stream)
        stream.record(cp.cuda.Event(block=True, disable_timing=True)).synchronize()


class _Uploads:
    """Copies in progress to one GPU."""

    def __init__(self, device: int) -> None:
        self._device = device
        self._threads = ThreadPoolExecutor(min(_MOST_THREADS, 1 + (os.cpu_count() or 1)), "dimred-upload")
        self._copies: list[Future[None]] = []

    def __enter__(self) -> _Uploads:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)

    def start(self, x: Array) -> Array:
        """An array that holds x once `finish` has returned."""
        if not isinstance(x, np.ndarray):
            return x
        x, dtype = np.asarray(x), x.dtype.newbyteorder("=")
        with use_device(self._device):
            if x.nbytes <= _PIECE_BYTES:
                return cp.asarray(x.astype(dtype, copy=False))
            by_columns = x.ndim == 2 and is_by_columns(x)
            source = x.T if by_columns else x
            target = cp.empty(source.shape, dtype)
            stream = _copying_stream(self._device)
            stream.wait_event(cp.cuda.get_current_stream().record())
        self._copies += [self._threads.submit(_copy_piece, *pair, stream) for pair in _pieces(source, target)]
        return target.T if by_columns else target

    def finish(self) -> None:
        while self._copies:
            self._copies.pop().result()


def upload(x: np.ndarray, device: int) -> Array:
    with _Uploads(device) as uploads:
        result = uploads.start(x)
        uploads.finish()
    return result


def prefetch(blocks: Iterator[Block], device: int) -> Iterator[Block]:
    """The blocks with the NumPy arrays of `X` and `weights` on the GPU; each is copied while the last is in use."""
    with _Uploads(device) as uploads:
        ready = None
        for block in blocks:
            X, weights = map_arrays(uploads.start, (block.X, block.weights))
            if ready is not None:
                yield ready
            ready = block._replace(X=X, weights=weights)
            uploads.finish()  # before the source goes on, since it may reuse its buffers
        if ready is not None:
            yield ready


def download(x: Array) -> np.ndarray:
    with use_device(x.device.id):
        return x.get(order="A")


def download_together(arrays: list[Array]) -> list[np.ndarray]:
    """With one wait for all the small ones. Only a copy to pinned memory can be queued without waiting."""
    if len({x.device.id for x in arrays}) > 1:
        return [download(x) for x in arrays]
    with use_device(arrays[0].device.id):
        pinned = [_start_download(x) if 0 < x.nbytes <= _PIECE_BYTES else None for x in arrays]
        cp.cuda.get_current_stream().synchronize()
    return [download(x) if copy is None else copy.copy("A") for x, copy in zip(arrays, pinned, strict=True)]


def _start_download(x: Array) -> np.ndarray:
    order = "F" if x.flags.f_contiguous and not x.flags.c_contiguous else "C"
    return x.get(out=cupyx.empty_pinned(x.shape, x.dtype, order), blocking=False)


def from_dlpack(x: Array, device: int) -> Array:
    with use_device(device):
        return cp.from_dlpack(x)
