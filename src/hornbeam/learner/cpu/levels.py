"""The steps of the search that only a categorical feature needs. ``search.py`` has the rules, and calls these.

``most_gain`` can rule a feature out before its levels are sorted. ``present_levels`` lists those that a node has rows
of. ``tries_sets`` decides whether to sort them, which ``write_keys`` and ``order_keys`` then do.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.scoring import as_float, sums_at
from hornbeam.learner.cpu.screen import level_spread
from hornbeam.learner.cpu.workspace import Planes, Workspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED, UNPACKED
from hornbeam.learner.growth.gain import level_evidence, level_key, levels_to_try
from hornbeam.learner.growth.state import Growth, NodeStats, SplitCandidate, rules_of
from hornbeam.runtime.jit.decorators import helper, summing_helper
from hornbeam.runtime.jit.intrinsics import count_ones, element_pointer, intrinsic, lowest_bit, signed, unsigned
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.simd.lanes import Lanes
from hornbeam.runtime.simd.sorting import sort_parts

Keys = NDArray[np.int64]
"""What levels are sorted by: the leaf weight in the high half, and the level's number in the low half."""

# These two together bound the rounding error of ``level_spread``.
_SUM_ERROR = 1e-3  # as a share of its result
_MEAN_ERROR = 1e-8  # as a share of the node's G^2 / H
_NO_DAMPING = 1e-18  # spares a level without rows a division by zero
_WIDTH = 16  # cells compared at once; a histogram has padding for those past its end
_AT_ONCE = 8  # levels that are listed before the loop tests whether any are left
_FEW_LEVELS = 128  # with more, noise alone lifts ``most_gain`` too high to rule a feature out


@intrinsic
def _nonzero_bits(_: Any, cells: Any, start: Any) -> Any:
    """A bit for each of ``_WIDTH`` cells from ``start``, set if it is not zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Lanes.load(builder, element_pointer(context, builder, signature, arguments), _WIDTH).is_nonzero().bits()

    return types.int64(cells, types.int64), emit


@helper
def _present_bits(cells: Planes, start: int, count: int, packed: bool) -> int:
    """A bit for each of up to 64 levels from ``start``, set if the node has rows of it."""
    bits = 0
    for offset in range(0, count, _WIDTH):
        bits |= _nonzero_bits(cells[0], start + offset) << offset
        if not packed:
            bits |= _nonzero_bits(cells[1], start + offset) << offset
    return bits & int(signed(~unsigned(0) >> unsigned(64 - count)))


@subroutine
def _list_present(workspace: Workspace, cells: Planes, thread: int) -> int:
    """Do the work of ``present_levels``, and return how many there are."""
    packed = workspace.growth.form == PACKED
    levels = workspace.keys[thread]
    count = 0
    for start in range(0, len(cells[0]), 64):
        n_left = len(cells[0]) - start
        bits = _present_bits(cells, start, 64, packed) if n_left >= 64 else _present_bits(cells, start, n_left, packed)
        at = count
        count += count_ones(bits)
        while True:  # a fixed number of levels is written, needed or not, so that this branch is well predicted
            for i in range(_AT_ONCE):
                levels[unsigned(at + i)] = start + lowest_bit(bits)
                bits &= bits - 1
            at += _AT_ONCE
            if not bits:
                break
    for plane in range(1 if packed else 2):
        source = cells[plane]
        target = workspace.ordered[plane, thread]
        for i in range(count):
            target[i] = source[unsigned(levels[i])]
    return count


@helper
def present_levels(workspace: Workspace, cells: Planes, thread: int) -> Planes:
    """The cells of the levels that a node has rows of, in ``workspace.ordered``. Their numbers go to its ``keys``."""
    count = _list_present(workspace, cells, thread)
    return workspace.ordered[0, thread, :count], workspace.ordered[1, thread, :count]


@helper
def is_mostly_empty(stats: NodeStats, n_levels: int) -> bool:
    """Whether a node is likely to lack so many of a feature's levels that ``present_levels`` saves time."""
    return n_levels > max(_FEW_LEVELS, stats.n_rows)


@helper
def write_keys(growth: Growth, stats: NodeStats, present: Planes, keys: Keys) -> None:
    """Turn into keys the levels' numbers that ``present_levels`` wrote."""
    rules = rules_of(growth, stats)
    gradient_unit = growth.gradient_unit
    hessian_unit = growth.hessian_unit
    packed = growth.form == PACKED
    max_step = growth.max_step
    for i in range(len(keys)):
        gradient, hessian = sums_at(present, i, packed)
        sum_gradient = as_float(gradient, packed) * gradient_unit
        sum_hessian = as_float(hessian, packed) * hessian_unit
        keys[i] = level_key(sum_gradient, sum_hessian, keys[i], rules, max_step)


