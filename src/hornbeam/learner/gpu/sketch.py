"""Summarises the same blocks of rows as the CPU's sketch does, by the same steps, so that the cuts are equal.

A block of threads sorts a *segment*: one column of one block of rows. One thread then thins it to a summary. Only
the summaries come back, to be merged.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.sketch import FeatureSummaries, partial_summary_size
from hornbeam.data.binning.summary import QuantileSummary, collapse, merge
from hornbeam.data.binning.thinning import thin
from hornbeam.data.blocks import BLOCK_ROWS, slices_of
from hornbeam.learner.gpu.block import ThreadBlock, add_to, device_kernel, sync
from hornbeam.learner.gpu.device import Device, DeviceArray
from hornbeam.learner.gpu.table import DeviceReader, DeviceTable, stored_value
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Int
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.sorting import float_key, key_float

_SHARED_KEYS = 4096
_LAST = np.iinfo(np.int64).max  # the key of padding, missing values and rows without weight
_MOST_BYTES = 16 << 30  # of the segments that are on the device at once


class _Segments(DeviceReader):
    features = Array(np.intp)
    n_blocks = Int()
    weights = Array(np.float32)  # empty without weights
    keys = Array(np.int64, 2)  # (segments, rows of a block): the values as integers that sort alike
    key_weights = Array(np.float64, 2)  # (segments, rows of a block): their weights
    gaps = Array(np.int64, 2)  # (segments, rows of a block): scratch space for ``thin``
    counts = Array(np.int64, 2)  # (segments, 2): the entries that count, and the missing ones
    kept = Array(np.float64, 2)  # (segments, entries of a summary)
    kept_weights = Array(np.float64, 2)  # (segments, entries of a summary)
    highest = Array(np.float64)  # (segments,)
    is_thinned = Array(np.uint8)  # (segments,)


def sketch_features(
    table: DeviceTable, features: NDArray[np.intp], weights: DeviceArray, max_bin: int, device: Device, team: Team
) -> list[FeatureSummaries]:
    """Summarise the given features in at most ``max_bin`` entries each."""
    n_blocks = -(-table.n_rows // BLOCK_ROWS)
    length = min(BLOCK_ROWS, 1 << (table.n_rows - 1).bit_length())
    limit = min(max_bin if n_blocks == 1 else partial_summary_size(max_bin), table.n_rows, BLOCK_ROWS)
    at_once = max(1, min(_MOST_BYTES, device.free_bytes() // 2) // (n_blocks * (24 * length + 16 * limit)))
    summaries = []
    for part in slices_of(len(features), at_once):
        n_segments = n_blocks * len(features[part])
        segments = _Segments(
            table, frozenset(), features=device.upload(features[part]), n_blocks=n_blocks, weights=weights
        )
        segments.keys = device.empty((n_segments, length), np.int64)
        segments.key_weights = device.empty((n_segments, length), np.float64)
        segments.gaps = device.empty((n_segments, length), np.int64)
        segments.kept, segments.kept_weights = (device.empty((n_segments, limit), np.float64) for _ in range(2))
        segments.counts = device.zeros((n_segments, 2), np.int64)
        segments.highest = device.empty(n_segments, np.float64)
        segments.is_thinned = device.empty(n_segments, np.uint8)
        device.launch(_sort_segment, segments, n_segments)
        device.run(_thin_segment, segments, n_segments)
        summaries += _merge(features[part], segments, max_bin, device, team)
        del segments  # before the next are allocated
    return summaries


def _merge(
    features: NDArray[np.intp], segments: _Segments, max_bin: int, device: Device, team: Team
) -> list[FeatureSummaries]:
    values, weights, highest, is_thinned, counts = (
        device.download(array, team).reshape(len(features), -1)
        for array in (segments.kept, segments.kept_weights, segments.highest, segments.is_thinned, segments.counts)
    )

    def merge_some(some: slice) -> FeatureSummaries:
        summary = QuantileSummary(
            values[some], weights[some], np.fmax.reduce(highest[some], axis=1), is_thinned[some].any(axis=1)
        )
        has_missing = counts[some, 1::2].any(axis=1)
        return FeatureSummaries(
            features[some], summary if segments.n_blocks == 1 else merge([summary], max_bin), has_missing
        )

    return team.map(merge_some, slices_of(len(features), -(-len(features) // (2 * team.size))))


@helper
def _exchange(block: ThreadBlock, keys: Any, key_weights: Any, first: int, run: int, gap: int) -> None:
    """One step of a bitonic sort, on the keys from position ``first`` of a segment: runs alternate in direction."""
    for pair in range(np.int32(block.thread), np.int32(len(keys) >> 1), np.int32(block.size)):  # 32 bits are quicker
        low = np.uint32(2 * pair - (pair & (gap - 1)))
        high = np.uint32(low + gap)
        a = keys[low]
        b = keys[high]
        if (a > b) == (np.uint32(np.uint32(first + low) & np.uint32(run)) == 0):
            keys[low], keys[high] = b, a
            if len(key_weights):
                key_weights[low], key_weights[high] = key_weights[high], key_weights[low]
    sync(block)


@helper
def _copy(block: ThreadBlock, keys: Any, key_weights: Any, to_keys: Any, to_weights: Any) -> None:
    for i in range(block.thread, len(keys), block.size):
        to_keys[i] = keys[i]
        if len(key_weights):
            to_weights[i] = key_weights[i]
    sync(block)


@helper
def _sort(block: ThreadBlock, keys: Any, key_weights: Any) -> None:
    """Steps between near keys are taken in shared memory, a piece at a time."""
    size = min(len(keys), _SHARED_KEYS)
    near_keys = block.longs[:size]
    near_weights = block.floats[_SHARED_KEYS : _SHARED_KEYS + min(size, len(key_weights))]
    longest = size
    while longest <= len(keys):
        gap = longest >> 1
        while gap >= size:
            _exchange(block, keys, key_weights, 0, longest, gap)
            gap >>= 1
        for first in range(0, len(keys), size):
            _copy(block, keys[first : first + size], key_weights[first : first + size], near_keys, near_weights)
            run = 2 if longest == size else longest
            while run <= longest:
                gap = min(run, size) >> 1
                while gap:
                    _exchange(block, near_keys, near_weights, first, run, gap)
                    gap >>= 1
                run *= 2
            _copy(block, near_keys, near_weights, keys[first:], key_weights[first:])
        longest *= 2


@device_kernel(1024, 16 * _SHARED_KEYS)
def _sort_segment(state: _Segments, block: ThreadBlock) -> None:
    """Write a segment's ``keys`` and ``key_weights`` in order, and its ``counts``."""
    segment = block.index
    weighted = len(state.weights) > 0
    feature = state.features[segment // state.n_blocks]
    start = segment % state.n_blocks * BLOCK_ROWS
    keys = state.keys[segment]
    key_weights = state.key_weights[segment]
    n_counted = 0
    n_missing = 0
    for i in range(block.thread, len(keys), block.size):
        row = min(start + i, state.n_rows - 1)
        value = stored_value(state, feature, row)
        weight = state.weights[row] if weighted else 1.0
        counts = row == start + i and value == value and weight > 0
        keys[i] = float_key(value) if counts else _LAST
        n_counted += counts
        n_missing += value != value
        if weighted:
            key_weights[i] = weight
    add_to(state.counts[segment], 0, n_counted)
    add_to(state.counts[segment], 1, n_missing)
    sync(block)
    _sort(block, keys, key_weights[: len(key_weights) * weighted])


@task
def _thin_segment(state: _Segments, segment: int, worker: int) -> None:
    """Write a sorted segment's ``kept``, ``kept_weights``, ``highest`` and ``is_thinned``."""
    keys = state.keys[segment]
    key_weights = state.key_weights[segment]
    count, total = collapse(
        keys[: state.counts[segment, 0]], key_weights[: len(key_weights) * (len(state.weights) > 0)], key_weights
    )
    state.kept[segment].fill(np.nan)
    state.kept_weights[segment].fill(0)
    thin(keys[:count], key_weights, total, state.gaps[segment], state.kept[segment], state.kept_weights[segment])
    state.is_thinned[segment] = count > state.kept.shape[1]
    state.highest[segment] = key_float(keys[count - 1]) if count else np.nan
