"""A pool that counts the bytes of live arrays. It caches nothing."""

import gc
import threading
import weakref

import numpy as np

_CAPACITY = 2**33


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(size, total, limit)


class MemoryPool:
    def __init__(self):
        self._owners, self._used, self._limit = set(), 0, 0
        self._lock = threading.RLock()

    def _charge(self, values):
        while isinstance(values.base, np.ndarray):
            values = values.base
        with self._lock:
            if id(values) in self._owners:
                return
            room = (self._limit or _CAPACITY) - values.nbytes
            if self._used > room:
                gc.collect()  # as CuPy does before it gives up
                if self._used > room:
                    raise OutOfMemoryError(values.nbytes, self._used, self._limit)
            self._owners.add(id(values))
            self._used += values.nbytes
            weakref.finalize(values, self._refund, id(values), values.nbytes)

    def _refund(self, owner, size):
        with self._lock:
            self._owners.remove(owner)
            self._used -= size

    def used_bytes(self):
        return self._used

    def total_bytes(self):
        return self._used

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        return None

    def get_limit(self):
        return self._limit

    def set_limit(self, size=None):
        self._limit = size or 0


_POOL = MemoryPool()
