"""Finds a node's best split among one tile's features, from its histogram.

A numeric feature's cells are cumulative, so each already holds the left side of a split, and no loop here sums them.
``screen.py`` rules out nearly all splits, and ``scoring.py`` computes the gains of the rest.

``_search_cells`` first takes together all the features whose splits can be read from their cells. ``_search_levels``
then takes one at a time the categorical features that may form sets, most of which it can by then rule out.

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

from hornbeam.learner.cpu.histogram import sum_cells
from hornbeam.learner.cpu.levels import (
    Keys,
    is_mostly_empty,
    most_gain,
    order_keys,
    ordered_sums,
    present_levels,
    tries_sets,
    write_keys,
    write_set,
)
from hornbeam.learner.cpu.occupied import occupied_bins
from hornbeam.learner.cpu.scoring import FIRST_PASS_SHARE, best_screened_split, best_split, cells_between, sums_at
from hornbeam.learner.cpu.screen import (
    ROUNDING_SLACK,
    Ceilings,
    Screen,
    ceiling_for,
    first_reaching,
    last_reaching,
    raise_ceilings,
    screen_for,
    write_ceilings,
)
from hornbeam.learner.cpu.workspace import FeatureRecord, Planes, TileRecord, Workspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED
from hornbeam.learner.growth.gain import is_better
from hornbeam.learner.growth.sampling import draw_bin
from hornbeam.learner.growth.state import NONE, NodeStats, SplitCandidate, gain_of
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.subroutines import subroutine


@helper
def search_tile(workspace: Workspace, tile_number: int, node: int, cells: Planes, thread: int) -> None:
    """Write a node's entry of ``growth.candidates`` for a tile, and if categorical, of ``growth.candidate_sets``.

    ``cells`` is the node's histogram of the tile. The entry may be left empty if another tile has a clearly better
    split.
    """
    growth = workspace.growth
    stats = growth.stats[node]
    best = growth.candidates[stats.search, tile_number]
    best.gain = 0.0
    best.position = NONE
    if growth.extra_trees:
        has_more = _search_at_random(workspace, tile_number, node, cells)
    else:
        has_more = _search_cells(workspace, workspace.tiles[tile_number], stats, cells, thread, best)
    if has_more or (best.position != NONE and workspace.features[best.position].categorical):
        _search_levels(workspace, tile_number, node, cells, thread)


@helper
def raise_to_beat(stats: NodeStats, gain: float) -> None:
    """Tell the node's other searches of a gain. Other threads may write this too, but any of their values is valid."""
    if gain > stats.to_beat:
        stats.to_beat = gain


@helper
def _ceilings_of(workspace: Workspace, thread: int) -> Ceilings:
    """Room for the ceilings of a tile's cells. It has two for each cell and its padding, which covers ``OVERRUN``."""
    ceilings: Ceilings = workspace.tile_scratch[thread].view(np.float32)
    return ceilings


@helper
def _may_form_sets(workspace: Workspace, feature: FeatureRecord) -> bool:
    return bool(feature.categorical and feature.n_bins >= workspace.growth.max_cat_to_onehot)


@helper
def _search_cells(
    workspace: Workspace, tile: TileRecord, stats: NodeStats, cells: Planes, thread: int, best: SplitCandidate
) -> bool:
    """Write to ``best`` the best split among the features whose every split has a cell for one side.

    Returns whether the tile has features that may form sets, which remain to be searched.
    """
    screen = screen_for(workspace.growth, stats)
    ceilings = _ceilings_of(workspace, thread)
    highest, has_sets = _screen_tile(workspace, tile, stats, cells, screen, ceilings)
    # A split can win only if its ceiling reaches ``needed``. Each pass scores the splits that reach ``least``.
    needed = ceiling_for(screen, stats.to_beat)
    least = max(needed, highest * FIRST_PASS_SHARE)
    while highest >= needed:
        best.gain = 0.0
        best.position = NONE
        position = tile.first
        start = first_reaching(ceilings, 0, tile.n_cells, least)
        while start < tile.n_cells:
            position = _position_of(workspace, tile.cell + start, position, tile.stop)
            feature = workspace.features[unsigned(position)]
            offset = feature.cell - tile.cell
            stop = last_reaching(ceilings, start, offset + feature.n_bins, least) + 1
            own = cells_of(feature, tile, cells)
            _search_bins(workspace, stats, position, own, start - offset, stop - offset, thread, best)
            needed = max(needed, ceiling_for(screen, best.gain))
            start = first_reaching(ceilings, offset + feature.n_bins, tile.n_cells, max(least, needed))
        if needed >= least:
            break
        least = needed  # a constraint has lowered the gains, so splits of lower ceilings may yet win
    raise_to_beat(stats, best.gain)
    return has_sets


