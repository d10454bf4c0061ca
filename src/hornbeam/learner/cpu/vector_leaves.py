"""The kernels for trees whose leaves are vectors (``multi_output_tree``). ``row_store.VectorRowStore`` runs them.

Each output has its own ``Workspace``, with its own integers and histograms, over the same rows. A split's gain is the
sum of the outputs' gains. The policy sees only that, and a node's hessians summed over the outputs. Each output's own
sums, bounds and leaf values are kept here.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.jobs import add_cells, histogram_of, join_parts
from hornbeam.learner.cpu.levels import Keys, evidence, order_keys, ordered_sums, write_set
from hornbeam.learner.cpu.occupied import occupied_bins
from hornbeam.learner.cpu.partition import add_to_margins, apply_split
from hornbeam.learner.cpu.scoring import as_float, sums_at
from hornbeam.learner.cpu.search import cells_of, missing_sums, take_if_better
from hornbeam.learner.cpu.workspace import FeatureRecord, Planes, TileRecord, Workspace
from hornbeam.learner.growth.fixed_point import PACKED, UNPACKED
from hornbeam.learner.growth.gain import (
    FLOAT_ERROR,
    Rules,
    child_bounds,
    is_plain,
    leaf_score,
    leaf_weight,
    split_score,
    weight_key,
)
from hornbeam.learner.growth.sampling import draw_bin
from hornbeam.learner.growth.state import NODE_STATS, NONE, Growth, NodeStats, SplitCandidate, leaf_value
from hornbeam.model.tree import LEAF
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import signed
from hornbeam.runtime.jit.struct import Array, Ref, Struct, struct_at
from hornbeam.runtime.jit.subroutines import subroutine


class VectorWorkspace(Struct):
    """The outputs' workspaces, which share their rows and spans, and what each output has in each node."""

    growth = Ref(Growth)
    first = Ref(Workspace)  # the first output's, whose scratch space the searches use
    addresses = Array(np.int64)  # (outputs,): of all the workspaces
    stats = Array(NODE_STATS, 2)  # (outputs, nodes); only the sums, the bounds and the score are set

    # For the PARTITION step.
    splits = Array(np.int64)  # the nodes to partition
    sums = Array(np.int64, 3)  # (outputs, splits, 2): the gradients and hessians of their left children

    # Scratch space for the searches.
    covers = Array(np.int64, 2)  # (threads, bins): the hessians on one side of each split, over all outputs
    projections = Array(np.float64, 2)  # (threads, levels): see ``_write_keys``
    missing = Array(np.int64, 3)  # (threads, outputs, 2): the sums of the rows that lack a feature

    def __init__(self, workspaces: list[Workspace]) -> None:
        first = workspaces[0]
        super().__init__(
            growth=first.growth,
            first=first,
            addresses=np.array([workspace.address for workspace in workspaces]),
            stats=np.empty((len(workspaces), len(first.growth.nodes)), NODE_STATS),
            covers=np.empty_like(first.keys),
            projections=np.empty_like(first.gains),
            missing=np.empty((len(first.keys), len(workspaces), 2), np.int64),
        )


@helper
def workspace_of(vector: VectorWorkspace, output: int) -> Workspace:
    return struct_at(vector.addresses[output], vector.first)  # type: ignore[no-any-return]


@helper
def output_rules(growth: Growth, stats: NodeStats) -> Rules:
    """As ``rules_of``, for one output. ``min_child_weight`` applies only to all outputs together."""
    return growth.reg_lambda, growth.reg_alpha, -np.inf, stats.lower, stats.upper


@helper
def weight_of(growth: Growth, stats: NodeStats, gradient: int, hessian: int) -> float:
    """One output's leaf weight for some integer sums."""
    return leaf_weight(gradient * growth.gradient_unit, hessian * growth.hessian_unit, output_rules(growth, stats))


@helper
def _set_node(growth: Growth, stats: NodeStats, sums: tuple[int, int], lower: float, upper: float) -> None:
    """Write one output's ``stats`` of a node."""
    stats.sum_gradient, stats.sum_hessian = sums
    stats.lower = lower
    stats.upper = upper
    weight = weight_of(growth, stats, stats.sum_gradient, stats.sum_hessian)
    stats.score = leaf_score(
        stats.sum_gradient * growth.gradient_unit,
        stats.sum_hessian * growth.hessian_unit,
        weight,
        output_rules(growth, stats),
    )


