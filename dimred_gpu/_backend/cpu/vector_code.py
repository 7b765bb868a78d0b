"""Loops over vector registers, written in Python and compiled by LLVM.

A function given to `call` is traced once: its arithmetic and its `code.range` loops are recorded as instructions, and
its plain Python loops are unrolled. This uses llvmlite, Numba's compiler, without Numba, so it takes under a tenth
of a second and needs no cache, where Numba takes seconds the first time.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache, partialmethod
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)

_compiling = threading.Lock()  # so that threads do not all compile the same code
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


class Processor(NamedTuple):
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @property
    def lanes(self) -> int:
        """The 32-bit numbers in a vector."""
        return 16 if self.has("avx512bw") else 8


@cache
def this_processor() -> Processor:
    """It has no name or features where the system does not let a program compile code, or does not tell them."""
    try:
        llvm.check_jit_execution()
        return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    except (OSError, RuntimeError):
        return Processor("", "")


def _type(dtype: np.dtype, lanes: int = 0) -> ir.Type:
    number = _FLOATS[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    return ir.VectorType(number, lanes) if lanes else number


@cache
def _constant(dtype: np.dtype, numbers: tuple[float, ...]) -> ir.Constant:
    return _type(dtype, len(numbers))(list(numbers))


class Value:
    """A number or a vector of them. Mixed with a vector, a number stands for one copy in each lane."""

    def __init__(self, code: Code, raw: ir.Value, dtype: DTypeLike) -> None:
        self.code, self.raw, self.dtype = code, raw, np.dtype(dtype)
        self.lanes: int = getattr(raw.type, "count", 0)

    def like_me(self, other: Value | float) -> ir.Value:
        if not isinstance(other, Value):
            return self.code.full(other, self.dtype).raw if self.lanes else self.raw.type(other)
        return other.raw if other.lanes == self.lanes else other.spread().raw

    def _operate(self, for_integers: str, for_floats: str, other: Value | float) -> Value:
        name, flags = (for_floats, ["contract"]) if self.dtype.kind == "f" else (for_integers, [])  # allows FMA
        return Value(
            self.code, getattr(self.code.builder, name)(self.raw, self.like_me(other), flags=flags), self.dtype
        )

    __add__ = partialmethod(_operate, "add", "fadd")
    __sub__ = partialmethod(_operate, "sub", "fsub")
    __mul__ = partialmethod(_operate, "mul", "fmul")
    __truediv__ = partialmethod(_operate, "udiv", "fdiv")
    __rshift__ = partialmethod(_operate, "lshr", "")
    __and__ = partialmethod(_operate, "and_", "")
    __or__ = partialmethod(_operate, "or_", "")

    def __floordiv__(self, power_of_two: int) -> Value:
        return self >> power_of_two.bit_length() - 1

    def _replaced_if(self, comparison: str, other: Value | float) -> Value:
        """A NaN stays."""
        builder, raw = self.code.builder, self.like_me(other)
        compare = builder.fcmp_ordered if self.dtype.kind == "f" else builder.icmp_signed
        return Value(self.code, builder.select(compare(comparison, self.raw, raw), raw, self.raw), self.dtype)

    at_least = partialmethod(_replaced_if, "<")
    at_most = partialmethod(_replaced_if, ">")

    def sqrt(self) -> Value:
        return self.code.intrinsic(f"llvm.sqrt.v{self.lanes}f{8 * self.dtype.itemsize}", self.dtype, self)

    def astype(self, dtype: DTypeLike) -> Value:
        old, new = self.dtype, np.dtype(dtype)
        if "f" not in (old.kind, new.kind):
            cast = "sext"
        elif old.kind != "f":
            cast = "sitofp" if old.kind == "i" else "uitofp"
        elif new.kind != "f":
            cast = "fptosi"
        else:
            cast = "fpext" if new.itemsize > old.itemsize else "fptrunc"
        return Value(self.code, getattr(self.code.builder, cast)(self.raw, _type(new, self.lanes)), new)

    def view(self, dtype: DTypeLike) -> Value:
        lanes = self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        return Value(self.code, self.code.builder.bitcast(self.raw, _type(np.dtype(dtype), lanes)), dtype)

    def spread(self) -> Value:
        single = self.code.builder.insert_element(ir.VectorType(self.raw.type, 1)(None), self.raw, _INT32(0))
        vector = Value(self.code, single, self.dtype)
        return vector.shuffled(vector, [0] * self.code.lanes)

    def shuffled(self, other: Value, lanes: list[int]) -> Value:
        """The given lanes of this vector followed by the other."""
        order = _constant(np.dtype(np.int32), tuple(lanes))
        return Value(self.code, self.code.builder.shuffle_vector(self.raw, other.raw, order), self.dtype)


class Memory:
    """An array, indexed as if it were flat. Nothing checks the bounds."""

    def __init__(self, address: Value, dtype: np.dtype) -> None:
        self.address, self.dtype, self.code = address, dtype, address.code

    def __add__(self, offset: Value | int) -> Memory:
        return Memory(self.address + offset * self.dtype.itemsize, self.dtype)

    def _pointer(self, index: Value | int, pointee: ir.Type) -> ir.Value:
        builder = self.code.builder
        first = builder.inttoptr(self.address.raw, _type(self.dtype).as_pointer())
        return builder.bitcast(builder.gep(first, [self.address.like_me(index)]), pointee.as_pointer())

    def _load(self, index: Value | int, lanes: int) -> Value:
        return Value(
            self.code, self.code.builder.load(self._pointer(index, _type(self.dtype, lanes)), align=1), self.dtype
        )

    def __getitem__(self, index: Value | int) -> Value:
        return self._load(index, 0)

    def vector(self, start: Value | int) -> Value:
        return self._load(start, self.code.lanes)

    def __setitem__(self, start: Value | int, value: Value) -> None:
        self.code.builder.store(value.raw, self._pointer(start, value.raw.type), align=1)

    def add(self, start: Value | int, vector: Value) -> None:
        self[start] = self.vector(start) + vector

    def prefetch(self, index: Value | int) -> None:
        """Start to fetch an item. It never faults, so the index may be past the end."""
        pointer = self._pointer(index, ir.IntType(8))
        self.code.declare("llvm.prefetch.p0", ir.VoidType(), pointer, *map(_INT32, (0, 2, 1)))


class Code:
    """The function that is being recorded."""

    def __init__(self, function: ir.Function, lanes: int) -> None:
        self.builder, self.lanes = ir.IRBuilder(function.append_basic_block()), lanes

    def full(self, number: float, dtype: DTypeLike) -> Value:
        return Value(self, _constant(np.dtype(dtype), (number,) * self.lanes), dtype)

    def declare(self, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
        module, kind = self.builder.module, ir.FunctionType(result, [operand.type for operand in operands])
        return self.builder.call(module.globals.get(name) or ir.Function(module, kind, name), operands)

    def intrinsic(self, name: str, dtype: DTypeLike, *operands: Value) -> Value:
        result = _type(np.dtype(dtype), self.lanes)
        return Value(self, self.declare(name, result, *(operand.raw for operand in operands)), dtype)

    def range(
        self, start: Value | int, stop: Value, step: Value | int, carrying: list[Value] | None = None
    ) -> Iterator[Value]:
        """A loop. What its body puts in `carrying` passes to the next turn, and at last to the code after it."""
        builder, values = self.builder, carrying or []
        body, after = builder.append_basic_block(), builder.append_basic_block()
        initial = [Value(self, stop.like_me(start), stop.dtype), *values]
        builder.cbranch(builder.icmp_signed("<", initial[0].raw, stop.raw), body, after)
        before, joined = builder.block, []
        for block in (after, body):
            builder.position_at_end(block)
            joined.append([Value(self, builder.phi(value.raw.type), value.dtype) for value in initial])
        index, *values[:] = joined[1]
        yield index
        later = [index + step, *values]
        for entries in joined:
            for entry, first, following in zip(entries, initial, later, strict=True):
                entry.raw.add_incoming(first.raw, before)
                entry.raw.add_incoming(following.raw, builder.block)
        builder.cbranch(builder.icmp_signed("<", later[0].raw, stop.raw), body, after)
        builder.position_at_end(after)
        values[:] = joined[0][1:]

    def if_zero(self, number: Value) -> AbstractContextManager[None]:
        return self.builder.if_then(self.builder.icmp_signed("==", number.raw, number.like_me(0)))


class _Kind(NamedTuple):
    """What compiled code depends on in a named tuple of arguments: their dtypes, `int`, or any other value itself."""

    named_tuple: Any
    fields: tuple[object, ...]


def _kind_of(value: Any, numbers: list[int]) -> object:
    if isinstance(value, tuple):
        return _Kind(type(value), tuple(_kind_of(field, numbers) for field in value))
    if isinstance(value, np.ndarray):
        numbers.append(value.ctypes.data)
        return value.dtype.str  # a dtype would equal None
    if isinstance(value, bool | None):
        return value
    numbers.append(value)
    return int


def _traced(kind: object, numbers: Iterator[Value]) -> Any:
    if isinstance(kind, _Kind):
        return kind.named_tuple._make([_traced(field, numbers) for field in kind.fields])
    if isinstance(kind, str):
        return Memory(next(numbers), np.dtype(kind))
    return next(numbers) if kind is int else kind


@cache
def _compiled(write: Callable[[Code, Any], None], processor: Processor, lanes: int, kind: object, count: int) -> Any:
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_INT64] * count), "run")
    code = Code(function, lanes)
    write(code, _traced(kind, (Value(code, raw, np.int64) for raw in function.args)))
    code.builder.ret_void()

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(processor.name, processor.features, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    engine.finalize_object()
    compiled: Any = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * count)(engine.get_function_address("run"))
    compiled.engine = engine  # which owns the machine code
    return compiled


def call(write: Callable[[Code, Any], None], lanes: int, arguments: tuple[Any, ...]) -> None:
    """Run write(code, arguments) without the GIL. In that named tuple, arrays become `Memory` and ints `Value`."""
    numbers: list[int] = []
    kind = _kind_of(arguments, numbers)
    with _compiling:
        compiled = _compiled(write, this_processor(), lanes, kind, len(numbers))
    compiled(*numbers)
