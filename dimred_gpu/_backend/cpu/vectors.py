"""Prefetching and unaligned loads and stores, which Numba lacks."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """Of item arguments[1], counted in the pointee's size, of the contiguous array arguments[0]."""
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(start, pointee.as_pointer()), [index])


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
