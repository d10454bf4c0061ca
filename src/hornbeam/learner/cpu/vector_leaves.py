"""Each output's sums and weights in each node.

The policy sees a node's cover, summed over the outputs, and the gains. The rest is kept here.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.histogram import Planes
from hornbeam.learner.cpu.jobs import add_cells, home, join_parts
from hornbeam.learner.cpu.partition import add_leaf, follow_split
from hornbeam.learner.cpu.scoring import as_float, sums_at
from hornbeam.learner.cpu.search import (
    cells_of,
    evidence,
    missing_sums,
    order_keys,
    running_sums,
    take_if_better,
    write_set,
)
from hornbeam.learner.cpu.workspace import Workspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED, UNPACKED
from hornbeam.learner.growth.gain import (
    EMPTY,
    FLOAT_ERROR,
    Rules,
    child_bounds,
    is_plain,
    leaf_score,
    leaf_weight,
    split_score,
    weight_key,
)
from hornbeam.learner.growth.state import NODE_STATS, NONE, Growth, leaf_value
from hornbeam.model.tree import LEAF
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Ref, Struct, struct_at


class VectorWorkspace(Struct):
    """The layers share the first one's rows and scratch, and have their own gradients and histograms."""

    growth = Ref(Growth)
    first = Ref(Workspace)
    addresses = Array(np.int64)
    stats = Array(NODE_STATS, 2)  # (outputs, nodes); only the sums, the bounds and the score are set
    covers = Array(np.int64, 2)  # from here on by worker: of each split's side, over all outputs
    projections = Array(np.float64, 2)
    missing = Array(np.int64, 3)  # (workers, outputs, 2)


@helper
def workspace_of(vector: VectorWorkspace, output: int) -> Workspace:
    return struct_at(vector.addresses[output], vector.first)  # type: ignore[no-any-return]


@helper
def output_rules(growth: Growth, stats: Any) -> Rules:
    """No output has a least hessian of its own."""
    return growth.reg_lambda, growth.reg_alpha, -np.inf, stats.lower, stats.upper


@helper
def weight_of(growth: Growth, stats: Any, gradient: int, hessian: int) -> float:
    return leaf_weight(gradient * growth.gradient_unit, hessian * growth.hessian_unit, output_rules(growth, stats))


@helper
def _set_node(growth: Growth, stats: Any, sums: tuple[int, int], lower: float, upper: float) -> None:
    (stats.sum_gradient, stats.sum_hessian) = sums
    stats.lower = lower
    stats.upper = upper
    weight = weight_of(growth, stats, stats.sum_gradient, stats.sum_hessian)
    stats.score = leaf_score(
        stats.sum_gradient * growth.gradient_unit,
        stats.sum_hessian * growth.hessian_unit,
        weight,
        output_rules(growth, stats),
    )


@helper
def _sum_rows(workspace: Workspace, node: int) -> tuple[int, int]:
    growth = workspace.growth
    first = workspace.integers[0]
    second = workspace.integers[1]
    wide = workspace.form == UNPACKED
    gradient = 0
    hessian = 0
    for spans in growth.spans:
        for row in workspace.rows[growth.stats[node].depth & 1, spans[node, 0] : spans[node, 1]]:
            gradient, hessian = (
                (gradient + first[row], hessian + second[row])
                if wide
                else (gradient + (first[row] >> 32), hessian + (first[row] & LOW_HALF))
            )
    return gradient, hessian


@helper
def _divide(vector: VectorWorkspace, output: int, node: int) -> None:
    """Give a partitioned node's children their sums. Weights in the wrong order both become the node's."""
    growth = vector.growth
    node_stats = vector.stats[output]
    stats = node_stats[node]
    child = growth.nodes[node].left
    direction = growth.directions[growth.nodes[node].feature]
    gradient, hessian = _sum_rows(workspace_of(vector, output), child)
    left = weight_of(growth, stats, gradient, hessian)
    right = weight_of(growth, stats, stats.sum_gradient - gradient, stats.sum_hessian - hessian)
    own = growth.values[node, output] = weight_of(growth, stats, stats.sum_gradient, stats.sum_hessian)
    bounds = child_bounds(
        output_rules(growth, stats), (left + right) / 2 if (right - left) * direction >= 0 else own, direction
    )
    _set_node(growth, node_stats[child], (gradient, hessian), bounds[0], bounds[1])
    _set_node(
        growth,
        node_stats[child + 1],
        (stats.sum_gradient - gradient, stats.sum_hessian - hessian),
        bounds[2],
        bounds[3],
    )


