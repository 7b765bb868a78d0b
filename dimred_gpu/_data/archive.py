"""Values in an npz file, with no pickle: a JSON outline, and the arrays that it names."""

from __future__ import annotations

import json
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import scipy.sparse
from numpy.lib import format as npy

from .._backend import is_array, to_host
from .._text.vocabulary import Vocabulary

DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, tokenize.TokenError, SyntaxError, EOFError, OSError, RuntimeError),
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError),
)
"""What reading raises for a file that is cut short, altered or not an archive."""

_PIECE_BYTES = 2**22


def write(file: IO[bytes], fields: Mapping[str, Any], records: Mapping[str, type]) -> None:
    """`records` are the named tuples that may occur, by the names that they are stored under."""
    arrays: dict[str, Any] = {}
    kinds = {record: name for name, record in records.items()}

    def store(array: np.ndarray) -> str:
        arrays[name := str(len(arrays))] = array
        return name

    def outline(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return list(map(outline, value))
        if type(value) in kinds:
            return {"$record": [kinds[type(value)], outline(value._asdict())]}
        if type(value) is tuple:
            return {"$tuple": outline(list(value))}
        if isinstance(value, range):
            return {"$range": [value.start, value.stop]}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: outline(item) for key, item in value.items()}
            return {"$pairs": outline([list(pair) for pair in value.items()])}
        if isinstance(value, Vocabulary):
            return {"$words": outline(list(value.to_arrays()))}
        if scipy.sparse.issparse(value):
            rows = value.tocsr()
            return {"$csr": outline([rows.data, rows.indices, rows.indptr, *rows.shape])}
        if hasattr(value, "__arrow_c_stream__"):
            return {"$arrow": store(_packed(value))}
        if not is_array(value):
            raise TypeError(f"A {type(value).__name__} cannot be stored.")
        array = to_host(value)
        if array.dtype.kind in "OT":  # NumPy's fixed-width strings would pad every word to the longest
            return {"$objects": store(_as_json(array.tolist()))}
        return {"$array": store(array)}

    arrays["outline"] = _as_json(outline(fields))
    np.savez(file, **arrays)
    arrays.clear()  # `outline` refers to itself, and so would hold them until the garbage collector came by


def _as_json(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _packed(table: Any) -> np.ndarray:
    import pyarrow as pa

    table, sink = pa.table(table), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


class Reader:
    """No class is ever built but the given `records`."""

    def __init__(self, file: IO[bytes], records: Mapping[str, type]) -> None:
        self._size = file.seek(0, 2)
        self._zip, self._records = zipfile.ZipFile(file), records
        self.outline = json.loads(self.array("outline").tobytes())

    def field(self, name: str) -> Any:
        return self._value(self.outline[name])

    def array(self, name: str) -> np.ndarray:
        """Allocated by what the file holds, never by what a header claims."""
        entry = self._zip.getinfo(f"{name}.npy")
        if entry.file_size > self._size:
            raise ValueError("A member is larger than the file.")
        with self._zip.open(entry) as member:
            read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
            shape, by_columns, dtype = read_header(member)
            content = np.empty(entry.file_size - member.tell(), np.uint8)
            for start in range(0, len(content), _PIECE_BYTES):  # the checksum is compared at the end
                content[start : start + _PIECE_BYTES] = np.frombuffer(member.read(_PIECE_BYTES), np.uint8)
        return np.frombuffer(content.data, dtype).reshape(shape, order="F" if by_columns else "C")

    def _value(self, outline: Any) -> Any:
        if isinstance(outline, list):
            return list(map(self._value, outline))
        if not isinstance(outline, dict):
            return outline
        match outline:
            case {"$array": name}:
                return self.array(name)
            case {"$objects": name}:
                items = json.loads(self.array(name).tobytes())
                shared: dict[str, str] = {}  # a label or group that repeats takes its memory once
                return np.array([shared.setdefault(i, i) if isinstance(i, str) else i for i in items], dtype=object)
            case {"$record": [kind, fields]}:
                return self._records[kind](**self._value(fields))
            case {"$tuple": items}:
                return tuple(self._value(items))
            case {"$range": [start, stop]}:
                return range(start, stop)
            case {"$pairs": pairs}:
                return dict(self._value(pairs))
            case {"$words": arrays}:
                return Vocabulary.from_arrays(*self._value(arrays))
            case {"$csr": parts}:
                data, indices, indptr, *shape = self._value(parts)
                return scipy.sparse.csr_array((data, indices, indptr), shape=tuple(shape))
            case {"$arrow": name}:
                import pyarrow as pa

                return pa.ipc.open_stream(self.array(name).data).read_all()
        return {key: self._value(item) for key, item in outline.items()}
