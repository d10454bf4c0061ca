"""Finds a node's best split among one tile's features.

Each feature is scanned once, and again with missing values on the other side if the node has any.
The order of the scans and of ties is XGBoost's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.histogram import sum_cells
from hornbeam.learner.cpu.scoring import Screen, as_float, locate, may_win, score_splits, screen_for, sums_at
from hornbeam.learner.cpu.workspace import (
    FeatureRecord,
    Planes,
    TileRecord,
    Workspace,
)
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED
from hornbeam.learner.growth.gain import EMPTY, is_better, level_evidence, level_key, levels_to_try
from hornbeam.learner.growth.state import NONE, NodeStats, SplitCandidate, gain_of, rules_of
from hornbeam.runtime.jit.decorators import helper, summing_helper
from hornbeam.runtime.jit.intrinsics import signed, unsigned
from hornbeam.runtime.simd.sorting import sort_parts

_Keys = NDArray[np.int64]


@helper
def cells_of(feature: FeatureRecord, tile: TileRecord, cells: Planes) -> Planes:
    start = feature.cell - tile.cell
    return cells[0][start : start + feature.n_bins], cells[1][start : start + feature.n_bins]


@helper
def missing_sums(feature: FeatureRecord, stats: NodeStats, cells: Planes, packed: bool) -> tuple[int, int]:
    if feature.n_codes == feature.n_bins:
        return 0, 0
    if feature.categorical:
        gradient = sum_cells(cells[0])
        gradient, hessian = (gradient >> 32, gradient & LOW_HALF) if packed else (gradient, sum_cells(cells[1]))
    else:
        gradient, hessian = sums_at(cells, feature.n_bins - 1, packed)
    return stats.sum_gradient - gradient, stats.sum_hessian - hessian


@helper
def take_if_better(
    workspace: Workspace,
    stats: NodeStats,
    position: int,
    gain: float,
    at: int,
    side: tuple[int, int],
    scan: int,
    has_missing: bool,
    keys: Any,
    best: SplitCandidate,
) -> None:
    """Offer the best split of a scan, and the sums of the side that it scored. ``keys`` is empty unless ordered."""
    feature = workspace.features[position]
    ordered = len(keys) > 0
    if best.position == position:
        better = gain > best.gain or (gain == best.gain and feature.categorical and not ordered and at < best.bin)
    else:
        rival = NONE if best.position == NONE else workspace.features[best.position].index
        better = is_better(gain, feature.index, best.gain, rival)
    if better:
        side_is_right = feature.categorical and not (ordered and scan)
        best.left_gradient, best.left_hessian = (
            (stats.sum_gradient - side[0], stats.sum_hessian - side[1]) if side_is_right else side
        )
        best.gain = gain
        best.position = position
        best.ordered = ordered
        best.missing_left = (scan == 0 if feature.categorical else scan == 1) if has_missing else NONE
        best.bin = (keys[len(keys) - 1 - at] - 1 if scan else keys[at]) if ordered else at


@helper
def _search_feature(
    workspace: Workspace,
    stats: NodeStats,
    position: int,
    cells: Planes,
    screen: Screen,
    thread: int,
    best: SplitCandidate,
) -> None:
    """Replace ``best`` if this feature has a better split."""
    feature = workspace.features[position]
    packed = workspace.growth.form == PACKED
    missing = missing_sums(feature, stats, cells, packed)
    has_missing = missing[0] != 0 or missing[1] != 0
    direction = workspace.growth.directions[feature.index]
    ordered = feature.categorical and tries_sets(workspace, stats, cells)
    if ordered:
        write_keys(workspace, stats, cells, workspace.keys[thread, : feature.n_bins])
    keys, n_low, n_high = (
        order_keys(workspace, feature.n_bins, thread) if ordered else (workspace.keys[thread, :0], 0, 0)
    )
    for scan in range(2 if has_missing or (ordered and n_low < len(keys) - 1) else 1):
        sides = running_sums(workspace, cells, keys, n_high if scan else n_low, scan == 1, thread) if ordered else cells
        extra = missing if scan and not ordered else (0, 0)
        if not may_win(workspace, sides, extra, screen):
            continue
        scores = workspace.scores[thread, : len(sides[0])]
        gain = score_splits(workspace, stats, sides, extra, direction, scores)
        if gain > 0 and gain >= best.gain / 2:  # else it is not worth locating
            at = locate(scores, gain, scan == 1 and not feature.categorical)
            gradient, hessian = sums_at(sides, at, packed)
            take_if_better(
                workspace,
                stats,
                position,
                gain,
                at,
                (gradient + extra[0], hessian + extra[1]),
                scan,
                has_missing,
                keys,
                best,
            )
    if has_missing and direction:  # only then is this more than the mirror image of the first scan's last split
        gain = gain_of(workspace.growth, stats, missing[0], missing[1], direction)
        take_if_better(workspace, stats, position, gain, -1, missing, 1, has_missing, keys, best)


@helper
def search_tile(workspace: Workspace, part: int, node: int, cells: Planes, thread: int) -> None:
    """Write a node's candidate for a tile. It may be left out if another tile has a clearly better one."""
    growth = workspace.growth
    tile = workspace.tiles[part]
    stats = growth.stats[node]
    best = growth.candidates[stats.search, part]
    mask = growth.masks[stats.mask]
    best.gain = 0.0
    best.position = NONE
    to_beat = stats.to_beat
    screen = screen_for(workspace, stats, to_beat)
    for position in range(tile.first, tile.stop):
        feature = workspace.features[position]
        if mask[feature.index]:
            _search_feature(workspace, stats, position, cells_of(feature, tile, cells), screen, thread, best)
        if best.gain > to_beat:
            to_beat = best.gain
            screen = screen_for(workspace, stats, best.gain)
    if to_beat > stats.to_beat:
        stats.to_beat = to_beat  # a race can only lose a hint
    if best.position != NONE and workspace.features[best.position].categorical:
        levels = cells_of(workspace.features[best.position], tile, cells)
        keys = workspace.keys[thread, : len(levels[0])]
        if best.ordered:
            write_keys(workspace, stats, levels, keys)
        write_set(keys, best, growth.candidate_sets[stats.search, part])


