"""The sizes that reading works in, and those that it refuses."""

from .._errors import DataError

RECORD_BYTES = 16 << 20
TABLE_COLUMNS = 100_000
CATEGORIES = 10_000
MATRIX_COLUMNS = 1 << 25
MATRIX_ROWS = 2**31 - 1
WHOLE_BYTES = 256 << 20
"""For layouts that cannot be read a few rows at a time, when `max_memory` is not given."""

SAMPLE_BYTES = 1 << 20
SAMPLE_ROWS = 1000
PART_BYTES = 32 << 20
BATCH_BYTES = 16 << 20
SMALLEST_BATCH_BYTES = 64 << 10


def part_bytes(row_bytes: int, max_memory: int | None) -> int:
    """Wide rows get longer parts, from which a fit can join tall batches."""
    return max(PART_BYTES, min(8 * row_bytes**2, 8 * PART_BYTES, (max_memory or 2**40) // 6))


def check(file: object, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise DataError(f"{file} has {count:,} {what}; the limit is {limit:,}.")
