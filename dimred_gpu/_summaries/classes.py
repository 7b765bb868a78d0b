"""Class labels as positions in their sorted list, and the rules for when two labels are one class."""

from __future__ import annotations

import unicodedata
from numbers import Integral

import numpy as np

from .._errors import DataError


def composed(label: str) -> str:
    """An accent may be typed as part of its letter or after it, and looks the same either way."""
    return unicodedata.normalize("NFC", label)


def as_exact_numbers(labels: list[object]) -> np.ndarray:
    """In a dtype that keeps them apart. NumPy's own choice for long integers may be float64, which does not."""
    array = np.array(labels)
    is_long = (isinstance(label, Integral) and abs(int(label)) > 2**53 for label in labels)
    if array.dtype.kind not in "fO" or not any(is_long):
        return array
    whole = [int(label) for label in labels]  # type: ignore[call-overload]
    for dtype in (np.int64, np.uint64):
        if whole == labels and np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
            return np.array(whole, dtype)
    raise DataError("y holds numbers that no 64-bit type can keep apart. Give the classes as text.")


def encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them as int64."""
    if labels.dtype.kind in "OU":
        texts = labels.tolist()
        positions = {label: position for position, label in enumerate(sorted(set(texts)))}
        return np.array(list(positions), dtype=object), np.fromiter(map(positions.get, texts), np.int64, len(texts))
    if labels.dtype.kind in "biuf" and -(2**31) < (low := int(labels.min())) <= int(labels.max()) < low + 2**16 < 2**31:
        steps = labels.astype(np.int64, copy=False) - low  # counting is far quicker than sorting
        occurs = np.bincount(steps) > 0
        codes = steps if occurs.all() else (np.cumsum(occurs) - 1)[steps]
        return (np.flatnonzero(occurs) + low).astype(labels.dtype), codes
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, codes.astype(np.int64, copy=False)


def union(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted classes of both, and where each side's are among them."""
    if len({"number" if side.dtype.kind in "biuf" else side.dtype.kind == "S" for side in (ours, theirs)}) > 1:
        raise DataError("Some labels are text and others are numbers or bytes. Use one kind throughout.")
    both = np.concatenate([ours, theirs])
    if both.dtype.kind == "f" and ours.dtype != theirs.dtype:
        both = as_exact_numbers(ours.tolist() + theirs.tolist())
    classes, codes = encode(both)
    return classes, codes[: len(ours)], codes[len(ours) :]
