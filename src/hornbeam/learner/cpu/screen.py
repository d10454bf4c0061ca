"""The *screen*: cheap float32 *ceilings* on the scores of splits, which leave only a few to be scored exactly.

Write ``g`` for a side's sum of gradients, ``d`` for its sum of hessians plus lambda, and ``G`` and ``D`` for the totals
of both sides. A split then scores

    G^2 / D + (g_l - G d_l / D)^2 D / (d_l d_r)

and alpha and bounds on the weights only lower that. A split's ceiling is the second term, rounded up and on a scale of
its own. It is the same whichever side a cell holds, so one loop can run on through the cells of many features.

The screen only saves time: it never changes which split wins.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hornbeam.learner.cpu.workspace import Planes
from hornbeam.learner.growth.fixed_point import PACKED
from hornbeam.learner.growth.state import Growth, NodeStats
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import (
    call_llvm,
    element_pointer,
    highest_bit,
    intrinsic,
    lowest_bit,
)
from hornbeam.runtime.jit.lazy_imports import cgutils, types
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.simd.lanes import I32, I64, Lanes

Ceilings = NDArray[np.float32]
"""One for each cell, or 0 if its split is not allowed. Vectors reach up to ``OVERRUN`` places past the last."""

OVERRUN = 32
ROUNDING_SLACK = 1 - 1e-5  # a factor that lowers the gain to beat, so that rounding never rules out a winner

_WIDTH = 16  # cells in a vector; a histogram has padding for those past its end
# The cell in each lane. In this order, AVX2 separates gradients from hessians within each half of a vector.
_CELL_ORDER = 0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15
_ERROR = 2.0**-20  # of a few float32 operations on numbers up to 1
_WIDE_SCALE = 2.0**-24  # keeps the square of a 64-bit sum of gradients within the range of float32
_LEAST_CEILING = 1e-30  # above that of a split that is not allowed, and below that of any that gains


class Screen(NamedTuple):
    """A node's constants, in the terms of this module's docstring."""

    sum_hessian: int
    least_hessian: np.float32  # of a child, in the units of the integers
    per_hessian: np.float32  # scales the integer hessians so that D is 1
    reg_lambda: np.float32  # on that scale
    minus_gradient: np.float32  # -G
    error: np.float32  # a bound on the rounding error of ``g_l - G d_l / D``
    at_no_gain: float  # the ceiling of a split that gains nothing
    per_gain: float  # how much the ceiling rises for each unit of gain


@helper
def screen_for(growth: Growth, stats: NodeStats) -> Screen:
    total = stats.sum_gradient * growth.gradient_unit
    whole = stats.sum_hessian * growth.hessian_unit + 2 * growth.reg_lambda
    scale = 1.0 if growth.form == PACKED else _WIDE_SCALE
    per_gradient = scale / growth.gradient_unit
    per_score = whole * per_gradient * per_gradient * ROUNDING_SLACK
    return Screen(
        stats.sum_hessian,
        np.float32(max(growth.least_hessian / growth.hessian_unit, 1.0) * ROUNDING_SLACK),
        np.float32(growth.hessian_unit / whole),
        np.float32(growth.reg_lambda / whole),
        np.float32(-stats.sum_gradient * scale),
        np.float32(abs(stats.sum_gradient) * scale * _ERROR),
        (stats.score - total * total / whole * (1 + 1e-12)) * per_score,
        per_score * ROUNDING_SLACK,
    )


@helper
def ceiling_for(screen: Screen, gain: float) -> np.float32:
    """The least ceiling of a split that could reach ``gain``."""
    return np.float32(max(_LEAST_CEILING, screen.at_no_gain + screen.per_gain * gain))


def _call(name: str, first: Lanes, *others: Any) -> Lanes:
    """One of LLVM's functions of float32 vectors."""
    operands = [first.value, *map(first.like, others)]
    return Lanes(first.builder, call_llvm(first.builder, f"llvm.{name}.v{_WIDTH}f32", first.value.type, operands))


def _divide(dividend: Lanes, divisor: Lanes) -> Lanes:
    return Lanes(dividend.builder, dividend.builder.fdiv(dividend.value, divisor.value))


def _higher(first: Lanes, second: Lanes) -> Lanes:
    return (second < first).select(first, second)


def _across(lanes: Lanes, combine: Any) -> Any:
    """Combine all the lanes into one number."""
    while lanes.count > 1:
        half = lanes.count // 2
        lanes = combine(lanes.shuffle(lanes, range(half)), lanes.shuffle(lanes, range(half, 2 * half)))
    return lanes.builder.extract_element(lanes.value, I32(0))


