"""Deals row numbers to the two ends of a buffer: one at a time, or 16 at once where vectors can be compressed."""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hornbeam.runtime import machine
from hornbeam.runtime.intrinsics import call_llvm, intrinsic, unsigned
from hornbeam.runtime.jit import helper
from hornbeam.runtime.lanes import I32, I64, Lanes
from hornbeam.runtime.late import types

RUN = 256
_WIDTH = 16
_Rows = NDArray[np.uint32]


@helper
def send_rows(column: NDArray[Any], sides: NDArray[np.uint8], source: _Rows, target: _Rows) -> int:
    """Write each row at both ends of what is free, and keep one: no branch to mispredict. Counts the right."""
    n_right, last = 0, len(source) - 1
    for i in range(len(source)):
        row = source[i]
        target[unsigned(i - n_right)] = target[unsigned(last - n_right)] = row
        n_right += sides[column[row]]
    return n_right


@intrinsic
def _can_compress(_: Any) -> Any:
    """Whether ``_deal`` takes a few instructions on this processor. On others it is right but slow."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.IntType(1)("+avx512f" in machine.target().features.split(","))

    return types.boolean(), emit


@intrinsic
def _deal(_: Any, rows: Any, codes: Any, right: Any, target: Any, front: Any, back: Any) -> Any:
    """Deal 16 rows to ``target[front:]``, or to end at ``back`` if their codes are in a range. Counts those."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def data(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, arguments[position]).data

        numbers, keys = Lanes.load(builder, data(0), _WIDTH), Lanes.load(builder, data(1), _WIDTH)
        keys = Lanes(builder, builder.zext(keys.value, numbers.value.type))
        low, high = (builder.trunc(builder.extract_value(arguments[2], i), I32) for i in range(2))
        chosen = (keys >= low) & (keys < high)
        count = builder.ctpop(chosen.bits())
        sides = (
            (~chosen, builder.sub(I64(_WIDTH), count), arguments[4]),
            (chosen, count, builder.sub(arguments[5], count)),
        )
        for mask, n_kept, start in sides:  # compressing straight to memory is very slow on Zen 4
            operands = [numbers.value, mask.value, numbers.like(0)]
            kept = call_llvm(builder, "llvm.experimental.vector.compress.v16i32", numbers.value.type, operands)
            first = Lanes.numbers(builder, _WIDTH) < builder.trunc(n_kept, I32)
            place = builder.bitcast(builder.gep(data(3), [start]), kept.type.as_pointer())
            call_llvm(builder, "llvm.masked.store.v16i32.p0", ir.VoidType(), [kept, place, I32(4), first.value])
        return count

    return types.int64(rows, codes, types.UniTuple(types.int64, 2), target, types.int64, types.int64), emit


@helper
def send_many_rows(
    column: NDArray[Any], sides: NDArray[np.uint8], right: tuple[int, int], source: _Rows, target: _Rows, codes: Any
) -> int:
    """As ``send_rows``, in another order. ``right`` is the range of codes that go right, or empty for a set."""
    n_whole, n_right, is_range = len(source) // _WIDTH * _WIDTH if _can_compress() else 0, 0, right[0] < right[1]
    for start in range(0, n_whole, RUN):
        rows = source[start : min(start + RUN, n_whole)]
        if is_range:
            for i in range(len(rows)):
                codes[i] = column[rows[i]]
        else:
            for i in range(len(rows)):
                codes[i] = sides[column[rows[i]]]
        for i in range(0, len(rows), _WIDTH):
            front, back = start + i - n_right, len(source) - n_right
            n_right += _deal(rows[i:], codes[i:], right if is_range else (1, 2), target, front, back)
    return n_right + send_rows(column, sides, source[n_whole:], target[n_whole - n_right : len(source) - n_right])
