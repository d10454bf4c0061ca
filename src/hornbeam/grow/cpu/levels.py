"""Turns a categorical feature's histogram into ordered splits.

The best partition of the levels is a prefix of their order by leaf weight. As in XGBoost, only
fewer than ``max_cat_threshold`` levels from either end are tried, levels without rows in the node
count among them at weight zero, and the low side is the set that goes right.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.grow.cpu.buffers import Buffers
from hornbeam.grow.cpu.histogram import Planes
from hornbeam.grow.cpu.scan import as_float, sums_at
from hornbeam.grow.fixed_point import LOW_HALF, PACKED
from hornbeam.grow.gain import level_key
from hornbeam.grow.state import rules_of
from hornbeam.runtime.intrinsics import unsigned
from hornbeam.runtime.jit import helper
from hornbeam.runtime.sorting import sort_parts

_Keys = NDArray[np.int64]
EMPTY = np.iinfo(np.int64).max


@helper
def write_keys(state: Buffers, work: Any, cells: Planes, keys: _Keys) -> None:
    """Each level's key, or ``EMPTY`` if it has no rows."""
    rules, unit_g, unit_h = rules_of(state.growth, work), state.growth.unit_g, state.growth.unit_h
    packed = state.form == PACKED
    for level in range(len(keys)):
        g, h = sums_at(cells, level, packed)
        key = level_key(as_float(g, packed) * unit_g, as_float(h, packed) * unit_h, level, rules)
        keys[level] = key if g | h else EMPTY


@helper
def order_levels(state: Buffers, work: Any, cells: Planes, worker: int) -> tuple[_Keys, int, int]:
    """The keys of the levels that have rows, sorted at both ends, and how many to try from each end."""
    n_levels = len(cells[0])
    keys, count, n_negative = state.keys[worker, :n_levels], 0, 0
    write_keys(state, work, cells, keys)
    for level in range(n_levels):
        key = keys[unsigned(count)] = keys[level]
        count += key != EMPTY
        n_negative += key < 0
    reach, n_empty = min(state.growth.max_cat_threshold, n_levels) - 1, n_levels - count
    n_low = min(count, max(min(reach, n_negative), reach - n_empty))
    n_high = min(count, max(min(reach, count - n_negative), reach - n_empty))
    sort_parts(keys[:count], 0, n_low, count - n_high, state.sort_scratch[worker])
    return keys[:count], n_low, n_high


@helper
def running_sums(state: Buffers, cells: Planes, keys: _Keys, count: int, from_top: bool, worker: int) -> Planes:
    """The sums of the first 1, 2, ... ``count`` levels from one end."""
    out = state.ordered[0, worker, :count], state.ordered[1, worker, :count]
    for plane in range(1 if state.form == PACKED else 2):
        source, target, running = cells[plane], out[plane], 0
        for i in range(count):
            running += source[unsigned(keys[unsigned(len(keys) - 1 - i if from_top else i)] & LOW_HALF)]
            target[i] = running
    return out


@helper
def write_set(state: Buffers, work: Any, cells: Planes, pivot: int, worker: int, words: NDArray[np.uint32]) -> None:
    """Set the bits of the levels whose keys are at most the pivot, or of the one level if there are few."""
    n_levels = len(cells[0])
    keys, one_hot = state.keys[worker, :n_levels], n_levels < state.growth.max_cat_to_onehot
    write_keys(state, work, cells, keys)
    for word in range((n_levels + 31) >> 5):
        bits = 0
        for level in range(32 * word, min(n_levels, 32 * word + 32)):
            key = keys[unsigned(level)]
            goes_right = level == pivot if one_hot else (level if key == EMPTY else key) <= pivot
            bits |= np.int64(goes_right) << (level & 31)
        words[word] = bits
