"""Summarises the same blocks of rows as the CPU's survey does, by the same steps, so that the cuts are equal.

A block of threads sorts one column of one block of rows, a *line*. One thread then thins it. Only
the summaries come back, to be merged.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.sketch import FeatureSummaries, block_limit
from hornbeam.data.binning.summary import QuantileSummary, collapse, merge, thin
from hornbeam.data.blocks import BLOCK_ROWS, slices_of
from hornbeam.learner.gpu.block import Block, add_to, device_kernel, sync
from hornbeam.learner.gpu.device import Device, DeviceArray
from hornbeam.learner.gpu.table import DeviceTable, Values, stored_value
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Int
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.sorting import float_key, key_float

_SHARED_KEYS = 4096
_LAST = np.iinfo(np.int64).max  # the key of what does not count
_MOST_BYTES = 16 << 30  # of lines in hand at once


class _Lines(Values):
    features = Array(np.intp)
    n_blocks = Int()
    weights = Array(np.float32)  # empty without weights
    keys = Array(np.int64, 2)
    loads = Array(np.float64, 2)
    counts = Array(np.int64, 2)  # (lines, 2): the entries that count, and the missing ones
    kept = Array(np.float64, 2)
    kept_weights = Array(np.float64, 2)
    highest = Array(np.float64)


def survey(
    table: DeviceTable, features: NDArray[np.intp], weights: DeviceArray, max_bin: int, device: Device, team: Team
) -> list[FeatureSummaries]:
    """Summarise the given features in at most ``max_bin`` entries each."""
    n_blocks = -(-table.n_rows // BLOCK_ROWS)
    length = min(BLOCK_ROWS, 1 << (table.n_rows - 1).bit_length())
    limit = min(max_bin if n_blocks == 1 else block_limit(max_bin), table.n_rows, BLOCK_ROWS)
    at_once = max(1, min(_MOST_BYTES, device.free_bytes() // 2) // (16 * n_blocks * (length + limit)))
    findings = []
    for part in slices_of(len(features), at_once):
        n_lines = n_blocks * len(features[part])
        lines = _Lines(table, frozenset(), features=device.upload(features[part]), n_blocks=n_blocks, weights=weights)
        lines.keys = device.empty((n_lines, length), np.int64)
        lines.loads = device.empty((n_lines, length), np.float64)
        lines.kept, lines.kept_weights = (device.empty((n_lines, limit), np.float64) for _ in range(2))
        lines.counts = device.zeros((n_lines, 2), np.int64)
        lines.highest = device.empty(n_lines, np.float64)
        device.launch(_sort_line, lines, n_lines)
        device.run(_thin_line, lines, n_lines)
        findings += _merge(features[part], lines, max_bin, device, team)
        del lines  # before the next are allocated
    return findings


def _merge(
    features: NDArray[np.intp], lines: _Lines, max_bin: int, device: Device, team: Team
) -> list[FeatureSummaries]:
    values, weights, highest, counts = (
        device.download(array, team).reshape(len(features), -1)
        for array in (lines.kept, lines.kept_weights, lines.highest, lines.counts)
    )

    def merge_some(some: slice) -> FeatureSummaries:
        summary = QuantileSummary(values[some], weights[some], np.fmax.reduce(highest[some], axis=1))
        has_missing = counts[some, 1::2].any(axis=1)
        return FeatureSummaries(
            features[some], summary if lines.n_blocks == 1 else merge([summary], max_bin), has_missing
        )

    return team.map(merge_some, slices_of(len(features), -(-len(features) // (2 * team.size))))


@helper
def _exchange(block: Block, keys: Any, loads: Any, first: int, run: int, gap: int) -> None:
    """One step of a bitonic sort, on the keys from position ``first`` of a line: runs alternate in direction."""
    for pair in range(np.int32(block.thread), np.int32(len(keys) >> 1), np.int32(block.size)):  # 32 bits are quicker
        low = np.uint32(2 * pair - (pair & (gap - 1)))
        high = np.uint32(low + gap)
        a = keys[low]
        b = keys[high]
        if (a > b) == (np.uint32(np.uint32(first + low) & np.uint32(run)) == 0):
            keys[low], keys[high] = b, a
            if len(loads):
                loads[low], loads[high] = loads[high], loads[low]
    sync(block)


@helper
def _copy(block: Block, keys: Any, loads: Any, to_keys: Any, to_loads: Any) -> None:
    for i in range(block.thread, len(keys), block.size):
        to_keys[i] = keys[i]
        if len(loads):
            to_loads[i] = loads[i]
    sync(block)


@helper
def _sort(block: Block, keys: Any, loads: Any) -> None:
    """Steps between near keys are taken in shared memory, a piece at a time."""
    size = min(len(keys), _SHARED_KEYS)
    near_keys = block.longs[:size]
    near_loads = block.floats[_SHARED_KEYS : _SHARED_KEYS + min(size, len(loads))]
    longest = size
    while longest <= len(keys):
        gap = longest >> 1
        while gap >= size:
            _exchange(block, keys, loads, 0, longest, gap)
            gap >>= 1
        for first in range(0, len(keys), size):
            _copy(block, keys[first : first + size], loads[first : first + size], near_keys, near_loads)
            run = 2 if longest == size else longest
            while run <= longest:
                gap = min(run, size) >> 1
                while gap:
                    _exchange(block, near_keys, near_loads, first, run, gap)
                    gap >>= 1
                run *= 2
            _copy(block, near_keys, near_loads, keys[first:], loads[first:])
        longest *= 2


@device_kernel(1024, 16 * _SHARED_KEYS)
def _sort_line(state: _Lines, block: Block) -> None:
    line = block.index
    weighted = len(state.weights) > 0
    feature = state.features[line // state.n_blocks]
    start = line % state.n_blocks * BLOCK_ROWS
    keys = state.keys[line]
    loads = state.loads[line]
    n_counted = 0
    n_missing = 0
    for i in range(block.thread, len(keys), block.size):
        row = min(start + i, state.n_rows - 1)
        value = stored_value(state, feature, row)
        weight = state.weights[row] if weighted else 1.0
        counts = row == start + i and value == value and weight > 0
        keys[i], n_counted, n_missing = (
            float_key(value) if counts else _LAST,
            n_counted + counts,
            n_missing + (value != value),
        )
        if weighted:
            loads[i] = weight
    add_to(state.counts[line], 0, n_counted)
    add_to(state.counts[line], 1, n_missing)
    sync(block)
    _sort(block, keys, loads[: len(loads) * weighted])


@task
def _thin_line(state: _Lines, line: int, worker: int) -> None:
    keys = state.keys[line]
    loads = state.loads[line]
    count = collapse(keys[: state.counts[line, 0]], loads[: len(loads) * (len(state.weights) > 0)], loads)
    state.kept[line].fill(np.nan)
    state.kept_weights[line].fill(0)
    thin(keys, loads, count, state.kept[line], state.kept_weights[line])
    state.highest[line] = key_float(keys[count - 1]) if count else np.nan