@helper
def _screen_tile(
    workspace: Workspace, tile: TileRecord, stats: NodeStats, cells: Planes, screen: Screen, ceilings: Ceilings
) -> tuple[np.float32, bool]:
    """Write the ceilings for ``_search_cells``. Returns the highest, and whether any feature may form sets.

    Features are screened in runs, so that one of few bins costs little more than its cells.
    """
    growth = workspace.growth
    mask = growth.masks[stats.mask]
    highest = np.float32(0)
    has_sets = False
    position = tile.first
    start = 0
    while position < tile.stop:
        # A run ends before a feature that is left out, or with one that has a second scan.
        left_out = two_scans = False
        while position < tile.stop and not (left_out or two_scans):
            feature = workspace.features[unsigned(position)]
            left_out = not mask[unsigned(feature.index)] or _may_form_sets(workspace, feature)
            two_scans = feature.n_codes > feature.n_bins and feature.n_bins > 1
            position += 1
        feature = workspace.features[unsigned(position - 1)]
        offset = feature.cell - tile.cell
        end = offset + feature.n_bins
        stop = offset if left_out else end
        if start < stop:
            run = cells_between(cells, start, stop)
            highest = max(highest, write_ceilings(growth, run, screen, ceilings[unsigned(start) :]))
        if left_out:
            has_sets |= mask[unsigned(feature.index)] != 0
            ceilings[unsigned(offset) : unsigned(end)].fill(0)
        elif two_scans:
            own = cells_between(cells, offset, end)
            missing = missing_sums(feature, stats, own, growth.form == PACKED)
            if missing[0] | missing[1]:
                highest = max(highest, raise_ceilings(growth, own, missing, screen, ceilings[unsigned(offset) :]))
        start = end
    return highest, has_sets


@helper
def _position_of(workspace: Workspace, cell: int, first: int, stop: int) -> int:
    """The position, from ``first`` up to ``stop``, of the feature that has a cell."""
    count = stop - first
    while count > 1:
        half = count >> 1
        first += half if workspace.features[unsigned(first + half)].cell <= cell else 0
        count -= half
    return first


@helper
def _search_bins(
    workspace: Workspace,
    stats: NodeStats,
    position: int,
    cells: Planes,
    start: int,
    stop: int,
    thread: int,
    best: SplitCandidate,
) -> None:
    """Replace ``best`` if a feature has a better split in its cells from ``start`` up to ``stop``."""
    feature = workspace.features[position]
    packed = workspace.growth.form == PACKED
    missing = missing_sums(feature, stats, cells, packed)
    has_missing = missing[0] != 0 or missing[1] != 0
    direction = workspace.growth.directions[feature.index]
    no_keys = workspace.keys[thread, :0]
    sides = cells_between(cells, start, stop)
    # Scan 2 has the missing values alone on the left. Without a monotone constraint, scan 0 tries its mirror image.
    for scan in range((3 if direction else 2) if has_missing else 1):
        added = missing if scan else (0, 0)
        if scan < 2:
            gain, at = best_split(workspace, stats, sides, added, direction, scan > feature.categorical, thread)
            gradient, hessian = sums_at(sides, at, packed)
            at += start
        else:
            gain = _gain_of_missing(workspace, stats, missing, direction)
            gradient = hessian = 0
            at = -1
        side = gradient + added[0], hessian + added[1]
        take_if_better(workspace, stats, position, gain, at, side, min(scan, 1), has_missing, no_keys, best)


