"""Turns values into bin codes, stored twice: by row for histograms, and by column for partitions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.cuts import Cuts
from hornbeam.data.binning.layout import FEATURE, NARROW, SPARSE, TILE, WIDE, BinLayout
from hornbeam.data.binning.transpose import SparseColumns, bisect_left, to_rows
from hornbeam.data.reader import TableReader, read_own_lines
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import count_not_above, unsigned
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.parallel.interruptible import run_in_time_slices
from hornbeam.runtime.parallel.team import Team

_WINDOW = 16  # cuts compared in one vector operation
_BLOCK_VALUES = 1 << 15
_FEW_BINS = 8  # with no more, it is faster to compare many values with each cut than many cuts with each value


class Codes(NamedTuple):
    """The codes of a table's rows, placed as ``layout`` describes."""

    words: NDArray[np.uint32]
    """Flat. A dense tile is a (rows, n_words) array that begins at ``rows * tile.word``."""

    narrow_columns: NDArray[np.uint8]
    """(narrow features, rows)."""

    wide_columns: NDArray[np.uint16]
    """(wide features, rows)."""

    row_starts: NDArray[np.int64]
    """(sparse tiles, rows + 1): where a row's packets lie in ``row_cells``."""

    row_cells: NDArray[np.uint64]
    """Packets, each with the raw cells of several of a row's entries. A row has at least one packet in each tile."""

    column_starts: NDArray[np.int64]
    """Where a sparse feature's entries lie in the next two, by ascending row."""

    column_rows: NDArray[np.uint32]
    column_cells: NDArray[np.int32]


NO_CODES = Codes(
    np.empty(0, np.uint32),
    np.empty((0, 0), np.uint8),
    np.empty((0, 0), np.uint16),
    np.empty((0, 0), np.int64),
    np.empty(0, np.uint64),
    np.empty(0, np.int64),
    np.empty(0, np.uint32),
    np.empty(0, np.int32),
)


class _Entries(Struct):
    """A sparse matrix, as in ``SparseColumns``."""

    starts = Array(np.int64)
    rows = Array(np.uint32)
    values = Array(np.float32)  # with NaN for missing
    is_uniform = Int()
    absent = Float()

    def __init__(self, table: Table, by_column: SparseColumns) -> None:
        starts, rows, stored, is_uniform = by_column
        marker = table.missing_marker(-1, stored.dtype)
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32, copy=not np.isnan(marker))
        if not np.isnan(marker):
            values[stored == marker] = np.nan
        super().__init__(starts=starts, rows=rows, values=values, is_uniform=is_uniform, absent=table.absent)


class _EncodeState(Struct):
    reader = Ref(TableReader)
    entries = Ref(_Entries)
    in_entries = Array(np.intp)  # the positions of the features that are read from there, and not by the reader
    # (threads, 1 + those features): the row at which a thread's last block ended, and each feature's next entry there.
    # If the thread's next block begins at that row, it need not search for its entries.
    next_entries = Array(np.int64, 2)
    first_item = Int()
    features = Array(FEATURE)
    tiles = Array(TILE)
    search_cuts = Array(np.float32)
    weights = Array(np.float32)  # empty without weights
    words = Array(np.uint32)
    narrow_columns = Array(np.uint8, 2)
    wide_columns = Array(np.uint16, 2)
    level_is_seen = Array(np.uint8, 2)  # (threads, cells); the arrays below also have a part for each thread
    pivots = Array(np.float32, 2)
    values = Array(np.float32, 3)  # (threads, features, rows of a block)
    codes = Array(np.uint32, 3)  # (threads, 1 + words of a tile, rows of a block)


