"""Rules out most features at a third of the cost of scoring them.

A split beats a target if ``g_l^2 / d_l + g_r^2 / d_r`` does, where ``d`` is ``h + lambda``; alpha and
bounds only lower its score. Multiplied out, and with a margin for rounding, that test needs neither
a division nor float64. It only spares work: what passes is scored exactly.
"""

from typing import Any

import numpy as np

from hornbeam.grow.cpu.buffers import Buffers
from hornbeam.grow.cpu.histogram import Planes
from hornbeam.grow.fixed_point import PACKED
from hornbeam.runtime.intrinsics import intrinsic
from hornbeam.runtime.jit import helper
from hornbeam.runtime.lanes import I32, Lanes
from hornbeam.runtime.late import types

Screen = tuple[np.float32, np.float32, np.float32, np.float32]
"""Factors on gradients and hessians that make the target and ``d`` of the node 1; lambda; the least ``d``."""

_WIDTH = 16
_MARGIN = 1 - 1e-5


def _screen_lanes(packed: bool) -> Any:
    """The test for 16 cells from an index, of which some may lie past the end. Returns a bit for each."""

    def define(_: Any, cells: Any, start: Any, extra: Any, total: Any, screen: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            planes = [
                context.make_array(cells[i])(context, builder, builder.extract_value(arguments[0], i)) for i in (0, 1)
            ]
            pointers = [builder.gep(plane.data, [arguments[1]]) for plane in planes]
            extras, totals = ([builder.extract_value(pair, i) for i in (0, 1)] for pair in arguments[2:4])
            if packed:
                halves = Lanes.load(builder, builder.bitcast(pointers[0], I32.as_pointer()), 2 * _WIDTH)
                g, h = halves.every_other(1), halves.every_other(0)
                extras, totals = ([builder.trunc(value, I32) for value in pair] for pair in (extras, totals))
            else:
                g, h = (Lanes.load(builder, pointer, _WIDTH) for pointer in pointers)
            g, h = g + extras[0], h + extras[1]
            per_g, per_h, reg_lambda, least = (builder.extract_value(arguments[4], i) for i in range(4))
            left_g, right_g = (side.as_float32() * per_g for side in (g, g.__rsub__(totals[0])))
            left, right = (side.as_float32() * per_h + reg_lambda for side in (h, h.__rsub__(totals[1])))
            fails = left_g * left_g * right + right_g * right_g * left < left * right
            inside = Lanes.numbers(builder, _WIDTH) < builder.trunc(builder.sub(planes[0].nitems, arguments[1]), I32)
            return (inside & ~fails & ~(left < least) & ~(right < least)).bits()

        return types.int64(cells, types.int64, extra, total, screen), emit

    return intrinsic(define)


_screen_packed, _screen_planes = _screen_lanes(True), _screen_lanes(False)


@helper
def screen_for(state: Buffers, work: Any, gain: float) -> Screen:
    """The test for splits of a node that come near a gain."""
    growth = state.growth
    whole = work.h * growth.unit_h + growth.reg_lambda
    per_g = growth.unit_g / np.sqrt(max(work.score + gain, 0.0) * _MARGIN * whole)
    least = (growth.least_hessian + growth.reg_lambda) / whole * _MARGIN
    return (
        np.float32(per_g),
        np.float32(growth.unit_h / whole),
        np.float32(growth.reg_lambda / whole),
        np.float32(least),
    )


@helper
def may_win(state: Buffers, work: Any, cells: Planes, extra: tuple[int, int], screen: Screen) -> bool:
    """Whether any cell, with ``extra`` added, passes as one side of a split."""
    total, passed = (work.g, work.h), 0
    if state.form == PACKED:
        for start in range(0, len(cells[0]), _WIDTH):
            passed |= _screen_packed(cells, start, extra, total, screen)
    else:
        for start in range(0, len(cells[0]), _WIDTH):
            passed |= _screen_planes(cells, start, extra, total, screen)
    return passed != 0