@subroutine
def _gain_of_missing(workspace: Workspace, stats: NodeStats, missing: tuple[int, int], direction: int) -> float:
    return gain_of(workspace.growth, stats, missing[0], missing[1], direction)


@subroutine
def _search_levels(workspace: Workspace, tile_number: int, node: int, cells: Planes, thread: int) -> None:
    """Search the categorical features that remain. If the node's candidate is then categorical, write its set."""
    growth = workspace.growth
    tile = workspace.tiles[tile_number]
    stats = growth.stats[node]
    best = growth.candidates[stats.search, tile_number]
    mask = growth.masks[stats.mask]
    words = growth.candidate_sets[stats.search, tile_number]
    screen = screen_for(growth, stats)
    for position in range(tile.first, tile.stop):
        feature = workspace.features[unsigned(position)]
        remains = feature.categorical if growth.extra_trees else _may_form_sets(workspace, feature)
        if remains and mask[unsigned(feature.index)]:
            keys = _search_categorical(workspace, stats, position, cells_of(feature, tile, cells), screen, thread, best)
            if best.position == position and best.ordered:  # now, before the next feature's keys replace these
                write_set(keys, feature.n_bins, best, words)
    if best.position != NONE and workspace.features[best.position].categorical and not best.ordered:
        write_set(workspace.keys[thread, :0], workspace.features[best.position].n_bins, best, words)


@helper
def _search_categorical(
    workspace: Workspace,
    stats: NodeStats,
    position: int,
    cells: Planes,
    screen: Screen,
    thread: int,
    best: SplitCandidate,
) -> Keys:
    """Replace ``best`` if this feature has a better split. Returns its levels' keys, if they were ordered."""
    growth = workspace.growth
    feature = workspace.features[position]
    packed = growth.form == PACKED
    keys: Keys = workspace.keys[thread, :0]
    missing = missing_sums(feature, stats, cells, packed)
    if most_gain(growth, stats, cells, missing) < stats.to_beat * ROUNDING_SLACK:
        return keys
    has_missing = missing[0] != 0 or missing[1] != 0
    is_listed = is_mostly_empty(stats, feature.n_bins)  # whether ``present`` leaves out the levels without rows
    present = present_levels(workspace, cells, thread) if is_listed else cells
    ordered = tries_sets(growth, stats, cells, present)
    n_low = n_high = 0
    if ordered:
        present = present if is_listed else present_levels(workspace, cells, thread)
        keys = workspace.keys[thread, : len(present[0])]
        write_keys(growth, stats, present, keys)
        n_low, n_high = order_keys(workspace, keys, feature.n_bins, thread)
    ceilings = _ceilings_of(workspace, thread)
    for scan in range(2 if has_missing or (ordered and n_low < len(keys) - 1) else 1):
        # Entry i of the sides has the sums of one side of the scan's split i.
        added = (0, 0)
        if ordered:
            sides = ordered_sums(workspace, cells, keys, n_high if scan else n_low, scan == 1, thread)
        elif scan:  # beside the missing values, even a level without rows makes a split
            sides = cells
            added = missing
        else:
            sides = present
        gain, at = best_screened_split(workspace, stats, sides, added, 0, False, screen, ceilings, thread)
        if gain > 0:
            gradient, hessian = sums_at(sides, at, packed)
            side = gradient + added[0], hessian + added[1]
            at = workspace.keys[thread, at] if is_listed and not (ordered or scan) else at
            take_if_better(workspace, stats, position, gain, at, side, scan, has_missing, keys, best)
            raise_to_beat(stats, gain)
    return keys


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
            if gain >= stats.to_beat * ROUNDING_SLACK:
                take_if_better(workspace, stats, position, gain, at, left, scan, has_missing, no_keys, best)
                stats.to_beat = max(stats.to_beat, best.gain)
    return has_categorical


@helper
def cells_of(feature: FeatureRecord, tile: TileRecord, cells: Planes) -> Planes:
    """One feature's part of a tile's histogram."""
    start = feature.cell - tile.cell
    return cells_between(cells, start, start + feature.n_bins)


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
    keys: Keys,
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
