"""Builds a node's histogram, for one tile of features. Training spends most of its time here.

In essence:

    for row in the node's rows:
        for feature in the tile:
            histogram[feature, code[row, feature]] += integers[row]

A *code* is a row's bin in a feature. ``integers[row]`` is the row's quantised gradient and hessian, usually packed into
one int64 so that one addition serves both. That addition is in ``_add_bytes``, which ``build_histogram`` reaches
through ``_add_rows`` and ``_add_narrow``. The rest makes it fast:

- Features with few bins share a byte, a *bundle* (``data/binning/layout.py``). So rows are first added to *raw* cells,
  one for each value of each byte, and ``_raw_to_bins`` then works out every feature's own bins.
- A core makes about one addition a cycle only if the loop holds little else. So there is an unrolled loop for each
  width of tile, compiled as a subroutine, where its caller's variables cannot crowd it out of the registers.
- A deep node's rows lie far apart in memory, so they are prefetched.

``unsigned`` around an index spares the test for a negative one.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.layout import BYTE_STRIDE, NARROW, SPARSE, TILE_BUNDLES
from hornbeam.learner.cpu.cumulative import move_cumulative_sums
from hornbeam.learner.cpu.sparse import add_sparse_rows, sparse_raw_to_bins
from hornbeam.learner.cpu.workspace import LOOK_AHEAD, Cells, Planes, RowNumbers, TileRecord, Workspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED_LIMIT, SPILLED, UNPACKED
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import (
    count_ones,
    load_at,
    prefetch,
    prefetch_far,
    signed,
    unsigned,
)
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.jit.unrolling import for_counts_up_to

_Words = NDArray[np.uint32]
"""A dense tile's bin codes: (rows, n_words) 32-bit words, flattened."""

_RowsToAdd = tuple[_Words, RowNumbers, int, Cells, bool]
"""A tile's words; some row numbers, and how many of them to add; the integer of every row of the page; and whether
the rows are so far apart that they should be prefetched."""

_ALL = -1  # as a mask of bundles
_CACHED_WORDS = 1 << 16  # a table of no more words stays in cache, and needs no prefetching
_NEAR_AHEAD = 6  # rows between the prefetch of a row into the first-level cache and its use
_MOST_PICKS = 12  # bytes that ``_add_picks`` takes in one pass
_PICK_BITS = 4  # for the number of each


@helper
def build_histogram(
    workspace: Workspace, tile: TileRecord, node: int, first_shard: int, stop_shard: int, thread: int, out: Planes
) -> None:
    """Write to ``out`` the histogram of a node's rows in the shards from ``first_shard`` up to ``stop_shard``.

    ``out`` has the tile's cells, which are cumulative for a numeric feature. The work depends on the tree's form:

    - Packed: one pass adds the rows to the raw cells, and ``_raw_to_bins`` moves the sums to the first plane.
    - Unpacked: the same is done twice, for the gradients and then for the hessians.
    - Spilled: as for packed, but the sums are unpacked into both planes before they can overflow, and at the end.
    """
    spans = workspace.growth.spans
    rows = workspace.rows[workspace.growth.stats[node].depth & 1]
    raw = workspace.raw[thread]
    spills = workspace.growth.form == SPILLED
    chosen = _choose_bundles(workspace, tile)
    # Only the root of a tree that samples no rows reads them in order.
    scattered = (node > 0 or workspace.spans_per_shard > 1) and len(workspace.words) > _CACHED_WORDS
    if spills:
        out[0].fill(0)
        out[1].fill(0)
    for plane in range(2 if workspace.growth.form == UNPACKED else 1):
        target = workspace.tile_scratch[thread] if spills else out[plane]
        total = 0  # of the rows' integers, which only a sparse tile needs
        bound_so_far = 0  # on the packed sums in the raw cells
        for shard in range(first_shard, stop_shard):
            start = spans[shard * workspace.spans_per_shard, node, 0]
            stop = spans[shard * workspace.spans_per_shard, node, 1]
            while start < stop:
                count, bound = _rows_before_overflow(workspace, shard, stop - start) if spills else (stop - start, 0)
                if bound_so_far + bound > PACKED_LIMIT:  # only in the spilled form
                    _raw_to_bins(workspace, tile, chosen, total, raw, target)
                    _spill(target, out)
                    total = bound_so_far = 0
                total += _add_rows(workspace, tile, chosen, rows[start:], count, scattered, plane, thread)
                start += count
                bound_so_far += bound
        _raw_to_bins(workspace, tile, chosen, total, raw, target)
        if spills:
            _spill(target, out)


