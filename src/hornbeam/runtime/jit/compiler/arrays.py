"""Indexing, slicing and filling arrays, with Numba's meaning in a fraction of its IR.

Numba passes every array through memory and branches on each bound of a slice. LLVM removes all
that, but writing and removing it would take a third of the time of a compilation.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from hornbeam.runtime.jit.intrinsics import call_llvm
from hornbeam.runtime.jit.numba_internals import (
    ARRAY_DATA,
    ARRAY_ITEM_SIZE,
    ARRAY_SHAPE,
    ARRAY_SIZE,
    ARRAY_STRIDES,
    cgutils,
    types,
)
from hornbeam.runtime.simd.lanes import I64

_OPEN_END = 2**63 - 1


def strided_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any], strides: list[Any]) -> Any:
    """An array value, from a pointer and steps in bytes."""
    count = reduce(lambda left, right: builder.mul(left, right, flags=["nsw"]), shape)
    array = builder.insert_value(context.get_value_type(kind)(None), count, ARRAY_SIZE)
    array = builder.insert_value(array, _item_size(context, kind), ARRAY_ITEM_SIZE)
    array = builder.insert_value(array, data, ARRAY_DATA)
    for axis, (length, stride) in enumerate(zip(shape, strides, strict=True)):
        array = builder.insert_value(array, length, [ARRAY_SHAPE, axis])
        array = builder.insert_value(array, stride, [ARRAY_STRIDES, axis])
    return array


def contiguous_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """An array value in C's order."""
    strides = [_item_size(context, kind)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    return strided_array(context, builder, kind, data, shape, strides)


def _item_size(context: Any, kind: Any) -> Any:
    return I64(context.get_abi_sizeof(context.get_data_type(kind.dtype)))


class _ArrayValue:
    """An array in the IR, and the builder that operations on it are written to."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context = context
        self.builder = builder
        self.kind = kind
        self.value = value
        self.shape = [builder.extract_value(value, [ARRAY_SHAPE, axis]) for axis in range(kind.ndim)]
        self.align = None if kind.aligned else 1

    def stride(self, axis: int) -> Any:
        return self.builder.extract_value(self.value, [ARRAY_STRIDES, axis])

    def pointer(self, positions: list[Any]) -> Any:
        """To the element at some leading positions, and at 0 on the other axes."""
        builder = self.builder
        data = self.builder.extract_value(self.value, ARRAY_DATA)
        if self.kind.layout != "C":
            offsets = [builder.mul(self.stride(axis), position) for axis, position in enumerate(positions)]
            return cgutils.pointer_add(builder, data, reduce(builder.add, offsets))
        offsets = [reduce(builder.mul, self.shape[axis + 1 :], position) for axis, position in enumerate(positions)]
        return builder.gep(data, [reduce(builder.add, offsets)])

    def locate(self, index_type: Any, index: Any) -> tuple[Any, dict[int, Any]]:
        """A pointer to the first element that is picked, and the length of each axis that is left."""
        parts = _unpack(self.builder, index_type, index)
        positions = []
        lengths = dict(enumerate(self.shape))
        for axis, (kind, part) in enumerate(zip(_parts(index_type), parts, strict=True)):
            if isinstance(kind, types.Integer):
                positions.append(self.position_of(kind, part, axis, lengths.pop(axis)))
            else:
                start, stop = (self._bound(self.builder.extract_value(part, i), lengths[axis]) for i in range(2))
                positions.append(start)
                lengths[axis] = self._limit("smax", self.builder.sub(stop, start, flags=["nsw"]), I64(0))
        return self.pointer(positions), lengths

    def _from_start(self, position: Any, length: Any) -> Any:
        builder = self.builder
        return builder.select(builder.icmp_signed("<", position, I64(0)), builder.add(position, length), position)

    def position_of(self, kind: Any, index: Any, axis: int, length: Any) -> Any:
        """An index counted from the start of its axis, and checked if bounds checks are on."""
        builder = self.builder
        index = self.context.cast(builder, index, kind, types.int64 if kind.signed else types.uint64)
        position = self._from_start(index, length) if kind.signed else index
        if self.context.enable_boundscheck:
            # Compared as an unsigned number, a negative position is too large as well.
            with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", position, length)):
                message = f"IndexError: index {{index}} is out of bounds for axis {axis} with size {{size}}"
                self.context.call_conv.fail(builder, message, index, length)
        return position

    def _bound(self, position: Any, length: Any) -> Any:
        return self._limit("smin", self._limit("smax", self._from_start(position, length), I64(0)), length)

    def _limit(self, name: str, value: Any, limit: Any) -> Any:
        return call_llvm(self.builder, f"llvm.{name}.i64", I64, [value, limit])

    def store(self, pointer: Any, kind: Any, value: Any) -> None:
        value = self.context.cast(self.builder, value, kind, self.kind.dtype)
        self.context.pack_value(self.builder, self.kind.dtype, value, pointer, self.align)


def _parts(index_type: Any) -> list[Any]:
    return list(getattr(index_type, "types", [index_type]))


def _unpack(builder: Any, index_type: Any, index: Any) -> Any:
    """The values of an index's parts, one for each axis."""
    return cgutils.unpack_tuple(builder, index, len(index_type)) if isinstance(index_type, types.BaseTuple) else [index]


def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = _ArrayValue(context, builder, signature.args[0], arguments[0])
    pointer, lengths = array.locate(signature.args[1], arguments[1])
    if not lengths:
        return context.unpack_value(builder, array.kind.dtype, pointer, array.align)
    strides = [array.stride(axis) for axis in lengths]
    return strided_array(context, builder, signature.return_type, pointer, list(lengths.values()), strides)


def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    array = _ArrayValue(context, builder, signature.args[0], arguments[0])
    array.store(array.locate(signature.args[1], arguments[1])[0], signature.args[2], arguments[2])


def _fill(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """``array.fill(value)``."""
    array = _ArrayValue(context, builder, signature.args[0], arguments[0])
    with cgutils.loop_nest(builder, array.shape, I64) as positions:
        array.store(array.pointer(list(positions)), signature.args[1], arguments[1])


def check_integer_indices(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """For a ``getitem`` or ``setitem`` that is left to Numba, whose own check gives neither the index nor the size."""
    array_type, index_type = signature.args[:2]
    kinds = _parts(index_type)
    if isinstance(array_type, types.Array) and all(isinstance(kind, types.Integer | types.SliceType) for kind in kinds):
        array = _ArrayValue(context, builder, array_type, arguments[0])
        for axis, (kind, part) in enumerate(zip(kinds, _unpack(builder, index_type, arguments[1]), strict=True)):
            if isinstance(kind, types.Integer):
                array.position_of(kind, part, axis, array.shape[axis])


def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], [ARRAY_SHAPE, 0])


def _make_slice(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    result = context.get_value_type(signature.return_type)([0, _OPEN_END, 1])
    for place, (kind, bound) in enumerate(zip(signature.args, arguments, strict=True)):
        result = result if kind == types.none else builder.insert_value(result, bound, place)
    return result


def shortcut(key: Any, signature: Any) -> Callable[..., Any] | None:
    """The emitter of an operation, or None for one that is left to Numba, such as a slice with a step."""
    if key is slice and len(signature.args) == 2:
        return _make_slice
    if not (signature.args and isinstance(array := signature.args[0], types.Array) and array.ndim):
        return None
    if key is operator.getitem or key is operator.setitem:
        parts = _parts(signature.args[1])
        n_integers = sum(isinstance(part, types.Integer) for part in parts)
        n_slices = sum(isinstance(part, types.SliceType) and not part.has_step for part in parts)
        if key is operator.getitem:
            return _get if 0 < n_integers + n_slices == len(parts) else None
        return _set if n_integers == len(parts) == array.ndim else None
    return _length if key is len else _fill if key == "fill" else None
