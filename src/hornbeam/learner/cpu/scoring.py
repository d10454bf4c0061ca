"""The exact gains of one feature's splits. Its cells are cumulative, so each is scored by itself, in vectors."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.screen import (
    Ceilings,
    Screen,
    ceiling_for,
    first_reaching,
    last_reaching,
    raise_ceilings,
    write_ceilings,
)
from hornbeam.learner.cpu.workspace import Planes, Workspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED
from hornbeam.learner.growth.gain import is_plain, split_score
from hornbeam.learner.growth.state import NodeStats, rules_of
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import reinterpret, unsigned
from hornbeam.runtime.jit.subroutines import subroutine

FIRST_PASS_SHARE = np.float32(0.999)
"""The best split's ceiling is nearly always at least this share of the highest, so those splits are scored first."""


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
def cells_between(cells: Planes, start: int, stop: int) -> Planes:
    return cells[0][unsigned(start) : unsigned(stop)], cells[1][unsigned(start) : unsigned(stop)]


@helper
def best_split(
    workspace: Workspace,
    stats: NodeStats,
    cells: Planes,
    missing: tuple[int, int],
    direction: int,
    last: bool,
    thread: int,
) -> tuple[float, int]:
    """The highest gain of some splits, or 0, and the first or the ``last`` place that has it.

    A split's left side is a cell plus ``missing``: the sums of the missing values if they go left, else zeros.
    ``direction`` is that of the feature's monotone constraint.
    """
    gains = workspace.gains[thread, : len(cells[0])]
    if not is_plain(rules_of(workspace.growth, stats), direction):
        gain = _score_constrained(workspace, stats, cells, missing, gains, direction)
    elif workspace.growth.form == PACKED:  # constant arguments give each case a loop without these tests inside
        gain = _score_all(workspace, stats, cells, missing, gains, True, True, 0)
    else:
        gain = _score_unpacked(workspace, stats, cells, missing, gains)
    at = len(gains) - 1 if last else 0
    while gain > 0 and gains[unsigned(at)] != gain:
        at += -1 if last else 1
    return gain, at


@subroutine
def _score_unpacked(
    workspace: Workspace, stats: NodeStats, cells: Planes, missing: tuple[int, int], gains: NDArray[np.float64]
) -> float:
    return _score_all(workspace, stats, cells, missing, gains, False, True, 0)


@subroutine
def _score_constrained(
    workspace: Workspace,
    stats: NodeStats,
    cells: Planes,
    missing: tuple[int, int],
    gains: NDArray[np.float64],
    direction: int,
) -> float:
    return _score_all(workspace, stats, cells, missing, gains, workspace.growth.form == PACKED, False, direction)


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
    """Write to ``gains``, (cells,), the gain of each split. Returns the highest, or 0."""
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
def best_screened_split(
    workspace: Workspace,
    stats: NodeStats,
    cells: Planes,
    missing: tuple[int, int],
    direction: int,
    last: bool,
    screen: Screen,
    ceilings: Ceilings,
    thread: int,
) -> tuple[float, int]:
    """As ``best_split``, unless the gain is clearly below ``stats.to_beat``: it may then be too low, or 0.

    ``ceilings`` is scratch space.
    """
    if missing[0] | missing[1]:
        ceilings[: len(cells[0])].fill(0)
        highest = raise_ceilings(workspace.growth, cells, missing, screen, ceilings)
    else:
        highest = write_ceilings(workspace.growth, cells, screen, ceilings)
    needed = ceiling_for(screen, stats.to_beat)
    if not highest >= needed:  # NaN too, from an infinite lambda
        return 0.0, 0
    least = max(needed, highest * FIRST_PASS_SHARE)
    while True:
        start = first_reaching(ceilings, 0, len(cells[0]), least)
        stop = last_reaching(ceilings, start, len(cells[0]), least) + 1
        gain, at = best_split(workspace, stats, cells_between(cells, start, stop), missing, direction, last, thread)
        needed = max(needed, ceiling_for(screen, gain))
        if needed >= least:
            return gain, start + at
        least = needed