@helper
def _is_last_split(growth: Growth, node: int) -> bool:
    left = growth.nodes[node].left
    return bool(left != LEAF and not growth.stats[left].has_span)


@task
def sum_root(vector: VectorWorkspace, output: int, worker: int) -> None:
    totals = workspace_of(vector, output).totals
    growth = vector.growth
    gradient = 0
    hessian = 0
    for shard in range(len(totals)):
        gradient = gradient + totals[shard, 0]
        hessian = hessian + totals[shard, 1]
    _set_node(growth, vector.stats[output, 0], (gradient, hessian), -growth.max_step, growth.max_step)


@task
def partition_last(vector: VectorWorkspace, shard: int, worker: int) -> None:
    """The policy leaves out the splits whose children are leaves, but their rows must be summed too."""
    for node in range(vector.growth.n_nodes):
        if _is_last_split(vector.growth, node):
            follow_split(vector.first, node, shard, worker, False)


@task
def sum_children(vector: VectorWorkspace, output: int, worker: int) -> None:
    """Divide the batch of splits. When there is none, divide the last ones and add the leaves to the margins."""
    growth = vector.growth
    workspace = workspace_of(vector, output)
    for turn in range(growth.n_splits or growth.n_nodes):
        node = growth.splits[turn] if growth.n_splits else turn
        if growth.n_splits or _is_last_split(growth, node):
            _divide(vector, output, node)
        elif growth.nodes[node].left == LEAF:
            stats = vector.stats[output, node]
            value = growth.values[node, output] = np.float32(
                leaf_value(growth, node, weight_of(growth, stats, stats.sum_gradient, stats.sum_hessian))
            )
            add_leaf(workspace, node, growth.spans, value)


@helper
def _cells(vector: VectorWorkspace, output: int, tile: Any, feature: Any, node: int, worker: int) -> Planes:
    return cells_of(feature, tile, home(workspace_of(vector, output), tile, node, worker))


@helper
def _add_gains(
    growth: Any, stats: Any, sides: Planes, extra: Any, direction: int, packed: bool, gains: Any, covers: Any
) -> None:
    """Add one output's gains, and the hessians of the sides. Where its order is wrong it gains nothing."""
    rules = output_rules(growth, stats)
    gradient_unit = growth.gradient_unit
    hessian_unit = growth.hessian_unit
    total_gradient = stats.sum_gradient
    total_hessian = stats.sum_hessian
    own = stats.score
    plain = is_plain(rules, direction) and rules[0] > 0
    extra_gradient = extra[0]
    extra_hessian = extra[1]
    for i in range(len(gains)):
        gradient, hessian = sums_at(sides, i, packed)
        gradient = gradient + extra_gradient
        hessian = hessian + extra_hessian
        left_gradient = as_float(gradient, packed) * gradient_unit
        right_gradient = as_float(total_gradient - gradient, packed) * gradient_unit
        score = split_score(
            left_gradient,
            as_float(hessian, packed) * hessian_unit,
            right_gradient,
            as_float(total_hessian - hessian, packed) * hessian_unit,
            rules,
            plain,
            direction,
        )
        gains[i] += score - own - FLOAT_ERROR * abs(own) if score > -np.inf else 0.0
        covers[i] += hessian


@helper
def _write_keys(vector: VectorWorkspace, tile: Any, feature: Any, node: int, worker: int) -> bool:
    """Write the keys of a feature's levels, and tell whether to try sets of them."""
    growth = vector.growth
    packed = vector.first.form == PACKED
    n_levels = feature.n_bins
    surplus = 0.0
    leader = 0
    sums = vector.projections[worker, :n_levels]
    covers = vector.covers[worker, :n_levels]
    keys = vector.first.keys[worker]
    for projecting in (False, True):
        sums.fill(0)
        covers.fill(0)
        for output in range(len(vector.stats)):
            stats = vector.stats[output, node]
            cells = _cells(vector, output, tile, feature, node, worker)
            own = weight_of(growth, stats, stats.sum_gradient, stats.sum_hessian)
            lead = weight_of(growth, stats, *sums_at(cells, leader, packed)) - own
            surplus += (
                0.0 if projecting or stats.sum_hessian <= 0 else evidence(workspace_of(vector, output), stats, cells)
            )
            for level in range(n_levels):
                gradient, hessian = sums_at(cells, level, packed)
                gap = weight_of(growth, stats, gradient, hessian) - own
                sums[level], covers[level] = (
                    sums[level] + gap * (lead if projecting else gap * hessian),
                    covers[level] | gradient | hessian,
                )
        for level in range(0 if projecting else n_levels):
            leader = level if sums[level] > sums[leader] else leader
    for level in range(n_levels):
        keys[level] = weight_key(sums[level] / (abs(sums[leader]) or 1.0), level) if covers[level] else EMPTY
    return bool(growth.trusts_sets != 0 or surplus > 0)


