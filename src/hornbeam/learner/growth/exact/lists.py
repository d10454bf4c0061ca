"""Each node's sorted entries (see ``data.binning.presort``), kept in order from parent to children.

The features are divided into *tiles* of about equally many entries. A node has one run of entries
in each tile, which a stable partition divides between its children. So a node costs time only for
its own entries, however deep the tree or sparse the table.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.presort import COLUMN, Presorted
from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.growth.fixed_point import LOW_HALF
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct

Entries = NDArray[np.int64]
LEARN, LEFT, RIGHT = range(3)
DIRECTIONS = {"learn": LEARN, "left": LEFT, "right": RIGHT}


class Lists(Struct):
    """The entries, and where each node's are."""

    buffers = Ref(Buffers)
    columns = Array(COLUMN)  # in the order of the layout's features
    position_of = Array(np.int32)  # each cell's place among the columns
    tile_of = Array(np.int64)  # of each column
    default_direction = Int()
    absent_is_zero = Int()

    root_entries = Array(np.int64)
    entries = Array(np.int64)  # of all other nodes
    runs = Array(np.int64, 3)  # (nodes, tiles, 2)
    held = Array(np.int64, 2)  # per worker: a right child's entries, until the left's are counted

    goes_right = Array(np.uint8, 2)  # (workers, rows): a line each, so that no two write to one cache line
    line_of = Array(np.int64)  # per node: the line that has its rows' sides
    leaves = Array(np.int64)  # of the tree as it was before pruning

    def __init__(self, presorted: Presorted, buffers: Buffers, **fields: Any) -> None:
        columns = presorted.columns
        tiles = buffers.tiles
        n_nodes = len(buffers.growth.nodes)
        runs = np.empty((n_nodes, len(tiles), 2), np.int64)
        n_workers = len(buffers.scores)
        runs[0, :, 0], runs[0, :, 1] = columns["start"][tiles["first"]], columns["stop"][tiles["stop"] - 1]
        super().__init__(
            buffers=buffers,
            columns=columns,
            position_of=np.repeat(np.arange(len(columns), dtype=np.int32), columns["n_values"] + 1),
            tile_of=np.repeat(np.arange(len(tiles)), tiles["stop"] - tiles["first"]),
            root_entries=presorted.entries,
            entries=np.empty_like(presorted.entries),
            runs=runs,
            held=np.empty((n_workers, np.diff(runs[0]).max(initial=0) + 16), np.int64),
            goes_right=np.empty((n_workers, len(buffers.flags)), np.uint8),
            line_of=np.empty(n_nodes, np.int64),
            **fields,
        )


@helper
def entries_of(lists: Lists, node: int, tile: int) -> tuple[Entries, int, int]:
    """A node's entries in a tile, and where they start and stop."""
    start = lists.runs[node, tile, 0]
    stop = lists.runs[node, tile, 1]
    return (lists.entries if node else lists.root_entries)[start:stop], start, stop


@helper
def count_below(entries: Entries, cell: int) -> int:
    """How many entries are of lower cells."""
    low = 0
    high = len(entries)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if entries[middle] >> 32 < cell else (low, middle)
    return low


@helper
def partition_entries(lists: Lists, node: int, tile: int, worker: int) -> None:
    """Divide a split node's entries between its children. Each is written to both sides, and one keeps it."""
    source, start, stop = entries_of(lists, node, tile)
    target = lists.entries[start:stop]
    held = lists.held[worker]
    goes_right = lists.goes_right[lists.line_of[node]]
    n_right = 0
    for i in range(len(source)):
        entry = source[i]
        target[unsigned(i - n_right)] = held[unsigned(n_right)] = entry
        n_right += goes_right[unsigned(entry & LOW_HALF)]
    right = target[len(target) - n_right :]
    for i in range(n_right):
        right[i] = held[i]
    runs = lists.runs[lists.buffers.growth.nodes[node].left :]
    runs[0, tile, 0], runs[0, tile, 1], runs[1, tile, 0], runs[1, tile, 1] = start, stop - n_right, stop - n_right, stop
