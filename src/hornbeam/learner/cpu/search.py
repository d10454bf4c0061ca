"""Finds a node's best split among one tile's features.

Each feature is scanned once, and again with missing values on the other side if the node has any.
The order of the scans and of ties is XGBoost's.
"""

from typing import Any

from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.histogram import Planes, sum_cells
from hornbeam.learner.cpu.levels import order_keys, running_sums, tries_sets, write_keys, write_set
from hornbeam.learner.cpu.scan import locate, score_splits, sums_at
from hornbeam.learner.cpu.screen import Screen, may_win, screen_for
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED
from hornbeam.learner.growth.gain import is_better
from hornbeam.learner.growth.state import NONE, gain_of
from hornbeam.runtime.jit.decorators import helper


@helper
def cells_of(feature: Any, tile: Any, cells: Planes) -> Planes:
    start = feature.cell - tile.cell
    return cells[0][start : start + feature.n_bins], cells[1][start : start + feature.n_bins]


@helper
def missing_sums(feature: Any, work: Any, cells: Planes, packed: bool) -> tuple[int, int]:
    if feature.n_codes == feature.n_bins:
        return 0, 0
    if feature.categorical:
        g = sum_cells(cells[0])
        g, h = (g >> 32, g & LOW_HALF) if packed else (g, sum_cells(cells[1]))
    else:
        g, h = sums_at(cells, feature.n_bins - 1, packed)
    return work.g - g, work.h - h


@helper
def take_if_better(
    state: Buffers,
    work: Any,
    position: int,
    gain: float,
    at: int,
    side: tuple[int, int],
    turn: int,
    has_missing: bool,
    keys: Any,
    best: Any,
) -> None:
    """Offer the best split of a scan, and the sums of the side that it scored. ``keys`` is empty unless ordered."""
    feature = state.features[position]
    ordered = len(keys) > 0
    if best.position == position:
        better = gain > best.gain or (gain == best.gain and feature.categorical and not ordered and at < best.bin)
    else:
        rival = NONE if best.position == NONE else state.features[best.position].index
        better = is_better(gain, feature.index, best.gain, rival)
    if better:
        side_is_right = feature.categorical and not (ordered and turn)
        best.left_g, best.left_h = (work.g - side[0], work.h - side[1]) if side_is_right else side
        best.gain = gain
        best.position = position
        best.ordered = ordered
        best.missing_left = (turn == 0 if feature.categorical else turn == 1) if has_missing else NONE
        best.bin = (keys[len(keys) - 1 - at] - 1 if turn else keys[at]) if ordered else at


@helper
def _search_feature(
    state: Buffers, work: Any, position: int, cells: Planes, screen: Screen, worker: int, best: Any
) -> None:
    """Replace ``best`` if this feature has a better split."""
    feature = state.features[position]
    packed = state.form == PACKED
    missing = missing_sums(feature, work, cells, packed)
    has_missing = missing[0] != 0 or missing[1] != 0
    direction = state.growth.directions[feature.index]
    ordered = feature.categorical and tries_sets(state, work, cells)
    if ordered:
        write_keys(state, work, cells, state.keys[worker, : feature.n_bins])
    keys, n_low, n_high = order_keys(state, feature.n_bins, worker) if ordered else (state.keys[worker, :0], 0, 0)
    for turn in range(2 if has_missing or (ordered and n_low < len(keys) - 1) else 1):
        sides = running_sums(state, cells, keys, n_high if turn else n_low, turn == 1, worker) if ordered else cells
        extra = missing if turn and not ordered else (0, 0)
        if not may_win(state, sides, extra, screen):
            continue
        scores = state.scores[worker, : len(sides[0])]
        gain = score_splits(state, work, sides, extra, direction, scores)
        if gain > 0 and gain >= best.gain / 2:  # else it is not worth locating
            at = locate(scores, gain, turn == 1 and not feature.categorical)
            g, h = sums_at(sides, at, packed)
            take_if_better(state, work, position, gain, at, (g + extra[0], h + extra[1]), turn, has_missing, keys, best)
    if has_missing and direction:  # only then is this more than the mirror image of the first scan's last split
        gain = gain_of(state.growth, work, missing[0], missing[1], direction)
        take_if_better(state, work, position, gain, -1, missing, 1, has_missing, keys, best)


@helper
def search_tile(state: Buffers, part: int, node: int, cells: Planes, worker: int) -> None:
    """Write a node's candidate for a tile. It may be left out if another tile has a clearly better one."""
    growth = state.growth
    tile = state.tiles[part]
    work = growth.work[node]
    best = growth.candidates[work.search, part]
    mask = growth.masks[work.mask]
    best.gain = 0.0
    best.position = NONE
    to_beat = work.to_beat
    screen = screen_for(state, work, to_beat)
    for position in range(tile.first, tile.stop):
        feature = state.features[position]
        if mask[feature.index]:
            _search_feature(state, work, position, cells_of(feature, tile, cells), screen, worker, best)
        if best.gain > to_beat:
            to_beat = best.gain
            screen = screen_for(state, work, best.gain)
    if to_beat > work.to_beat:
        work.to_beat = to_beat  # a race can only lose a hint
    if best.position != NONE and state.features[best.position].categorical:
        levels = cells_of(state.features[best.position], tile, cells)
        keys = state.keys[worker, : len(levels[0])]
        if best.ordered:
            write_keys(state, work, levels, keys)
        write_set(keys, best, growth.candidate_sets[work.search, part])