@task
def set_roots(vector: VectorWorkspace, item: int, thread: int) -> None:
    """Write each output's ``stats`` of the root. ``vector.sums`` is (outputs, 1, 2), and has the sums of all rows."""
    growth = vector.growth
    for output in range(len(vector.stats)):
        sums = vector.sums[output, 0, 0], vector.sums[output, 0, 1]
        _set_node(growth, vector.stats[output, 0], sums, -growth.max_step, growth.max_step)


@task
def partition_splits(vector: VectorWorkspace, shard: int, thread: int) -> None:
    """Partition a shard's rows in each of ``vector.splits``."""
    for node in vector.splits:
        apply_split(vector.first, node, shard, thread, False)


@task
def sum_left_children(vector: VectorWorkspace, output: int, thread: int) -> None:
    """Add to ``vector.sums`` the integers of the page's rows that went left."""
    growth = vector.growth
    workspace = workspace_of(vector, output)
    integers = workspace.integers[0], workspace.integers[1]
    packed = growth.form != UNPACKED
    for number in range(len(vector.splits)):
        child = growth.nodes[vector.splits[number]].left
        sum_gradient = 0
        sum_hessian = 0
        for spans in growth.spans:
            for row in workspace.rows[growth.stats[child].depth & 1, spans[child, 0] : spans[child, 1]]:
                gradient, hessian = sums_at(integers, row, packed)
                sum_gradient += gradient
                sum_hessian += hessian
        vector.sums[output, number, 0] += sum_gradient
        vector.sums[output, number, 1] += sum_hessian


@helper
def _set_children(vector: VectorWorkspace, output: int, number: int) -> None:
    """If the children's weights would break a monotone constraint, their bounds make both equal the parent's."""
    growth = vector.growth
    node = vector.splits[number]
    stats = vector.stats[output, node]
    child = growth.nodes[node].left
    direction = growth.directions[growth.nodes[node].feature]
    left_sums = vector.sums[output, number, 0], vector.sums[output, number, 1]
    right_sums = stats.sum_gradient - left_sums[0], stats.sum_hessian - left_sums[1]
    left = weight_of(growth, stats, left_sums[0], left_sums[1])
    right = weight_of(growth, stats, right_sums[0], right_sums[1])
    own = weight_of(growth, stats, stats.sum_gradient, stats.sum_hessian)
    growth.values[node, output] = own
    middle = (left + right) / 2 if (right - left) * direction >= 0 else own
    bounds = child_bounds(output_rules(growth, stats), middle, direction)
    _set_node(growth, vector.stats[output, child], left_sums, bounds[0], bounds[1])
    _set_node(growth, vector.stats[output, child + 1], right_sums, bounds[2], bounds[3])


@task
def set_children(vector: VectorWorkspace, item: int, thread: int) -> None:
    """Write each output's ``stats`` of the children of ``vector.splits``, from ``vector.sums``."""
    for output in range(len(vector.stats)):
        for number in range(len(vector.splits)):
            _set_children(vector, output, number)


@task
def add_leaves(vector: VectorWorkspace, output: int, thread: int) -> None:
    """Write one output's leaf values to ``growth.values``, and add them to the margins of the page's rows."""
    growth = vector.growth
    for node in range(growth.n_nodes):
        if growth.nodes[node].left == LEAF:
            stats = vector.stats[output, node]
            weight = weight_of(growth, stats, stats.sum_gradient, stats.sum_hessian)
            growth.values[node, output] = leaf_value(growth, node, weight)
            add_to_margins(workspace_of(vector, output), node, growth.spans, growth.values[node, output])


@helper
def _cells(
    vector: VectorWorkspace, output: int, tile: TileRecord, feature: FeatureRecord, node: int, thread: int
) -> Planes:
    """One output's histogram of one feature in a node."""
    return cells_of(feature, tile, histogram_of(workspace_of(vector, output), tile, node, thread))


