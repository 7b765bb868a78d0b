"""Vector registers and prefetching for the Numba kernels.

Numba unrolls a loop of 8 or 16 into scalar code, which makes a sparse product three times slower than this.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from .compiled import LANES

intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """Of item arguments[1], counted in the pointee's size, of the contiguous array arguments[0]."""
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(start, pointee.as_pointer()), [index])


@intrinsic
def load(_: Any, matrix: Any, row: Any) -> Any:
    vector = _Vector(matrix.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, context.get_value_type(vector)), align=1)

    return vector(matrix, row), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=1)

    return types.void(matrix, row, vector), emit


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """total + factor * vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalar = context.cast(builder, arguments[1], factor, vector.dtype)
        blank = ir.Constant(arguments[2].type, None)
        first = builder.insert_element(blank, scalar, cgutils.int32_t(0))
        spread = builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None))
        return builder.fadd(arguments[0], builder.fmul(spread, arguments[2], flags=["contract"]), flags=["contract"])

    return vector(total, factor, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to fetch an item. It never faults, so the position may be past the end."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        item = _address(context, builder, signature, arguments, context.get_data_type(array.dtype))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [builder.bitcast(item, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, position), emit


@intrinsic
def load_bytes(_: Any, data: Any, position: Any) -> Any:
    """Eight bytes from any position of a uint8 array, as a little-endian uint64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _address(context, builder, signature, arguments, cgutils.int8_t)
        return builder.load(builder.bitcast(first, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, position), emit


@intrinsic
def store_bytes(_: Any, data: Any, position: Any, eight: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = _address(context, builder, signature, arguments, cgutils.int8_t)
        builder.store(arguments[2], builder.bitcast(first, ir.IntType(64).as_pointer()), align=1)

    return types.void(data, position, types.uint64), emit
