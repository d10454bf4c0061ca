"""Builds one tile's histogram for one node: the loop in which training spends most of its time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.layout import BYTE_STRIDE, NARROW, SPARSE, TILE_BUNDLES
from hornbeam.grow.cpu.buffers import LOOK_AHEAD, Buffers
from hornbeam.grow.fixed_point import LOW_HALF, RUN_ROWS, SPILL_AT, SPILLED, WIDE
from hornbeam.runtime.intrinsics import prefetch, unsigned
from hornbeam.runtime.jit import helper

Cells = NDArray[np.int64]
Planes = tuple[Cells, Cells]


@helper
def _add_dense(
    words: NDArray[np.uint32],
    n_words: int,
    narrow: bool,
    rows: NDArray[np.uint32],
    count: int,
    integers: Cells,
    raw: Cells,
) -> tuple[int, int]:
    """Add rows to the raw cells. Returns the sum of their integers, and of their absolute high halves."""
    total = size = 0
    for i in range(count):
        ahead = rows[i + LOOK_AHEAD]
        prefetch(words, ahead * n_words)
        prefetch(integers, ahead)
        row = rows[i]
        value = integers[row]
        total += value
        size += abs(value >> 32)
        for at in range(TILE_BUNDLES // 4 if narrow else TILE_BUNDLES // 2):  # a fixed bound gets unrolled
            word = np.int64(words[unsigned(row * n_words + at)])  # one load serves several additions
            if narrow:
                for byte in range(4):
                    raw[unsigned((4 * at + byte) * BYTE_STRIDE + ((word >> 8 * byte) & 0xFF))] += value
            else:
                raw[unsigned(word & 0xFFFF)] += value
                raw[unsigned(word >> 16)] += value
            if at + 1 == n_words:
                break
    return total, size


@helper
def _add_sparse(
    starts: Cells, cells: NDArray[np.int32], rows: NDArray[np.uint32], count: int, integers: Cells, raw: Cells
) -> tuple[int, int]:
    total = size = 0
    for i in range(count):
        prefetch(starts, rows[i + LOOK_AHEAD])
        prefetch(integers, rows[i + LOOK_AHEAD])
        prefetch(cells, starts[rows[min(i + LOOK_AHEAD // 2, count - 1)]])
        row = rows[i]
        value = integers[row]
        total += value
        size += abs(value >> 32)
        for entry in range(starts[row], starts[unsigned(row + 1)]):
            raw[unsigned(cells[unsigned(entry)])] += value
    return total, size


@helper
def _add_rows(
    state: Buffers, tile: Any, rows: NDArray[np.uint32], count: int, integers: Cells, raw: Cells
) -> tuple[int, int]:
    if tile.storage == SPARSE:
        return _add_sparse(state.row_starts[tile.word], state.row_cells, rows, count, integers, raw)
    words = state.words[len(integers) * tile.word :]
    if tile.storage == NARROW:
        return _add_dense(words, tile.n_words, True, rows, count, integers, raw)
    return _add_dense(words, tile.n_words, False, rows, count, integers, raw)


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
        cells, total = raw[code * place :], 0
        for i in range(place):
            total += cells[i]
            raw[i] += cells[i]
        if code < len(out):
            out[code] = total


@helper
def _fold(state: Buffers, tile: Any, total: int, raw: Cells, out: Cells) -> None:
    """Write the raw cells as the tile's histogram, and clear them. Missing values are what is left of a total."""
    for feature in state.features[tile.first : tile.stop]:
        cells = out[feature.cell - tile.cell : feature.cell - tile.cell + feature.n_bins]
        source = raw[feature.raw : feature.raw + feature.place * feature.n_codes]
        if tile.storage == SPARSE:
            source[feature.absent_code] += total - sum_cells(source)
        summands, running = source, 0
        if feature.place > 1:
            _take_digit(source, feature.place, feature.n_codes, cells)
            summands = cells
        if feature.categorical:
            for i in range(len(cells)):
                cells[i] = summands[i]
        else:
            for i in range(len(cells)):
                running += summands[i]
                cells[i] = running
        source[feature.place if feature.place > 1 else 0 :].fill(0)
    for cell in range(0, 4 * tile.n_words * BYTE_STRIDE if tile.storage == NARROW else 1, BYTE_STRIDE):
        raw[cell] = 0  # where the unused end of a word went


@helper
def _spill(packed: Cells, out: Planes) -> None:
    gradients, hessians = out
    for i in range(len(gradients)):
        gradients[i] += packed[i] >> 32
        hessians[i] += packed[i] & LOW_HALF


@helper
def build_histogram(
    state: Buffers, tile: Any, node: int, first_shard: int, stop_shard: int, worker: int, out: Planes
) -> None:
    """Write a tile's histogram of the rows that some shards have in a node."""
    spans, rows = state.growth.spans, state.rows[state.growth.work[node].depth & 1]
    raw, spills = state.raw[worker], state.form == SPILLED
    if spills:
        out[0].fill(0)
        out[1].fill(0)
    for plane in range(2 if state.form == WIDE else 1):
        target = state.unstored[2, worker] if spills else out[plane]
        shard, start, total, size = first_shard, spans[first_shard, node, 0], 0, 0
        while shard < stop_shard:
            count = min(spans[shard, node, 1] - start, RUN_ROWS if spills else len(rows))
            run_total, run_size = _add_rows(state, tile, rows[start:], count, state.integers[plane], raw)
            start, total, size = start + count, total + run_total, size + run_size
            if start == spans[shard, node, 1]:
                shard += 1
                start = spans[min(shard, stop_shard - 1), node, 0]
            if shard == stop_shard or (spills and max(size, total & LOW_HALF) >= SPILL_AT):
                _fold(state, tile, total, raw, target)
                total = size = 0
                if spills:
                    _spill(target, out)