def _as_float32(integers: Lanes) -> Lanes:
    """AVX2 has no vector conversion from int64, so each is converted as two int32s."""
    if integers.element == I32:
        return integers.as_float32()
    builder = integers.builder
    low, high = (
        Lanes(builder, builder.trunc(part.value, ir.VectorType(I32, _WIDTH))).as_float32()
        for part in (integers, (integers + (1 << 31)) >> 32)
    )
    return _call("fmuladd", high, 2.0**32, low)


def _in_cell_order(lanes: Lanes) -> Lanes:
    """Put lanes in ``_CELL_ORDER``, or back: that order is its own inverse."""
    return lanes.shuffle(lanes, _CELL_ORDER)


def _for_each_vector(context: Any, builder: Any, signature: Any, arguments: Any, packed: bool, visit: Any) -> None:
    """Write the loop of an intrinsic whose first argument is some cells.

    ``visit(start, gradients, hessians, cut)`` writes its body. ``cut`` sets to zero the lanes past the last cell.
    """
    planes = [
        context.make_array(signature.args[0][i])(context, builder, builder.extract_value(arguments[0], i))
        for i in (0, 1)
    ]

    def visit_at(start: Any, cut: Any) -> None:
        pointers = [builder.gep(plane.data, [start]) for plane in planes]
        if packed:
            halves = Lanes.load(builder, builder.bitcast(pointers[0], I32.as_pointer()), 2 * _WIDTH)
            sums = [halves.shuffle(halves, [2 * cell + half for cell in _CELL_ORDER]) for half in (1, 0)]
        else:
            sums = [_in_cell_order(Lanes.load(builder, pointer, _WIDTH)) for pointer in pointers]
        visit(start, *sums, cut)

    count = builder.extract_value(planes[0].shape, 0)
    n_whole = builder.and_(count, I64(-_WIDTH))
    with cgutils.for_range_slice(builder, I64(0), n_whole, I64(_WIDTH)) as (start, _):
        visit_at(start, lambda lanes: lanes)
    with builder.if_then(builder.icmp_signed("<", n_whole, count)):
        inside = _in_cell_order(Lanes.numbers(builder, _WIDTH)) < builder.trunc(builder.sub(count, n_whole), I32)
        visit_at(n_whole, lambda lanes: inside.select(lanes, 0.0))


def _running(builder: Any) -> Any:
    """A variable that holds a float32 vector, at first of zeros."""
    return cgutils.alloca_once_value(builder, Lanes.zeros(builder, ir.FloatType(), _WIDTH).value)


