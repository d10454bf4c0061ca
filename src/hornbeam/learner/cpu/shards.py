"""How rows are divided, so that threads can share them and a cache can hold them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.growth.settings import TreeSettings

BLOCK_ROWS = 1024  # statistics are summed per block, and a shard is whole blocks, so threads change no bit
_LEAST_PART_ROWS = 2 * BLOCK_ROWS  # fewer do not repay a hand-over between threads
_SHARD_ROWS = 64 * BLOCK_ROWS  # their margins stay in the second-level cache while leaf after leaf adds to them
_LEAF_ROWS = 64  # in a shard, at least: a span costs as much as a few dozen rows


class Shards(NamedTuple):
    """A thread builds a *part* of each histogram, from a run of *shards*. A shard is partitioned by itself."""

    n_parts: int
    n_shards: int
    spans_per_shard: int
    """2 if rows are sampled: those left out then have a span of their own, which histograms skip."""

    @property
    def n_spans(self) -> int:
        return self.n_shards * self.spans_per_shard

    def starts(self, n_rows: int) -> NDArray[np.int64]:
        n_blocks = -(-n_rows // BLOCK_ROWS)
        return np.minimum(np.arange(self.n_shards + 1) * n_blocks // self.n_shards * BLOCK_ROWS, n_rows)


WHOLE_TABLE = Shards(1, 1, 1)


def plan_shards(n_rows: int, settings: TreeSettings, n_threads: int) -> Shards:
    n_parts = max(1, min(n_threads, n_rows // _LEAST_PART_ROWS))
    shard_rows = max(_SHARD_ROWS, _LEAF_ROWS * settings.limits(n_rows)[1])
    return Shards(n_parts, n_parts * max(1, round(n_rows / (n_parts * shard_rows))), 1 + (settings.subsample < 1))
