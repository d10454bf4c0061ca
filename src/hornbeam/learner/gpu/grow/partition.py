"""Sends rows to their children, and at last adds the leaves to their margins."""

from typing import Any

import numpy as np

from hornbeam.data.binning.layout import NARROW
from hornbeam.learner.gpu.block import ThreadBlock, add_to, device_kernel, sync
from hornbeam.learner.gpu.grow.workspace import DeviceWorkspace, chunk_of
from hornbeam.learner.growth.fixed_point import LOW_HALF
from hornbeam.model.tree import LEAF, is_in_set
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import signed, unsigned

CHUNK_ROWS = 4096
_RUN = 8  # rows that stay together, so that later reads of their data share cache lines
_N_RUNS = CHUNK_ROWS // _RUN

# Where three arrays of int32 start in shared memory, after two counters of 64 bits
_ROWS = 4
_SIDES = _ROWS + CHUNK_ROWS
_SORTED = _SIDES + CHUNK_ROWS


@helper
def _code(state: DeviceWorkspace, feature: Any, row: Any) -> int:
    column = unsigned(feature.column)
    return signed(state.narrow_columns[column, row] if feature.storage == NARROW else state.wide_columns[column, row])  # type: ignore[no-any-return]


@helper
def _goes_right(state: DeviceWorkspace, entry: Any, n_bins: int, code: int) -> bool:
    node = entry.node
    if code == n_bins:
        return not node.missing_left
    if node.categorical:
        return is_in_set(state.sets, node.set_start, code)
    return bool(code > entry.stats.split.bin)


@helper
def _fetch(column: Any, source: Any, first: int, ints: Any) -> None:
    """Bring every 512th row and its code to shared memory, four at a time, so that the waits overlap."""
    last = np.uint32(len(source) - 1)
    for at in range(first, len(source), 4 * _N_RUNS):
        places = np.uint32(at), np.uint32(at + _N_RUNS), np.uint32(at + 2 * _N_RUNS), np.uint32(at + 3 * _N_RUNS)
        a = source[places[0]]
        b = source[min(places[1], last)]
        c = source[min(places[2], last)]
        d = source[min(places[3], last)]
        for place, row, code in zip(places, (a, b, c, d), (column[a], column[b], column[c], column[d])):  # noqa: B905
            ints[_ROWS + signed(place)] = row
            ints[_SIDES + signed(place)] = code


@device_kernel(_N_RUNS, 4 * (_SORTED + CHUNK_ROWS))
def partition(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Copy a chunk's rows to the other half of ``rows``, and count them in ``n_sent``.

    The block sorts them by side in shared memory, and then claims room at both ends of the node's range.
    """
    number, start, stop = chunk_of(state, block.index)
    entry = state.entries[number]
    ints = block.ints
    count = stop - start
    source = state.rows[entry.stats.depth & 1, start:stop]
    target = state.rows[1 - (entry.stats.depth & 1), entry.start :]
    if block.thread == 0:
        ints[0] = ints[1] = 0
    feature = state.features[entry.stats.split.position]
    for lane in range(block.thread, _N_RUNS, block.size):
        if feature.storage == NARROW:
            _fetch(state.narrow_columns[feature.column], source, lane, ints)
        else:
            _fetch(state.wide_columns[feature.column], source, lane, ints)
        for i in range(lane, count, _N_RUNS):
            ints[unsigned(_SIDES + i)] = _goes_right(state, entry, feature.n_bins, ints[unsigned(_SIDES + i)])
    sync(block)
    for first in range(_RUN * block.thread, count, _RUN * block.size):
        last = min(count, first + _RUN)
        n_right = 0
        for i in range(first, last):
            n_right += ints[unsigned(_SIDES + i)]
        before = add_to(ints, 0, (n_right << 16) + last - first - n_right)
        left = before & 0xFFFF
        right = count - 1 - (before >> 16)
        for i in range(first, last):
            side = ints[unsigned(_SIDES + i)]
            ints[unsigned(_SORTED + (right if side else left))] = ints[unsigned(_ROWS + i)]
            left = left + 1 - side
            right = right - side
    sync(block)
    n_left = ints[0] & 0xFFFF
    if block.thread == 0:
        block.longs[1] = add_to(state.n_sent, number, (count - n_left << 32) + n_left)
    sync(block)
    left = block.longs[1] & LOW_HALF
    right = entry.stats.n_rows - (block.longs[1] >> 32) - count
    for i in range(block.thread, count, block.size):
        target[unsigned((left if i < n_left else right) + i)] = ints[unsigned(_SORTED + i)]


@task
def add_leaves(state: DeviceWorkspace, row: int, worker: int) -> None:
    """Add a row's leaf to its ``margin``. ``entries`` holds the whole tree, so memory is read in the rows' order."""
    node = 0
    while state.entries[node].node.left != LEAF:
        entry = state.entries[node]
        feature = state.features[entry.stats.split.position]
        node = entry.node.left + _goes_right(state, entry, feature.n_bins, _code(state, feature, unsigned(row)))
    state.margin[row] += np.float32(state.entries[node].value)
