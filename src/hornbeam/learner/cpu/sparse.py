"""The kernels for features that keep only their stored entries: building their histograms, and applying their splits.

A row lists the raw cells of its entries in *packets* of 64 bits (``data/binning/layout.py``). Rows differ in length, so
a loop over one row's packets would end with a mispredicted branch, which costs as much as twenty additions. So the
packets of several rows are first gathered into a buffer by vectors of a fixed length, and one loop then adds them all.

A sparse feature is always numeric.
"""

from typing import Any

from hornbeam.data.binning.layout import MOST_SHORT_CELLS
from hornbeam.data.binning.transpose import PACKETS_READ_AT_ONCE, bisect_left
from hornbeam.data.partition import SplitRule, goes_right
from hornbeam.learner.cpu.cumulative import move_cumulative_sums
from hornbeam.learner.cpu.workspace import (
    GATHER_PACKETS,
    LOOK_AHEAD,
    Cells,
    FeatureRecord,
    RowNumbers,
    TileRecord,
    Workspace,
)
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import intrinsic, prefetch_far, signed, unsigned
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.simd.lanes import Lanes

_SHORT_ROW_PACKETS = 1.1  # up to this mean, nearly every row has one packet, so the loop's branch is predicted
_FEW_CODES = 32  # a feature with more codes has its cumulative sums taken in vectors
_FLAGS_PER_ENTRY = 64  # clearing this many consecutive flags takes about as long as clearing one by its row number


@helper
def add_sparse_rows(workspace: Workspace, tile: TileRecord, rows: RowNumbers, integers: Cells, thread: int) -> int:
    """Add rows to the thread's raw cells, at those of their stored entries. Returns the sum of the rows' integers."""
    if tile.n_raw <= MOST_SHORT_CELLS:
        return _add_short_cells(workspace, tile, rows, integers, thread)
    return _add_long_cells(workspace, tile, rows, integers, thread)


@subroutine
def _add_short_cells(workspace: Workspace, tile: TileRecord, rows: RowNumbers, integers: Cells, thread: int) -> int:
    return _add_rows(workspace, tile, rows, integers, thread, 16)


@subroutine
def _add_long_cells(workspace: Workspace, tile: TileRecord, rows: RowNumbers, integers: Cells, thread: int) -> int:
    return _add_rows(workspace, tile, rows, integers, thread, 32)


@helper
def _add_rows(workspace: Workspace, tile: TileRecord, rows: RowNumbers, integers: Cells, thread: int, bits: int) -> int:
    """As ``add_sparse_rows``. ``bits`` is the width of a cell's number, and is a constant in each caller."""
    starts = workspace.row_starts[tile.word]
    packets = workspace.row_cells
    raw = workspace.raw[thread]
    gathered = workspace.gathered_packets[thread, 0]
    values = workspace.gathered_packets[thread, 1]
    total = 0
    if starts[-1] - starts[0] <= _SHORT_ROW_PACKETS * len(starts):
        for i in range(len(rows)):
            start, stop, value = _load_row(starts, packets, rows, i, integers)
            total += value
            _add_packet(signed(packets[unsigned(start)]), value, bits, raw)
            for at in range(start + 1, stop):
                _add_packet(signed(packets[unsigned(at)]), value, bits, raw)
        return total
    n_gathered = 0
    for i in range(len(rows)):
        start, stop, value = _load_row(starts, packets, rows, i, integers)
        total += value
        while start < stop:
            _gather(packets, start, value, gathered, values, n_gathered)
            n_gathered += min(stop - start, PACKETS_READ_AT_ONCE)
            start += PACKETS_READ_AT_ONCE
            if n_gathered > GATHER_PACKETS or i + 1 == len(rows):
                for at in range(n_gathered):
                    _add_packet(gathered[at], values[at], bits, raw)
                n_gathered = 0
    return total


