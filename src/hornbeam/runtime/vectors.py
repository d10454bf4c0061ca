"""Vectors of float32 as values in compiled code, for loops too short for LLVM to vectorise well.

    lines = as_vectors(array, zeros(16))    # element i is array[16 * i : 16 * i + 16]
    lines[0] = multiply_add(lines[1], scale, lines[2])

A float32 scalar stands for itself in every lane. Each lane's result is the same at any width.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from hornbeam.runtime.intrinsics import call_llvm, intrinsic
from hornbeam.runtime.lanes import I32, I64, Lanes

_ALIGNMENT = 64


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


class _Vectors(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vectors({width})")


@register_model(_Vector)
@register_model(_Vectors)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), kind.width)
        first_and_step = ir.LiteralStructType([ir.FloatType().as_pointer(), I64])
        own = vector if isinstance(kind, _Vector) else first_and_step
        super().__init__(manager, kind, own)  # type: ignore[no-untyped-call]


def aligned_zeros(*shape: int) -> NDArray[np.float32]:
    """An array that starts on a cache line, so that no vector of it straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + _ALIGNMENT // 4, np.float32)
    return memory[-memory.ctypes.data % _ALIGNMENT // 4 :][:size].reshape(shape)


def _result(*operands: Any) -> Any:
    """The operands' vector type, if the rest of them are float32."""
    kinds = set(operands) - {types.float32}
    return kinds.pop() if len(kinds) == 1 and isinstance(next(iter(kinds)), _Vector) else None


def _spread(builder: Any, operands: Any) -> list[Any]:
    lanes = Lanes(builder, next(operand for operand in operands if isinstance(operand.type, ir.VectorType)))
    return [operand if isinstance(operand.type, ir.VectorType) else lanes.like(operand) for operand in operands]


def _define(function: Callable[..., Any], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*_spread(builder, arguments))

    def result(left: Any, right: Any) -> Any:
        return _result(left, right)

    type_callable(function)(lambda _: result)
    for operands in ((_Vector, _Vector), (_Vector, types.float32), (types.float32, _Vector)):
        lower_builtin(function, *operands)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@type_callable(operator.getitem)
def _type_load(_: Any) -> Any:
    return lambda vectors, index: _Vector(vectors.width) if isinstance(vectors, _Vectors) else None


@type_callable(operator.setitem)
def _type_store(_: Any) -> Any:
    return lambda vectors, index, value: types.none if isinstance(vectors, _Vectors) else None


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first, step = (builder.extract_value(arguments[0], i) for i in range(2))
    offset = builder.mul(context.cast(builder, arguments[1], signature.args[1], types.int64), step)
    return builder.bitcast(
        builder.gep(first, [offset]), ir.VectorType(ir.FloatType(), signature.args[0].width).as_pointer()
    )


@lower_builtin(operator.getitem, _Vectors, types.Integer)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_pointer(context, builder, signature, arguments), align=4)


@lower_builtin(operator.setitem, _Vectors, types.Integer, _Vector)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)
    return context.get_dummy_value()


@intrinsic
def zeros(_: Any, width: Any) -> Any:
    """A vector of a constant width."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _Vector(width.literal_value)(width), emit


@intrinsic
def as_vectors(_: Any, array: Any, like: Any) -> Any:
    """A float32 array as vectors as wide as ``like``: its lines, if it has gaps. Indices are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        step = I64(like.width) if array.layout == "C" else builder.ashr(builder.extract_value(view.strides, 0), I64(2))
        return cgutils.pack_struct(builder, [view.data, step])

    return _Vectors(like.width)(array, like), emit


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``, in one instruction where there is one."""
    result = _result(left, right, addend)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _spread(builder, arguments)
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
        tested, *choices = _spread(builder, arguments)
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
