"""Class labels as positions in their sorted list."""

from __future__ import annotations

import numpy as np

from .._backend import Array, move, namespace, place_of, to_host


def encode(labels: Array) -> tuple[np.ndarray, Array]:
    """The sorted classes on the host, and each row's position among them as int64."""
    if not isinstance(labels, np.ndarray):
        xp = namespace(labels)
        values, codes = xp.unique_inverse(labels)
        classes = to_host(values)
        order = np.argsort(classes)  # the standard does not promise sorted values
        return classes[order], xp.take(move(np.argsort(order), place_of(codes)), codes)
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
