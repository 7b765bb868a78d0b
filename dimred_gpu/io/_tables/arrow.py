"""Arrow IPC: the file format, also known as Feather, and the stream format that Hugging Face datasets are saved in."""

from __future__ import annotations

import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO

import pyarrow as pa

from .._files import File
from .._options import FOR_TABLES, Options
from .model import Cells, TableFile, no_rows
from .typed import joined, numbered_rows, sliced, typed_file


def open_arrow(file: File, options: Options) -> TableFile:
    options.allow_only("Arrow", *FOR_TABLES)
    section = ArrowSection(file, options.batch_bytes)
    first = list(islice(section.batches(), 1))
    if not first:
        return no_rows(file)
    return typed_file(file, pa.table(first[0]), [section], first[0].schema)


@dataclass(frozen=True)
class ArrowSection:
    file: File
    batch_bytes: int

    @property
    def size(self) -> int:
        return self.file.size

    def blocks(self, names: Sequence[str], numbers: Sequence[str], skip: int) -> Iterator[Cells]:
        return islice(numbered_rows(self.batches(), self.file), skip, None)

    def batches(self) -> Iterator[pa.Table]:
        """Of about `batch_bytes` each, whatever the size of those that were written."""
        with self.file.open() as stream:
            is_file, mapped = stream.read(6) == b"ARROW1", self._mapped(stream)
            stream.seek(0)
            source = stream if mapped is None else pa.py_buffer(mapped)
            reader = pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)
            stored = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            batches = (batch for whole in stored for batch in sliced(whole, self.batch_bytes))
            for table in joined(batches, self._share):
                yield table
                if mapped is not None and hasattr(mmap, "MADV_DONTNEED"):
                    mapped.madvise(mmap.MADV_DONTNEED)  # or the pages that were read stay resident

    def _share(self, batch: pa.RecordBatch) -> float:
        return max(batch.nbytes, 8 * len(batch) * batch.num_columns) / self.batch_bytes

    def _mapped(self, stream: IO[bytes]) -> mmap.mmap | None:
        """Often the whole table is one record batch, which a stream would read at once."""
        try:
            return None if self.file.compressed else mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        except (OSError, AttributeError):  # at a URL
            return None
