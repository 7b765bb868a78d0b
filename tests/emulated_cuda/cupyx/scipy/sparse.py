"""Sparse containers with no arithmetic. As in CuPy, they cannot hold integers."""

import cupy
import scipy.sparse

_PARTS = {
    "csr": ("data", "indices", "indptr"),
    "csc": ("data", "indices", "indptr"),
    "coo": ("data", "row", "col"),
    "dia": ("data", "offsets"),
}


class _Container:
    ndim = 2
    dtype = property(lambda self: self.data.dtype)
    nnz = property(lambda self: self.data.size)

    def __init__(self, arg1, shape=None):
        if scipy.sparse.issparse(arg1):
            matrix, shape = arg1.asformat(self.format), arg1.shape
            parts = [cupy.array(getattr(matrix, name)) for name in _PARTS[self.format]]
        else:
            parts = (arg1[0], *arg1[1]) if self.format == "coo" else arg1
        if not all(isinstance(part, cupy.ndarray) for part in parts):
            raise ValueError("The parts of a sparse matrix must be cupy arrays")
        if parts[0].dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        vars(self).update(zip(_PARTS[self.format], parts, strict=True), shape=tuple(shape))

    def get(self):
        data, *indices = (getattr(self, name).get() for name in _PARTS[self.format])
        parts = (data, tuple(indices)) if self.format == "coo" else (data, *indices)
        return getattr(scipy.sparse, type(self).__name__)(parts, shape=self.shape)

    def toarray(self):
        return cupy.array(self.get().toarray())


class spmatrix:
    pass


class sparray:
    pass


def issparse(x):
    return isinstance(x, _Container)


for _format in _PARTS:
    for _name, _family in ((f"{_format}_matrix", spmatrix), (f"{_format}_array", sparray)):
        globals()[_name] = type(_name, (_Container, _family), {"format": _format, "__module__": __name__})
