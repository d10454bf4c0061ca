"""Adds rows to a tile's raw cells: the loops in which training spends most of its time.

A processor makes about one such addition a cycle, if little else is in the loop. So each width of tile
has a loop of its own, compiled apart from its caller, whose variables would crowd it out of the registers.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.layout import BYTE_STRIDE, TILE_BUNDLES
from hornbeam.learner.cpu.buffers import LOOK_AHEAD
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import load_at, prefetch, prefetch_far, signed, unsigned
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.jit.unrolling import for_counts_up_to

Cells = NDArray[np.int64]
_Words = NDArray[np.uint32]
_Rows = NDArray[np.uint32]
Run = tuple[_Words, _Rows, int, Cells, bool]
"""A tile's words; row numbers, and how many to add; all rows' integers; and whether the rows lie far apart."""

_SOON = 6  # rows
_MOST_PICKS = 12
_PICK_BITS = 4


@helper
def _fetch_far(n_words: int, words: _Words, row: int, integers: Cells) -> None:
    prefetch_far(words, row * n_words)
    if n_words > 1:  # it may lie across two cache lines
        prefetch_far(words, row * n_words + n_words - 1)
    prefetch_far(integers, row)


@helper
def fetch_first(n_words: int, words: _Words, rows: _Rows, count: int, integers: Cells) -> None:
    """Ask for the rows that no earlier row looks ahead to."""
    for i in range(min(count, LOOK_AHEAD)):
        _fetch_far(n_words, words, rows[unsigned(i)], integers)


@helper
def _take_row(n_words: int, words: _Words, rows: _Rows, i: int, integers: Cells, scattered: bool) -> tuple[int, int]:
    """A row's first word and its integer. Scattered rows are fetched in two stages, which triples the rate."""
    if scattered:
        _fetch_far(n_words, words, rows[unsigned(i + LOOK_AHEAD)], integers)
        soon = rows[unsigned(i + _SOON)]
        prefetch(words, soon * n_words)
        prefetch(integers, soon)
    row = rows[unsigned(i)]
    return row * n_words, integers[row]


@helper
def _add_bytes(n_words: int, n_last: int, run: Run, raw: Cells) -> None:
    words, rows, count, integers, scattered = run
    for i in range(count):
        first, value = _take_row(n_words, words, rows, i, integers, scattered)
        for at in range(n_words):
            word = signed(words[unsigned(first + at)])  # one load serves four additions
            for byte in range(4):
                raw[unsigned((4 * at + byte) * BYTE_STRIDE + ((word >> 8 * byte) & 0xFF))] += value
                if at + 1 == n_words and byte + 1 == n_last:
                    break


@helper
def _add_halves(n_words: int, run: Run, raw: Cells) -> None:
    words, rows, count, integers, scattered = run
    for i in range(count):
        first, value = _take_row(n_words, words, rows, i, integers, scattered)
        for at in range(n_words):
            word = signed(words[unsigned(first + at)])
            raw[unsigned(word & 0xFFFF)] += value
            raw[unsigned(word >> 16)] += value


@helper
def _add_picks(n_picks: int, picks: int, n_words: int, run: Run, raw: Cells) -> None:
    """``picks`` holds the numbers of the bytes to add. As a number, and no array, it can stay in registers."""
    words, rows, count, integers, scattered = run
    for i in range(count):
        first, value = _take_row(n_words, words, rows, i, integers, scattered)
        address = signed(words.ctypes.data) + 4 * first
        for pick in range(n_picks):
            byte = load_at(address, (picks >> _PICK_BITS * pick) & ((1 << _PICK_BITS) - 1), np.uint8)
            raw[unsigned(pick * BYTE_STRIDE + byte)] += value


_unrolled_bytes = for_counts_up_to(TILE_BUNDLES // 4, _add_bytes)
_unrolled_halves = for_counts_up_to(TILE_BUNDLES // 2, _add_halves)
_unrolled_picks = for_counts_up_to(_MOST_PICKS, _add_picks)


@subroutine
def add_narrow(n_bundles: int, run: Run, raw: Cells) -> None:
    _unrolled_bytes((n_bundles + 3) >> 2, (n_bundles & 3, run, raw))


@subroutine
def add_wide(n_words: int, run: Run, raw: Cells) -> None:
    _unrolled_halves(n_words, (run, raw))


@subroutine
def add_chosen(chosen: int, n_words: int, run: Run, raw: Cells) -> None:
    """Add the bytes whose bits are set in ``chosen``, as if the tile had no others."""
    picks = n_picks = n_done = 0
    for byte in range(4 * n_words):
        if (chosen >> byte) & 1:
            picks = picks | byte << _PICK_BITS * n_picks
            n_picks = n_picks + 1
            if n_picks == _MOST_PICKS or chosen >> byte == 1:
                _unrolled_picks(n_picks, (picks, n_words, run, raw[n_done * BYTE_STRIDE :]))
                picks, n_picks, n_done = 0, 0, n_done + n_picks


@subroutine
def add_sparse(starts: Cells, cells: NDArray[np.int32], rows: _Rows, count: int, integers: Cells, raw: Cells) -> int:
    """Returns the sum of the rows' integers."""
    total = 0
    for i in range(count):
        ahead = rows[unsigned(i + LOOK_AHEAD)]
        row = rows[unsigned(i)]
        prefetch_far(starts, ahead)
        prefetch_far(integers, ahead)
        prefetch_far(cells, starts[rows[unsigned(min(i + LOOK_AHEAD // 2, count - 1))]])
        value = integers[row]
        total += value
        for entry in range(starts[row], starts[unsigned(row + 1)]):
            raw[unsigned(cells[unsigned(entry)])] += value
    return total
