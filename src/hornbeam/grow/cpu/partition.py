"""Sends a shard's rows to their children, and at last adds the leaves to their margins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.layout import SPARSE, WIDE
from hornbeam.forest.tree import LEAF
from hornbeam.grow.cpu.buffers import Buffers
from hornbeam.grow.cpu.dealing import send_many_rows
from hornbeam.runtime.jit import helper, task

_Rows = NDArray[np.uint32]
_Bytes = NDArray[np.uint8]


@helper
def _write_sides(state: Buffers, node: int, sides: _Bytes) -> None:
    """One look-up table serves thresholds, sets and missing values alike."""
    record, split = state.growth.nodes[node], state.growth.work[node].split
    n_bins = state.features[split.position].n_bins
    if record.categorical:
        words = state.growth.sets[record.set_start :]
        for word in range(record.set_words):
            bits, part = words[word], sides[32 * word :]
            for bit in range(32):
                part[bit] = (bits >> bit) & 1
    else:
        sides[: split.bin + 1].fill(0)
        sides[split.bin + 1 : n_bins].fill(1)
    sides[n_bins] = not record.missing_left


@helper
def _first_entry_from(rows: _Rows, low: int, high: int, row: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@helper
def _flag_sparse(state: Buffers, feature: Any, shard: int, sides: _Bytes, raised: bool) -> None:
    """Flag the shard's rows that part from the absent entries, or clear those flags again."""
    rows, cells, flags, usual = state.column_rows, state.column_cells, state.flags, sides[feature.absent_code]
    low, high = state.column_starts[feature.column], state.column_starts[feature.column + 1]
    low = _first_entry_from(rows, low, high, state.shard_starts[shard])
    for entry in range(low, _first_entry_from(rows, low, high, state.shard_starts[shard + 1])):
        flags[rows[entry]] = raised and sides[cells[entry] - feature.raw] != usual
    sides[0], sides[1] = usual, 1 - usual


@helper
def _add_pair(
    column: NDArray[Any], sides: _Bytes, rows: _Rows, pair: NDArray[np.float32], margin: NDArray[np.float32]
) -> int:
    for i in range(len(rows)):
        margin[rows[i]] += pair[sides[column[rows[i]]], 0]
    return 0


@helper
def follow_split(state: Buffers, node: int, shard: int, worker: int, last: bool) -> None:
    """Partition a node's rows; or, if it is the ``last`` on their way, add its children's values."""
    growth, sides = state.growth, state.sides[worker]
    work, left = growth.work[node], growth.nodes[node].left
    feature, (start, stop) = state.features[work.split.position], growth.spans[shard, node]
    source, target = state.rows[work.depth & 1, start:stop], state.rows[1 - (work.depth & 1), start:stop]
    pair, margin = growth.values[left:], state.margin
    _write_sides(state, node, sides)
    if feature.storage == SPARSE:
        _flag_sparse(state, feature, shard, sides, True)
    right, codes = (0, 0), state.codes[worker]
    if not feature.categorical and feature.storage != SPARSE:
        right = work.split.bin + 1, feature.n_bins + sides[feature.n_bins]
    if feature.storage == WIDE:
        wide = state.wide_columns[feature.column]
        n_right = (
            _add_pair(wide, sides, source, pair, margin)
            if last
            else send_many_rows(wide, sides, right, source, target, codes)
        )
    else:
        narrow = state.flags if feature.storage == SPARSE else state.narrow_columns[feature.column]
        n_right = (
            _add_pair(narrow, sides, source, pair, margin)
            if last
            else send_many_rows(narrow, sides, right, source, target, codes)
        )
    if feature.storage == SPARSE:
        _flag_sparse(state, feature, shard, sides, False)
    spans = growth.spans[shard]
    spans[left, 0], spans[left, 1], spans[left + 1, 0], spans[left + 1, 1] = start, stop - n_right, stop - n_right, stop


@task
def move_rows(state: Buffers, shard: int, worker: int) -> None:
    """Partition the batch of splits. When there is none the tree is whole: add it to the margins."""
    growth = state.growth
    finished = growth.n_splits == 0
    for turn in range(growth.n_nodes if finished else growth.n_splits):
        node = turn if finished else growth.splits[turn]
        work, left = growth.work[node], growth.nodes[node].left
        if work.has_span and left == LEAF:
            margin, value = state.margin, growth.values[node, 0]
            for row in state.rows[work.depth & 1, growth.spans[shard, node, 0] : growth.spans[shard, node, 1]]:
                margin[row] += value
        elif work.has_span and not growth.work[left].has_span:
            follow_split(state, node, shard, worker, finished)