def encode_table(
    table: Table,
    by_column: SparseColumns | None,
    weights: NDArray[np.float32] | None,
    cuts: Cuts,
    layout: BinLayout,
    thresholds: NDArray[np.float64],
    team: Team,
) -> tuple[Codes, NDArray[np.uint8]]:
    """Code every row. Also tells, per cell, whether a level occurs in a row with weight."""
    storage = layout.features["storage"]
    n_rows = table.n_rows
    dense = layout.features[storage != SPARSE]
    tiles = layout.tiles[layout.tiles["storage"] != SPARSE]
    block_rows = int(np.clip(_BLOCK_VALUES // max(1, len(dense)) // 64 * 64, 64, 1024))
    encoder = _EncodeState(
        reader=TableReader(table, dense["index"].astype(np.intp), {j: cuts.of(j) for j in cuts.precise}),
        features=dense,
        tiles=tiles,
        search_cuts=_search_cuts(layout, thresholds, cuts.precise),
        weights=np.empty(0, np.float32) if weights is None else np.ascontiguousarray(weights, np.float32),
        words=np.empty(n_rows * tiles["n_words"].sum(), np.uint32),
        narrow_columns=np.empty((np.count_nonzero(storage == NARROW), n_rows), np.uint8),
        wide_columns=np.empty((np.count_nonzero(storage == WIDE), n_rows), np.uint16),
        level_is_seen=np.zeros((team.size, len(thresholds)), np.uint8),
        pivots=np.empty((team.size, 4 * _WINDOW), np.float32),
        values=np.empty((team.size, len(dense), block_rows + _WINDOW), np.float32),  # padded, to spread over the cache
        codes=np.empty((team.size, 1 + tiles["n_words"].max(initial=0), block_rows), np.uint32),
    )
    if by_column is not None:
        encoder.entries = _Entries(table, by_column)
        encoder.in_entries = np.flatnonzero(~np.isin(dense["index"], [*table.columns, *cuts.precise]))
        encoder.next_entries = np.full((team.size, 1 + len(encoder.in_entries) + _WINDOW), -1, np.int64)
    run_in_time_slices(team, _encode_block, encoder, -(-n_rows // block_rows) if len(dense) else 0, first_share=32)
    sparse = _encode_sparse(encoder, layout, n_rows, team) if len(dense) < len(storage) else NO_CODES[3:]
    codes = Codes(encoder.words, encoder.narrow_columns, encoder.wide_columns, *sparse)
    return codes, encoder.level_is_seen.max(axis=0)


def _search_cuts(layout: BinLayout, thresholds: NDArray[np.float64], precise: frozenset[int]) -> NDArray[np.float32]:
    """The cuts that the reader's values are compared with, and a window of NaN after each feature's."""
    features = layout.features
    padding = np.repeat(np.arange(len(features)) * _WINDOW, features["n_bins"])
    cuts = np.full(len(thresholds) + _WINDOW * len(features), np.nan, np.float32)
    with np.errstate(over="ignore"):
        cuts[np.arange(len(thresholds)) + padding] = thresholds
    starts = features["cell"] + _WINDOW * np.arange(len(features))
    for position in np.flatnonzero(np.isin(features["index"], list(precise))) if precise else ():
        n_bins = features["n_bins"][position]
        cuts[starts[position] :][:n_bins] = np.arange(1, n_bins + 1)  # such a feature is read as ranks
    cuts[starts + features["n_bins"] - 1] = np.nan  # a ceiling is no cut
    return cuts


@helper
def _find_bins(
    values: NDArray[np.float32],
    cuts: NDArray[np.float32],
    n_bins: int,
    pivots: NDArray[np.float32],
    codes: NDArray[np.uint32],
) -> None:
    """Write each value's bin to ``codes``: the number of cuts at or below it, or ``n_bins`` for NaN.

    This is a binary search whose first and last steps each compare 16 cuts in one vector operation.
    ``values`` and ``codes`` are (rows,). ``cuts`` is padded with NaN, and ``pivots`` is scratch space for 16.
    """
    count = len(values)
    length = (n_bins + _WINDOW - 1) // _WINDOW
    if n_bins <= _WINDOW + 1:
        codes.fill(0)
    else:
        for i in range(_WINDOW):
            pivots[i] = cuts[min((i + 1) * length, n_bins) - 1]
        for i in range(count):
            codes[i] = min(count_not_above(pivots, 0, values[i]) * length, n_bins - length)
    while length > _WINDOW:
        half = length >> 1
        probes = cuts[half - 1 :]
        for i in range(count):
            codes[i] += np.uint32(half) if probes[codes[i]] <= values[i] else np.uint32(0)
        length -= half
    if n_bins <= _FEW_BINS:
        for cut in cuts[: n_bins - 1]:
            for i in range(count):
                codes[i] += np.uint32(cut <= values[i])
    else:
        for i in range(count):
            codes[i] += count_not_above(cuts, codes[i], values[i])
    for i in range(count):
        codes[i] = codes[i] if values[i] == values[i] else np.uint32(n_bins)


@helper
def _find_levels(
    values: NDArray[np.float32], weights: NDArray[np.float32], seen: NDArray[np.uint8], codes: NDArray[np.uint32]
) -> None:
    """Write a categorical feature's ``codes``, and mark in ``seen`` (levels,) the levels of the rows with weight."""
    count = len(values)
    n_levels = len(seen)
    for i in range(count):
        codes[i] = np.int32(values[i] if values[i] == values[i] else np.float32(n_levels))
    unseen = 0
    for level in range(n_levels):
        unseen += seen[level] == 0
    for i in range(count if unseen else 0):
        if codes[i] < n_levels and (len(weights) == 0 or weights[i] > 0):
            seen[codes[i]] = 1


@helper
def _copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@helper
def _encode_feature(state: _EncodeState, position: int, start: int, stop: int, worker: int) -> None:
    """Find one feature's codes for a block of rows, and store them in its column too."""
    feature = state.features[position]
    values = state.values[worker, position, : stop - start]
    codes = state.codes[worker, 0, : stop - start]
    if feature.categorical:
        seen = state.level_is_seen[worker, feature.cell : feature.cell + feature.n_bins]
        _find_levels(values, state.weights[start:stop], seen, codes)
    else:
        _find_bins(
            values, state.search_cuts[feature.cell + _WINDOW * position :], feature.n_bins, state.pivots[worker], codes
        )
    if feature.storage == NARROW:
        _copy(codes, state.narrow_columns[feature.column, start:stop])
    else:
        _copy(codes, state.wide_columns[feature.column, start:stop])


@subroutine
def _read_entries(state: _EncodeState, start: int, stop: int, worker: int) -> None:
    """Write to ``state.values`` a block of the sparse matrix's columns that are stored densely."""
    entries = state.entries
    rows = entries.rows
    values = entries.values
    step = 0 if entries.is_uniform else 1
    next_entries = state.next_entries[worker]
    for i, position in enumerate(state.in_entries):
        index = state.features[position].index
        end = entries.starts[index + 1]
        entry = next_entries[1 + i]
        if next_entries[0] != start:
            entry = bisect_left(rows, start, entries.starts[index], end)
        line = state.values[worker, position]
        line.fill(entries.absent)
        while entry < end and rows[unsigned(entry)] < stop:
            line[unsigned(rows[unsigned(entry)] - start)] = values[unsigned(entry * step)]
            entry += 1
        next_entries[1 + i] = entry
    next_entries[0] = stop


@task
def _encode_block(state: _EncodeState, block: int, worker: int) -> None:
    """Write a block of rows to ``words``, and to the columns of the features that are stored densely."""
    codes = state.codes[worker, 0]
    tile_words = state.codes[worker, 1:]
    n_rows = state.reader.n_rows
    start = (state.first_item + block) * tile_words.shape[1]
    stop = min(start + tile_words.shape[1], n_rows)
    read_own_lines(state.reader, start, stop - start, state.values[worker])
    if len(state.in_entries):
        _read_entries(state, start, stop, worker)
    for tile in state.tiles:
        n_words = tile.n_words
        for word in range(n_words):
            tile_words[word].fill(0)
        for position in range(tile.first, tile.stop):
            _encode_feature(state, position, start, stop, worker)
            feature = state.features[position]
            feature_word = tile_words[feature.word - tile.word]
            multiplier = feature.multiplier
            addend = feature.addend
            for i in range(stop - start):
                feature_word[i] += codes[i] * multiplier + addend
        words = state.words[n_rows * tile.word + start * n_words :]
        for word in range(n_words):
            for i in range(stop - start):
                words[unsigned(i * n_words + word)] = tile_words[word, i]


class _SparseState(Struct):
    encoder = Ref(_EncodeState)
    features = Array(FEATURE)  # all of them
    groups = Array(np.int64)  # (groups + 1,): the position at which each group of sparse features begins
    starts = Array(np.int64)  # the three arrays by column of ``Codes``
    rows = Array(np.uint32)
    cells = Array(np.uint32)


@task
def _encode_entries(state: _SparseState, group: int, worker: int) -> None:
    """Write the row and the raw cell of each entry of a group of sparse features."""
    entries = state.encoder.entries
    for position in range(state.groups[group], state.groups[group + 1]):
        feature = state.features[position]
        source = slice(entries.starts[feature.index], entries.starts[feature.index + 1])
        target = slice(state.starts[feature.column], state.starts[feature.column + 1])
        cells = state.cells[target]
        values = entries.values[: len(cells)] if entries.is_uniform else entries.values[source]
        cuts = state.encoder.search_cuts[feature.cell + _WINDOW * position :]
        _find_bins(values, cuts, feature.n_bins, state.encoder.pivots[worker], cells[: len(values)])
        raw = feature.raw
        for i in range(len(values)):
            cells[i] += raw
        if len(values) < len(cells):
            cells.fill(cells[0])
        _copy(entries.rows[source], state.rows[target])


def _encode_sparse(encoder: _EncodeState, layout: BinLayout, n_rows: int, team: Team) -> tuple[NDArray[Any], ...]:
    """The last five arrays of ``Codes``."""
    n_dense = len(encoder.features)
    index = layout.features["index"][n_dense:]
    starts = np.concatenate([[0], np.diff(encoder.entries.starts)[index].cumsum()])
    groups = n_dense + np.append(starts.searchsorted(np.arange(0, starts[-1], _BLOCK_VALUES)), len(index))
    rows = np.empty(starts[-1], np.uint32)
    cells = np.empty(starts[-1], np.int32)
    state = _SparseState(
        encoder=encoder, features=layout.features, groups=groups, starts=starts, rows=rows, cells=cells.view(np.uint32)
    )
    team.run(_encode_entries, state, len(groups) - 1)
    return *to_rows(layout, n_rows, starts, rows, cells, team), starts, rows, cells