@helper
def _load_row(starts: Cells, packets: Any, rows: RowNumbers, i: int, integers: Cells) -> tuple[int, int, int]:
    """Where the packets of ``rows[i]`` start and stop, and its integer. It prefetches those of later rows."""
    last = len(rows) - 1
    far = rows[unsigned(min(i + LOOK_AHEAD, last))]
    prefetch_far(starts, far)
    prefetch_far(integers, far)
    soon = starts[rows[unsigned(min(i + LOOK_AHEAD // 2, last))]]
    prefetch_far(packets, soon)
    prefetch_far(packets, soon + PACKETS_READ_AT_ONCE - 1)
    row = rows[unsigned(i)]
    return starts[row], starts[unsigned(row + 1)], integers[row]


@helper
def _add_packet(packet: int, value: int, bits: int, raw: Cells) -> None:
    for place in range(64 // bits):
        raw[unsigned((packet >> bits * place) & ((1 << bits) - 1))] += value


@intrinsic
def _gather(_: Any, packets: Any, start: Any, value: Any, gathered: Any, values: Any, at: Any) -> Any:
    """Copy a vector from ``packets[start:]`` to ``gathered[at:]``, and write ``value`` as often to ``values[at:]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointer(position: int, index: Any) -> Any:
            array = context.make_array(signature.args[position])(context, builder, arguments[position])
            return builder.gep(array.data, [index])

        lanes = Lanes.load(builder, pointer(0, arguments[1]), PACKETS_READ_AT_ONCE)
        lanes.store(pointer(3, arguments[5]))
        Lanes(builder, lanes.like(arguments[2])).store(pointer(4, arguments[5]))

    return types.void(packets, types.int64, types.int64, gathered, values, types.int64), emit


@subroutine
def sparse_raw_to_bins(workspace: Workspace, tile: TileRecord, total: int, raw: Cells, out: Cells) -> None:
    """Write a tile's cumulative cells to ``out``, and set ``raw`` to zero. ``total`` is the sum over the rows added.

    The rows without an entry were added nowhere, so their bin gets what is left of the total.
    """
    _indicators_to_bins(tile.n_indicators, workspace.features[tile.first].n_bins, total, raw, out)
    first_uncleared = 0
    for feature in workspace.features[tile.first + tile.n_indicators : tile.stop]:
        if feature.n_codes <= _FEW_CODES:
            _few_to_bins(feature, total, raw, feature.cell - tile.cell, out)
        else:
            raw[first_uncleared : feature.raw].fill(0)  # the smaller features come first, and are cleared together
            first_uncleared = feature.raw + feature.n_codes
            cells = out[feature.cell - tile.cell :][: feature.n_bins]
            _many_to_bins(raw[feature.raw : first_uncleared], feature.absent_code, total, cells)
    raw[first_uncleared : tile.n_raw].fill(0)


@helper
def _few_to_bins(feature: FeatureRecord, total: int, raw: Cells, target: int, out: Cells) -> None:
    """Write a feature's cells from ``out[target]``.

    Those below the absent code are summed upward from zero, and the others downward from the total.
    """
    n_bins = feature.n_bins
    absent_code = feature.absent_code
    source = feature.raw
    running = 0
    for code in range(absent_code):
        running += raw[unsigned(source + code)]
        out[unsigned(target + code)] = running
    running = total - (raw[unsigned(source + n_bins)] if feature.n_codes > n_bins else 0)
    for code in range(n_bins - 1, absent_code - 1, -1):
        out[unsigned(target + code)] = running
        running -= raw[unsigned(source + code)]


@helper
def _many_to_bins(source: Cells, absent_code: int, total: int, cells: Cells) -> None:
    """Write a feature's ``cells``, and clear its ``source``, which may end with a cell for missing values."""
    move_cumulative_sums(source, cells)
    rest = total - cells[-1] - source[-1]
    source[-1] = 0
    above = cells[absent_code:]
    for i in range(len(above)):
        above[i] += rest


@helper
def _indicators_to_bins(count: int, n_bins: int, total: int, raw: Cells, out: Cells) -> None:
    """Write the cells of a tile's indicators, which only tell whether a row has an entry.

    Each has two raw cells. It has one bin if an absent entry counts as missing, and two if that counts as zero.
    """
    if n_bins == 1:
        for i in range(count):
            out[i] = raw[2 * i]
    else:
        for i in range(count):
            out[2 * i] = total - raw[2 * i + 1]
            out[2 * i + 1] = total


@helper
def _entries_in_shard(workspace: Workspace, feature: FeatureRecord, shard: int) -> slice:
    """The part of ``workspace.column_rows`` that holds a feature's entries in a shard."""
    rows = workspace.column_rows
    low = workspace.column_starts[feature.column]
    high = workspace.column_starts[feature.column + 1]
    low = bisect_left(rows, workspace.shard_starts[shard], low, high)
    return slice(low, bisect_left(rows, workspace.shard_starts[shard + 1], low, high))


@helper
def set_flags(workspace: Workspace, feature: FeatureRecord, rule: SplitRule, shard: int) -> SplitRule:
    """Mark in ``workspace.flags`` the shard's rows that go the other way from the rows without an entry.

    Returns the numeric rule that splits the flags as ``rule`` splits the feature.
    """
    entries = _entries_in_shard(workspace, feature, shard)
    rows = workspace.column_rows[entries]
    cells = workspace.column_cells[entries]
    flags = workspace.flags
    raw = feature.raw
    absent_goes_right = goes_right(signed(feature.absent_code), rule, False)
    for i in range(len(rows)):
        flags[rows[i]] = goes_right(signed(cells[i] - raw), rule, False) ^ absent_goes_right
    return 1 - absent_goes_right, 1, rule[2]


@helper
def clear_flags(workspace: Workspace, feature: FeatureRecord, shard: int) -> None:
    """Undo ``set_flags``."""
    flags = workspace.flags
    own = flags[workspace.shard_starts[shard] : workspace.shard_starts[shard + 1]]
    rows = workspace.column_rows[_entries_in_shard(workspace, feature, shard)]
    if len(own) <= _FLAGS_PER_ENTRY * len(rows):
        own.fill(0)
    else:
        for i in range(len(rows)):
            flags[rows[i]] = 0
