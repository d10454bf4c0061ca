"""Single operations that Numba does not offer, in LLVM's portable IR."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from hornbeam.runtime.jit import machine
from hornbeam.runtime.jit.lazy_imports import cgutils, types
from hornbeam.runtime.simd.lanes import I32, I64, Lanes

I8 = ir.IntType(8)

# Indexing with an unsigned number spares Numba's test for a negative index, which also stops
# loops from vectorising. Mind that Numba adds a signed to an unsigned number as a signed one.
unsigned: Any = np.uint64
signed: Any = np.int64


class Intrinsic:
    """An operation that writes its own IR. ``definition`` maps argument types to a signature and an emitter."""

    def __init__(self, definition: Callable[..., Any]) -> None:
        self.definition = definition
        self.__name__ = definition.__name__

    def __call__(self, *_: Any) -> Any:
        raise TypeError("an intrinsic can be called from compiled code only")


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """As Numba's decorator. Callers leave out the definition's first argument, the typing context."""
    return Intrinsic(definition)


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """Emit a call to one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def element_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of an element, for an intrinsic whose arguments begin (array, flat index)."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(array.data, [index])


def _prefetcher(locality: int) -> Callable[..., Any]:
    def define(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            address = builder.bitcast(element_pointer(context, builder, signature, arguments), I8.as_pointer())
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(locality), I32(1)])

        return types.void(array, index), emit

    return intrinsic(define)


prefetch = _prefetcher(3)
"""``(array, flat index)``: start loading an element. An index out of range is harmless."""

prefetch_far = _prefetcher(2)
"""The same, but only into the second-level cache, which can wait for several times as many lines at once."""


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to an element of an int64 array, and return what it held before."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = element_pointer(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, arguments[2], "acq_rel")

    return types.int64(array, index, types.int64), emit


@intrinsic
def atomic_load(_: Any, array: Any, index: Any) -> Any:
    """Read an element of an int64 array, and see all that its writer did before writing it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(element_pointer(context, builder, signature, arguments), "acquire", 8, typ=I64)

    return types.int64(array, index), emit


@intrinsic
def atomic_store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write an element of an int64 array, after all earlier writes of this thread."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store_atomic(arguments[2], element_pointer(context, builder, signature, arguments), "release", 8)

    return types.void(array, index, types.int64), emit


@intrinsic
def has_wide_vectors(_: Any) -> Any:
    """A constant: whether the processor shuffles and compresses 64 bytes at once. On others that is right but slow."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.IntType(1)(machine.target().has_avx512)

    return types.boolean(), emit


@intrinsic
def pause(_: Any) -> Any:
    """Tell the processor that this is a spin loop, where it has a way to be told."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        triple = machine.target().triple
        if triple.startswith("x86_64"):
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType(), [])
        elif triple.startswith(("aarch64", "arm64")):
            # ARM's hint ``yield`` takes no time on most cores. A full instruction barrier waits as ``pause`` does.
            call_llvm(builder, "llvm.aarch64.isb", ir.VoidType(), [I32(15)])

    return types.void(), emit


@intrinsic
def call_procedure(_: Any, address: Any) -> Any:
    """Call a C function that takes no arguments, and drop its result."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.call(builder.inttoptr(arguments[0], ir.FunctionType(I32, []).as_pointer()), [])

    return types.void(types.int64), emit


@intrinsic
def call_task(_: Any, address: Any, state: Any, item: Any, worker: Any) -> Any:
    """Call a task by its address, and return whether it raised."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(I32, [I64] * 3)
        status = builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])
        return builder.icmp_signed("!=", status, I32(0))

    return types.boolean(*[types.int64] * 4), emit


@intrinsic
def reinterpret(_: Any, value: Any, kind: Any) -> Any:
    """The same bits as another type of the same width: ``reinterpret(x, np.int32)``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(kind.dtype))

    return kind.dtype(value, kind), emit


@intrinsic
def load_at(_: Any, address: Any, offset: Any, kind: Any) -> Any:
    """Read a number some bytes past any address, aligned or not: ``load_at(address, 2 * i, np.int16)``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.gep(builder.inttoptr(arguments[0], I8.as_pointer()), [arguments[1]])
        return builder.load(builder.bitcast(pointer, context.get_value_type(kind.dtype).as_pointer()), align=1)

    return kind.dtype(types.int64, types.int64, kind), emit


@intrinsic
def count_ones(_: Any, value: Any) -> Any:
    """How many bits of a number are set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    """The place of a number's lowest set bit, or 64 for zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@intrinsic
def highest_bit(_: Any, value: Any) -> Any:
    """The place of a number's highest set bit, or -1 for zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(arguments[0].type(63), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.int64), emit


@intrinsic
def count_not_above(_: Any, array: Any, index: Any, value: Any) -> Any:
    """How many of the 16 elements from a flat index are at most the value."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        elements = Lanes.load(builder, element_pointer(context, builder, signature, arguments), 16)
        return builder.ctpop((elements <= arguments[2]).bits())

    return types.int64(array, index, array.dtype), emit
