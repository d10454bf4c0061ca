"""Vectors of float32 as values in compiled code, for loops too short for LLVM to vectorise well.

    vectors = as_vectors(array, zeros(16))    # element i is array[16 * i : 16 * i + 16]
    vectors[0] = multiply_add(vectors[1], scale, vectors[2])

A float32 scalar stands for itself in every lane. Each lane's result is the same at any width.
"""

from typing import Any

from llvmlite import ir

from hornbeam.runtime.jit.intrinsics import call_llvm, intrinsic
from hornbeam.runtime.jit.lazy_imports import cgutils, types, vector_types
from hornbeam.runtime.simd.lanes import I32, I64, Lanes


@intrinsic
def zeros(_: Any, width: Any) -> Any:
    """A vector of a constant width."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return vector_types.Vector(width.literal_value)(width), emit


@intrinsic
def as_vectors(_: Any, array: Any, like: Any) -> Any:
    """A float32 array as vectors as wide as ``like``, or one for each row if it is not contiguous.

    Indices are not checked.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        step = I64(like.width) if array.layout == "C" else builder.ashr(builder.extract_value(view.strides, 0), I64(2))
        return cgutils.pack_struct(builder, [view.data, step])

    return vector_types.Vectors(like.width)(array, like), emit


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``, in one instruction where there is one."""
    result = vector_types.result_type(left, right, addend)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = vector_types.spread(builder, arguments)
        return call_llvm(builder, f"llvm.fmuladd.v{result.width}f32", operands[0].type, operands)

    return result(left, right, addend), emit


@intrinsic
def is_below(_: Any, values: Any, limit: Any) -> Any:
    """1 where a value is below the limit, and else 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = Lanes(builder, arguments[0])
        return builder.select((lanes < arguments[1]).value, lanes.like(1.0), lanes.like(0.0))

    return values(values, types.float32), emit


@intrinsic
def where_nan(_: Any, values: Any, then: Any, otherwise: Any) -> Any:
    """``then`` where a value is NaN, and ``otherwise`` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tested, *choices = vector_types.spread(builder, arguments)
        return builder.select(builder.fcmp_unordered("uno", tested, tested), *choices)

    return values(values, types.float32, values), emit


@intrinsic
def has_bit(_: Any, positions: Any, word: Any, index: Any) -> Any:
    """1 where a position, a whole number, falls in word ``index`` of a bit set and its bit is set; else 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = Lanes(builder, arguments[0])
        whole = Lanes(builder, builder.fptosi(floats.value, ir.VectorType(I32, floats.count)))
        inside = builder.icmp_signed("==", builder.ashr(whole.value, whole.like(5)), whole.like(arguments[2]))
        bit = Lanes(builder, builder.shl(whole.like(1), (whole & 31).value)) & arguments[1]
        found = builder.and_(inside, builder.icmp_signed("!=", bit.value, whole.like(0)))
        return builder.select(found, floats.like(1.0), floats.like(0.0))

    return positions(positions, types.uint32, types.int32), emit
