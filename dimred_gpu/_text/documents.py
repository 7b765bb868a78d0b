"""Any collection of documents, cut into slices that stay in a core's cache while they are counted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import islice, pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from .._errors import DataError

if TYPE_CHECKING:
    import pyarrow as pa

SLICE_BYTES = 1 << 18
CHUNK_BYTES = 1 << 26
_STEP = 32  # documents that are taken from an iterator between looks at their size


class Strings(NamedTuple):
    texts: list[str]
    size: int

    def decoded(self, which: np.ndarray | None = None) -> list[str]:
        return self.texts if which is None else [self.texts[position] for position in which]

    def code_units(self) -> tuple[np.ndarray, np.ndarray]:
        """ASCII, or else UTF-32, which Python writes far faster than UTF-8; and the offsets of the texts."""
        text = "".join(self.texts)
        data = np.frombuffer(text.encode(), np.uint8) if text.isascii() else code_points(text)
        return data, _offsets(self.texts)


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _offsets(strings: Sequence[Sized]) -> np.ndarray:
    offsets = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=offsets[1:])
    return offsets


class Utf8(NamedTuple):
    """Strings as in Arrow: string i is `data[offsets[i]:offsets[i + 1]]`."""

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, strings: list[str]) -> Utf8:
        if all(map(str.isascii, strings)):
            return cls(np.frombuffer("".join(strings).encode(), np.uint8), _offsets(strings))
        parts = [string.encode(errors="surrogatepass") for string in strings]
        return cls(np.frombuffer(b"".join(parts), np.uint8), _offsets(parts))

    @property
    def size(self) -> int:
        return len(self.data) + len(self.offsets)

    def decoded(self, which: np.ndarray | slice = slice(None)) -> list[str]:
        data, spans = (
            self.data.tobytes(),
            zip(self.offsets[:-1][which].tolist(), self.offsets[1:][which].tolist(), strict=True),
        )
        if data.isascii():
            text = data.decode()
            return [text[start:end] for start, end in spans]
        try:
            return [data[start:end].decode(errors="surrogatepass") for start, end in spans]
        except UnicodeDecodeError as error:
            raise DataError(f"The text {error.object!r:.60} is not UTF-8. Decode it to a string first.") from error

    def code_units(self) -> tuple[np.ndarray, np.ndarray]:
        return self


Slice: TypeAlias = Strings | Utf8


def chunks(documents: Iterable[str | bytes], allows_lists: bool = False) -> Iterator[list[Slice]]:
    """The documents in order, as one or more lists of slices. Only one list need be in memory at a time.

    `allows_lists` lets through documents that are already split, for an analyzer of the user's own.
    """
    chunk: list[Slice] = []
    size = 0
    for some in _slices(documents, allows_lists):
        if size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(some)
        size += some.size
    yield chunk


def _slices(documents: Iterable[str | bytes], allows_lists: bool) -> Iterator[Slice]:
    if isinstance(documents, str | bytes):
        raise DataError("Expected a collection of documents, not one string. Put it in a list.")
    if hasattr(documents, "fit_vectorizer"):
        raise DataError("For files, pass this as read(..., vectorizer=). The Dataset's fit_vectorizer() then fits it.")
    if not isinstance(documents, Iterable) or isinstance(documents, Mapping):
        raise DataError(f"Expected a collection of documents, not {type(documents).__name__}.")
    if len(shape := getattr(documents, "shape", (0,))) != 1:
        raise DataError(f"Expected one column of documents, not shape {shape}. Pick the column.")
    if getattr(getattr(documents, "dtype", None), "storage", None) == "pyarrow" and hasattr(documents, "hasnans"):
        documents = documents if documents.hasnans else documents.array.__arrow_array__()  # type: ignore[attr-defined]
    if hasattr(documents, "null_count") and hasattr(documents, "to_pylist"):
        if str(documents.type) in ("string", "large_string") and not documents.null_count:  # type: ignore[union-attr]
            yield from arrow_slices(documents)
            return
        documents = documents.to_pylist()

    texts: list[str] = []
    size, position, remaining = 0, 0, iter(documents)
    while some := list(islice(remaining, _STEP)):
        if not set(map(type, some)) <= ({str, list, tuple} if allows_lists else {str}):
            some = [_as_string(document, position + offset) for offset, document in enumerate(some)]
        if size >= SLICE_BYTES:
            yield Strings(texts, size)
            texts, size = [], 0
        texts += some  # type: ignore[arg-type]
        size, position = size + sum(map(len, some)) + 8 * len(some), position + len(some)
    yield Strings(texts, size)


def _as_string(document: object, position: int) -> str:
    if isinstance(document, str):
        return document
    if not isinstance(document, bytes):
        raise DataError(f"Document {position} is {document!r:.40}, not a string. Drop it, or replace it with ''.")
    try:
        return document.decode()
    except UnicodeDecodeError as error:
        raise DataError(f"Document {position} is not UTF-8. Decode it to a string first.") from error


def arrow_slices(texts: pa.Array | pa.ChunkedArray) -> list[Slice]:
    """At least one slice, which shares the column's bytes. A null is an empty document."""
    if str(texts.type) not in ("string", "large_string"):
        texts = texts.cast("large_string")
    slices: list[Slice] = []
    for array in filter(len, getattr(texts, "chunks", [texts])):
        array = array.fill_null("") if array.null_count else array
        _, offset_bytes, text_bytes = array.buffers()
        kind = np.int32 if str(array.type) == "string" else np.int64
        offsets = np.frombuffer(offset_bytes, kind, array.offset + len(array) + 1)[array.offset :].astype(np.int64)
        data = np.frombuffer(text_bytes or b"", np.uint8)
        data.flags.writeable = False  # as bytes are, or Numba would compile a second form
        cuts = np.flatnonzero(np.diff((offsets[:-1] - offsets[0] + np.arange(len(array))) // SLICE_BYTES)) + 1
        for first, last in pairwise([0, *cuts.tolist(), len(array)]):
            slices.append(Utf8(data[offsets[first] : offsets[last]], offsets[first : last + 1] - offsets[first]))
    return slices or [Strings([], 0)]