@helper
def _add_rows(
    workspace: Workspace,
    tile: TileRecord,
    chosen: int,
    rows: RowNumbers,
    count: int,
    scattered: bool,
    plane: int,
    thread: int,
) -> int:
    """Add the first ``count`` of ``rows`` to the thread's raw cells. For a sparse tile, returns their integers' sum."""
    raw = workspace.raw[thread]
    integers = workspace.integers[plane]
    if tile.storage == SPARSE:
        return add_sparse_rows(workspace, tile, rows[:count], integers, thread)
    n_page_rows = len(integers)
    words = workspace.words[n_page_rows * tile.word :]  # the tiles' codes lie one after another
    to_add = words, rows, count, integers, scattered
    if scattered:
        _prefetch_first(tile.n_words, words, rows, count, integers)
    if tile.storage != NARROW:
        _add_wide(tile.n_bundles, to_add, raw)
    elif chosen == _ALL:
        _add_narrow(tile.n_bundles, to_add, raw)
    else:
        _add_chosen(chosen, tile.n_words, to_add, raw)
    return 0


@subroutine
def _add_narrow(n_bundles: int, to_add: _RowsToAdd, raw: Cells) -> None:
    """Add rows to ``raw``, for a tile of one byte a bundle, by the copy of ``_add_bytes`` for its width."""
    n_words = (n_bundles + 3) >> 2
    n_last = n_bundles & 3
    _unrolled_bytes(n_words, (n_last, to_add, raw))  # calls _add_bytes(n_words, n_last, to_add, raw)


@helper
def _add_bytes(n_words: int, n_last: int, to_add: _RowsToAdd, raw: Cells) -> None:
    """Add each row's integer to one raw cell for each of its bytes.

    The row's last word has ``n_last`` bytes in use, where 0 means all four. ``n_words`` is a constant in each copy.
    """
    words, rows, count, integers, scattered = to_add
    for i in range(count):
        first_word, value = _load_row(n_words, words, rows, i, integers, scattered)
        for at in range(n_words):
            word = signed(words[unsigned(first_word + at)])  # one load serves four additions
            for byte in range(4):
                bundle = 4 * at + byte
                code = (word >> 8 * byte) & 0xFF
                raw[unsigned(bundle * BYTE_STRIDE + code)] += value  # the row's gradient and hessian reach their bin
                if at + 1 == n_words and byte + 1 == n_last:
                    break


@helper
def _load_row(
    n_words: int, words: _Words, rows: RowNumbers, i: int, integers: Cells, scattered: bool
) -> tuple[int, int]:
    """Where the words of ``rows[i]`` begin, and its integer.

    Scattered rows are prefetched twice: far ahead into the second-level cache, and then into the first. That triples
    the rate.
    """
    if scattered:
        _prefetch_far(n_words, words, rows[unsigned(i + LOOK_AHEAD)], integers)
        soon = rows[unsigned(i + _NEAR_AHEAD)]
        prefetch(words, soon * n_words)
        prefetch(integers, soon)
    row = rows[unsigned(i)]
    return row * n_words, integers[row]


@helper
def _prefetch_far(n_words: int, words: _Words, row: int, integers: Cells) -> None:
    prefetch_far(words, row * n_words)
    if n_words > 1:  # the row may lie across two cache lines
        prefetch_far(words, row * n_words + n_words - 1)
    prefetch_far(integers, row)


@helper
def _prefetch_first(n_words: int, words: _Words, rows: RowNumbers, count: int, integers: Cells) -> None:
    """Prefetch the first rows, since no earlier row looks ahead to them."""
    for i in range(min(count, LOOK_AHEAD)):
        _prefetch_far(n_words, words, rows[unsigned(i)], integers)


@subroutine
def _add_wide(n_bundles: int, to_add: _RowsToAdd, raw: Cells) -> None:
    """As ``_add_narrow``, for a tile of 16 bits a bundle."""
    _unrolled_halves((n_bundles + 1) >> 1, (n_bundles & 1, to_add, raw))


@helper
def _add_halves(n_words: int, n_last: int, to_add: _RowsToAdd, raw: Cells) -> None:
    """As ``_add_bytes``, for 16-bit codes. Each is the number of its raw cell already."""
    words, rows, count, integers, scattered = to_add
    for i in range(count):
        first_word, value = _load_row(n_words, words, rows, i, integers, scattered)
        for at in range(n_words):
            word = signed(words[unsigned(first_word + at)])
            raw[unsigned(word & 0xFFFF)] += value
            if at + 1 == n_words and n_last:
                break
            raw[unsigned(word >> 16)] += value


@helper
def _choose_bundles(workspace: Workspace, tile: TileRecord) -> int:
    """A bit for each bundle with a feature in the tree's ``colsample_bytree``, or ``_ALL`` if that is most of them."""
    mask = workspace.growth.tree_mask
    chosen = 0
    if tile.storage != NARROW or len(mask) == 0:
        return _ALL
    for position in range(tile.first, tile.stop):
        feature = workspace.features[position]
        chosen |= mask[feature.index] << feature.raw // BYTE_STRIDE
    return chosen if 4 * count_ones(chosen) <= 3 * tile.n_bundles else _ALL


