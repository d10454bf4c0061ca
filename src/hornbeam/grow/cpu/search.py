"""Finds a node's best split among one tile's features.

Each feature is scanned once, and again with missing values on the other side if the node has any.
The order of the scans and of ties is XGBoost's.
"""

from typing import Any

from hornbeam.grow.cpu.buffers import Buffers
from hornbeam.grow.cpu.histogram import Planes, sum_cells
from hornbeam.grow.cpu.levels import order_levels, running_sums, tries_sets, write_set
from hornbeam.grow.cpu.scan import locate, score_splits, sums_at
from hornbeam.grow.cpu.screen import Screen, may_win, screen_for
from hornbeam.grow.fixed_point import LOW_HALF, PACKED
from hornbeam.grow.gain import is_better
from hornbeam.grow.state import NONE
from hornbeam.runtime.jit import helper


@helper
def _cells_of(feature: Any, tile: Any, cells: Planes) -> Planes:
    start = feature.cell - tile.cell
    return cells[0][start : start + feature.n_bins], cells[1][start : start + feature.n_bins]


@helper
def _missing_sums(feature: Any, work: Any, cells: Planes, packed: bool) -> tuple[int, int]:
    if feature.n_codes == feature.n_bins:
        return 0, 0
    if feature.categorical:
        g = sum_cells(cells[0])
        g, h = (g >> 32, g & LOW_HALF) if packed else (g, sum_cells(cells[1]))
    else:
        g, h = sums_at(cells, feature.n_bins - 1, packed)
    return work.g - g, work.h - h


@helper
def _search_feature(
    state: Buffers, work: Any, position: int, cells: Planes, screen: Screen, worker: int, best: Any
) -> None:
    """Replace ``best`` if this feature has a better split."""
    feature, packed = state.features[position], state.form == PACKED
    missing = _missing_sums(feature, work, cells, packed)
    has_missing = missing[0] != 0 or missing[1] != 0
    ordered = feature.categorical and tries_sets(state, work, cells)
    keys, n_low, n_high = order_levels(state, work, cells, worker) if ordered else (state.keys[worker, :0], 0, 0)
    for turn in range(2 if has_missing or (ordered and n_low < len(keys) - 1) else 1):
        sides = running_sums(state, cells, keys, n_high if turn else n_low, turn == 1, worker) if ordered else cells
        extra = missing if turn and not ordered else (0, 0)
        if not may_win(state, work, sides, extra, screen):
            continue
        scores = state.scores[worker, : len(sides[0])]
        gain = score_splits(state, work, sides, extra, scores)
        rival = NONE if best.position == NONE else state.features[best.position].index
        same = best.position == position
        if not (gain >= best.gain if same else is_better(gain, feature.index, best.gain, rival)):
            continue
        at = locate(scores, work, gain, turn == 1 and not feature.categorical)
        if same and gain == best.gain and (ordered or not feature.categorical or at >= best.bin):
            continue
        g, h = sums_at(sides, at, packed)
        g, h = g + extra[0], h + extra[1]
        side_is_right = feature.categorical and not (ordered and turn)
        best.left_g, best.left_h = (work.g - g, work.h - h) if side_is_right else (g, h)
        best.gain, best.position, best.ordered = gain, position, ordered
        best.missing_left = (turn == 0 if feature.categorical else turn == 1) if has_missing else NONE
        best.bin = (keys[len(keys) - 1 - at] - 1 if turn else keys[at]) if ordered else at


@helper
def search_tile(state: Buffers, part: int, node: int, cells: Planes, worker: int) -> None:
    """Write a node's candidate for a tile. It may be left out if another tile has a clearly better one."""
    growth, tile = state.growth, state.tiles[part]
    work = growth.work[node]
    best, mask = growth.candidates[work.search, part], growth.masks[work.mask]
    best.gain, best.position, to_beat = 0.0, NONE, work.to_beat
    screen = screen_for(state, work, to_beat)
    for position in range(tile.first, tile.stop):
        feature = state.features[position]
        if mask[feature.index]:
            _search_feature(state, work, position, _cells_of(feature, tile, cells), screen, worker, best)
        if best.gain > to_beat:
            to_beat, screen = best.gain, screen_for(state, work, best.gain)
    if to_beat > work.to_beat:
        work.to_beat = to_beat  # a race can only lose a hint
    if best.position != NONE and state.features[best.position].categorical:
        levels = _cells_of(state.features[best.position], tile, cells)
        write_set(state, work, levels, best, worker, growth.candidate_sets[work.search, part])
