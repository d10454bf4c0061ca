"""Builds a step's histograms.

A block of threads adds a chunk of rows to one tile in shared memory, in 32 bits, which are the only
fast atomic additions there. Chunks are kept too short to overflow where that is cheap; otherwise
a cell that overflows adds the excess to the histogram in global memory.
"""

from typing import Any

import numpy as np

from hornbeam.learner.gpu.binned import TILE_FEATURES, TILE_WORDS
from hornbeam.learner.gpu.block import ThreadBlock, add_to, device_kernel, sync
from hornbeam.learner.gpu.grow.quantise import unpack
from hornbeam.learner.gpu.grow.workspace import TILE_CELLS, DeviceWorkspace, chunk_of
from hornbeam.learner.growth.state import NONE
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import signed, unsigned

_LANES = 512
SWEEP_CELLS = 4096  # of a histogram, for one block to clear or subtract


@helper
def _fetch(state: DeviceWorkspace, rows: Any, words: Any, at: int) -> tuple[np.uint32, int]:
    """A row's word, and its integers, which are zero past the end."""
    row = rows[min(np.uint32(at), np.uint32(len(rows) - 1))]
    pair = state.integers[unsigned(state.half), row]
    return words[row], pair if np.uint32(at) < np.uint32(len(rows)) else 0


@helper
def _add_word(
    state: DeviceWorkspace, block: ThreadBlock, lane: int, fetched: tuple[np.uint32, int], out: Any, checked: bool
) -> None:
    """Add a row's gradient and hessian to the shared cells of the four codes in a word.

    Each of a warp's four rows starts at another byte, so its 32 threads use 32 different memory banks.
    """
    word, pair = fetched
    for shift in range(4):
        byte = np.uint32((shift + (lane >> 3)) & 3)
        code = np.uint32(word >> np.uint32(8 * byte)) & np.uint32(0xFF)
        cell = signed(np.uint32(code * np.uint32(TILE_FEATURES) + np.uint32(4 * (lane & 7) + byte)))
        for plane, amount in enumerate(unpack(pair)):
            total = signed(add_to(block.ints, plane * TILE_CELLS + cell, amount)) + amount
            if checked and total != np.int32(total):
                add_to(out, plane * state.histograms.shape[2] + cell, (total - np.int32(total)) << 32 * state.half)


@helper
def _add_rows(state: DeviceWorkspace, block: ThreadBlock, rows: Any, tile: int, out: Any, checked: bool) -> None:
    """A lane takes one word of every 64th row. Four loads are under way at once, which hides the wait for memory."""
    step = _LANES // TILE_WORDS
    for lane in range(block.thread, _LANES, block.size):
        words = state.words[tile, :, lane & 7]
        for at in range(lane >> 3, len(rows), 4 * step):
            first = _fetch(state, rows, words, at)
            second = _fetch(state, rows, words, at + step)
            third = _fetch(state, rows, words, at + 2 * step)
            fourth = _fetch(state, rows, words, at + 3 * step)
            _add_word(state, block, lane, first, out, checked)
            _add_word(state, block, lane, second, out, checked)
            _add_word(state, block, lane, third, out, checked)
            _add_word(state, block, lane, fourth, out, checked)


@device_kernel(_LANES, 4 * 2 * TILE_CELLS)
def add_narrow(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Add one chunk of rows to one tile of its node's histogram. A block is (chunk, tile)."""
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
def add_wide(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Add one chunk of rows to a wide feature's cells, which are too many for shared memory.

    A block is (chunk, wide feature).
    """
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
def _sweep(state: DeviceWorkspace, block: ThreadBlock, subtract: bool) -> None:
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
def clear_built(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Zero the histograms that are about to be built."""
    _sweep(state, block, False)


@device_kernel(1024)
def subtract_built(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Turn each parent's histogram into the larger child's, by subtracting the one that was built."""
    _sweep(state, block, True)
