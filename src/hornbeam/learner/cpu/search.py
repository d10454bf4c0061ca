"""Finds a node's best split among one tile's features, from its histogram.

A numeric feature's cells are cumulative, so each already holds the left side of a split, and no loop here sums them.
``scoring.py`` computes the gains.

A feature has up to two *scans* over its splits, whose order and ties are XGBoost's:

- Numeric: scan 0 sends missing values right, and scan 1 sends them left.
- Categorical, one level against the rest: that level goes right. Scan 0 sends missing values left, and scan 1 right.
- Categorical, *ordered*: the levels are sorted by leaf weight, and the low end goes right. Scan 0 grows a set from the
  low end, with missing values on the left. Scan 1 grows one from the high end, with them on the right.

As in XGBoost, an ordered set has fewer than ``max_cat_threshold`` levels, and levels without rows in the node count
among them at weight zero. XGBoost mixes those with other levels of weight zero by position, but here they count as the
lower.

Under ``extra_trees``, a numeric feature's scans each have just one split, at the bin that ``sampling.draw_bin`` gives.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.histogram import sum_cells
from hornbeam.learner.cpu.occupied import occupied_bins
from hornbeam.learner.cpu.scoring import MARGIN, Screen, as_float, locate, may_win, score_splits, screen_for, sums_at
from hornbeam.learner.cpu.workspace import FeatureRecord, Planes, TileRecord, Workspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED
from hornbeam.learner.growth.gain import EMPTY, is_better, level_evidence, level_key, levels_to_try
from hornbeam.learner.growth.sampling import draw_bin
from hornbeam.learner.growth.state import NONE, NodeStats, SplitCandidate, gain_of, rules_of
from hornbeam.runtime.jit.decorators import helper, summing_helper
from hornbeam.runtime.jit.intrinsics import signed, unsigned
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.simd.sorting import sort_parts

_Keys = NDArray[np.int64]
"""What levels are sorted by: the leaf weight in the high half, and the level's number in the low half."""


@helper
def search_tile(workspace: Workspace, tile_number: int, node: int, cells: Planes, thread: int) -> None:
    """Write a node's entry of ``growth.candidates`` for a tile, and if categorical, of ``growth.candidate_sets``.

    ``cells`` is the node's histogram of the tile. The entry may be left empty if another tile has a clearly better
    split.
    """
    growth = workspace.growth
    tile = workspace.tiles[tile_number]
    stats = growth.stats[node]
    best = growth.candidates[stats.search, tile_number]
    mask = growth.masks[stats.mask]
    best.gain = 0.0
    best.position = NONE
    extra_trees = growth.extra_trees != 0
    if extra_trees and not _search_at_random(workspace, tile_number, node, cells):
        return
    to_beat = stats.to_beat
    screen = screen_for(workspace, stats, to_beat)
    for position in range(tile.first, tile.stop):
        feature = workspace.features[position]
        if mask[feature.index] and (feature.categorical or not extra_trees):
            _search_feature(workspace, stats, position, cells_of(feature, tile, cells), screen, thread, best)
        if best.gain > to_beat:
            to_beat = best.gain
            screen = screen_for(workspace, stats, best.gain)
    if to_beat > stats.to_beat:
        stats.to_beat = to_beat  # other threads may write this too, but any of their values is valid
    if best.position != NONE and workspace.features[best.position].categorical:
        levels = cells_of(workspace.features[best.position], tile, cells)
        keys = workspace.keys[thread, : len(levels[0])]
        if best.ordered:
            write_keys(workspace, stats, levels, keys)
        write_set(keys, best, growth.candidate_sets[stats.search, tile_number])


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
        # Entry i has the sums of one side of the scan's split i. For a numeric feature, these are its cells.
        sides = ordered_sums(workspace, cells, keys, n_high if scan else n_low, scan == 1, thread) if ordered else cells
        missing_added = missing if scan and not ordered else (0, 0)
        if not may_win(workspace, sides, missing_added, screen):
            continue
        gains = workspace.gains[thread, : len(sides[0])]
        gain = score_splits(workspace, stats, sides, missing_added, direction, gains)
        if gain > 0 and gain >= best.gain / 2:  # a lower gain cannot win or tie, so its place is not needed
            at = locate(gains, gain, scan == 1 and not feature.categorical)
            gradient, hessian = sums_at(sides, at, packed)
            side = gradient + missing_added[0], hessian + missing_added[1]
            take_if_better(workspace, stats, position, gain, at, side, scan, has_missing, keys, best)
    # Missing values alone on the left. Without a monotone constraint, scan 0 has tried the mirror image of this.
    if has_missing and direction:
        gain = gain_of(workspace.growth, stats, missing[0], missing[1], direction)
        take_if_better(workspace, stats, position, gain, -1, missing, 1, has_missing, keys, best)


