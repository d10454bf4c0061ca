"""Adds rows to a tile's raw cells: the loops in which training spends most of its time.

A processor makes about one such addition a cycle, if little else is in the loop. So each width of tile
has a loop of its own, compiled apart from its caller, whose variables would crowd it out of the registers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.layout import BYTE_STRIDE, NARROW, SPARSE, TILE_BUNDLES
from hornbeam.learner.cpu.workspace import (
    LOOK_AHEAD,
    Cells,
    Planes,
    RowNumbers,
    TileRecord,
    Workspace,
)
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED_LIMIT, SPILLED, UNPACKED
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import (
    count_ones,
    has_wide_vectors,
    intrinsic,
    load_at,
    prefetch,
    prefetch_far,
    signed,
    unsigned,
)
from hornbeam.runtime.jit.lazy_imports import cgutils, types
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.jit.unrolling import for_counts_up_to
from hornbeam.runtime.simd.lanes import I64, Lanes

_Words = NDArray[np.uint32]
Run = tuple[_Words, RowNumbers, int, Cells, bool]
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
def fetch_first(n_words: int, words: _Words, rows: RowNumbers, count: int, integers: Cells) -> None:
    """Ask for the rows that no earlier row looks ahead to."""
    for i in range(min(count, LOOK_AHEAD)):
        _fetch_far(n_words, words, rows[unsigned(i)], integers)


@helper
def _take_row(
    n_words: int, words: _Words, rows: RowNumbers, i: int, integers: Cells, scattered: bool
) -> tuple[int, int]:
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
def add_sparse(
    starts: Cells, cells: NDArray[np.int32], rows: RowNumbers, count: int, integers: Cells, raw: Cells
) -> int:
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


_LANES = 8


@intrinsic
def _move_vectors(_: Any, source: Any, n_vectors: Any, target: Any) -> Any:
    """As ``move_running_sums``, for whole vectors. Each is summed in three shifts."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells, sums = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 2))
        zeros = Lanes.zeros(builder, I64, _LANES)
        carried = cgutils.alloca_once_value(builder, zeros.value)
        with cgutils.for_range(builder, arguments[1]) as loop:
            at = builder.mul(loop.index, I64(_LANES))
            values = Lanes.load(builder, builder.gep(cells, [at]), _LANES)
            zeros.store(builder.gep(cells, [at]))
            for shift in (1, 2, 4):
                values += zeros.shuffle(values, range(_LANES - shift, 2 * _LANES - shift))
            before = Lanes(builder, builder.load(carried))
            (values + before).store(builder.gep(sums, [at]))
            builder.store((before + values.shuffle(values, [_LANES - 1] * _LANES)).value, carried)

    return types.void(source, types.int64, target), emit


@helper
def move_running_sums(source: Cells, target: Cells) -> None:
    """Fill ``target`` with the running sums of the cells, and clear those. The two may be one array."""
    n_vectors = len(target) // _LANES if has_wide_vectors() else 0
    _move_vectors(source, n_vectors, target)
    running = target[n_vectors * _LANES - 1] if n_vectors else 0
    for i in range(n_vectors * _LANES, len(target)):
        running += source[unsigned(i)]
        source[unsigned(i)] = 0
        target[unsigned(i)] = running


_ALL = -1
_CACHED_WORDS = 1 << 16  # a table of no more stays near the core


@helper
def _choose_bundles(workspace: Workspace, tile: TileRecord) -> int:
    """A bit for each bundle that the tree may split on; or ``_ALL``, where picking them out would save too little."""
    mask = workspace.growth.tree_mask
    chosen = 0
    if tile.storage != NARROW or len(mask) == 0:
        return _ALL
    for position in range(tile.first, tile.stop):
        feature = workspace.features[position]
        chosen |= mask[feature.index] << feature.raw // BYTE_STRIDE
    return chosen if 4 * count_ones(chosen) <= 3 * tile.n_bundles else _ALL


@helper
def _add_rows(
    workspace: Workspace,
    tile: TileRecord,
    chosen: int,
    rows: NDArray[np.uint32],
    count: int,
    scattered: bool,
    plane: int,
    raw: Cells,
) -> int:
    """For a sparse tile, returns the sum of the rows' integers."""
    integers = workspace.integers[plane]
    if tile.storage == SPARSE:
        return add_sparse(workspace.row_starts[tile.word], workspace.row_cells, rows, count, integers, raw)
    words = workspace.words[len(integers) * tile.word :]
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
def _fold(workspace: Workspace, tile: TileRecord, chosen: int, total: int, raw: Cells, out: Cells) -> None:
    """Write the raw cells as the tile's histogram, and clear them. Missing values are what is left of a total."""
    for feature in workspace.features[tile.first : tile.stop]:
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
def _safe_run(workspace: Workspace, shard: int, n_rows: int) -> tuple[int, int]:
    """How many of a shard's rows can be summed in the packed form, and a bound on their sums."""
    whole = workspace.bounds[shard, 0]
    largest = workspace.bounds[shard, 1]
    count = n_rows if whole <= PACKED_LIMIT else min(n_rows, PACKED_LIMIT // largest)
    return count, min(whole, count * largest)


@helper
def build_histogram(
    workspace: Workspace, tile: TileRecord, node: int, first_shard: int, stop_shard: int, thread: int, out: Planes
) -> None:
    """Write a tile's histogram of the rows that some shards have in a node."""
    spans = workspace.growth.spans
    rows = workspace.rows[workspace.growth.stats[node].depth & 1]
    raw = workspace.raw[thread]
    spills = workspace.growth.form == SPILLED
    chosen = _choose_bundles(workspace, tile)
    scattered = (node > 0 or workspace.spans_per_shard > 1) and len(workspace.words) > _CACHED_WORDS
    if spills:
        out[0].fill(0)
        out[1].fill(0)
    for plane in range(2 if workspace.growth.form == UNPACKED else 1):
        target = workspace.unstored[2, thread] if spills else out[plane]
        total = 0
        load = 0
        for shard in range(first_shard, stop_shard):
            start = spans[shard * workspace.spans_per_shard, node, 0]
            stop = spans[shard * workspace.spans_per_shard, node, 1]
            while start < stop:
                count, size = _safe_run(workspace, shard, stop - start) if spills else (stop - start, 0)
                if load + size > PACKED_LIMIT:
                    _fold(workspace, tile, chosen, total, raw, target)
                    _spill(target, out)
                    total = load = 0
                total += _add_rows(workspace, tile, chosen, rows[start:], count, scattered, plane, raw)
                start = start + count
                load = load + size
        _fold(workspace, tile, chosen, total, raw, target)
        if spills:
            _spill(target, out)
