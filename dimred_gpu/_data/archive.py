"""Values of this library in an npz file, with no pickle: a JSON outline, and the arrays that it names."""

from __future__ import annotations

import io
import json
import os
import sys
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from .._atomic import replacing
from .._backend import is_array, to_host

DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    NotImplementedError,
)
"""What reading raises for a file that is cut short, altered or not an archive."""


def write(path: str | os.PathLike[str], value: Any, durable: bool = True, header: Mapping[str, Any] = {}) -> None:
    arrays: dict[str, Any] = {}
    outline = json.dumps({**header, "value": _encode(value, arrays)})
    with replacing(path, durable) as draft, draft.open("wb") as file:
        np.savez(file, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)


class Reader:
    def __init__(self, file: Any, records: Iterable[type]) -> None:
        """`records` are the named tuples that the file may hold; no other class is ever built."""
        self._arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
        self._records = {record.__name__: record for record in records}
        self.header = json.loads(self._array("outline").tobytes())

    def value(self) -> Any:
        return self._decode(self.header["value"])

    def _array(self, name: str) -> np.ndarray:
        with self._arrays.zip.open(f"{name}.npy") as member:  # type: ignore[union-attr]
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # the checksum is only compared at the end
                raise ValueError("an array is longer than its header says")
        return array

    def _decode(self, outline: Any) -> Any:
        if isinstance(outline, list):
            return [self._decode(item) for item in outline]
        if not isinstance(outline, dict):
            return outline
        ((kind, body),) = outline.items()
        match kind:
            case "array":
                return self._array(body)
            case "tuple":
                return tuple(self._decode(body))
            case "dict":
                return dict(self._decode(body))
            case "texts":
                return np.array(json.loads(self._array(body).tobytes()), dtype=object)
            case "csr":
                data, indices, indptr, *shape = self._decode(body)
                return scipy.sparse.csr_array((data, indices, indptr), shape=tuple(shape))
            case "frame" | "series":
                import polars

                frame = polars.read_ipc(io.BytesIO(self._array(body).tobytes()))
                return frame if kind == "frame" else frame.to_series()
        return self._records[kind](**{name: self._decode(item) for name, item in body.items()})


def read(path: str | os.PathLike[str], records: Iterable[type]) -> Any:
    with open(path, "rb") as file:
        return Reader(file, records).value()


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    def store(array: Any) -> str:
        arrays[name := str(len(arrays))] = array
        return name

    polars = sys.modules.get("polars")
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if hasattr(value, "_asdict"):
        return {type(value).__name__: {name: _encode(item, arrays) for name, item in value._asdict().items()}}
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": _encode([list(pair) for pair in value.items()], arrays)}
    if scipy.sparse.issparse(value):
        rows = value.tocsr()
        return {"csr": _encode([rows.data, rows.indices, rows.indptr, *rows.shape], arrays)}
    if polars and isinstance(value, polars.Series | polars.DataFrame):
        is_series = isinstance(value, polars.Series)
        packed = (value.to_frame() if is_series else value).write_ipc(None).getvalue()
        return {"series" if is_series else "frame": store(np.frombuffer(packed, np.uint8))}
    if not is_array(value):
        raise TypeError(f"A {type(value).__name__} cannot be stored.")
    array = to_host(value)
    if array.dtype.kind in "OT":  # NumPy's fixed-width strings would pad every word to the longest
        return {"texts": store(np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8))}
    return {"array": store(array)}