@helper
def _add_gains(
    growth: Growth,
    stats: NodeStats,
    sides: Planes,
    missing: tuple[int, int],
    direction: int,
    packed: bool,
    gains: NDArray[np.float64],
    covers: NDArray[np.int64],
) -> None:
    """Add one output's gain at each split to ``gains``, and the hessians of the scanned side to ``covers``.

    Both are (splits,). Where the output's weights would break a monotone constraint, it gains nothing.
    """
    rules = output_rules(growth, stats)
    gradient_unit = growth.gradient_unit
    hessian_unit = growth.hessian_unit
    total_gradient = stats.sum_gradient
    total_hessian = stats.sum_hessian
    own = stats.score
    plain = is_plain(rules, direction) and rules[0] > 0
    missing_gradient = missing[0]
    missing_hessian = missing[1]
    for i in range(len(gains)):
        gradient, hessian = sums_at(sides, i, packed)
        gradient = gradient + missing_gradient
        hessian = hessian + missing_hessian
        left_gradient = as_float(gradient, packed) * gradient_unit
        right_gradient = as_float(total_gradient - gradient, packed) * gradient_unit
        left_hessian = as_float(hessian, packed) * hessian_unit
        right_hessian = as_float(total_hessian - hessian, packed) * hessian_unit
        score = split_score(left_gradient, left_hessian, right_gradient, right_hessian, rules, plain, direction)
        gains[i] += score - own - FLOAT_ERROR * abs(own) if score > -np.inf else 0.0
        covers[i] += hessian


@helper
def _write_keys(
    vector: VectorWorkspace, tile: TileRecord, feature: FeatureRecord, node: int, thread: int
) -> tuple[Keys, bool]:
    """The sort keys of a feature's levels that have rows, in ``vector.first.keys``, and whether to try sets of them.

    Vectors have no order of their own. The first pass finds the level whose weights lie farthest from the node's. The
    second projects every level's weights on that direction.
    """
    growth = vector.growth
    packed = growth.form == PACKED
    n_levels = feature.n_bins
    total_evidence = 0.0
    farthest = 0
    sums = vector.projections[thread, :n_levels]
    covers = vector.covers[thread, :n_levels]
    keys = vector.first.keys[thread]
    for projecting in (False, True):
        sums.fill(0)
        covers.fill(0)
        for output in range(len(vector.stats)):
            stats = vector.stats[output, node]
            cells = _cells(vector, output, tile, feature, node, thread)
            own = weight_of(growth, stats, stats.sum_gradient, stats.sum_hessian)
            farthest_gap = weight_of(growth, stats, *sums_at(cells, farthest, packed)) - own
            if not projecting and stats.sum_hessian > 0:
                total_evidence += evidence(growth, stats, cells)
            for level in range(n_levels):
                gradient, hessian = sums_at(cells, level, packed)
                gap = weight_of(growth, stats, gradient, hessian) - own
                sums[level] += gap * (farthest_gap if projecting else gap * hessian)
                covers[level] |= gradient | hessian  # stays 0 for a level without rows
        for level in range(0 if projecting else n_levels):
            farthest = level if sums[level] > sums[farthest] else farthest
    count = 0
    for level in range(n_levels):
        keys[count] = weight_key(sums[level] / (abs(sums[farthest]) or 1.0), level)
        count += covers[level] != 0
    return keys[:count], bool(growth.trusts_sets != 0 or total_evidence > 0)


@helper
def _best_gain(
    growth: Growth, stats: NodeStats, gains: NDArray[np.float64], covers: NDArray[np.int64]
) -> tuple[float, int]:
    """The highest gain among the splits that satisfy ``min_child_weight``, or 0, and its place."""
    best = 0.0
    at = 0
    least = growth.least_hessian / growth.hessian_unit
    for i in range(len(gains)):
        if gains[i] > best and min(covers[i], stats.sum_hessian - covers[i]) >= least:
            best = gains[i]
            at = i
    return best, at


@subroutine
def _drawn_bin(
    vector: VectorWorkspace, tile: TileRecord, feature: FeatureRecord, node: int, thread: int, has_missing: bool
) -> int:
    """The bin that ``extra_trees`` tries, or NONE. It is drawn from the range that any output occupies."""
    growth = vector.growth
    lowest = signed(feature.n_bins)
    highest = 0
    for output in range(len(vector.stats)):
        own = occupied_bins(_cells(vector, output, tile, feature, node, thread), growth.form == PACKED)
        lowest = min(lowest, own[0])
        highest = max(highest, own[1])
    return draw_bin(growth.threshold_key, node, feature.index, lowest, highest, has_missing)


