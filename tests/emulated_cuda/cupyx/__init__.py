"""The part of the stand-in that CuPy keeps in `cupyx`."""

from contextlib import contextmanager

import numpy as np
from cupy.linalg import _on_failure


@contextmanager
def errstate(*, linalg=None):
    token = _on_failure.set(linalg or _on_failure.get())
    try:
        yield
    finally:
        _on_failure.reset(token)


def empty_pinned(shape, dtype=float, order="C"):
    return np.empty(shape, dtype, order)