@subroutine
def _search_at_random(workspace: Workspace, tile_number: int, node: int, cells: Planes) -> bool:
    """Replace a node's candidate for a tile if the drawn split of one of its numeric features is better.

    Returns whether the tile has categorical features, which remain to be searched.
    """
    if workspace.growth.form == PACKED:  # a constant argument gives each form a loop of its own
        return _try_drawn_splits(workspace, tile_number, node, cells, True)
    return _try_drawn_splits(workspace, tile_number, node, cells, False)


@helper
def _try_drawn_splits(workspace: Workspace, tile_number: int, node: int, cells: Planes, packed: bool) -> bool:
    growth = workspace.growth
    tile = workspace.tiles[tile_number]
    stats = growth.stats[node]
    best = growth.candidates[stats.search, tile_number]
    mask = growth.masks[stats.mask]
    key = growth.threshold_key
    no_keys = workspace.keys[0, :0]
    has_categorical = False
    for position in range(tile.first, tile.stop):
        feature = workspace.features[unsigned(position)]
        has_categorical |= feature.categorical
        if feature.categorical or not mask[unsigned(feature.index)]:
            continue
        own = cells_of(feature, tile, cells)
        missing = missing_sums(feature, stats, own, packed)
        has_missing = missing[0] != 0 or missing[1] != 0
        lowest, highest = occupied_bins(own, packed)
        at = draw_bin(key, node, feature.index, lowest, highest, has_missing)
        if at == NONE:
            continue
        direction = growth.directions[unsigned(feature.index)]
        left = sums_at(own, at, packed)
        for scan in range(2 if has_missing else 1):
            if scan:  # above the highest bin, the missing values can go left only by themselves
                at, left = (-1, missing) if at == highest else (at, (left[0] + missing[0], left[1] + missing[1]))
            gain = gain_of(growth, stats, left[0], left[1], direction)
            if gain >= stats.to_beat * MARGIN:
                take_if_better(workspace, stats, position, gain, at, left, scan, has_missing, no_keys, best)
                stats.to_beat = max(stats.to_beat, best.gain)
    return has_categorical


@helper
def cells_of(feature: FeatureRecord, tile: TileRecord, cells: Planes) -> Planes:
    """One feature's part of a tile's histogram."""
    start = feature.cell - tile.cell
    return cells[0][start : start + feature.n_bins], cells[1][start : start + feature.n_bins]


@helper
def missing_sums(feature: FeatureRecord, stats: NodeStats, cells: Planes, packed: bool) -> tuple[int, int]:
    """The integer sums of a node's rows that lack a feature: the node's, less those of all the feature's cells."""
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
    keys: _Keys,
    best: SplitCandidate,
) -> None:
    """Overwrite ``best`` if the split at place ``at`` of a scan beats it.

    ``side`` has the integer sums that the scan had gathered there. ``keys`` is empty unless the levels are ordered.
    """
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
def write_keys(workspace: Workspace, stats: NodeStats, cells: Planes, keys: _Keys) -> None:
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
def order_keys(workspace: Workspace, n_levels: int, thread: int) -> tuple[_Keys, int, int]:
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
def ordered_sums(workspace: Workspace, cells: Planes, keys: _Keys, count: int, from_top: bool, thread: int) -> Planes:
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
def evidence(workspace: Workspace, stats: NodeStats, cells: Planes) -> float:
    """The sum of ``level_evidence`` over a feature's levels."""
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
        sum_gradient = as_float(gradient, packed) * gradient_unit
        sum_hessian = as_float(hessian, packed) * hessian_unit
        total += level_evidence(sum_gradient, sum_hessian, mean, reg_lambda, noise)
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
