"""The types of ``runtime/simd/vectors.py``, and their arithmetic and indexing."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from hornbeam.runtime.jit.numba_internals import lower_builtin, models, register_model, type_callable, types
from hornbeam.runtime.simd.lanes import I64, Lanes


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


class Vectors(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vectors({width})")


@register_model(Vector)
@register_model(Vectors)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), kind.width)
        first_and_step = ir.LiteralStructType([ir.FloatType().as_pointer(), I64])
        own = vector if isinstance(kind, Vector) else first_and_step
        super().__init__(manager, kind, own)


def result_type(*operands: Any) -> Any:
    """The operands' vector type, if the rest of them are float32."""
    kinds = set(operands) - {types.float32}
    return kinds.pop() if len(kinds) == 1 and isinstance(next(iter(kinds)), Vector) else None


def spread(builder: Any, operands: Any) -> list[Any]:
    """The operands, with each scalar in every lane."""
    lanes = Lanes(builder, next(operand for operand in operands if isinstance(operand.type, ir.VectorType)))
    return [operand if isinstance(operand.type, ir.VectorType) else lanes.like(operand) for operand in operands]


def _define(function: Callable[..., Any], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*spread(builder, arguments))

    def result(left: Any, right: Any) -> Any:
        return result_type(left, right)

    type_callable(function)(lambda _: result)
    for operands in ((Vector, Vector), (Vector, types.float32), (types.float32, Vector)):
        lower_builtin(function, *operands)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@type_callable(operator.getitem)
def _type_load(_: Any) -> Any:
    return lambda vectors, index: Vector(vectors.width) if isinstance(vectors, Vectors) else None


@type_callable(operator.setitem)
def _type_store(_: Any) -> Any:
    return lambda vectors, index, value: types.none if isinstance(vectors, Vectors) else None


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first, step = (builder.extract_value(arguments[0], i) for i in range(2))
    offset = builder.mul(context.cast(builder, arguments[1], signature.args[1], types.int64), step)
    return builder.bitcast(
        builder.gep(first, [offset]), ir.VectorType(ir.FloatType(), signature.args[0].width).as_pointer()
    )


@lower_builtin(operator.getitem, Vectors, types.Integer)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_pointer(context, builder, signature, arguments), align=4)


@lower_builtin(operator.setitem, Vectors, types.Integer, Vector)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)
    return context.get_dummy_value()
