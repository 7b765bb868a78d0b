"""Sizes in bytes, as users write and read them."""

from __future__ import annotations

import re
from numbers import Real

from ._errors import ParameterError

_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_PREFIXES = "kmgt"


def parse_size(size: object) -> int | None:
    """Bytes from a number or from text such as "2GB" (2 x 10^9) or "512MiB"; None stays None."""
    if size is None:
        return None
    amount = 0.0
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, binary = match.groups()
        power = _PREFIXES.index(prefix.lower()) + 1 if prefix else 0
        amount = float(number) * (1024 if binary else 1000) ** power
    elif isinstance(size, Real) and not isinstance(size, bool):
        amount = float(size)
    if not 1 <= amount < float("inf"):
        raise ParameterError(f"max_memory must be a number of bytes or a size such as '2GB', not {size!r}.")
    return int(amount)


def format_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
