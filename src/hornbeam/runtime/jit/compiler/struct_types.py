"""How compiled code reads and writes the fields of a ``Struct``."""

import hashlib
from functools import cache
from typing import Any

from llvmlite import ir

from hornbeam.runtime.jit.compiler.arrays import contiguous_array
from hornbeam.runtime.jit.numba_internals import (
    from_dtype,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    templates,
    types,
)
from hornbeam.runtime.jit.struct import Array, Float, Ref, Struct, layout_of

_WORD = ir.IntType(64)


class StructType(types.Type):
    """Its name follows its layout, so that no cached code is used with another."""

    def __init__(self, struct: type[Struct]) -> None:
        self.fields = {name: (field.offset, _field_type(field)) for name, field in struct._fields.items()}
        layout = hashlib.sha256(layout_of(struct).encode()).hexdigest()[:16]
        super().__init__(f"{struct.__name__}.{layout}")


@cache
def type_of(struct: type[Struct]) -> StructType:
    return StructType(struct)


def _field_type(field: Any) -> Any:
    if isinstance(field, Array):
        return types.Array(from_dtype(field.dtype), field.ndim, "C")
    if isinstance(field, Ref):
        return StructType(field.kind)
    return types.float64 if isinstance(field, Float) else types.int64


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _WORD.as_pointer())


@infer_getattr
class _StructAttributes(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:  # type: ignore[override]
        return struct.fields[name][1] if name in struct.fields else None


def _slot(builder: Any, state: Any, offset: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(state, [_WORD(offset)]), kind.as_pointer())


def _load_field(context: Any, builder: Any, struct: StructType, state: Any, name: str) -> Any:
    offset, kind = struct.fields[name]
    if not isinstance(kind, types.Array):
        return builder.load(_slot(builder, state, offset, context.get_value_type(kind)))
    shape = [builder.load(_slot(builder, state, offset + 1 + axis, _WORD)) for axis in range(kind.ndim)]
    data = builder.load(_slot(builder, state, offset, context.get_data_type(kind.dtype).as_pointer()))
    return contiguous_array(context, builder, kind, data, shape)


def _store_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    offset, kind = signature.args[0].fields[name]
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    builder.store(value, _slot(builder, arguments[0], offset, value.type))


lower_getattr_generic(StructType)(_load_field)
lower_setattr_generic(StructType)(_store_field)
