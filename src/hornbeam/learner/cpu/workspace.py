"""The arrays that the CPU's kernels share, and how the rows are divided among threads.

A *page* is a run of consecutive rows whose bin codes are kept together; a table in memory is one page. A page is cut
into *shards*, each small enough for a core's cache. A shard is partitioned by itself: it keeps its row numbers in
an order that puts each node's rows together, and ``growth.spans`` says where they start and stop. A *part* is the
shards that one thread adds up, when several threads build one histogram.

A row's *code* in a feature is its bin. A *tile* is a group of features whose histogram fits in cache.

A histogram has a *cell* for each bin of each feature, and two *planes* of cells: sums of gradients, and of hessians.
In the packed form (``growth/fixed_point.py``), the first plane holds both. A numeric feature's cells are cumulative:
each has the sum of its bin and all lower ones, which is the left side of a split there.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.encode import Codes
from hornbeam.data.binning.layout import FEATURE, TILE
from hornbeam.data.partition import GATHER_ROWS
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import Growth
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.simd.sorting import SORT_SCRATCH

BLOCK_ROWS = 1024  # floats are summed by block, and a shard is whole blocks, so the number of threads changes no bit
LOOK_AHEAD = 48  # rows between the prefetch of a row and its use
GATHER_PACKETS = 64  # of sparse rows, which are gathered before they are added
HISTOGRAM_BYTES = 256 << 20  # for the histograms that are kept, so that a child's can be found by subtraction

_LEAST_PART_ROWS = 2 * BLOCK_ROWS  # with fewer, handing work to another thread costs more than it saves
_SHARD_ROWS = 64 * BLOCK_ROWS  # their margins stay in the second-level cache while leaf after leaf adds to them
_LEAF_ROWS = 64  # of a leaf in a shard, on average: visiting a span costs as much as a few dozen rows
_LEAST_SLOTS = 4
_LEAST_CELLS = 256  # a smaller histogram counts as this many, for its padding
_PARTIAL_BYTES = 64 << 20
_PADDING = 16  # cells that a vector may read past an end; it also keeps threads off each other's cache lines

Cells = NDArray[np.int64]
Planes = tuple[Cells, Cells]
"""Some cells of a histogram: those of the first plane and of the second."""

RowNumbers = NDArray[np.uint32]
FeatureRecord: TypeAlias = Any
"""One element of an array of ``data.binning.layout.FEATURE``."""

TileRecord: TypeAlias = Any
"""One element of an array of ``data.binning.layout.TILE``: a group of features whose histogram fits in cache."""


class Shards(NamedTuple):
    """How a page is divided. One thread adds up a *part* of a histogram, from the rows of several shards."""

    n_parts: int
    n_shards: int
    spans_per_shard: int
    """2 if rows are sampled: those left out then have a span of their own, which histograms skip."""

    @property
    def n_spans(self) -> int:
        return self.n_shards * self.spans_per_shard

    def starts(self, n_rows: int) -> NDArray[np.int64]:
        """(shards + 1,): each shard's first row, and the end of the last."""
        n_blocks = -(-n_rows // BLOCK_ROWS)
        return np.minimum(np.arange(self.n_shards + 1) * n_blocks // self.n_shards * BLOCK_ROWS, n_rows)


def plan_shards(n_rows: int, settings: TreeSettings, n_threads: int) -> Shards:
    n_parts = max(1, min(n_threads, n_rows // _LEAST_PART_ROWS))
    shard_rows = max(_SHARD_ROWS, _LEAF_ROWS * settings.limits(n_rows)[1])
    return Shards(n_parts, n_parts * max(1, round(n_rows / (n_parts * shard_rows))), 1 + (settings.subsample < 1))


def count_slots(binned: Binned, n_sharers: int = 1) -> int:
    """How many histograms may be kept for subtraction, by each of the trees or outputs that share the memory."""
    return max(_LEAST_SLOTS, _slots_in_budget(binned) // n_sharers)


def most_sharers(binned: Binned) -> int:
    """How many trees may grow at once, each with its own histograms, within the memory that one may have."""
    return max(1, _slots_in_budget(binned) // _LEAST_SLOTS)


def _slots_in_budget(binned: Binned) -> int:
    return HISTOGRAM_BYTES // (8 * max(len(binned.thresholds), _LEAST_CELLS))


class Workspace(Struct):
    """All that a kernel needs to work on one output of one page. "Rows" in a shape are those of the page."""

    growth = Ref(Growth)
    features = Array(FEATURE)  # (features,), in the order of their tiles
    tiles = Array(TILE)  # (tiles,)

    # The page's bin codes, which are only read. ``data.binning.encode.Codes`` describes them.
    words = Array(np.uint32)  # dense features by row, for histograms
    narrow_columns = Array(np.uint8, 2)  # (features, rows): dense features by column, for partitioning
    wide_columns = Array(np.uint16, 2)  # the same, for features of more than 256 codes
    row_starts = Array(np.int64, 2)  # sparse features by row
    row_cells = Array(np.uint64)
    column_starts = Array(np.int64)  # sparse features by column
    column_rows = Array(np.uint32)
    column_cells = Array(np.int32)

    # The order of the page's rows.
    first_row = Int()  # its number in the whole table, by which rows are sampled
    shard_starts = Array(np.int64)  # (shards + 1,)
    spans_per_shard = Int()
    rows = Array(np.uint32, 2)  # (2, rows): row numbers; a node's are in rows[depth % 2], its children's in the other

    # Views of the trainer's arrays. They usually have just this tree's output, but ``TreePerThread`` gives all outputs.
    gradients = Array(np.float32, 2)  # (1 or outputs, rows)
    hessians = Array(np.float32, 2)
    margins = Array(np.float32, 2)
    output = Int()  # this tree's index on their first axis

    # The gradients as integers; ``quantise.py`` writes these.
    summary = Array(np.float64, 2)  # (6, blocks): the last six fields of a GradientSummary
    integers = Array(np.int64, 2)  # (planes, rows): gradient << 32 | hessian in plane 0, or if unpacked, a plane each
    totals = Array(np.int64, 2)  # (shards, 4): see ``RowStore.quantise_gradients``; kernels count the shards by it
    bounds = Array(np.int64, 2)  # (shards, 2): upper bounds on the sum and the maximum of the integers' absolute values

    # Histograms; ``jobs.py`` writes these.
    phase = Int()  # BUILD_WHOLE, BUILD_PARTS or JOIN_PARTS
    histograms = Array(np.int64, 3)  # (planes, slots, cells): those that are kept for subtraction
    n_parts = Int()
    partials = Array(np.int64, 3)  # (planes, jobs * n_parts, cells): each from some of the page's shards
    n_summands = Int()
    summands = Array(np.int64, 3)  # (planes, jobs * n_summands, cells): the partials, or sums over pages and workers

    # Scratch space.
    flags = Array(np.uint8)  # (rows,), zero between uses: stands in for a sparse feature's column
    raw = Array(np.int64, 2)  # (threads, raw cells), zero between uses: see ``histogram.py``
    gathered_packets = Array(np.int64, 3)  # (threads, 2, packets): some rows' packets, and each one's row's integer
    unstored = Array(np.int64, 3)  # (planes, threads, a tile's cells): the histogram of a node that has no slot
    # (threads, a tile's cells), with two uses. While a histogram is built in the spilled form, it holds packed sums.
    # While one is searched, it holds the float32 ceilings of ``screen.py``.
    tile_scratch = Array(np.int64, 2)
    gains = Array(np.float64, 2)  # (threads, bins): the gain of each of a feature's splits
    # The exact method has no levels, and uses the next two for one feature's cell numbers and sums.
    keys = Array(np.int64, 2)  # (threads, levels): the numbers of a node's levels, and then their sort keys
    ordered = Array(np.int64, 3)  # (planes, threads, levels): those levels' cells, and then their cumulative sums
    sort_scratch = Array(np.int64, 2)  # (threads, SORT_SCRATCH)
    gathered_codes = Array(np.uint16, 2)  # (threads, 2 * GATHER_ROWS): those of the rows being partitioned
    sets = Array(np.uint32, 2)  # (threads, words): a bit for each level, set if it goes right

    def __init__(
        self, binned: Binned, growth: Growth, shards: Shards, n_threads: int, page_rows: int, partial_jobs: int = 0
    ) -> None:
        """It has no page yet. ``partial_jobs`` is how many jobs need room for parts; 0 is as many as is cheap."""
        features, tiles = binned.layout
        n_parts = shards.n_parts
        n_cells = len(binned.thresholds) + _PADDING
        n_codes = int(features["n_codes"].max(initial=0)) + 8 * _PADDING
        partial_jobs = partial_jobs or min(len(growth.jobs), _PARTIAL_BYTES // (16 * n_parts * n_cells))
        partials = np.empty((2, partial_jobs * n_parts, n_cells), np.int64)
        tile_planes = np.empty((3, n_threads, tiles["n_cells"].max(initial=0) + _PADDING), np.int64)
        super().__init__(
            growth=growth,
            features=features,
            tiles=tiles,
            spans_per_shard=shards.spans_per_shard,
            totals=np.empty((shards.n_shards, 4), np.int64),
            histograms=np.empty((2, len(growth.free_slots), n_cells), np.int64),
            n_parts=n_parts,
            partials=partials,
            n_summands=n_parts,
            summands=partials,
            flags=np.zeros(page_rows, np.uint8),
            raw=np.zeros((n_threads, tiles["n_raw"].max(initial=0) + _PADDING), np.int64),
            gathered_packets=np.empty((n_threads, 2, GATHER_PACKETS + 2 * _PADDING), np.int64),
            unstored=tile_planes[:2],
            tile_scratch=tile_planes[2],
            gains=np.empty((n_threads, n_codes)),
            keys=np.empty((n_threads, n_codes), np.int64),
            ordered=np.empty((2, n_threads, n_codes), np.int64),
            sort_scratch=np.empty((n_threads, SORT_SCRATCH), np.int64),
            gathered_codes=np.empty((n_threads, 2 * GATHER_ROWS), np.uint16),
            sets=np.empty((n_threads, binned.layout.set_words + 2 * _PADDING), np.uint32),
        )

    def share_scratch(self, other: "Workspace") -> None:
        """Use the larger scratch arrays of another output's workspace. No two outputs use them at once."""
        for name in ("flags", "raw", "gains", "keys", "ordered", "sets"):
            setattr(self, name, getattr(other, name))

    def set_page(self, fields: dict[str, Any]) -> None:
        """Work on the page that ``page_fields`` gave these for."""
        for name, value in fields.items():
            setattr(self, name, value)

    def set_arrays(
        self, gradients: NDArray[np.float32], hessians: NDArray[np.float32], margins: NDArray[np.float32]
    ) -> None:
        """Each is (outputs, the page's rows)."""
        self.gradients = gradients
        self.hessians = hessians
        self.margins = margins


def page_fields(codes: Codes, first_row: int, n_rows: int, shards: Shards, n_outputs: int = 1) -> list[dict[str, Any]]:
    """For each output, the fields of a ``Workspace`` that belong to one page and last through a tree."""
    shared = codes._asdict() | {
        "first_row": first_row,
        "shard_starts": shards.starts(n_rows),
        "rows": np.empty((2, n_rows + LOOK_AHEAD), np.uint32),
    }
    return [
        shared
        | {
            "summary": np.empty((6, -(-n_rows // BLOCK_ROWS))),
            "integers": np.empty((2, n_rows), np.int64),  # the second plane takes no memory unless it is written
            "bounds": np.empty((shards.n_shards, 2), np.int64),
        }
        for _ in range(n_outputs)
    ]
