"""Short batches of wide float32 rows, joined into tall ones.

Parsers are quickest and leanest on a few MB at a time. But every batch costs several passes over a matrix of the
width squared, and only a tall one can be multiplied in 16 bits.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .batches import Batch

_LEAST_WIDTH = 256
_ROWS_FOR_EACH_COLUMN = 32


def joined(batches: Iterator[Batch], most_bytes: int) -> Iterator[tuple[Batch, int]]:
    """Each batch to summarise, and how many of the given ones it holds."""
    tall, rows, count = np.empty((0, 0), np.float32), 0, 0
    for batch in batches:
        height = _height(batch, most_bytes)
        if count and (not height or rows + len(batch.X) > len(tall)):
            yield Batch(tall[:rows]), count
            rows = count = 0
        if not height:
            yield batch, 1
        else:
            if not count:
                tall = np.empty((height + len(batch.X), batch.X.shape[1]), np.float32)
            tall[rows : rows + len(batch.X)] = batch.X
            rows, count = rows + len(batch.X), count + 1
        del batch  # or it would stay in memory while the next is parsed
    if count:
        yield Batch(tall[:rows]), count


def _height(batch: Batch, most_bytes: int) -> int:
    """The rows that are worth gathering, or 0 if this batch should stay as it is."""
    X, is_plain = batch.X, batch.y is None and batch.weights is None and batch.groups is None
    if not (is_plain and isinstance(X, np.ndarray) and X.dtype == np.float32 and X.shape[1] >= _LEAST_WIDTH):
        return 0
    height = min(_ROWS_FOR_EACH_COLUMN * X.shape[1], most_bytes // (4 * X.shape[1]))
    return height if len(X) < height else 0
