"""Finds each categorical feature's best split, among those that the CPU tries.

Nothing is sorted: a thread finds its level's rank, and the sums on each side, by looking at all
the others. It gives up once the level is too far from both ends, which most soon are.
"""

from typing import Any

from hornbeam.learner.gpu.block import Block, device_kernel, sync
from hornbeam.learner.gpu.grow.buffers import Buffers
from hornbeam.learner.gpu.grow.offers import (
    FIRST_FREE_LINE,
    LINES,
    NO_OFFER,
    SEATS,
    Offer,
    accept,
    cell_sums,
    consider,
    post,
)
from hornbeam.learner.growth.gain import EMPTY, level_evidence, level_key, levels_to_try
from hornbeam.learner.growth.state import NONE, rules_of
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import signed

_THREADS = 128
_G, _H, _COUNT, _NEGATIVE, _EVIDENCE = (SEATS * line for line in range(FIRST_FREE_LINE, LINES))
_LATE = 1 << 20  # the splits from the top come after those from the bottom


@helper
def _write_keys(state: Buffers, block: Block, entry: Any, place: Any, keys: Any) -> None:
    """Write this thread's levels' keys, and their totals to its seat."""
    stats, rules = entry.stats, rules_of(state, entry.stats)  # type: ignore[arg-type]
    mean = stats.sum_gradient * state.gradient_unit / (stats.sum_hessian * state.hessian_unit)
    evidence = 0.0
    total_g = total_h = count = n_negative = 0
    for level in range(block.thread, len(keys), block.size):
        g, h = cell_sums(state, entry.slot, place, level)
        key = keys[level] = (
            level_key(g * state.gradient_unit, h * state.hessian_unit, level, rules, state.max_step) if g | h else EMPTY
        )
        total_g = total_g + g
        total_h = total_h + h
        count = count + (key != EMPTY)
        n_negative = n_negative + (key < 0)
        evidence += level_evidence(g * state.gradient_unit, h * state.hessian_unit, mean, state.reg_lambda, state.noise)
    words = block.longs
    seat = block.thread
    words[_G + seat], words[_H + seat], words[_COUNT + seat], words[_NEGATIVE + seat] = (
        total_g,
        total_h,
        count,
        n_negative,
    )
    block.floats[_EVIDENCE + seat] = evidence


@helper
def _try_alone(state: Buffers, entry: Any, place: Any, level: int, missing: tuple[int, int], best: Offer) -> Offer:
    """One level goes right."""
    stats = entry.stats
    (g, h) = cell_sums(state, entry.slot, place, level)
    has_missing = missing != (0, 0)
    best = consider(
        state, stats, best, 2 * level, level, 1 if has_missing else NONE, stats.sum_gradient - g, stats.sum_hessian - h
    )
    return consider(
        state,
        stats,
        best,
        2 * level + 1,
        level,
        0,
        stats.sum_gradient - g - missing[0],
        stats.sum_hessian - h - missing[1],
    )


@helper
def _try_ends(
    state: Buffers,
    entry: Any,
    place: Any,
    keys: Any,
    key: int,
    ends: tuple[int, int],
    missing: tuple[int, int],
    best: Offer,
) -> Offer:
    """A level goes right with those below it, or left with those above it."""
    stats = entry.stats
    has_missing = missing != (0, 0)
    n_below = 0
    n_above = 0
    for other in keys:
        n_below = n_below + (other < key)
        n_above = n_above + (key < other < EMPTY)
        if n_below >= ends[0] and n_above >= ends[1]:
            return best
    low_g = low_h = high_g = high_h = 0
    for level in range(len(keys)):
        (g, h) = cell_sums(state, entry.slot, place, level)
        low = keys[level] <= key
        high = keys[level] >= key
        low_g = low_g + g * low
        low_h = low_h + h * low
        high_g = high_g + g * high
        high_h = high_h + h * high
    if n_below < ends[0]:
        best = consider(
            state,
            stats,
            best,
            n_below,
            key,
            1 if has_missing else NONE,
            stats.sum_gradient - low_g,
            stats.sum_hessian - low_h,
        )
    if n_above < ends[1]:
        best = consider(state, stats, best, _LATE + n_above, key - 1, 0 if has_missing else NONE, high_g, high_h)
    return best


@device_kernel(_THREADS, 8 * LINES * SEATS)
def search_levels(state: Buffers, block: Block) -> None:
    """A block is (search, categorical feature)."""
    search, number = divmod(block.index, len(state.categorical))
    entry = state.entries[state.n_entries + search]
    position = state.categorical[number]
    feature = state.features[position]
    place = state.places[position]
    n_levels = feature.n_bins if state.masks[entry.stats.mask, feature.index] else 0
    keys = state.keys[search, place.key : place.key + n_levels]
    seats = range(min(block.size, n_levels))
    _write_keys(state, block, entry, place, keys)
    sync(block)
    missing = (entry.stats.sum_gradient, entry.stats.sum_hessian)
    count = 0
    n_negative = 0
    evidence = 0.0
    best = NO_OFFER
    for seat in seats:
        missing = missing[0] - block.longs[_G + seat], missing[1] - block.longs[_H + seat]
        count = count + block.longs[_COUNT + seat]
        n_negative = n_negative + block.longs[_NEGATIVE + seat]
        evidence += block.floats[_EVIDENCE + seat]
    ordered = n_levels >= state.max_cat_to_onehot and (state.trusts_sets != 0 or evidence > 0)
    ends = levels_to_try(n_levels, count, n_negative, state.max_cat_threshold)
    for level in range(block.thread, n_levels, block.size):
        if not ordered:
            best = _try_alone(state, entry, place, level, missing, best)
        elif keys[level] != EMPTY:
            best = _try_ends(state, entry, place, keys, keys[level], ends, missing, best)
    post(block, block.thread, best)
    sync(block)
    if block.thread == 0:
        accept(block, seats, position, ordered, state.found[search, position])


@helper
def write_set(state: Buffers, block: Block, search: int, split: Any) -> None:
    """Set the bits of the levels that go right."""
    n_levels = state.features[split.position].n_bins
    keys = state.keys[search, state.places[split.position].key :]
    for word in range(block.thread, (n_levels + 31) >> 5, block.size):
        bits = 0
        for level in range(32 * word, min(n_levels, 32 * word + 32)):
            key = level if keys[level] == EMPTY else keys[level]
            bits |= signed(key <= split.bin if split.ordered else level == split.bin) << (level & 31)
        state.candidate_sets[search, word] = bits