@subroutine
def _add_chosen(chosen: int, n_words: int, to_add: _RowsToAdd, raw: Cells) -> None:
    """As ``_add_narrow``, for only the bytes whose bits are set in ``chosen``. Their raw cells lie without gaps."""
    picks = n_picks = n_done = 0
    for byte in range(4 * n_words):
        if (chosen >> byte) & 1:
            picks = picks | byte << _PICK_BITS * n_picks
            n_picks = n_picks + 1
            if n_picks == _MOST_PICKS or chosen >> byte == 1:
                _unrolled_picks(n_picks, (picks, n_words, to_add, raw[n_done * BYTE_STRIDE :]))
                n_done += n_picks
                picks = n_picks = 0


@helper
def _add_picks(n_picks: int, picks: int, n_words: int, to_add: _RowsToAdd, raw: Cells) -> None:
    """As ``_add_bytes``, for the bytes whose numbers are packed into ``picks``. Unlike an array, it fits a register."""
    words, rows, count, integers, scattered = to_add
    for i in range(count):
        first_word, value = _load_row(n_words, words, rows, i, integers, scattered)
        address = signed(words.ctypes.data) + 4 * first_word
        for pick in range(n_picks):
            byte = load_at(address, (picks >> _PICK_BITS * pick) & ((1 << _PICK_BITS) - 1), np.uint8)
            raw[unsigned(pick * BYTE_STRIDE + byte)] += value


# Each of these has a copy of its loop for every count, and calls the one that its first argument names.
_unrolled_bytes = for_counts_up_to(TILE_BUNDLES // 4, _add_bytes)
_unrolled_halves = for_counts_up_to(TILE_BUNDLES // 2, _add_halves)
_unrolled_picks = for_counts_up_to(_MOST_PICKS, _add_picks)


@helper
def sum_cells(cells: Cells) -> int:
    total = 0
    for i in range(len(cells)):
        total += cells[i]
    return total


@helper
def _take_digit(raw: Cells, place: int, n_codes: int, out: Cells) -> None:
    """Separate a bundle's first feature, whose code is the highest digit of the byte: ``byte // place``.

    Its sums are written to ``out``. The sums over the other features' codes are left in ``raw[:place]``.
    """
    out[0] = sum_cells(raw[:place])
    for code in range(1, n_codes):
        cells = raw[code * place :]
        total = 0
        for i in range(place):
            total += cells[i]
            raw[i] += cells[i]
        if code < len(out):
            out[code] = total


@helper
def _raw_to_bins(workspace: Workspace, tile: TileRecord, chosen: int, total: int, raw: Cells, out: Cells) -> None:
    """Write one plane of the tile's histogram to ``out``, from ``raw``, and set ``raw`` to zero again.

    A numeric feature's bins are turned into cumulative sums. Missing values get no cell: the search finds their sums
    as the node's less those of all bins.
    """
    if tile.storage == SPARSE:
        sparse_raw_to_bins(workspace, tile, total, raw, out)
    else:
        _bundles_to_bins(workspace, tile, chosen, raw, out)


@subroutine
def _bundles_to_bins(workspace: Workspace, tile: TileRecord, chosen: int, raw: Cells, out: Cells) -> None:
    """As ``_raw_to_bins``, for a dense tile. Each bundle is separated into its features."""
    for feature in workspace.features[tile.first : tile.stop]:
        cells = out[feature.cell - tile.cell : feature.cell - tile.cell + feature.n_bins]
        start = feature.raw
        if chosen != _ALL:  # the chosen bundles' raw cells lie one after another
            bundle = 1 << start // BYTE_STRIDE
            start = count_ones(chosen & (bundle - 1)) * BYTE_STRIDE
            if not chosen & bundle:
                cells.fill(0)
                continue
        source = raw[start : start + feature.place * feature.n_codes]
        summands = source
        n_left_alone = 0  # the raw cells that are zero already, or that the bundle's next feature needs
        if feature.place > 1:  # it shares its byte with the features that follow
            _take_digit(source, feature.place, feature.n_codes, cells)
            summands = cells
            n_left_alone = feature.place
        if not feature.categorical:
            move_cumulative_sums(summands, cells)
            n_left_alone = n_left_alone or len(cells)
        elif feature.place == 1:
            for i in range(len(cells)):
                cells[unsigned(i)] = source[unsigned(i)]
        if n_left_alone < len(source):
            source[n_left_alone:].fill(0)


@helper
def _spill(packed: Cells, out: Planes) -> None:
    """Unpack some cells, and add them to the two planes of ``out``."""
    gradients, hessians = out
    for i in range(len(gradients)):
        gradients[i] += packed[i] >> 32
        hessians[i] += packed[i] & LOW_HALF


@helper
def _rows_before_overflow(workspace: Workspace, shard: int, n_rows: int) -> tuple[int, int]:
    """How many of a shard's ``n_rows`` can safely be summed while packed, and a bound on either half of their sum."""
    total = workspace.bounds[shard, 0]
    largest = workspace.bounds[shard, 1]
    count = n_rows if total <= PACKED_LIMIT else min(n_rows, PACKED_LIMIT // largest)
    return count, min(total, count * largest)
