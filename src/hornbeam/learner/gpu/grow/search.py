"""Finds each numeric feature's best split, and then each node's."""

from typing import Any

from hornbeam.learner.gpu.binned import TILE_FEATURES
from hornbeam.learner.gpu.block import Block, device_kernel, sync
from hornbeam.learner.gpu.grow.buffers import Buffers
from hornbeam.learner.gpu.grow.levels import write_set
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
from hornbeam.learner.growth.gain import is_better
from hornbeam.learner.growth.state import NONE
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import signed

_SEGMENTS = SEATS // TILE_FEATURES
_SUM_G = FIRST_FREE_LINE * SEATS
_SUM_H = (FIRST_FREE_LINE + 1) * SEATS
_LATE = 1 << 20  # splits with missing values on the left come after the others, from the top down


@helper
def _segment(state: Buffers, entry: Any, group: int, seat: int) -> tuple[int, int, int]:
    """A seat's feature, and its range of bins: none if there is no such feature, or the node may not use it."""
    number = group * TILE_FEATURES + seat % TILE_FEATURES
    position = state.numeric[min(number, len(state.numeric) - 1)]
    feature = state.features[position]
    n_bins = feature.n_bins if number < len(state.numeric) and state.masks[entry.stats.mask, feature.index] else 0
    length = -(-n_bins // _SEGMENTS)
    return position, seat // TILE_FEATURES * length, min(n_bins, (seat // TILE_FEATURES + 1) * length)


@helper
def _scan_segment(state: Buffers, block: Block, entry: Any, group: int, seat: int) -> Offer:
    (position, start, stop) = _segment(state, entry, group, seat)
    stats = entry.stats
    g = 0
    h = 0
    missing_g = stats.sum_gradient
    missing_h = stats.sum_hessian
    best = NO_OFFER
    for other in range(seat % TILE_FEATURES, SEATS, TILE_FEATURES):
        other_g = block.longs[_SUM_G + other]
        other_h = block.longs[_SUM_H + other]
        g = g + other_g * (other < seat)
        h = h + other_h * (other < seat)
        missing_g = missing_g - other_g
        missing_h = missing_h - other_h
    has_missing = missing_g != 0 or missing_h != 0
    direction = state.directions[state.features[position].index]
    if has_missing and direction and start == 0 < stop:
        best = consider(state, stats, best, _LATE + 1, -1, 1, missing_g, missing_h, direction)
    for at in range(start, stop):
        cell_g, cell_h = cell_sums(state, entry.slot, state.places[position], at)
        g = g + cell_g
        h = h + cell_h
        best = consider(state, stats, best, at, at, 0 if has_missing else NONE, g, h, direction)
        if has_missing:
            best = consider(state, stats, best, _LATE - at, at, 1, g + missing_g, h + missing_h, direction)
    return best


@device_kernel(SEATS, 8 * LINES * SEATS)
def search_numbers(state: Buffers, block: Block) -> None:
    """A block is (search, group of 32 features). A seat is one segment of one feature's bins."""
    search, group = divmod(block.index, -(-len(state.numeric) // TILE_FEATURES))
    entry = state.entries[state.n_entries + search]
    for seat in range(block.thread, SEATS, block.size):
        (position, start, stop) = _segment(state, entry, group, seat)
        g = 0
        h = 0
        for at in range(start, stop):
            cell_g, cell_h = cell_sums(state, entry.slot, state.places[position], at)
            g = g + cell_g
            h = h + cell_h
        block.longs[_SUM_G + seat], block.longs[_SUM_H + seat] = g, h
    sync(block)
    for seat in range(block.thread, SEATS, block.size):
        post(block, seat, _scan_segment(state, block, entry, group, seat))
    sync(block)
    for lane in range(block.thread, min(TILE_FEATURES, len(state.numeric) - group * TILE_FEATURES), block.size):
        position = state.numeric[group * TILE_FEATURES + lane]
        accept(block, range(lane, SEATS, TILE_FEATURES), position, False, state.found[search, position])


@device_kernel(TILE_FEATURES, 8 * 3 * TILE_FEATURES)
def choose_candidate(state: Buffers, block: Block) -> None:
    """A block is a search. Each thread finds the best of its features, and then all find the best of those."""
    search = block.index
    found = state.found[block.index]
    best = NONE
    gain = 0.0
    index = NONE
    for position in range(block.thread, len(found), block.size):
        other_gain = found[position].gain
        other = signed(state.features[position].index)
        if is_better(other_gain, other, gain, index):
            best = position
            gain = other_gain
            index = other
    seat = 3 * block.thread
    block.longs[seat], block.floats[seat + 1], block.longs[seat + 2] = best, gain, index
    sync(block)
    best = NONE
    gain = 0.0
    index = NONE
    for seat in range(0, 3 * block.size, 3):
        if is_better(block.floats[seat + 1], block.longs[seat + 2], gain, index):
            best = block.longs[seat]
            gain = block.floats[seat + 1]
            index = block.longs[seat + 2]
    if best == NONE:
        state.candidates[search].position = NONE
        return
    if block.thread == 0:
        state.candidates[search] = found[best]
    if state.features[best].categorical:
        write_set(state, block, search, found[best])
