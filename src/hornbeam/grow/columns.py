"""Chooses the features that a node may split on: a sample per tree, of that per level, and of that per node.

Interaction constraints then leave the features of the node's path, and of each group that holds them all.
Rotated features, which refitted leaves ask for, are left out in some rounds.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Schema
from hornbeam.grow.constraints import interaction_groups
from hornbeam.grow.draws import draw
from hornbeam.grow.fixed_point import LOW_HALF
from hornbeam.grow.settings import TreeSettings
from hornbeam.grow.state import NONE, Growth
from hornbeam.runtime.elementary import log
from hornbeam.runtime.intrinsics import reinterpret
from hornbeam.runtime.jit import helper
from hornbeam.runtime.pieces import piece
from hornbeam.runtime.sorting import SORT_SCRATCH, sort_parts
from hornbeam.runtime.struct import Array, Int, Ref, Struct

_ON_PATH, _ALLOWED = 2, 4
_LEAST_WEIGHT = 1e-30  # a feature of no weight is drawn only when the others run out
_ROTATED_SHARES = np.array([1, 1, 1 / 4, 1, 1, 1 / 4, 1, 1, 1 / 16])  # of the rotated features, by round, in a cycle
_FIRST_ROTATION = 24  # before this round, few groups are at their minimum, so the best features are the useful ones


class ColumnSampler(Struct):
    """Writes the masks of a step's searches."""

    growth = Ref(Growth)
    key = Int()
    round_number = Int()
    rotated = Array(np.int64)  # see TreeSettings.rotated_features
    rotated_shares = Array(np.float64)
    sizes = Array(np.int64)  # of the table, and of the three nested samples
    samples = Array(np.int64, 2)  # their features, in the low halves
    level = Int()  # the depth that the level's sample was drawn for
    scratch = Array(np.int64)
    weights = Array(np.float32)  # empty if all features are equally likely
    group_starts = Array(np.int64)
    members = Array(np.int64)

    def __init__(
        self, growth: Growth, settings: TreeSettings, schema: Schema, weights: NDArray[np.float32] | None
    ) -> None:
        sizes = [growth.masks.shape[1]]
        for rate in (settings.colsample_bytree, settings.colsample_bylevel, settings.colsample_bynode):
            sizes.append(max(1, int(np.float32(rate) * np.float32(sizes[-1]))))
        samples = np.tile(np.arange(sizes[0], dtype=np.int64), (4, 1))
        super().__init__(
            growth=growth, sizes=np.array(sizes), samples=samples, scratch=np.empty(SORT_SCRATCH, np.int64)
        )
        self.rotated = np.array(settings.rotated_features, np.int64)
        self.rotated_shares = _ROTATED_SHARES
        self.group_starts, self.members = interaction_groups(settings.interaction_constraints, schema)
        if weights is not None:
            self.weights = np.maximum(weights / (weights.max() or 1), _LEAST_WEIGHT, dtype=np.float32)


@helper
def _sample(sampler: ColumnSampler, stage: int, number: int) -> None:
    """Keep the features of the stage before whose draws are lowest."""
    key, size = draw(sampler.key + stage, number), sampler.sizes[stage]
    source, keys = sampler.samples[stage - 1], sampler.samples[stage, : sampler.sizes[stage - 1]]
    for i in range(len(keys)):
        feature = source[i] & LOW_HALF
        rank = draw(key, feature) >> 1
        if len(sampler.weights):  # the first to ring among clocks that run at the weights' rates
            waited = abs(log(np.float32((rank + 1) / 2**31))) / sampler.weights[feature]
            rank = reinterpret(waited, np.int32)
        keys[i] = (rank << 32) + feature
    if size < len(keys):
        sort_parts(keys, size - 1, size, len(keys), sampler.scratch)


@helper
def _write_mask(sampler: ColumnSampler, stage: int, mask: NDArray[np.uint8]) -> None:
    mask.fill(0)
    for key in sampler.samples[stage, : sampler.sizes[stage]]:
        mask[key & LOW_HALF] = 1
    share = sampler.rotated_shares[sampler.round_number % len(sampler.rotated_shares)]
    if share < 1 and sampler.round_number >= _FIRST_ROTATION:
        round_key = draw(0, sampler.round_number)  # without the seed, since the user asked for no sampling
        for feature in sampler.rotated:
            mask[feature] &= draw(round_key, feature) < share * 2**32


@helper
def _keep_interacting(sampler: ColumnSampler, node: int, mask: NDArray[np.uint8]) -> None:
    """Clear the features that may not join a node's path. The mask's higher bits serve as marks."""
    growth, members, starts, n_on_path = sampler.growth, sampler.members, sampler.group_starts, 0
    while node:
        node = growth.work[node].parent
        n_on_path += not mask[growth.nodes[node].feature] & _ON_PATH
        mask[growth.nodes[node].feature] |= _ON_PATH | _ALLOWED
    for group in range(len(starts) - 1):
        own, n_held = members[starts[group] : starts[group + 1]], 0
        for feature in own:
            n_held += mask[feature] & _ON_PATH != 0
        for feature in own[: len(own) if n_held == n_on_path else 0]:
            mask[feature] |= _ALLOWED
    for feature in range(len(mask)):
        mask[feature] = mask[feature] & 1 if mask[feature] & _ALLOWED else 0


@piece
def sample_columns(sampler: ColumnSampler) -> None:
    growth = sampler.growth
    for node in growth.searches[: growth.n_searches]:
        work = growth.work[node]
        first_stage = 1 if node == 0 else 2 if work.depth != sampler.level else 3
        sampler.level, work.mask = work.depth, work.search if len(growth.masks) > 1 else 0
        for stage in range(first_stage, 4):
            _sample(sampler, stage, NONE if stage == 1 else work.depth if stage == 2 else node)
        mask = growth.masks[work.mask]
        _write_mask(sampler, 3, mask)
        if node == 0:
            _write_mask(sampler, 1, growth.tree_mask)
        if len(sampler.group_starts) > 1 and node:
            _keep_interacting(sampler, node, mask)