@helper
def _search_feature(
    vector: VectorWorkspace, tile: TileRecord, position: int, node: int, thread: int, best: SplitCandidate
) -> None:
    """Replace ``best`` if this feature has a better split. The scans are those of ``search.py``."""
    growth = vector.growth
    first = vector.first
    missing = vector.missing[thread]
    has_missing = False
    feature = first.features[position]
    stats = growth.stats[node]
    packed = growth.form == PACKED
    for output in range(len(missing)):
        gradient, hessian = missing_sums(
            feature, vector.stats[output, node], _cells(vector, output, tile, feature, node, thread), packed
        )
        missing[output, 0], missing[output, 1] = gradient, hessian
        has_missing = has_missing or gradient != 0 or hessian != 0
    keys = first.keys[thread, :0]
    ordered = False
    if feature.categorical and feature.n_bins >= growth.max_cat_to_onehot:
        present, ordered = _write_keys(vector, tile, feature, node, thread)
        keys = present if ordered else keys
    n_low, n_high = order_keys(first, keys, feature.n_bins, thread) if ordered else (0, 0)
    start = 0
    n_bins = signed(feature.n_bins)
    if growth.extra_trees and not feature.categorical:
        start = _drawn_bin(vector, tile, feature, node, thread, has_missing)
        n_bins = 1
        if start == NONE:
            return
    for scan in range(2 if has_missing or ordered else 1):
        count = (n_high if scan else n_low) if ordered else n_bins
        gains = first.gains[thread, :count]
        covers = vector.covers[thread, :count]
        gains.fill(0)
        covers.fill(0)
        for output in range(len(missing)):
            cells = _cells(vector, output, tile, feature, node, thread)
            cells = cells[0][start:], cells[1][start:]
            sides = ordered_sums(first, cells, keys, count, scan == 1, thread) if ordered else cells
            missing_added = (missing[output, 0], missing[output, 1]) if scan and not ordered else (0, 0)
            direction = growth.directions[feature.index]
            _add_gains(growth, vector.stats[output, node], sides, missing_added, direction, packed, gains, covers)
        gain, at = _best_gain(growth, stats, gains, covers)
        side = 0, covers[at] if count else 0
        take_if_better(first, stats, position, gain, start + at, side, scan, has_missing, keys, best)


@helper
def _search_tile(vector: VectorWorkspace, tile_number: int, node: int, thread: int) -> None:
    """As ``search.search_tile``, for all outputs together."""
    growth = vector.growth
    tile = vector.first.tiles[tile_number]
    features = vector.first.features
    stats = growth.stats[node]
    best = growth.candidates[stats.search, tile_number]
    best.gain = 0.0
    best.position = NONE
    for position in range(tile.first, tile.stop):
        if growth.masks[stats.mask, features[position].index]:
            _search_feature(vector, tile, position, node, thread, best)
    if best.position != NONE and features[best.position].categorical:
        feature = features[best.position]
        keys = _write_keys(vector, tile, feature, node, thread)[0]
        write_set(keys, feature.n_bins, best, growth.candidate_sets[stats.search, tile_number])


@task
def search_job(vector: VectorWorkspace, item: int, thread: int) -> None:
    """As ``jobs.run_job`` in the phase ``JOIN_PARTS``, for all outputs together. Items are numbered by (tile, job)."""
    tile_number, number = divmod(item, vector.growth.n_jobs)
    job = vector.growth.jobs[number]
    tile = vector.first.tiles[tile_number]
    for output in range(len(vector.stats)):
        workspace = workspace_of(vector, output)
        built = histogram_of(workspace, tile, job.built, thread)
        join_parts(workspace, tile, number, built)
        if job.derived != NONE:
            add_cells(workspace, histogram_of(workspace, tile, job.derived, thread), built, True)
    for node in (job.built, job.derived):
        if node != NONE and vector.growth.stats[node].search != NONE:
            _search_tile(vector, tile_number, node, thread)
