"""Scores all the splits of one feature. Its cells are cumulative, so each is scored by itself, in vectors.

``score_splits`` gives the exact gains. Before it, a cheap *screen* (``may_win``) rules out most features, as unable to
beat the best gain so far. Write ``g`` for a side's sum of gradients, ``d`` for its sum of hessians plus lambda, and
``G`` and ``D`` for the totals of both sides. A split then scores

    G^2 / D + (g_l - G d_l / D)^2 D / (d_l d_r)

and alpha and bounds only lower that. Multiplied out, a comparison of this with a target needs neither a division nor
float64. The screen only saves time: it never changes which split wins.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.workspace import Planes, Workspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED
from hornbeam.learner.growth.gain import is_plain, split_score
from hornbeam.learner.growth.state import NodeStats, rules_of
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import call_llvm, intrinsic, reinterpret, unsigned
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.simd.lanes import I32, Lanes


@helper
def sums_at(cells: Planes, index: int, packed: bool) -> tuple[int, int]:
    """The integer sums of gradients and of hessians in one cell."""
    first = cells[0][unsigned(index)]
    return (first >> 32, first & LOW_HALF) if packed else (first, cells[1][unsigned(index)])


@helper
def as_float(integer: int, packed: bool) -> float:
    """A packed sum is converted by way of int32, since AVX2 has no vector conversion from int64."""
    return float(np.int32(integer)) if packed else float(integer)


@helper
def score_splits(
    workspace: Workspace,
    stats: NodeStats,
    cells: Planes,
    missing: tuple[int, int],
    direction: int,
    gains: NDArray[np.float64],
) -> float:
    """Write to ``gains``, (cells,), the gain of each split. Returns the highest, or 0.

    A split's left side is a cell plus ``missing``: the sums of the missing values if they go left, else zeros.
    ``direction`` is that of the feature's monotone constraint.
    """
    packed = workspace.growth.form == PACKED
    plain = is_plain(rules_of(workspace.growth, stats), direction)
    if packed and plain:  # constant arguments give each case a loop of its own, without these tests inside
        best = _score_all(workspace, stats, cells, missing, gains, True, True, 0)
    elif plain:
        best = _score_all(workspace, stats, cells, missing, gains, False, True, 0)
    else:
        best = _score_all(workspace, stats, cells, missing, gains, packed, False, direction)
    return best


@helper
def _score_all(
    workspace: Workspace,
    stats: NodeStats,
    cells: Planes,
    missing: tuple[int, int],
    gains: NDArray[np.float64],
    packed: bool,
    plain: bool,
    direction: int,
) -> float:
    rules = rules_of(workspace.growth, stats)
    gradient_unit = workspace.growth.gradient_unit
    hessian_unit = workspace.growth.hessian_unit
    total_gradient = stats.sum_gradient
    total_hessian = stats.sum_hessian
    parent_score = stats.score
    best = 0
    for i in range(len(gains)):
        gradient, hessian = sums_at(cells, i, packed)
        gradient = gradient + missing[0]
        hessian = hessian + missing[1]
        left_gradient = as_float(gradient, packed) * gradient_unit
        right_gradient = as_float(total_gradient - gradient, packed) * gradient_unit
        left_hessian = as_float(hessian, packed) * hessian_unit
        right_hessian = as_float(total_hessian - hessian, packed) * hessian_unit
        score = split_score(left_gradient, left_hessian, right_gradient, right_hessian, rules, plain, direction)
        gain = score - parent_score
        gains[i] = gain
        best = max(best, reinterpret(gain, np.int64))  # as integers, since a float maximum does not vectorise
    return float(reinterpret(best, np.float64))


@helper
def locate(gains: NDArray[np.float64], gain: float, last: bool) -> int:
    """The first or the last place at which ``gains`` equals ``gain``."""
    low = len(gains)
    high = 0
    for i in range(len(gains)):
        found = gains[i] == gain
        low = min(low, i if found else len(gains))
        high = max(high, i if found else 0)
    return high if last else low


Screen = tuple[np.float32, ...]
"""The six constants of the test, in the terms of this module's docstring.

