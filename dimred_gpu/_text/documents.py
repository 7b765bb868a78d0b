"""Any collection of documents as string columns of bounded size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from .._errors import DataError
from .tokens import slices_of

CHUNK_BYTES = 1 << 24


def chunks(documents: Any) -> Iterator[pl.Series]:
    """The documents in order, in at least one chunk."""
    if isinstance(documents, str | bytes):
        raise DataError("Expected a collection of documents, not one string. Put it in a list.")
    if not isinstance(documents, Iterable) or isinstance(documents, Mapping):
        raise DataError(f"Expected a collection of documents, not {type(documents).__name__}.")
    if len(getattr(documents, "shape", (0,))) != 1:
        raise DataError(f"Expected one column of documents, not shape {documents.shape}. Pick the column.")  # type: ignore[attr-defined]
    if isinstance(documents, pl.Series) and documents.dtype == pl.String and not documents.has_nulls():
        yield from slices_of(documents, CHUNK_BYTES)
        return

    texts: list[str] = []
    size = 0
    for position, document in enumerate(documents):
        texts.append(document if isinstance(document, str) else _decoded(document, position))
        size += len(texts[-1]) + 16
        if size >= CHUNK_BYTES:
            yield _column(texts)
            texts, size = [], 0
    yield _column(texts)


def _decoded(document: object, position: int) -> str:
    if not isinstance(document, bytes):
        raise DataError(f"Document {position} is {document!r:.40}, not a string. Drop it, or replace it with ''.")
    try:
        return document.decode()
    except UnicodeDecodeError as error:
        raise DataError(f"Document {position} is not UTF-8. Decode it to a string first.") from error


def _column(texts: list[str]) -> pl.Series:
    try:
        return pl.Series(texts, dtype=pl.String)
    except (UnicodeEncodeError, TypeError):
        # A lone surrogate has no UTF-8 form. It separates words, as the "?" in its place does.
        return pl.Series([text.encode(errors="replace").decode() for text in texts], dtype=pl.String)
