"""Loops over a ``range`` as one counter and a comparison, where Numba divides to find their length."""

from collections.abc import Callable
from typing import Any

from hornbeam.runtime.jit.numba_internals import RANGE_START, RANGE_STEP, RANGE_STOP, cgutils, types


def _make(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if len(arguments) == 3:
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, arguments[RANGE_STEP])):
            context.call_conv.fail(builder, "ValueError: the step of a range must not be zero")
    result = context.get_value_type(signature.return_type)([0, 0, 1])
    for place, value in enumerate(arguments, RANGE_STOP if len(arguments) == 1 else RANGE_START):
        result = builder.insert_value(result, value, place)
    return result


def _begin(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, arguments[0], 3)
    result = context.get_value_type(signature.return_type)(None)
    for place, value in enumerate((cgutils.alloca_once_value(builder, start), stop, step)):
        result = builder.insert_value(result, value, place)
    return result


def _advance(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    counter, stop, step = cgutils.unpack_tuple(builder, arguments[0], 3)
    value = builder.load(counter)
    builder.store(builder.add(value, step, flags=["nsw"]), counter)
    goes_on = builder.select(
        cgutils.is_neg_int(builder, step), builder.icmp_signed(">", value, stop), builder.icmp_signed("<", value, stop)
    )
    return cgutils.make_anonymous_struct(builder, [value, goes_on])


def shortcut(key: Any, signature: Any) -> Callable[..., Any] | None:
    """The emitter of an operation on a range of signed numbers, or None."""
    if key is range:
        return _make if signature.return_type.dtype.signed else None
    if key in ("getiter", "iternext") and isinstance(kind := signature.args[0], types.RangeType):
        return _begin if kind.dtype.signed else None
    is_step = key == "iternext" and isinstance(signature.args[0], types.RangeIteratorType)
    return _advance if is_step and signature.args[0].yield_type.signed else None