The first two scale the integer gradients and hessians so that the gain to beat and ``D`` are both 1. On that scale,
the others are lambda, ``-G``, the rounding error of a difference from ``G``, and the least allowed ``d_l d_r``.
"""

_WIDTH = 16  # cells tested at once
MARGIN = 1 - 1e-5  # lowers the gain to beat, so that rounding never rules out a winner
_ERROR = 2.0**-21  # of a few float32 operations on numbers up to 1


def _screen_lanes(packed: bool) -> Any:
    """Makes the screen's vector code, which tests up to 16 cells and returns a bit for each that passes."""

    def define(_: Any, cells: Any, start: Any, count: Any, missing: Any, screen: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def float_lanes(name: str, *operands: Any) -> Lanes:
                vectors = [gradient.like(operand) for operand in operands]
                return Lanes(builder, call_llvm(builder, f"llvm.{name}.v{_WIDTH}f32", gradient.value.type, vectors))

            planes = (
                context.make_array(cells[i])(context, builder, builder.extract_value(arguments[0], i)) for i in (0, 1)
            )
            pointers = [builder.gep(plane.data, [arguments[1]]) for plane in planes]
            missing_sums = [builder.extract_value(arguments[3], i) for i in (0, 1)]
            if packed:
                halves = Lanes.load(builder, builder.bitcast(pointers[0], I32.as_pointer()), 2 * _WIDTH)
                gradient = halves.every_other(1)
                hessian = halves.every_other(0)
                missing_sums = [builder.trunc(value, I32) for value in missing_sums]
            else:
                gradient, hessian = (Lanes.load(builder, pointer, _WIDTH) for pointer in pointers)
            gradient = (gradient + missing_sums[0]).as_float32()
            hessian = (hessian + missing_sums[1]).as_float32()
            per_gradient, per_hessian, reg_lambda, less_gradient, error, least = (
                builder.extract_value(arguments[4], i) for i in range(6)
            )
            left = float_lanes("fmuladd", hessian, per_hessian, reg_lambda)
            surplus = float_lanes("fabs", float_lanes("fmuladd", left, less_gradient, gradient * per_gradient)) + error
            product = left * (1 - _ERROR - left)
            fails = (surplus * surplus < product) | (product < least)
            return ((Lanes.numbers(builder, _WIDTH) < builder.trunc(arguments[2], I32)) & ~fails).bits()

        return types.int64(cells, types.int64, types.int64, missing, screen), emit

    return intrinsic(define)


_screen_packed = _screen_lanes(True)
_screen_planes = _screen_lanes(False)


@helper
def screen_for(workspace: Workspace, stats: NodeStats, gain: float) -> Screen:
    """The screen for splits that could reach ``gain``. If all could, it has NaN or infinity, and passes all."""
    growth = workspace.growth
    total = stats.sum_gradient * growth.gradient_unit
    whole = stats.sum_hessian * growth.hessian_unit + 2 * growth.reg_lambda
    target = stats.score + gain * MARGIN - total * total / whole * (1 + 1e-12)
    per_gradient = 1 / np.sqrt(target * MARGIN * whole)
    least = (growth.least_hessian + growth.reg_lambda) / whole
    return (
        np.float32(growth.gradient_unit * per_gradient),
        np.float32(growth.hessian_unit / whole),
        np.float32(growth.reg_lambda / whole),
        np.float32(-total * per_gradient),
        np.float32(abs(total) * per_gradient * _ERROR),
        np.float32(min(least, 0.5) * (1 - min(least, 0.5)) - 2 * _ERROR),
    )


@helper
def _passes(cells: Planes, start: int, count: int, missing: tuple[int, int], screen: Screen, packed: bool) -> int:
    if packed:
        return int(_screen_packed(cells, start, count, missing, screen))
    return int(_screen_planes(cells, start, count, missing, screen))


@helper
def _any_passes(cells: Planes, missing: tuple[int, int], screen: Screen, packed: bool) -> bool:
    n_whole = (len(cells[0]) - 1) & -_WIDTH
    for start in range(0, n_whole, _WIDTH):
        if _passes(cells, start, _WIDTH, missing, screen, packed):
            return True
    return len(cells[0]) > 0 and _passes(cells, n_whole, len(cells[0]) - n_whole, missing, screen, packed) != 0


@helper
def may_win(workspace: Workspace, cells: Planes, missing: tuple[int, int], screen: Screen) -> bool:
    """Whether the screen passes any split that has a cell plus ``missing`` on one side."""
    if workspace.growth.form == PACKED:
        return _any_passes(cells, missing, screen, True)
    return _any_passes(cells, missing, screen, False)
