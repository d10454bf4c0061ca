"""Builds one tile's histogram for one node: rows go into raw cells, which are folded into the features' bins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.layout import BYTE_STRIDE, NARROW, SPARSE
from hornbeam.learner.cpu.adding import Cells, add_chosen, add_narrow, add_sparse, add_wide, fetch_first
from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.running import move_running_sums
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED_LIMIT, SPILLED, WIDE
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import count_ones, unsigned
from hornbeam.runtime.jit.subroutines import subroutine

Planes = tuple[Cells, Cells]
_ALL = -1
_CACHED_WORDS = 1 << 16  # a table of no more stays near the core


@helper
def _choose_bundles(state: Buffers, tile: Any) -> int:
    """A bit for each bundle that the tree may split on; or ``_ALL``, where picking them out would save too little."""
    mask = state.growth.tree_mask
    chosen = 0
    if tile.storage != NARROW or len(mask) == 0:
        return _ALL
    for position in range(tile.first, tile.stop):
        feature = state.features[position]
        chosen |= mask[feature.index] << feature.raw // BYTE_STRIDE
    return chosen if 4 * count_ones(chosen) <= 3 * tile.n_bundles else _ALL


@helper
def _add_rows(
    state: Buffers,
    tile: Any,
    chosen: int,
    rows: NDArray[np.uint32],
    count: int,
    scattered: bool,
    plane: int,
    raw: Cells,
) -> int:
    """For a sparse tile, returns the sum of the rows' integers."""
    integers = state.integers[plane]
    if tile.storage == SPARSE:
        return add_sparse(state.row_starts[tile.word], state.row_cells, rows, count, integers, raw)
    words = state.words[len(integers) * tile.word :]
    run = words, rows, count, integers, scattered
    if scattered:
        fetch_first(tile.n_words, words, rows, count, integers)
    if tile.storage != NARROW:
        add_wide(tile.n_words, run, raw)
    elif chosen == _ALL:
        add_narrow(tile.n_bundles, run, raw)
    else:
        add_chosen(chosen, tile.n_words, run, raw)
    return 0


@helper
def sum_cells(cells: Cells) -> int:
    total = 0
    for i in range(len(cells)):
        total += cells[i]
    return total


@helper
def _take_digit(raw: Cells, place: int, n_codes: int, out: Cells) -> None:
    """Sum a byte's cells by its highest digit, and fold them onto the cells of the lower digits."""
    out[0] = sum_cells(raw[:place])
    for code in range(1, n_codes):
        cells = raw[code * place :]
        total = 0
        for i in range(place):
            total += cells[i]
            raw[i] += cells[i]
        if code < len(out):
            out[code] = total


@subroutine
def _fold(state: Buffers, tile: Any, chosen: int, total: int, raw: Cells, out: Cells) -> None:
    """Write the raw cells as the tile's histogram, and clear them. Missing values are what is left of a total."""
    for feature in state.features[tile.first : tile.stop]:
        cells = out[feature.cell - tile.cell : feature.cell - tile.cell + feature.n_bins]
        start = feature.raw
        if chosen != _ALL:
            bundle = 1 << start // BYTE_STRIDE
            start = count_ones(chosen & (bundle - 1)) * BYTE_STRIDE
            if not chosen & bundle:
                cells.fill(0)
                continue
        source = raw[start : start + feature.place * feature.n_codes]
        if tile.storage == SPARSE:
            source[feature.absent_code] += total - sum_cells(source)
        summands = source
        n_spared = 0
        if feature.place > 1:
            _take_digit(source, feature.place, feature.n_codes, cells)
            summands = cells
            n_spared = feature.place
        if not feature.categorical:
            move_running_sums(summands, cells)
            n_spared = n_spared or len(cells)
        elif feature.place == 1:
            for i in range(len(cells)):
                cells[unsigned(i)] = source[unsigned(i)]
        if n_spared < len(source):
            source[n_spared:].fill(0)
    raw[0] = 0  # where the unused half of a wide tile's last word went


@helper
def _spill(packed: Cells, out: Planes) -> None:
    gradients, hessians = out
    for i in range(len(gradients)):
        gradients[i] += packed[i] >> 32
        hessians[i] += packed[i] & LOW_HALF


@helper
def _safe_run(state: Buffers, shard: int, n_rows: int) -> tuple[int, int]:
    """How many of a shard's rows can be summed in the packed form, and a bound on their sums."""
    whole = state.sizes[shard, 0]
    largest = state.sizes[shard, 1]
    count = n_rows if whole <= PACKED_LIMIT else min(n_rows, PACKED_LIMIT // largest)
    return count, min(whole, count * largest)


@helper
def build_histogram(
    state: Buffers, tile: Any, node: int, first_shard: int, stop_shard: int, worker: int, out: Planes
) -> None:
    """Write a tile's histogram of the rows that some shards have in a node."""
    spans = state.growth.spans
    rows = state.rows[state.growth.work[node].depth & 1]
    raw = state.raw[worker]
    spills = state.form == SPILLED
    chosen = _choose_bundles(state, tile)
    scattered = (node > 0 or state.spans_per_shard > 1) and len(state.words) > _CACHED_WORDS
    if spills:
        out[0].fill(0)
        out[1].fill(0)
    for plane in range(2 if state.form == WIDE else 1):
        target = state.unstored[2, worker] if spills else out[plane]
        total = 0
        load = 0
        for shard in range(first_shard, stop_shard):
            start = spans[shard * state.spans_per_shard, node, 0]
            stop = spans[shard * state.spans_per_shard, node, 1]
            while start < stop:
                count, size = _safe_run(state, shard, stop - start) if spills else (stop - start, 0)
                if load + size > PACKED_LIMIT:
                    _fold(state, tile, chosen, total, raw, target)
                    _spill(target, out)
                    total = load = 0
                total += _add_rows(state, tile, chosen, rows[start:], count, scattered, plane, raw)
                start = start + count
                load = load + size
        _fold(state, tile, chosen, total, raw, target)
        if spills:
            _spill(target, out)
