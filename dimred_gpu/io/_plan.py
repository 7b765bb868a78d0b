"""What each family of formats hands back to `read`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._data.batches import Part
from .._errors import Message
from ._files import File


@dataclass(frozen=True)
class Plan:
    parts: Sequence[Part]
    files: Sequence[File]
    columns: Sequence[str] | range | None = None
    """None for text."""
    sparse: bool = False
    absent_is_zero: bool = False
    roles: Mapping[str, str | list[str]] = field(default_factory=dict)
    notices: Sequence[Message] = ()
    single: bool = False
