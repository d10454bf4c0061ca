"""Reorders a sparse table's entries: its values from rows to columns, and its raw cells from columns back to rows.

Both are counting sorts. Each thread takes a range of rows, counts its entries, and then writes them to their places.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.layout import FEATURE, MOST_SHORT_CELLS, SPARE_CELLS, SPARSE, TILE, BinLayout
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import prefetch_far, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.parallel.team import Team

if TYPE_CHECKING:
    from scipy.sparse import csr_array

PACKETS_READ_AT_ONCE = 8
"""``row_cells`` ends with this many spare packets, since a row's packets are read as a vector."""

_LEAST_RANGE_ENTRIES = 1 << 16  # fewer do not repay waking a thread
_RANGE_ENTRIES_PER_COLUMN = 8  # a range of rows has a cost for each column, which this many entries repay
_PROBES = 64  # values that are compared first; they show of most matrices that they are not uniform
_LINE_WORDS = 16  # in a cache line


class SparseColumns(NamedTuple):
    """A sparse matrix by column: column ``j`` has the entries from ``starts[j]`` up to ``starts[j + 1]``."""

    starts: NDArray[np.int64]
    rows: NDArray[np.uint32]
    """They ascend within a column."""

    values: NDArray[Any]
    """If ``is_uniform``, only one."""

    is_uniform: bool
    """Whether all entries have the same value, as in a one-hot matrix."""

    @classmethod
    def empty(cls, n_columns: int) -> "SparseColumns":
        return cls(np.zeros(n_columns + 1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32), False)

    def values_at(self, entries: NDArray[np.int64]) -> NDArray[Any]:
        return self.values.repeat(len(entries)) if self.is_uniform else self.values[entries]


@helper
def bisect_left(ascending: NDArray[Any], limit: float, low: int, high: int) -> int:
    """The first place from ``low`` up to ``high`` whose value is at least ``limit``, as in the standard library."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[unsigned(middle)] < limit else (low, middle)
    return low


def _row_ranges(n_rows: int, n_columns: int, n_entries: int, team: Team) -> NDArray[np.int64]:
    """(ranges + 1,): the first row of each thread's range, and the end of the last."""
    worthwhile = n_entries // max(_LEAST_RANGE_ENTRIES, _RANGE_ENTRIES_PER_COLUMN * n_columns)
    n_ranges = max(1, min(team.size, worthwhile))
    return np.arange(n_ranges + 1) * n_rows // n_ranges


class _ToColumns(Struct):
    ranges = Array(np.int64)
    row_starts = Array(np.int64)
    columns = Array(np.uint32)
    values = Array(np.uint32)  # as bits
    value_words = Int()  # 32-bit words in a value: 1 for float32, 2 for float64, and 0 if the values are not moved
    places = Array(np.int64, 2)  # (ranges, columns): at first counts of entries, and then where the next entry goes
    rows = Array(np.uint32)
    moved_values = Array(np.uint32)


def to_columns(matrix: "csr_array", team: Team) -> SparseColumns:
    """The entries of a matrix of floats, by column."""
    n_rows, n_columns = matrix.shape
    values = np.ascontiguousarray(matrix.data[: matrix.nnz])
    is_uniform = len(values) > 0 and all((some == values[0]).all() for some in (values[:_PROBES], values))
    moved_values = values[:1].copy() if is_uniform else np.empty_like(values)
    ranges = _row_ranges(n_rows, n_columns, len(values), team)
    state = _ToColumns(
        ranges=ranges,
        row_starts=np.ascontiguousarray(matrix.indptr, np.int64),
        columns=np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32),
        values=values.view(np.uint32),
        value_words=0 if is_uniform else values.itemsize // 4,
        places=np.zeros((len(ranges) - 1, n_columns), np.int64),
        rows=np.empty(len(values), np.uint32),
        moved_values=moved_values.view(np.uint32),
    )
    team.run(_count_in_columns, state, len(ranges) - 1)
    counts = state.places
    starts = np.concatenate([[0], counts.sum(axis=0).cumsum()])
    state.places = starts[:-1] + counts.cumsum(axis=0) - counts
    team.run(_move_to_columns, state, len(ranges) - 1)
    return SparseColumns(starts, state.rows, moved_values, is_uniform)


@task
def _count_in_columns(state: _ToColumns, item: int, worker: int) -> None:
    counts = state.places[item]
    columns = state.columns[state.row_starts[state.ranges[item]] : state.row_starts[state.ranges[item + 1]]]
    for entry in range(len(columns)):
        counts[columns[entry]] += 1


@task
def _move_to_columns(state: _ToColumns, item: int, worker: int) -> None:
    places = state.places[item]
    starts = state.row_starts
    columns = state.columns
    rows = state.rows
    values = state.values
    moved_values = state.moved_values
    value_words = state.value_words
    for row in range(state.ranges[item], state.ranges[item + 1]):
        for entry in range(starts[row], starts[row + 1]):
            column = columns[unsigned(entry)]
            place = places[column]
            places[column] = place + 1
            rows[unsigned(place)] = row
            prefetch_far(rows, place + _LINE_WORDS)  # the processor cannot follow thousands of columns by itself
            if value_words:
                prefetch_far(moved_values, place * value_words + _LINE_WORDS)
                moved_values[unsigned(place * value_words)] = values[unsigned(entry * value_words)]
            if value_words == 2:
                moved_values[unsigned(2 * place + 1)] = values[unsigned(2 * entry + 1)]


