"""Puts a categorical feature's levels in order, and decides whether to. ``search.py`` has the rules."""

import math

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.scoring import as_float, sums_at
from hornbeam.learner.cpu.screen import level_spread
from hornbeam.learner.cpu.workspace import Planes, Workspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED, UNPACKED
from hornbeam.learner.growth.gain import EMPTY, level_evidence, level_key, levels_to_try
from hornbeam.learner.growth.state import Growth, NodeStats, SplitCandidate, rules_of
from hornbeam.runtime.jit.decorators import helper, summing_helper
from hornbeam.runtime.jit.intrinsics import signed, unsigned
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.simd.sorting import sort_parts

Keys = NDArray[np.int64]
"""What levels are sorted by: the leaf weight in the high half, and the level's number in the low half."""

# The rounding error of ``level_spread`` is under the first share of its result plus the second of the node's G^2 / H.
_SUM_ERROR = 1e-3
_MEAN_ERROR = 1e-8
_NO_DAMPING = 1e-18  # spares a level without rows a division by zero
_FEW_LEVELS = 128  # with more, noise alone lifts ``most_gain`` too high to rule a feature out


@helper
def write_keys(workspace: Workspace, stats: NodeStats, cells: Planes, keys: Keys) -> None:
    """Write each level's key to ``keys``, (levels,), or ``EMPTY`` if the node has no rows of it."""
    rules = rules_of(workspace.growth, stats)
    gradient_unit = workspace.growth.gradient_unit
    hessian_unit = workspace.growth.hessian_unit
    packed = workspace.growth.form == PACKED
    max_step = workspace.growth.max_step
    for level in range(len(keys)):
        gradient, hessian = sums_at(cells, level, packed)
        sum_gradient = as_float(gradient, packed) * gradient_unit
        sum_hessian = as_float(hessian, packed) * hessian_unit
        key = level_key(sum_gradient, sum_hessian, level, rules, max_step)
        keys[level] = key if gradient | hessian else EMPTY


@helper
def order_keys(workspace: Workspace, n_levels: int, thread: int) -> tuple[Keys, int, int]:
    """Drop the empty levels from ``workspace.keys``, and sort the two ends of the others that are tried.

    Returns those keys, and how many levels to try from the low end and from the high end.
    """
    keys = workspace.keys[thread, :n_levels]
    count = 0
    n_negative = 0
    for level in range(n_levels):
        key = keys[unsigned(count)] = keys[level]
        count += key != EMPTY
        n_negative += key < 0
    n_low, n_high = levels_to_try(n_levels, count, n_negative, workspace.growth.max_cat_threshold)
    sort_parts(keys[:count], 0, n_low, count - n_high, workspace.sort_scratch[thread])
    return keys[:count], n_low, n_high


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
def tries_sets(growth: Growth, stats: NodeStats, cells: Planes) -> bool:
    """Whether a node splits a feature's levels into two sets, rather than one level from the rest.

    The evidence is summed in float32, and again in float64 only if rounding leaves its sign in doubt.
    """
    if len(cells[0]) < growth.max_cat_to_onehot:
        return False
    if growth.trusts_sets:
        return True
    if growth.form != UNPACKED:  # else hessians may be negative, and the error has no such bound
        mean = stats.sum_gradient / stats.sum_hessian
        spread, count = level_spread(cells, growth.form == PACKED, mean, growth.reg_lambda / growth.hessian_unit, 1.0)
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
def write_set(keys: Keys, split: SplitCandidate, words: NDArray[np.uint32]) -> None:
    """Write to ``words`` a bit for each level, set if it goes right. Only an ordered split reads the keys' values."""
    n_levels = len(keys)
    pivot = split.bin
    if not split.ordered:
        words[: (n_levels + 31) >> 5].fill(0)
        words[pivot >> 5] = 1 << (pivot & 31)
        return
    for word in range((n_levels + 31) >> 5):
        bits = 0
        own = keys[32 * word : 32 * word + 32]
        for bit in range(len(own)):
            bits |= signed((32 * word + bit if own[bit] == EMPTY else own[bit]) <= pivot) << bit
        words[word] = bits
