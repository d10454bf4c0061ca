"""Reads a row-major matrix of floats four columns and sixteen rows at a time, transposed in registers.

A column at a time would take a scalar load, and in a wide matrix a cache miss, for every value.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hornbeam.runtime.jit.intrinsics import intrinsic
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.simd.lanes import I64, Lanes

STRIP_COLUMNS = 4
STRIP_ROWS = 16
_LEAST_ROWS = 128  # fewer do not repay the planning


def suits_strips(matrix: NDArray[Any]) -> bool:
    n_rows, n_columns = matrix.shape
    is_row_major = matrix.strides[1] == matrix.itemsize
    return is_row_major and matrix.dtype.kind == "f" and n_rows >= _LEAST_ROWS and n_columns >= STRIP_COLUMNS


def plan_strips(matrix: NDArray[Any], columns: NDArray[np.intp], lines: NDArray[np.intp]) -> NDArray[np.int64]:
    """For each strip that has a wanted column: its offset in bytes, then each column's line, or -1."""
    firsts = np.minimum(columns // STRIP_COLUMNS * STRIP_COLUMNS, matrix.shape[1] - STRIP_COLUMNS)
    distinct = np.flatnonzero(np.bincount(firsts))
    strips = np.full((len(distinct), 1 + STRIP_COLUMNS), -1, np.int64)
    strips[:, 0] = distinct * matrix.itemsize
    strips[distinct.searchsorted(firsts), 1 + columns - firsts] = lines
    return strips


def _joined(parts: list[Lanes]) -> Lanes:
    while len(parts) > 1:
        parts = [
            left.shuffle(right, range(2 * left.count)) for left, right in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def _transposed(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> list[Lanes]:
    """Transpose within each group of four lanes, which every instruction set does cheaply."""

    def mixed(left: Lanes, right: Lanes, *picks: int) -> Lanes:
        return left.shuffle(right, [group + pick for group in range(0, STRIP_ROWS, 4) for pick in picks])

    halves = [(mixed(a, b, i, 16 + i, i + 1, 17 + i), mixed(c, d, i, 16 + i, i + 1, 17 + i)) for i in (0, 2)]
    return [mixed(top, bottom, i, i + 1, 16 + i, 17 + i) for top, bottom in halves for i in (0, 2)]


@intrinsic
def read_strip(_: Any, address: Any, stride: Any, marker: Any, lines: Any, block: Any, row: Any) -> Any:
    """Write 16 rows to ``block[lines, row:]``, as the reader's ``as_float32`` would. They have the marker's type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, stride, marker, _, _, row = arguments
        lines, block = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (3, 4))

        def subroutine(i: int) -> Lanes:
            pointer = builder.inttoptr(builder.add(address, builder.mul(stride, I64(i))), marker.type.as_pointer())
            return Lanes.load(builder, pointer, STRIP_COLUMNS)

        def converted(values: Lanes) -> Lanes:
            is_marked = Lanes(builder, builder.fcmp_ordered("==", values.value, values.like(marker)))
            if marker.type != ir.FloatType():
                values = Lanes(builder, builder.fptrunc(values.value, ir.VectorType(ir.FloatType(), STRIP_ROWS)))
            largest = Lanes(builder, values.like(float(np.finfo(np.float32).max)))
            return (~is_marked).select((largest < values).select(largest, values), np.nan)

        rows = [converted(_joined([subroutine(i) for i in range(first, STRIP_ROWS, 4)])) for first in range(4)]
        for column, values in enumerate(_transposed(*rows)):
            line = builder.load(builder.gep(lines.data, [I64(column)]))
            with builder.if_then(builder.icmp_signed(">=", line, I64(0))):
                place = builder.add(builder.mul(line, builder.extract_value(block.shape, 1)), row)
                values.store(builder.gep(block.data, [place]))

    return types.void(types.int64, types.int64, marker, lines, block, types.int64), emit
