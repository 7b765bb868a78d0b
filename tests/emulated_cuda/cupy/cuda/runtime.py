"""One consumer card with 8 GiB."""

from . import memory

cudaDevAttrSingleToDoublePrecisionPerfRatio = 87
_ATTRIBUTES = {cudaDevAttrSingleToDoublePrecisionPerfRatio: 64}


class CUDARuntimeError(RuntimeError):
    pass


def getDeviceCount():
    return 1


def getDevice():
    return 0


def deviceGetAttribute(attrib, device):
    return _ATTRIBUTES[attrib]


def memGetInfo():
    return memory._CAPACITY - memory._POOL.used_bytes(), memory._CAPACITY
