"""Turns a categorical feature's histogram into ordered splits.

The best partition of the levels is a prefix of their order by leaf weight. As in XGBoost, only
fewer than ``max_cat_threshold`` levels from either end are tried, levels without rows in the node
count among them at weight zero, and the low side is the set that goes right. Ties differ: XGBoost
mixes those with other levels of weight zero by position, and here they count as the lower.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.histogram import Planes
from hornbeam.learner.cpu.scan import as_float, sums_at
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED
from hornbeam.learner.growth.gain import EMPTY, level_evidence, level_key, levels_to_try
from hornbeam.learner.growth.state import rules_of
from hornbeam.runtime.jit.decorators import helper, summing_helper
from hornbeam.runtime.jit.intrinsics import signed, unsigned
from hornbeam.runtime.simd.sorting import sort_parts

_Keys = NDArray[np.int64]


@helper
def write_keys(state: Buffers, work: Any, cells: Planes, keys: _Keys) -> None:
    """Each level's key, or ``EMPTY`` if it has no rows."""
    rules = rules_of(state.growth, work)
    unit_g = state.growth.unit_g
    unit_h = state.growth.unit_h
    packed = state.form == PACKED
    max_step = state.growth.max_step
    for level in range(len(keys)):
        g, h = sums_at(cells, level, packed)
        key = level_key(as_float(g, packed) * unit_g, as_float(h, packed) * unit_h, level, rules, max_step)
        keys[level] = key if g | h else EMPTY


@helper
def order_keys(state: Buffers, n_levels: int, worker: int) -> tuple[_Keys, int, int]:
    """Of the keys just written, those of levels with rows, sorted at both ends; and how many to try from each."""
    keys = state.keys[worker, :n_levels]
    count = 0
    n_negative = 0
    for level in range(n_levels):
        key = keys[unsigned(count)] = keys[level]
        count += key != EMPTY
        n_negative += key < 0
    n_low, n_high = levels_to_try(n_levels, count, n_negative, state.growth.max_cat_threshold)
    sort_parts(keys[:count], 0, n_low, count - n_high, state.sort_scratch[worker])
    return keys[:count], n_low, n_high


@helper
def running_sums(state: Buffers, cells: Planes, keys: _Keys, count: int, from_top: bool, worker: int) -> Planes:
    """The sums of the first 1, 2, ... ``count`` levels from one end."""
    out = state.ordered[0, worker, :count], state.ordered[1, worker, :count]
    for plane in range(1 if state.form == PACKED else 2):
        source = cells[plane]
        target = out[plane]
        running = 0
        for i in range(count):
            running += source[unsigned(keys[unsigned(len(keys) - 1 - i if from_top else i)] & LOW_HALF)]
            target[i] = running
    return out


@summing_helper
def evidence(state: Buffers, work: Any, cells: Planes) -> float:
    growth = state.growth
    packed = state.form == PACKED
    total = 0.0
    unit_g = growth.unit_g
    unit_h = growth.unit_h
    reg_lambda = growth.reg_lambda
    noise = growth.noise
    mean = work.g * unit_g / (work.h * unit_h)
    for level in range(len(cells[0])):
        g, h = sums_at(cells, level, packed)
        total += level_evidence(as_float(g, packed) * unit_g, as_float(h, packed) * unit_h, mean, reg_lambda, noise)
    return total


@helper
def tries_sets(state: Buffers, work: Any, cells: Planes) -> bool:
    """Whether a node splits a feature's levels into two sets, rather than one level from the rest."""
    growth = state.growth
    return len(cells[0]) >= growth.max_cat_to_onehot and (growth.trusts_sets != 0 or evidence(state, work, cells) > 0)


@helper
def write_set(keys: _Keys, split: Any, words: NDArray[np.uint32]) -> None:
    """Set the bits of the levels that go right. The keys matter only if the split is ordered."""
    n_levels = len(keys)
    pivot = split.bin
    if not split.ordered:
        words[: (n_levels + 31) >> 5].fill(0)
        words[pivot >> 5] = 1 << (pivot & 31)
        return
    for word in range((n_levels + 31) >> 5):
        bits = 0
        part = keys[32 * word : 32 * word + 32]
        for bit in range(len(part)):
            bits |= signed((32 * word + bit if part[bit] == EMPTY else part[bit]) <= pivot) << bit
        words[word] = bits
