"""Builds a step's histograms.

A block of threads adds a chunk of rows to one tile in shared memory, in 32 bits, which are the only
fast atomic additions there. Chunks are kept too short to overflow where that is cheap; otherwise
a cell that overflows passes the excess on.
"""

from typing import Any

import numpy as np

from hornbeam.learner.gpu.binned import TILE_FEATURES, TILE_WORDS
from hornbeam.learner.gpu.block import Block, add_to, device_kernel, sync
from hornbeam.learner.gpu.grow.buffers import TILE_CELLS, Buffers, chunk_of
from hornbeam.learner.gpu.grow.gradients import unpack
from hornbeam.learner.growth.state import NONE
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import signed, unsigned

_SEATS = 512
SWEEP_CELLS = 4096  # of a histogram, for one block to clear or subtract


@helper
def _fetch(state: Buffers, rows: Any, words: Any, at: int) -> tuple[np.uint32, int]:
    """A row's word, and its integers, which are zero past the end."""
    row = rows[min(np.uint32(at), np.uint32(len(rows) - 1))]
    pair = state.integers[unsigned(state.half), row]
    return words[row], pair if np.uint32(at) < np.uint32(len(rows)) else 0


@helper
def _add_word(state: Buffers, block: Block, seat: int, fetched: tuple[np.uint32, int], out: Any, checked: bool) -> None:
    """Each of a warp's four rows starts at another byte, so its 32 threads meet 32 different banks."""
    word, pair = fetched
    for turn in range(4):
        byte = np.uint32((turn + (seat >> 3)) & 3)
        code = np.uint32(word >> np.uint32(8 * byte)) & np.uint32(0xFF)
        cell = signed(np.uint32(code * np.uint32(TILE_FEATURES) + np.uint32(4 * (seat & 7) + byte)))
        for plane, amount in enumerate(unpack(pair)):
            total = signed(add_to(block.ints, plane * TILE_CELLS + cell, amount)) + amount
            if checked and total != np.int32(total):
                add_to(out, plane * state.histograms.shape[2] + cell, (total - np.int32(total)) << 32 * state.half)


@helper
def _add_rows(state: Buffers, block: Block, rows: Any, tile: int, out: Any, checked: bool) -> None:
    """A seat takes one word of every 64th row. Four loads are under way at once, which hides the wait for memory."""
    step = _SEATS // TILE_WORDS
    for seat in range(block.thread, _SEATS, block.size):
        words = state.words[tile, :, seat & 7]
        for at in range(seat >> 3, len(rows), 4 * step):
            first = _fetch(state, rows, words, at)
            second = _fetch(state, rows, words, at + step)
            third = _fetch(state, rows, words, at + 2 * step)
            fourth = _fetch(state, rows, words, at + 3 * step)
            _add_word(state, block, seat, first, out, checked)
            _add_word(state, block, seat, second, out, checked)
            _add_word(state, block, seat, third, out, checked)
            _add_word(state, block, seat, fourth, out, checked)


@device_kernel(_SEATS, 4 * 2 * TILE_CELLS)
def add_narrow(state: Buffers, block: Block) -> None:
    """A block is (chunk, tile)."""
    chunk, tile = divmod(block.index, len(state.words))
    job, start, stop = chunk_of(state, chunk)
    entry = state.entries[job]
    n_cells = state.histograms.shape[2]
    rows = state.rows[entry.stats.depth & 1, start:stop]
    out = state.histograms[entry.slot, 0, tile * TILE_CELLS :]
    for cell in range(block.thread, 2 * TILE_CELLS, block.size):
        block.ints[unsigned(cell)] = 0
    sync(block)
    if state.may_overflow:
        _add_rows(state, block, rows, tile, out, True)
    else:  # an addition whose result is unused need not be awaited
        _add_rows(state, block, rows, tile, out, False)
    sync(block)
    for cell in range(block.thread, 2 * TILE_CELLS, block.size):
        amount = signed(block.ints[unsigned(cell)])
        if amount:
            add_to(out, cell // TILE_CELLS * n_cells + cell % TILE_CELLS, amount << 32 * state.half)


@device_kernel(256)
def add_wide(state: Buffers, block: Block) -> None:
    """A block is (chunk, wide feature). Such a feature's many cells are added to where they lie."""
    chunk, column = divmod(block.index, len(state.wide))
    job, start, stop = chunk_of(state, chunk)
    entry = state.entries[job]
    first = state.places[state.wide[column]].cell
    for at in range(start + block.thread, stop, block.size):
        row = state.rows[entry.stats.depth & 1, at]
        cell = first + state.wide_columns[column, row]
        for plane, amount in enumerate(unpack(state.integers[state.half, row])):
            add_to(state.histograms[entry.slot, plane], cell, signed(amount) << 32 * state.half)


@helper
def _sweep(state: Buffers, block: Block, subtract: bool) -> None:
    """A block is (job, piece of a histogram)."""
    histograms = state.histograms
    n_cells = state.histograms.shape[2]
    job, piece = divmod(block.index, -(-n_cells // SWEEP_CELLS))
    built = state.entries[job].slot
    derived = state.entries[job].derived_slot
    for cell in range(piece * SWEEP_CELLS + block.thread, min((piece + 1) * SWEEP_CELLS, n_cells), block.size):
        for plane in range(2):
            if not subtract:
                histograms[built, plane, cell] = 0
            elif derived != NONE:
                histograms[derived, plane, cell] -= histograms[built, plane, cell]


@device_kernel(1024)
def clear_built(state: Buffers, block: Block) -> None:
    _sweep(state, block, False)


@device_kernel(1024)
def subtract_built(state: Buffers, block: Block) -> None:
    _sweep(state, block, True)
