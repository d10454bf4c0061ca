"""Finds a node's best split among one tile's features, by the gains of all outputs together.

Levels have no one order by a vector. They are sorted along the direction in which the level that
stands out most differs from the node.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.histogram import Planes
from hornbeam.learner.cpu.jobs import add_cells, home, join_parts
from hornbeam.learner.cpu.levels import evidence, order_keys, running_sums, write_set
from hornbeam.learner.cpu.scan import as_float, sums_at
from hornbeam.learner.cpu.search import cells_of, missing_sums, take_if_better
from hornbeam.learner.growth.fixed_point import PACKED
from hornbeam.learner.growth.gain import EMPTY, is_plain, split_score, weight_key
from hornbeam.learner.growth.state import NONE
from hornbeam.learner.growth.vector.layers import Layers, layer_at, layer_rules, weight_of
from hornbeam.runtime.jit.decorators import helper, task

_FLOAT_ERROR = 1e-13  # of a score, relative to it


@helper
def _cells(state: Layers, output: int, tile: Any, feature: Any, node: int, worker: int) -> Planes:
    return cells_of(feature, tile, home(layer_at(state, output), tile, node, worker))


@helper
def _add_gains(
    growth: Any, work: Any, sides: Planes, extra: Any, direction: int, packed: bool, gains: Any, covers: Any
) -> None:
    """Add one output's gains, and the hessians of the sides. Where its order is wrong it gains nothing."""
    rules = layer_rules(growth, work)
    unit_g = growth.unit_g
    unit_h = growth.unit_h
    total_g = work.g
    total_h = work.h
    own = work.score
    plain = is_plain(rules, direction) and rules[0] > 0
    extra_g = extra[0]
    extra_h = extra[1]
    for i in range(len(gains)):
        g, h = sums_at(sides, i, packed)
        g = g + extra_g
        h = h + extra_h
        left_g = as_float(g, packed) * unit_g
        right_g = as_float(total_g - g, packed) * unit_g
        score = split_score(
            left_g,
            as_float(h, packed) * unit_h,
            right_g,
            as_float(total_h - h, packed) * unit_h,
            rules,
            plain,
            direction,
        )
        gains[i] += score - own - _FLOAT_ERROR * abs(own) if score > -np.inf else 0.0
        covers[i] += h


@helper
def _write_keys(state: Layers, tile: Any, feature: Any, node: int, worker: int) -> bool:
    """Write the keys of a feature's levels, and tell whether to try sets of them."""
    growth = state.growth
    packed = state.first.form == PACKED
    n_levels = feature.n_bins
    surplus = 0.0
    leader = 0
    sums = state.projections[worker, :n_levels]
    covers = state.covers[worker, :n_levels]
    keys = state.first.keys[worker]
    for projecting in (False, True):
        sums.fill(0)
        covers.fill(0)
        for output in range(len(state.work)):
            work = state.work[output, node]
            cells = _cells(state, output, tile, feature, node, worker)
            own = weight_of(growth, work, work.g, work.h)
            lead = weight_of(growth, work, *sums_at(cells, leader, packed)) - own
            surplus += 0.0 if projecting or work.h <= 0 else evidence(layer_at(state, output), work, cells)
            for level in range(n_levels):
                g, h = sums_at(cells, level, packed)
                gap = weight_of(growth, work, g, h) - own
                sums[level], covers[level] = (
                    sums[level] + gap * (lead if projecting else gap * h),
                    covers[level] | g | h,
                )
        for level in range(0 if projecting else n_levels):
            leader = level if sums[level] > sums[leader] else leader
    for level in range(n_levels):
        keys[level] = weight_key(sums[level] / (abs(sums[leader]) or 1.0), level) if covers[level] else EMPTY
    return bool(growth.trusts_sets != 0 or surplus > 0)


@helper
def _best_gain(growth: Any, work: Any, gains: NDArray[np.float64], covers: NDArray[np.int64]) -> tuple[float, int]:
    best = 0.0
    at = 0
    least = growth.least_hessian / growth.unit_h
    for i in range(len(gains)):
        if gains[i] > best and min(covers[i], work.h - covers[i]) >= least:
            best = gains[i]
            at = i
    return best, at


@helper
def _search_feature(state: Layers, tile: Any, position: int, node: int, worker: int, best: Any) -> None:
    growth = state.growth
    first = state.first
    missing = state.missing[worker]
    has_missing = False
    feature = first.features[position]
    work = growth.work[node]
    packed = first.form == PACKED
    for output in range(len(missing)):
        g, h = missing_sums(
            feature, state.work[output, node], _cells(state, output, tile, feature, node, worker), packed
        )
        missing[output, 0], missing[output, 1], has_missing = g, h, has_missing or g != 0 or h != 0
    ordered = (
        feature.categorical
        and feature.n_bins >= growth.max_cat_to_onehot
        and _write_keys(state, tile, feature, node, worker)
    )
    keys, n_low, n_high = order_keys(first, feature.n_bins, worker) if ordered else (first.keys[worker, :0], 0, 0)
    for turn in range(2 if has_missing or ordered else 1):
        count = (n_high if turn else n_low) if ordered else feature.n_bins
        gains = first.scores[worker, :count]
        covers = state.covers[worker, :count]
        gains.fill(0)
        covers.fill(0)
        for output in range(len(missing)):
            cells = _cells(state, output, tile, feature, node, worker)
            sides = running_sums(first, cells, keys, count, turn == 1, worker) if ordered else cells
            extra = (missing[output, 0], missing[output, 1]) if turn and not ordered else (0, 0)
            _add_gains(
                growth, state.work[output, node], sides, extra, growth.directions[feature.index], packed, gains, covers
            )
        gain, at = _best_gain(growth, work, gains, covers)
        take_if_better(first, work, position, gain, at, (0, covers[at] if count else 0), turn, has_missing, keys, best)


@helper
def _search_tile(state: Layers, part: int, node: int, worker: int) -> None:
    growth = state.growth
    tile = state.first.tiles[part]
    features = state.first.features
    work = growth.work[node]
    best = growth.candidates[work.search, part]
    best.gain = 0.0
    best.position = NONE
    for position in range(tile.first, tile.stop):
        if growth.masks[work.mask, features[position].index]:
            _search_feature(state, tile, position, node, worker, best)
    if best.position != NONE and features[best.position].categorical:
        feature = features[best.position]
        _write_keys(state, tile, feature, node, worker)
        write_set(state.first.keys[worker, : feature.n_bins], best, growth.candidate_sets[work.search, part])


@task
def search_job(state: Layers, item: int, worker: int) -> None:
    """An item is (tile, job). Each layer's shards have built their parts."""
    part, number = divmod(item, state.growth.n_jobs)
    job = state.growth.jobs[number]
    tile = state.first.tiles[part]
    for output in range(len(state.work)):
        layer = layer_at(state, output)
        built = home(layer, tile, job.built, worker)
        join_parts(layer, tile, number, built)
        if job.derived != NONE:
            add_cells(layer, home(layer, tile, job.derived, worker), built, True)
    for node in (job.built, job.derived):
        if node != NONE and state.growth.work[node].search != NONE:
            _search_tile(state, part, node, worker)
