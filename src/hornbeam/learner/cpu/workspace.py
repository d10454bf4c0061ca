"""How rows are divided, so that threads can share them and a cache can hold them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.layout import FEATURE, TILE
from hornbeam.data.partition import GATHER_ROWS
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import Growth
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct
from hornbeam.runtime.simd.sorting import SORT_SCRATCH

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


LOOK_AHEAD = 48  # rows between a prefetch and its use
_PARTIAL_BYTES = 64 << 20
_PADDING = 16  # cells that a vector may read past an end; it also keeps workers off each other's cache lines


class Workspace(Struct):
    """The table's codes, one tree's gradients, and working space."""

    growth = Ref(Growth)
    features = Array(FEATURE)
    tiles = Array(TILE)
    words = Array(np.uint32)
    narrow_columns = Array(np.uint8, 2)
    wide_columns = Array(np.uint16, 2)
    row_starts = Array(np.int64, 2)
    row_cells = Array(np.int32)
    column_starts = Array(np.int64)
    column_rows = Array(np.uint32)
    column_cells = Array(np.int32)

    gradients = Array(np.float32, 2)  # (outputs, rows)
    hessians = Array(np.float32, 2)
    margins = Array(np.float32, 2)
    output = Int()  # the one that this tree is for
    summary = Array(np.float64, 2)  # (6, blocks): the last six fields of a GradientSummary
    form = Int()
    scale_g = Float()
    scale_h = Float()
    row_key = Int()
    keep_below = Int()  # a row is sampled if its draw is
    integers = Array(np.int64, 2)  # (planes, rows)
    totals = Array(np.int64, 2)  # (shards, 4): gradient, hessian, blurred rows, faint rows
    sizes = Array(np.int64, 2)  # (shards, 2): bounds on the sum of the integers' sizes, and on the largest

    n_parts = Int()
    spans_per_shard = Int()
    shard_starts = Array(np.int64)
    rows = Array(np.uint32, 2)
    flags = Array(np.uint8)  # per row, zero between uses: stands in for a sparse feature's column

    histograms = Array(np.int64, 3)  # (planes, slots, cells)
    partials = Array(np.int64, 3)  # (planes, jobs x parts, cells)
    phase = Int()

    raw = Array(np.int64, 2)  # from here on, one part per worker; this one is zero between uses
    unstored = Array(np.int64, 3)  # (3, workers, a tile's cells): two planes, and packed sums about to spill
    scores = Array(np.float64, 2)
    keys = Array(np.int64, 2)
    ordered = Array(np.int64, 3)  # (planes, workers, levels): running sums in the order of the keys
    sort_scratch = Array(np.int64, 2)
    codes = Array(np.uint16, 2)  # of a run of rows
    sets = Array(np.uint32, 2)  # a bit per code: whether it goes right

    def __init__(self, binned: Binned, growth: Growth, shards: Shards, n_workers: int, partial_jobs: int = 0) -> None:
        features, tiles = binned.layout
        n_rows = binned.n_rows
        n_parts = shards.n_parts
        n_cells = len(binned.thresholds)
        n_codes = int(features["n_codes"].max(initial=0)) + 8 * _PADDING
        partial_jobs = partial_jobs or min(len(growth.jobs), _PARTIAL_BYTES // (16 * n_parts * (n_cells + _PADDING)))
        super().__init__(
            growth=growth,
            features=features,
            tiles=tiles,
            **binned.codes._asdict(),
            **row_fields(n_rows, shards),
            totals=np.empty((shards.n_shards, 4), np.int64),
            n_parts=n_parts,
            spans_per_shard=shards.spans_per_shard,
            flags=np.zeros(n_rows, np.uint8),
            histograms=np.empty((2, len(growth.free_slots), n_cells + _PADDING), np.int64),
            partials=np.empty((2, partial_jobs * n_parts, n_cells + _PADDING), np.int64),
            raw=np.zeros((n_workers, tiles["n_raw"].max(initial=0) + _PADDING), np.int64),
            unstored=np.empty((3, n_workers, tiles["n_cells"].max(initial=0) + _PADDING), np.int64),
            scores=np.empty((n_workers, n_codes)),
            keys=np.empty((n_workers, n_codes), np.int64),
            ordered=np.empty((2, n_workers, n_codes), np.int64),
            sort_scratch=np.empty((n_workers, SORT_SCRATCH), np.int64),
            codes=np.empty((n_workers, 2 * GATHER_ROWS), np.uint16),
            sets=np.empty((n_workers, binned.layout.set_words + 2 * _PADDING), np.uint32),
        )

    def take(self, *lines: NDArray[np.float32]) -> None:
        """Work on these gradients, hessians and margins, of one output or of several."""
        self.gradients, self.hessians, self.margins = (each if each.ndim == 2 else each[None] for each in lines)


def row_fields(n_rows: int, shards: Shards) -> dict[str, NDArray[Any]]:
    """The arrays that last through a tree and belong to particular rows."""
    return {
        "summary": np.empty((6, -(-n_rows // BLOCK_ROWS))),
        "integers": np.empty((2, n_rows), np.int64),  # a second plane costs nothing until it is used
        "sizes": np.empty((shards.n_shards, 2), np.int64),
        "shard_starts": shards.starts(n_rows),
        "rows": np.empty((2, n_rows + LOOK_AHEAD), np.uint32),
    }
