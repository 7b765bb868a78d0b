"""What each family of formats hands back to `read`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._data.dataset import Part


@dataclass(frozen=True)
class Plan:
    parts: Sequence[Part]
    files: Sequence[str]
    columns: Sequence[str] | None = None
    """None for text."""
    sparse: bool = False
    absent_is_zero: bool = False
    roles: dict[str, str] = field(default_factory=dict)
    notices: Sequence[str] = ()
    single: bool = False