def _ceiling_writer(packed: bool, with_missing: bool) -> Any:
    """Makes the loop of ``write_ceilings``, or ``with_missing``, that of ``raise_ceilings``."""

    def define(_: Any, cells: Any, missing: Any, screen: Any, ceilings: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            integer = I32 if packed else I64
            missing_sums = [builder.trunc(builder.extract_value(arguments[1], i), integer) for i in (0, 1)]
            node = Screen(*cgutils.unpack_tuple(builder, arguments[2]))
            out = context.make_array(ceilings)(context, builder, arguments[3]).data
            highest = _running(builder)

            def visit(start: Any, gradients: Lanes, hessians: Lanes, cut: Any) -> None:
                if with_missing:
                    gradients += missing_sums[0]
                    hessians += missing_sums[1]
                left = _as_float32(hessians)
                right = _as_float32(builder.trunc(node.sum_hessian, integer) - hessians)
                allowed = (left < right).select(left, right) >= node.least_hessian
                left, right = (_call("fmuladd", side, node.per_hessian, node.reg_lambda) for side in (left, right))
                gradients = _as_float32(gradients) if packed else _as_float32(gradients) * _WIDE_SCALE
                surplus = _call("fmuladd", left, node.minus_gradient, gradients)
                surplus = _call("fabs", surplus) + node.error
                own = cut(allowed.select(_divide(surplus * surplus, left * right), 0.0))
                builder.store(_higher(own, Lanes(builder, builder.load(highest))).value, highest)
                own = _in_cell_order(own)
                pointer = builder.gep(out, [start])
                (_higher(own, Lanes.load(builder, pointer, _WIDTH)) if with_missing else own).store(pointer)

            _for_each_vector(context, builder, signature, arguments, packed, visit)
            return _across(Lanes(builder, builder.load(highest)), _higher)

        return types.float32(cells, types.UniTuple(types.int64, 2), screen, ceilings), emit

    return intrinsic(define)


_write_packed = _ceiling_writer(True, False)
_write_planes = _ceiling_writer(False, False)
_raise_packed = _ceiling_writer(True, True)
_raise_planes = _ceiling_writer(False, True)


@subroutine
def _write_unpacked(cells: Planes, screen: Screen, ceilings: Ceilings) -> np.float32:
    return np.float32(_write_planes(cells, (0, 0), screen, ceilings))


@subroutine
def _raise_unpacked(cells: Planes, missing: tuple[int, int], screen: Screen, ceilings: Ceilings) -> np.float32:
    return np.float32(_raise_planes(cells, missing, screen, ceilings))


@helper
def write_ceilings(growth: Growth, cells: Planes, screen: Screen, ceilings: Ceilings) -> np.float32:
    """Write the ceiling of each split that has a cell on one side, and return the highest."""
    if growth.form == PACKED:
        return np.float32(_write_packed(cells, (0, 0), screen, ceilings))
    return _write_unpacked(cells, screen, ceilings)


@helper
def raise_ceilings(
    growth: Growth, cells: Planes, missing: tuple[int, int], screen: Screen, ceilings: Ceilings
) -> np.float32:
    """Raise each ceiling to that of the split with its cell plus ``missing`` on one side. Returns the highest such."""
    if growth.form == PACKED:
        return np.float32(_raise_packed(cells, missing, screen, ceilings))
    return _raise_unpacked(cells, missing, screen, ceilings)


@intrinsic
def _reaching(_: Any, ceilings: Any, start: Any, least: Any) -> Any:
    """A bit for each of ``OVERRUN`` ceilings from ``start``, set if it is at least ``least``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = Lanes.load(builder, element_pointer(context, builder, signature, arguments), OVERRUN)
        return (lanes >= arguments[2]).bits()

    return types.int64(ceilings, types.int64, types.float32), emit


@helper
def first_reaching(ceilings: Ceilings, start: int, stop: int, least: np.float32) -> int:
    """The first place from ``start`` whose ceiling is at least ``least``. If none is before ``stop``, that or more."""
    while start < stop:
        found = _reaching(ceilings, start, least)
        if found:
            return int(start + lowest_bit(found))
        start += OVERRUN
    return start


@helper
def last_reaching(ceilings: Ceilings, first: int, stop: int, least: np.float32) -> int:
    """The last place before ``stop`` whose ceiling is at least ``least``, as that at ``first`` is."""
    last = first
    for start in range(first, stop, OVERRUN):
        found = _reaching(ceilings, start, least) & ((1 << min(stop - start, OVERRUN)) - 1)
        last = start + highest_bit(found) if found else last
    return last


def _spread_summer(packed: bool) -> Any:
    """Makes the loop of ``level_spread``."""

    def define(_: Any, cells: Any, minus_mean: Any, damping: Any, least_hessian: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            totals = _running(builder), _running(builder)

            def visit(start: Any, gradients: Lanes, hessians: Lanes, cut: Any) -> None:
                hessians = _as_float32(hessians)
                surplus = _call("fmuladd", hessians, arguments[1], _as_float32(gradients))
                share = _divide(Lanes(builder, hessians.like(1.0)), hessians + arguments[2])
                share = cut((hessians >= arguments[3]).select(share, 0.0))
                for total, term in zip(totals, (surplus * share * surplus, hessians * share), strict=True):
                    builder.store((term + Lanes(builder, builder.load(total))).value, total)

            _for_each_vector(context, builder, signature, arguments, packed, visit)
            sums = [_across(Lanes(builder, builder.load(total)), Lanes.__add__) for total in totals]
            return context.make_tuple(builder, signature.return_type, sums)

        return types.UniTuple(types.float32, 2)(cells, *[types.float32] * 3), emit

    return intrinsic(define)


_spread_packed = _spread_summer(True)
_spread_planes = _spread_summer(False)


@subroutine
def _spread_unpacked(
    cells: Planes, minus_mean: float, damping: float, least_hessian: float
) -> tuple[np.float32, np.float32]:
    spread, count = _spread_planes(cells, minus_mean, damping, least_hessian)
    return spread, count


@helper
def level_spread(cells: Planes, packed: bool, mean: float, damping: float, least_hessian: float) -> tuple[float, float]:
    """Float32 sums of ``(g - mean h)^2 / (h + damping)`` and of ``h / (h + damping)``, in the units of the integers.

    They are over the levels whose ``h`` is at least ``least_hessian``.
    """
    if packed:
        spread, count = _spread_packed(cells, -mean, damping, least_hessian)
    else:
        spread, count = _spread_unpacked(cells, -mean, damping, least_hessian)
    return np.float64(spread), np.float64(count)