@helper
def _best_gain(growth: Any, stats: Any, gains: NDArray[np.float64], covers: NDArray[np.int64]) -> tuple[float, int]:
    best = 0.0
    at = 0
    least = growth.least_hessian / growth.hessian_unit
    for i in range(len(gains)):
        if gains[i] > best and min(covers[i], stats.sum_hessian - covers[i]) >= least:
            best = gains[i]
            at = i
    return best, at


@helper
def _search_feature(vector: VectorWorkspace, tile: Any, position: int, node: int, worker: int, best: Any) -> None:
    growth = vector.growth
    first = vector.first
    missing = vector.missing[worker]
    has_missing = False
    feature = first.features[position]
    stats = growth.stats[node]
    packed = first.form == PACKED
    for output in range(len(missing)):
        gradient, hessian = missing_sums(
            feature, vector.stats[output, node], _cells(vector, output, tile, feature, node, worker), packed
        )
        missing[output, 0], missing[output, 1], has_missing = (
            gradient,
            hessian,
            has_missing or gradient != 0 or hessian != 0,
        )
    ordered = (
        feature.categorical
        and feature.n_bins >= growth.max_cat_to_onehot
        and _write_keys(vector, tile, feature, node, worker)
    )
    keys, n_low, n_high = order_keys(first, feature.n_bins, worker) if ordered else (first.keys[worker, :0], 0, 0)
    for turn in range(2 if has_missing or ordered else 1):
        count = (n_high if turn else n_low) if ordered else feature.n_bins
        gains = first.scores[worker, :count]
        covers = vector.covers[worker, :count]
        gains.fill(0)
        covers.fill(0)
        for output in range(len(missing)):
            cells = _cells(vector, output, tile, feature, node, worker)
            sides = running_sums(first, cells, keys, count, turn == 1, worker) if ordered else cells
            extra = (missing[output, 0], missing[output, 1]) if turn and not ordered else (0, 0)
            _add_gains(
                growth,
                vector.stats[output, node],
                sides,
                extra,
                growth.directions[feature.index],
                packed,
                gains,
                covers,
            )
        gain, at = _best_gain(growth, stats, gains, covers)
        take_if_better(first, stats, position, gain, at, (0, covers[at] if count else 0), turn, has_missing, keys, best)


@helper
def _search_tile(vector: VectorWorkspace, part: int, node: int, worker: int) -> None:
    growth = vector.growth
    tile = vector.first.tiles[part]
    features = vector.first.features
    stats = growth.stats[node]
    best = growth.candidates[stats.search, part]
    best.gain = 0.0
    best.position = NONE
    for position in range(tile.first, tile.stop):
        if growth.masks[stats.mask, features[position].index]:
            _search_feature(vector, tile, position, node, worker, best)
    if best.position != NONE and features[best.position].categorical:
        feature = features[best.position]
        _write_keys(vector, tile, feature, node, worker)
        write_set(vector.first.keys[worker, : feature.n_bins], best, growth.candidate_sets[stats.search, part])


@task
def search_job(vector: VectorWorkspace, item: int, worker: int) -> None:
    """An item is (tile, job). Each workspace's shards have built their parts."""
    part, number = divmod(item, vector.growth.n_jobs)
    job = vector.growth.jobs[number]
    tile = vector.first.tiles[part]
    for output in range(len(vector.stats)):
        workspace = workspace_of(vector, output)
        built = home(workspace, tile, job.built, worker)
        join_parts(workspace, tile, number, built)
        if job.derived != NONE:
            add_cells(workspace, home(workspace, tile, job.derived, worker), built, True)
    for node in (job.built, job.derived):
        if node != NONE and vector.growth.stats[node].search != NONE:
            _search_tile(vector, part, node, worker)
