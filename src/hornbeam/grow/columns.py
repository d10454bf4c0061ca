"""Chooses the features that a node may split on: a sample per tree, of that per level, and of that per node."""

import numpy as np

from hornbeam.grow.draws import draw
from hornbeam.grow.fixed_point import LOW_HALF
from hornbeam.grow.settings import TreeSettings
from hornbeam.grow.state import NONE, Growth
from hornbeam.runtime.jit import helper, task
from hornbeam.runtime.sorting import SORT_SCRATCH, sort_parts
from hornbeam.runtime.struct import Array, Int, Ref, Struct


class ColumnSampler(Struct):
    """Writes the masks of a step's searches."""

    growth = Ref(Growth)
    key = Int()
    sizes = Array(np.int64)  # of the table, and of the three nested samples
    samples = Array(np.int64, 2)  # their features, in the low halves
    level = Int()  # the depth that the level's sample was drawn for
    scratch = Array(np.int64)

    def __init__(self, growth: Growth, settings: TreeSettings) -> None:
        sizes = [growth.masks.shape[1]]
        for rate in (settings.colsample_bytree, settings.colsample_bylevel, settings.colsample_bynode):
            sizes.append(max(1, int(np.float32(rate) * np.float32(sizes[-1]))))
        samples = np.tile(np.arange(sizes[0], dtype=np.int64), (4, 1))
        super().__init__(
            growth=growth, sizes=np.array(sizes), samples=samples, scratch=np.empty(SORT_SCRATCH, np.int64)
        )


@helper
def _sample(sampler: ColumnSampler, stage: int, number: int) -> None:
    """Keep the features of the stage before whose draws are lowest."""
    key, size = draw(sampler.key + stage, number), sampler.sizes[stage]
    source, keys = sampler.samples[stage - 1], sampler.samples[stage, : sampler.sizes[stage - 1]]
    for i in range(len(keys)):
        feature = source[i] & LOW_HALF
        keys[i] = (draw(key, feature) >> 1 << 32) + feature
    if size < len(keys):
        sort_parts(keys, size - 1, size, len(keys), sampler.scratch)


@task
def sample_columns(sampler: ColumnSampler, item: int, worker: int) -> None:
    growth = sampler.growth
    for node in growth.searches[: growth.n_searches]:
        work = growth.work[node]
        first_stage = 1 if node == 0 else 2 if work.depth != sampler.level else 3
        sampler.level, work.mask = work.depth, work.search if len(growth.masks) > 1 else 0
        for stage in range(first_stage, 4):
            _sample(sampler, stage, NONE if stage == 1 else work.depth if stage == 2 else node)
        mask = growth.masks[work.mask]
        mask.fill(0)
        for key in sampler.samples[3, : sampler.sizes[3]]:
            mask[key & LOW_HALF] = 1
