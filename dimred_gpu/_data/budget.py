"""How working memory is shared out: the size of a block, and the room for rows that are held between passes."""

from __future__ import annotations

from typing import NamedTuple

from .._backend import HOST, Array, is_array
from .._settings import Settings
from .source import Job, Source

_HOST_BYTES = 2**27
_GPU_BYTES = 2**32
_VALUE_BYTES = 24  # three float64 for each value of a block or of its result: copies, and a primitive's scratch
_UPLOAD_BYTES = 24  # more for the blocks that are on their way to the GPU
_ROW_BYTES = 64  # labels, weights and folds
_VALUES_IN_PLACE = 2**28  # on the CPU, only so that the progress bar moves
_MOST_HELD = 2**31
_MOST_JOINED = 320 << 20


class Needs(NamedTuple):
    """What is done with a block."""

    in_place: bool
    """Whether nothing of the block's size is allocated."""
    result_columns: int = 0
    """The width of the widest dense result that is made for its rows."""

    @classmethod
    def of(cls, job: Job, arguments: tuple[object, ...]) -> Needs:
        return cls(getattr(job, "reads_in_place", False), _widest(arguments))


def _widest(value: Array) -> int:
    if isinstance(value, tuple | list):
        return max(map(_widest, value), default=0)
    return value.shape[1] if is_array(value) and value.ndim == 2 else 0


class BlockSize(NamedTuple):
    rows: int
    values: float
    """Sparse rows differ in length, so a run of long ones may have to end sooner."""


def block_size(source: Source, needs: Needs, is_uploaded: bool, converted_bytes: int) -> BlockSize:
    """`converted_bytes` is what a value takes if blocks have to be converted before they can be used."""
    settings, place = source.settings, source.place
    value_bytes = _VALUE_BYTES + _UPLOAD_BYTES * is_uploaded + 2 * converted_bytes
    row_bytes = _ROW_BYTES + _VALUE_BYTES * needs.result_columns
    if needs.in_place and not (is_uploaded or settings.max_memory):
        if place.on_gpu:  # the primitives work in tiles, and blocks shrink if memory runs out all the same
            return BlockSize(source.rows, source.stored)
        values = _HOST_BYTES // converted_bytes if converted_bytes else _VALUES_IN_PLACE
        return BlockSize(max(1, values * source.rows // max(source.stored, 1)), values)
    if place.on_gpu:
        room = min(settings.memory(place) // 2, _GPU_BYTES)
    else:
        room = min(settings.max_memory // 2, _HOST_BYTES) if settings.max_memory else _HOST_BYTES
        if needs.in_place and room == _HOST_BYTES and source.single and not (converted_bytes or source.sparse):
            value_bytes = 4  # with this much room the CPU's tiles fit beside it, so a joined batch can stay whole
    return BlockSize(max(1, int(room / (row_bytes + value_bytes * source.stored / source.rows))), room / value_bytes)


def room_to_hold(settings: Settings) -> int:
    """For parsed rows. Tidying and joining each copy what is held, and the solver needs room too."""
    return min(_MOST_HELD, settings.memory(HOST) // 8)


def room_to_join(settings: Settings) -> int:
    """For one tall batch that is made of short ones."""
    return min(_MOST_JOINED, (settings.max_memory or 2**40) // 6)


def fits_on_gpu(n_bytes: int, source: Source) -> bool:
    """Whether host data may stay on the card between passes."""
    return n_bytes < source.settings.memory(source.place) / 3
