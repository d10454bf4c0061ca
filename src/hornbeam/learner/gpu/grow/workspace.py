"""The arrays that the GPU's growth kernels share, and the host's tasks that describe a step's nodes to them.

All rows form one shard. A histogram has two planes of int64, gradients and hessians, with a cell
for every code. A tile's cells lie by code and then by feature, so that neighbouring threads touch
neighbouring cells. Each step's nodes are copied to the device as one array of ``entries``. A *chunk* is a range of one
node's rows, which one block of threads works on.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.layout import FEATURE, NARROW
from hornbeam.learner.gpu.binned import TILE_FEATURES
from hornbeam.learner.gpu.device import Device
from hornbeam.learner.growth.state import CANDIDATE, NODE_STATS, NONE, Growth
from hornbeam.model.tree import NODE
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct

TILE_CELLS = 256 * TILE_FEATURES
PLACE = np.dtype([("cell", "i8"), ("stride", "i8"), ("key", "i8")], align=True)  # a feature's first cell, and first key
ENTRY = np.dtype(
    [
        ("stats", NODE_STATS),
        ("node", NODE),
        ("number", "i8"),  # of the node, in its tree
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
    *("max_cat_to_onehot", "max_cat_threshold", "trusts_sets", "threshold_key"),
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
    places["stride"] = np.where(narrow, TILE_FEATURES, 1)
    places["key"] = n_keys.cumsum() - n_keys
    return places, int(n_narrow + sizes.sum())


class DeviceWorkspace(Struct):
    """The table's codes, one tree's gradients, and working space."""

    features = Array(FEATURE)
    directions = Array(np.int8)  # of the monotone constraints, by feature of the table
    places = Array(PLACE)  # (features,)
    numeric = Array(np.intp)  # positions of features
    categorical = Array(np.intp)
    wide = Array(np.intp)
    words = Array(np.uint32, 3)  # these three are those of DeviceCodes
    narrow_columns = Array(np.uint8, 2)
    wide_columns = Array(np.uint16, 2)

    reg_lambda = Float()  # these eleven are copied from the tree's state: see SHARED_SETTINGS
    max_step = Float()
    reg_alpha = Float()
    least_hessian = Float()
    gradient_unit = Float()
    hessian_unit = Float()
    noise = Float()
    max_cat_to_onehot = Int()
    max_cat_threshold = Int()
    trusts_sets = Int()
    threshold_key = Int()

    gradient = Array(np.float32)  # (rows,)
    hessian = Array(np.float32)  # (rows,)
    margin = Array(np.float32)  # (rows,)
    summary = Array(np.float64, 2)  # (6, blocks): the last six fields of a GradientSummary
    form = Int()
    row_key = Int()
    keep_below = Int()  # a row is in the sample if its hash of row_key is below this
    integers = Array(np.int64, 2)  # (2, rows): gradient and hessian as two int32. [1] has high halves, if unpacked
    half = Int()  # which half of the integers is being added
    may_overflow = Int()  # whether a chunk's sums may exceed 32 bits
    totals = Array(np.int64)  # (4,): the sums of the integer gradients and hessians, and the counts of imprecise rows

    # (2, rows): row numbers by node. Partitions alternate between the two, so a node's are at depth % 2.
    rows = Array(np.uint32, 2)
    entries = Array(ENTRY)  # (entries,)
    n_entries = Int()  # the jobs or the splits; the searches follow the jobs
    chunk_rows = Int()
    n_sent = Array(np.int64)  # per split: (right << 32) + left
    sets = Array(np.uint32)
    masks = Array(np.uint8, 2)

    histograms = Array(np.int64, 3)  # (slots, planes, cells)
    keys = Array(np.int64, 2)  # (searches, levels of all categorical features)
    found = Array(CANDIDATE, 2)  # (searches, features): each feature's best split
    candidates = Array(CANDIDATE)  # (searches,): each node's best split
    candidate_sets = Array(np.uint32, 2)  # (searches, words): the levels that it sends right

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
def chunk_of(state: DeviceWorkspace, chunk: int) -> tuple[int, int, int]:
    """A chunk's entry, and where its rows start and stop."""
    low = 0
    high = state.n_entries - 1
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if state.entries[middle].first_chunk <= chunk else (low, middle - 1)
    entry = state.entries[low]
    start = entry.start + (chunk - entry.first_chunk) * state.chunk_rows
    return low, start, min(start + state.chunk_rows, entry.start + entry.stats.n_rows)


class HostEntries(Struct):
    """On the host: what is copied to the device for a step, and what a partition reports back."""

    growth = Ref(Growth)
    entries = Array(ENTRY)
    chunk_rows = Int()
    n_chunks = Int()
    n_sent = Array(np.int64)


@helper
def _describe(host: HostEntries, at: int, node: int) -> None:
    growth = host.growth
    entry = host.entries[at]
    entry.stats = growth.stats[node]
    entry.node = growth.nodes[node]
    entry.number = node
    entry.value = growth.values[node, 0]
    entry.start = growth.spans[0, node, 0]
    entry.slot = growth.stats[node].slot
    entry.first_chunk = host.n_chunks


@helper
def _describe_rows(host: HostEntries, at: int, node: int) -> None:
    _describe(host, at, node)
    host.n_chunks += -(-host.growth.stats[node].n_rows // host.chunk_rows)


@task
def describe_jobs(host: HostEntries, item: int, worker: int) -> None:
    """Write ``entries`` for the nodes whose histograms are built, and then for those that are searched.

    A histogram that is not kept borrows its job's spare slot.
    """
    growth = host.growth
    host.n_chunks = 0
    for search in range(growth.n_searches):
        _describe(host, growth.n_jobs + search, growth.searches[search])
    for number in range(growth.n_jobs):
        job = growth.jobs[number]
        entry = host.entries[number]
        _describe_rows(host, number, job.built)
        entry.derived_slot = NONE if job.derived == NONE else growth.stats[job.derived].slot
        if entry.slot == NONE:
            entry.slot = len(growth.free_slots) + number
            if entry.stats.search != NONE:
                host.entries[growth.n_jobs + entry.stats.search].slot = entry.slot


@task
def describe_splits(host: HostEntries, item: int, worker: int) -> None:
    """Write ``entries`` for the batch of splits, or for the whole tree if there is none."""
    growth = host.growth
    host.n_chunks = 0
    for at in range(growth.n_splits):
        _describe_rows(host, at, growth.splits[at])
    for node in range(0 if growth.n_splits else growth.n_nodes):
        _describe(host, node, node)


@task
def write_spans(host: HostEntries, item: int, worker: int) -> None:
    """Write the children's ranges of rows, from the number that each split sent right."""
    growth = host.growth
    spans = host.growth.spans[0]
    for at in range(growth.n_splits):
        node = growth.splits[at]
        left = growth.nodes[node].left
        middle = spans[node, 1] - (host.n_sent[at] >> 32)
        spans[left, 0] = spans[node, 0]
        spans[left, 1] = middle
        spans[left + 1, 0] = middle
        spans[left + 1, 1] = spans[node, 1]