@helper
def order_keys(workspace: Workspace, keys: Keys, n_levels: int, thread: int) -> tuple[int, int]:
    """Sort the two ends that are tried of the present levels' keys. Returns the length of the low end and the high."""
    n_negative = 0
    for i in range(len(keys)):
        n_negative += keys[i] < 0
    n_low, n_high = levels_to_try(n_levels, len(keys), n_negative, workspace.growth.max_cat_threshold)
    sort_parts(keys, 0, n_low, len(keys) - n_high, workspace.sort_scratch[thread])
    return n_low, n_high


@helper
def ordered_sums(workspace: Workspace, cells: Planes, keys: Keys, count: int, from_top: bool, thread: int) -> Planes:
    """Write to ``workspace.ordered`` and return the sums of the first 1, 2, ... ``count`` levels from one end."""
    out = workspace.ordered[0, thread, :count], workspace.ordered[1, thread, :count]
    for plane in range(1 if workspace.growth.form == PACKED else 2):
        source = cells[plane]
        target = out[plane]
        total = 0
        for i in range(count):
            total += source[unsigned(keys[unsigned(len(keys) - 1 - i if from_top else i)] & LOW_HALF)]
            target[i] = total
    return out


@summing_helper
def evidence(growth: Growth, stats: NodeStats, cells: Planes) -> float:
    """The sum of ``level_evidence`` over a feature's levels."""
    packed = growth.form == PACKED
    total = 0.0
    gradient_unit = growth.gradient_unit
    hessian_unit = growth.hessian_unit
    reg_lambda = growth.reg_lambda
    noise = growth.noise
    mean = stats.sum_gradient * gradient_unit / (stats.sum_hessian * hessian_unit)
    for level in range(len(cells[0])):
        gradient, hessian = sums_at(cells, level, packed)
        sum_gradient = as_float(gradient, packed) * gradient_unit
        sum_hessian = as_float(hessian, packed) * hessian_unit
        total += level_evidence(sum_gradient, sum_hessian, mean, reg_lambda, noise)
    return total


@subroutine
def _has_evidence(growth: Growth, stats: NodeStats, cells: Planes) -> bool:
    return evidence(growth, stats, cells) > 0


@helper
def tries_sets(growth: Growth, stats: NodeStats, cells: Planes, present: Planes) -> bool:
    """Whether a node splits a feature's levels into two sets, rather than one level from the rest.

    ``present`` has the same cells, but may leave out the empty ones. The evidence is summed in float32, and again in
    float64 only if rounding leaves its sign in doubt.
    """
    if len(cells[0]) < growth.max_cat_to_onehot:
        return False
    if growth.trusts_sets:
        return True
    if growth.form != UNPACKED:  # else hessians may be negative, and the error has no such bound
        mean = stats.sum_gradient / stats.sum_hessian
        spread, count = level_spread(present, growth.form == PACKED, mean, growth.reg_lambda / growth.hessian_unit, 1.0)
        noise = growth.noise * growth.hessian_unit / (growth.gradient_unit * growth.gradient_unit) * count
        if abs(spread - noise) > _SUM_ERROR * (spread + noise) + _MEAN_ERROR * mean * stats.sum_gradient:
            return spread > noise
    return _has_evidence(growth, stats, cells)


@helper
def most_gain(growth: Growth, stats: NodeStats, cells: Planes, missing: tuple[int, int]) -> float:
    """More than any split of a feature's levels can gain: the gain of a leaf for each level, without lambda."""
    if len(cells[0]) > _FEW_LEVELS or growth.form == UNPACKED:
        return math.inf
    mean = stats.sum_gradient / stats.sum_hessian
    spread = level_spread(cells, growth.form == PACKED, mean, _NO_DAMPING, 0.0)[0]
    surplus = missing[0] - mean * missing[1]
    spread += surplus * surplus / (missing[1] + _NO_DAMPING)
    score = spread * (1 + _SUM_ERROR) + mean * stats.sum_gradient * (1 + _MEAN_ERROR)
    return float(score * growth.gradient_unit * growth.gradient_unit / growth.hessian_unit - stats.score)


@helper
def write_set(keys: Keys, n_levels: int, split: SplitCandidate, words: NDArray[np.uint32]) -> None:
    """Write to ``words`` a bit for each level, set if it goes right.

    Only an ordered split reads ``keys``: those of the levels that have rows, in any order.
    """
    pivot = split.bin
    words[: (n_levels + 31) >> 5].fill(0)
    if not split.ordered:
        words[pivot >> 5] = 1 << (pivot & 31)
        return
    n_below = min(max(pivot + 1, 0), n_levels)  # without rows, a level has weight zero, so its key is its number
    words[: n_below >> 5].fill(LOW_HALF)
    if n_below & 31:
        words[n_below >> 5] = (1 << (n_below & 31)) - 1
    for key in keys:
        level = key & LOW_HALF
        words[unsigned(level >> 5)] ^= signed((key <= pivot) != (level <= pivot)) << (level & 31)