@helper
def write_keys(workspace: Workspace, stats: NodeStats, cells: Planes, keys: _Keys) -> None:
    """Each level's key, or ``EMPTY`` if it has no rows."""
    rules = rules_of(workspace.growth, stats)
    gradient_unit = workspace.growth.gradient_unit
    hessian_unit = workspace.growth.hessian_unit
    packed = workspace.growth.form == PACKED
    max_step = workspace.growth.max_step
    for level in range(len(keys)):
        gradient, hessian = sums_at(cells, level, packed)
        key = level_key(
            as_float(gradient, packed) * gradient_unit, as_float(hessian, packed) * hessian_unit, level, rules, max_step
        )
        keys[level] = key if gradient | hessian else EMPTY


@helper
def order_keys(workspace: Workspace, n_levels: int, thread: int) -> tuple[_Keys, int, int]:
    """Of the keys just written, those of levels with rows, sorted at both ends; and how many to try from each."""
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
def running_sums(workspace: Workspace, cells: Planes, keys: _Keys, count: int, from_top: bool, thread: int) -> Planes:
    """The sums of the first 1, 2, ... ``count`` levels from one end."""
    out = workspace.ordered[0, thread, :count], workspace.ordered[1, thread, :count]
    for plane in range(1 if workspace.growth.form == PACKED else 2):
        source = cells[plane]
        target = out[plane]
        running = 0
        for i in range(count):
            running += source[unsigned(keys[unsigned(len(keys) - 1 - i if from_top else i)] & LOW_HALF)]
            target[i] = running
    return out


@summing_helper
def evidence(workspace: Workspace, stats: NodeStats, cells: Planes) -> float:
    growth = workspace.growth
    packed = workspace.growth.form == PACKED
    total = 0.0
    gradient_unit = growth.gradient_unit
    hessian_unit = growth.hessian_unit
    reg_lambda = growth.reg_lambda
    noise = growth.noise
    mean = stats.sum_gradient * gradient_unit / (stats.sum_hessian * hessian_unit)
    for level in range(len(cells[0])):
        gradient, hessian = sums_at(cells, level, packed)
        total += level_evidence(
            as_float(gradient, packed) * gradient_unit,
            as_float(hessian, packed) * hessian_unit,
            mean,
            reg_lambda,
            noise,
        )
    return total


@helper
def tries_sets(workspace: Workspace, stats: NodeStats, cells: Planes) -> bool:
    """Whether a node splits a feature's levels into two sets, rather than one level from the rest."""
    growth = workspace.growth
    return len(cells[0]) >= growth.max_cat_to_onehot and (
        growth.trusts_sets != 0 or evidence(workspace, stats, cells) > 0
    )


@helper
def write_set(keys: _Keys, split: SplitCandidate, words: NDArray[np.uint32]) -> None:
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