class _ToRows(Struct):
    ranges = Array(np.int64)
    features = Array(FEATURE)
    tiles = Array(TILE)  # the sparse ones
    column_starts = Array(np.int64)
    column_rows = Array(np.uint32)
    column_cells = Array(np.int32)
    counts = Array(np.uint32, 2)  # (tiles, rows): each row's entries
    row_starts = Array(np.int64, 2)
    short_cells = Array(np.uint16)  # two views of ``row_cells``
    long_cells = Array(np.uint32)


def to_rows(
    layout: BinLayout,
    n_rows: int,
    column_starts: NDArray[np.int64],
    column_rows: NDArray[np.uint32],
    column_cells: NDArray[np.int32],
    team: Team,
) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    """The ``row_starts`` and ``row_cells`` of ``encode.Codes``, from its entries by column."""
    tiles = layout.tiles[layout.tiles["storage"] == SPARSE]
    state = _ToRows(
        ranges=_row_ranges(n_rows, len(column_starts), len(column_rows), team),
        features=layout.features,
        tiles=tiles,
        column_starts=column_starts,
        column_rows=column_rows,
        column_cells=column_cells,
        counts=np.zeros((len(tiles), n_rows), np.uint32),
        row_starts=np.empty((len(tiles), n_rows + 1), np.int64),
    )
    n_items = len(tiles) * (len(state.ranges) - 1)
    team.run(_count_in_rows, state, n_items)
    n_packets = 0
    for tile, counts, starts in zip(tiles, state.counts, state.row_starts, strict=True):
        per_packet = 4 if tile["n_raw"] <= MOST_SHORT_CELLS else 2
        starts[0] = n_packets
        starts[1:] = (np.maximum(counts, 1) + (per_packet - 1)) // per_packet
        n_packets = starts.cumsum(out=starts)[-1]
    row_cells = np.empty(n_packets + PACKETS_READ_AT_ONCE, np.uint64)
    row_cells[n_packets:] = 0
    state.short_cells = row_cells.view(np.uint16)
    state.long_cells = row_cells.view(np.uint32)
    team.run(_move_to_rows, state, n_items)
    return state.row_starts, row_cells


@helper
def _entries_in_range(state: _ToRows, position: int, range_number: int) -> tuple[int, int]:
    """Where a feature's entries in one range of rows start and stop."""
    column = state.features[position].column
    high = state.column_starts[column + 1]
    low = bisect_left(state.column_rows, state.ranges[range_number], state.column_starts[column], high)
    return low, bisect_left(state.column_rows, state.ranges[range_number + 1], low, high)


@task
def _count_in_rows(state: _ToRows, item: int, worker: int) -> None:
    range_number, tile_number = divmod(item, len(state.tiles))
    tile = state.tiles[tile_number]
    counts = state.counts[tile_number]
    rows = state.column_rows
    for position in range(tile.first, tile.stop):
        low, high = _entries_in_range(state, position, range_number)
        for entry in range(low, high):
            counts[rows[unsigned(entry)]] += 1


@task
def _move_to_rows(state: _ToRows, item: int, worker: int) -> None:
    range_number, tile_number = divmod(item, len(state.tiles))
    if state.tiles[tile_number].n_raw <= MOST_SHORT_CELLS:
        _write_cells(state, tile_number, range_number, 4, state.short_cells)
    else:
        _write_cells(state, tile_number, range_number, 2, state.long_cells)


@helper
def _write_cells(state: _ToRows, tile_number: int, range_number: int, per_packet: int, target: NDArray[Any]) -> None:
    """Write the packets of one range of rows in a tile, as ``per_packet`` elements of ``target`` each.

    All places first get spare cells. Each row is then filled from its end, as its count goes down to 0.
    """
    tile = state.tiles[tile_number]
    counts = state.counts[tile_number]
    starts = state.row_starts[tile_number]
    rows = state.column_rows
    cells = state.column_cells
    own = target[per_packet * starts[state.ranges[range_number]] : per_packet * starts[state.ranges[range_number + 1]]]
    offset = per_packet * starts[state.ranges[range_number]]
    first_spare = tile.n_raw - SPARE_CELLS
    for i in range(len(own)):
        own[i] = first_spare + ((offset + i) & (SPARE_CELLS - 1))
    for position in range(tile.first, tile.stop):
        low, high = _entries_in_range(state, position, range_number)
        for entry in range(low, high):
            row = rows[unsigned(entry)]
            counts[row] -= 1
            target[unsigned(per_packet * starts[row] + counts[row])] = cells[unsigned(entry)]
