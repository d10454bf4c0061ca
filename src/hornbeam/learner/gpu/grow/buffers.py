"""The arrays that the GPU's growth kernels share.

All rows form one shard. A histogram has two planes of int64, gradients and hessians, with a cell
for every code. A tile's cells lie by code and then by feature, so that neighbouring threads touch
neighbouring cells. Each step's nodes arrive as ``entries``.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.layout import FEATURE, NARROW
from hornbeam.learner.gpu.binned import TILE_FEATURES
from hornbeam.learner.gpu.device import Device
from hornbeam.learner.growth.state import CANDIDATE, NODE_STATS, Growth
from hornbeam.model.tree import NODE
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.struct import Array, Float, Int, Struct

TILE_CELLS = 256 * TILE_FEATURES
PLACE = np.dtype([("cell", "i8"), ("stride", "i8"), ("key", "i8")], align=True)  # a feature's first cell, and first key
ENTRY = np.dtype(
    [
        ("stats", NODE_STATS),
        ("node", NODE),
        ("value", "f8"),
        ("start", "i8"),  # of its rows
        ("first_chunk", "i8"),  # among the chunks of rows of all entries, one for each block of threads
        ("slot", "i8"),  # of its histogram, even if that is not kept
        ("derived_slot", "i8"),
    ],
    align=True,
)
SHARED_SETTINGS = (
    *("reg_lambda", "reg_alpha", "least_hessian", "max_step", "gradient_unit", "hessian_unit", "noise"),
    *("max_cat_to_onehot", "max_cat_threshold", "trusts_sets"),
)


def place_features(features: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """Each feature's ``PLACE``, and the cells of a histogram."""
    narrow = features["storage"] == NARROW
    places = np.zeros(len(features), PLACE)
    tile, lane = np.divmod(features["column"].astype(np.int64), TILE_FEATURES)
    n_narrow = TILE_CELLS * -(-np.count_nonzero(narrow) // TILE_FEATURES)
    sizes = np.where(narrow, 0, features["n_codes"])
    n_keys = features["n_bins"] * features["categorical"]
    places["cell"] = np.where(narrow, tile * TILE_CELLS + lane, n_narrow + sizes.cumsum() - sizes)
    places["stride"], places["key"] = np.where(narrow, TILE_FEATURES, 1), n_keys.cumsum() - n_keys
    return places, int(n_narrow + sizes.sum())


class Buffers(Struct):
    """The table's codes, one tree's gradients, and working space."""

    features = Array(FEATURE)
    directions = Array(np.int8)
    places = Array(PLACE)
    numeric = Array(np.intp)  # positions of features
    categorical = Array(np.intp)
    wide = Array(np.intp)
    words = Array(np.uint32, 3)
    narrow_columns = Array(np.uint8, 2)
    wide_columns = Array(np.uint16, 2)

    reg_lambda = Float()  # these ten are the policy's
    max_step = Float()
    reg_alpha = Float()
    least_hessian = Float()
    gradient_unit = Float()
    hessian_unit = Float()
    noise = Float()
    max_cat_to_onehot = Int()
    max_cat_threshold = Int()
    trusts_sets = Int()

    gradient = Array(np.float32)
    hessian = Array(np.float32)
    margin = Array(np.float32)
    summary = Array(np.float64, 2)  # (6, blocks): the last six fields of a GradientSummary
    form = Int()
    row_key = Int()
    keep_below = Int()
    integers = Array(np.int64, 2)  # (halves, rows): two int32 each, of the low halves and in the wide form the high
    half = Int()
    may_overflow = Int()  # whether a chunk's sums may exceed 32 bits
    totals = Array(np.int64)

    rows = Array(np.uint32, 2)
    entries = Array(ENTRY)
    n_entries = Int()  # the jobs or the splits; the searches follow the jobs
    chunk_rows = Int()
    n_sent = Array(np.int64)  # per split: (right << 32) + left
    sets = Array(np.uint32)
    masks = Array(np.uint8, 2)

    histograms = Array(np.int64, 3)  # (slots, planes, cells)
    keys = Array(np.int64, 2)  # (searches, levels of all categorical features)
    found = Array(CANDIDATE, 2)  # (searches, features)
    candidates = Array(CANDIDATE)
    candidate_sets = Array(np.uint32, 2)

    def __init__(self, binned: Binned, growth: Growth, device: Device) -> None:
        features = binned.layout.features
        n_rows = binned.n_rows
        n_searches = len(growth.searches)
        places, n_cells = place_features(features)
        categorical = features["categorical"]
        super().__init__(
            features=device.upload(features),
            directions=device.upload(growth.directions),
            places=device.upload(places),
            numeric=device.upload(np.flatnonzero(~categorical)),
            categorical=device.upload(np.flatnonzero(categorical)),
            wide=device.upload(np.flatnonzero(features["storage"] != NARROW)),
            **binned.codes._asdict(),
            summary=device.empty((6, min(8 * device.n_processors, -(-n_rows // 1024))), np.float64),
            integers=device.empty((2, n_rows), np.int64),
            totals=device.empty(4, np.int64),
            rows=device.empty((2, n_rows), np.uint32),
            entries=device.empty(2 * n_searches, ENTRY),
            n_sent=device.empty(len(growth.splits), np.int64),
            sets=device.empty(0, np.uint32),
            masks=device.upload(growth.masks),
            histograms=device.empty((len(growth.free_slots) + len(growth.jobs), 2, n_cells), np.int64),
            keys=device.empty((n_searches, int(features["n_bins"][categorical].sum())), np.int64),
            found=device.empty((n_searches, len(features)), CANDIDATE),
            candidates=device.empty(n_searches, CANDIDATE),
            candidate_sets=device.empty((n_searches, growth.candidate_sets.shape[2]), np.uint32),
        )


@helper
def chunk_of(state: Buffers, chunk: int) -> tuple[int, int, int]:
    """A chunk's entry, and where its rows start and stop."""
    low = 0
    high = state.n_entries - 1
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if state.entries[middle].first_chunk <= chunk else (low, middle - 1)
    entry = state.entries[low]
    start = entry.start + (chunk - entry.first_chunk) * state.chunk_rows
    return low, start, min(start + state.chunk_rows, entry.start + entry.stats.n_rows)
