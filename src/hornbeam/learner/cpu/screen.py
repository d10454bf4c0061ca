"""Rules out most features at a fraction of the cost of scoring them.

With ``d`` for ``h + lambda``, and ``G`` and ``D`` for the two sides' sums, a split scores
``G^2 / D + (g_l - G d_l / D)^2 D / (d_l d_r)``; alpha and bounds only lower that. Multiplied out,
and with margins for rounding, the test against a target needs neither a division nor float64.
It only spares work: what passes is scored exactly.
"""

from typing import Any

import numpy as np

from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.histogram import Planes
from hornbeam.learner.growth.fixed_point import PACKED
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import call_llvm, intrinsic
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.simd.lanes import I32, Lanes

Screen = tuple[np.float32, ...]
"""Factors on gradients and hessians that make the target and ``D`` 1; then lambda, ``-G``, the rounding
error of a difference from ``G``, and the least ``d_l d_r`` of a split that is allowed, all in those terms."""

_WIDTH = 16
_MARGIN = 1 - 1e-5
_ERROR = 2.0**-21  # of a few float32 operations on numbers up to 1


def _screen_lanes(packed: bool) -> Any:
    """The test for ``count`` cells from an index, and at most 16. Returns a bit for each that passes."""

    def define(_: Any, cells: Any, start: Any, count: Any, extra: Any, screen: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def float_lanes(name: str, *operands: Any) -> Lanes:
                vectors = [g.like(operand) for operand in operands]
                return Lanes(builder, call_llvm(builder, f"llvm.{name}.v{_WIDTH}f32", g.value.type, vectors))

            planes = (
                context.make_array(cells[i])(context, builder, builder.extract_value(arguments[0], i)) for i in (0, 1)
            )
            pointers = [builder.gep(plane.data, [arguments[1]]) for plane in planes]
            extras = [builder.extract_value(arguments[3], i) for i in (0, 1)]
            if packed:
                halves = Lanes.load(builder, builder.bitcast(pointers[0], I32.as_pointer()), 2 * _WIDTH)
                g = halves.every_other(1)
                h = halves.every_other(0)
                extras = [builder.trunc(value, I32) for value in extras]
            else:
                g, h = (Lanes.load(builder, pointer, _WIDTH) for pointer in pointers)
            g = (g + extras[0]).as_float32()
            h = (h + extras[1]).as_float32()
            per_g, per_h, reg_lambda, less_g, error, least = (builder.extract_value(arguments[4], i) for i in range(6))
            left = float_lanes("fmuladd", h, per_h, reg_lambda)
            surplus = float_lanes("fabs", float_lanes("fmuladd", left, less_g, g * per_g)) + error
            product = left * (1 - _ERROR - left)
            fails = (surplus * surplus < product) | (product < least)
            return ((Lanes.numbers(builder, _WIDTH) < builder.trunc(arguments[2], I32)) & ~fails).bits()

        return types.int64(cells, types.int64, types.int64, extra, screen), emit

    return intrinsic(define)


_screen_packed = _screen_lanes(True)
_screen_planes = _screen_lanes(False)


@helper
def screen_for(state: Buffers, work: Any, gain: float) -> Screen:
    """The test for splits of a node that come near a gain. If any might, it gives NaN or infinity, which pass."""
    growth = state.growth
    total = work.g * growth.unit_g
    whole = work.h * growth.unit_h + 2 * growth.reg_lambda
    target = work.score + gain * _MARGIN - total * total / whole * (1 + 1e-12)
    per_g = 1 / np.sqrt(target * _MARGIN * whole)
    least = (growth.least_hessian + growth.reg_lambda) / whole
    return (
        np.float32(growth.unit_g * per_g),
        np.float32(growth.unit_h / whole),
        np.float32(growth.reg_lambda / whole),
        np.float32(-total * per_g),
        np.float32(abs(total) * per_g * _ERROR),
        np.float32(min(least, 0.5) * (1 - min(least, 0.5)) - 2 * _ERROR),
    )


@helper
def _passes(cells: Planes, start: int, count: int, extra: tuple[int, int], screen: Screen, packed: bool) -> int:
    if packed:
        return int(_screen_packed(cells, start, count, extra, screen))
    return int(_screen_planes(cells, start, count, extra, screen))


@helper
def _any_passes(cells: Planes, extra: tuple[int, int], screen: Screen, packed: bool) -> bool:
    n_whole = (len(cells[0]) - 1) & -_WIDTH
    for start in range(0, n_whole, _WIDTH):
        if _passes(cells, start, _WIDTH, extra, screen, packed):
            return True
    return len(cells[0]) > 0 and _passes(cells, n_whole, len(cells[0]) - n_whole, extra, screen, packed) != 0


@helper
def may_win(state: Buffers, cells: Planes, extra: tuple[int, int], screen: Screen) -> bool:
    """Whether any cell, with ``extra`` added, passes as one side of a split."""
    return _any_passes(cells, extra, screen, True) if state.form == PACKED else _any_passes(cells, extra, screen, False)
